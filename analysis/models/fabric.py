"""Lightning Fabric."""

from __future__ import annotations

import ast

from ..engine import api
from ..engine.api import Engine
from ..record.values import NONE, Args, Const, Context, Instance, Method, Plain, Value, constant, is_none
from . import lightning
from .registry import ClassModel, Library
from .torch import autocast, parallel, training, unseen

FABRIC = "Fabric"
AUTOCASTS = "<autocasts>"
CONTEXTS = {"no_backward_sync", "init_module", "init_tensor", "rank_zero_first", "sharded_model"}
GATHERS = {"all_gather", "all_reduce", "broadcast"}
REPORTS = {"print", "log", "log_dict", "barrier", "save"}
METHODS = CONTEXTS | GATHERS | REPORTS | {
    "setup", "setup_module", "setup_optimizers", "setup_dataloaders", "backward", "launch", "autocast",
    "clip_gradients", "to_device", "seed_everything",
}  # fmt: skip
SETTINGS = {"device", "global_rank", "local_rank", "node_rank", "world_size", "is_global_zero"}


def _call(m: Engine, qualified: str, args: Args, site: ast.AST) -> Value | None:
    if qualified.rpartition(".")[2] != FABRIC:
        return None
    fabric = api.new_object(m, FABRIC)
    _initialise(m, fabric, args, site)
    return fabric


def _adopt(instance: Instance, base: str) -> bool:
    if is_ours := base.startswith("lightning") and base.endswith(f".{FABRIC}"):
        instance.native = FABRIC
    return is_ours


def _initialise(m: Engine, fabric: Instance, args: Args, site: ast.AST) -> None:
    state = autocast.of_framework(args.keywords.get("precision"), args.vague and isinstance(site, ast.Call))
    fabric.slots[AUTOCASTS] = [(0, Const(state))]
    if callbacks := args.keywords.get("callbacks"):
        m.gap("call", site, callbacks)


def _attribute(m: Engine, instance: Instance, name: str, site: ast.AST) -> Value | None:
    if name in SETTINGS:
        instance.slots[name] = [(0, Plain())]
    return Method(instance, name) if name in METHODS else m.load(instance, name)


def _method(m: Engine, fabric: Instance, name: str, args: Args, site: ast.AST) -> Value | None:
    if name not in METHODS:
        return None
    if name.startswith("setup"):
        return _set_up(m, fabric, name, args, site)
    if name == "backward":
        training.backward(m, args.get(0, "tensor") or NONE, args.rest(), site)
    elif name == "launch" and (function := args.get(0, "function")):
        keywords = {key: value for key, value in args.keywords.items() if key != "function"}
        return api.call(m, function, Args([fabric, *args.positional[1:]], keywords, args.vague), site)
    elif name == "autocast":
        return autocast.region(constant(m.load(fabric, AUTOCASTS)) or "maybe")
    elif name in CONTEXTS:
        return Context()
    elif name in GATHERS:
        return parallel.gathered(m, args, site)
    elif name == "to_device":
        m.record.traits.add("uses-devices")
        return args.first()
    elif name == "clip_gradients":
        optimizer = args.get(1, "optimizer")
        if not (isinstance(optimizer, Instance) and optimizer.content):
            return unseen.call_function(m, name, args, site, "library")
        return parallel.clip_gradients(m, optimizer.content)
    elif name == "save":
        m.gap("library", site, *args.all())
    elif name != "launch":
        unseen.only_reads(m, args, draws=name == "seed_everything")
    return NONE


def _set_up(m: Engine, fabric: Instance, name: str, args: Args, site: ast.AST) -> Value:
    """Fabric's wrapper hands every attribute on to the network, so the network can stand for it."""
    given = args.positional or args.all()[:1]
    if name == "setup_module":
        given = given[:1]
    elif name == "setup" and given[1:]:
        if isinstance(module := given[0], Instance) and module.native == lightning.MODULE:
            m.put(module, lightning.OPTIMIZERS, m.sequence(given[1:]))
        if not is_none(scheduler := args.keywords.get("scheduler", NONE)):
            given = [*given, scheduler]
    state = constant(m.load(fabric, AUTOCASTS), "")
    return parallel.one_or_all(m, given, lambda one: parallel.prepared(m, one, site, state), args.vague)


LIBRARY = Library(_call, {FABRIC: ClassModel(_initialise, _attribute, _method)}, _adopt)
