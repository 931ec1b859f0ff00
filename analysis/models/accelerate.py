"""Hugging Face Accelerate."""

from __future__ import annotations

import ast

from ..engine import api
from ..engine.api import Engine
from ..record.values import NONE, Args, Const, Context, Instance, Method, Plain, Value, constant
from ..record.weights import optimized_leaves
from .registry import ClassModel, Library
from .torch import autocast, parallel, training, unseen

ACCELERATOR = "Accelerator"
AUTOCASTS, ACCUMULATES = "<autocasts>", "<accumulates>"
PREPARES = {"prepare_model", "prepare_optimizer", "prepare_data_loader", "prepare_scheduler"}
GATHERS = {"gather", "gather_for_metrics", "reduce", "pad_across_processes"}
CONTEXTS = {"no_sync", "main_process_first", "local_main_process_first", "join_uneven_inputs", "profile"}
REPORTS = {"print", "log", "init_trackers", "end_training", "wait_for_everyone", "save", "save_state"}
METHODS = PREPARES | GATHERS | CONTEXTS | REPORTS | {
    "prepare", "backward", "accumulate", "unwrap_model", "autocast", "clip_grad_norm_", "clip_grad_value_",
    "unscale_gradients", "skip_first_batches",
}  # fmt: skip
SETTINGS = {
    "device", "is_main_process", "is_local_main_process", "is_last_process", "num_processes", "process_index",
    "local_process_index", "distributed_type", "mixed_precision", "use_distributed",
}  # fmt: skip


def _call(m: Engine, qualified: str, args: Args, site: ast.AST) -> Value | None:
    name = qualified.rpartition(".")[2]
    if name == ACCELERATOR:
        accelerator = api.new_object(m, ACCELERATOR)
        _initialise(m, accelerator, args, site)
        return accelerator
    if name == "notebook_launcher":
        given, vague = api.collect(m, args.get(1, "args") or NONE)
        values = [value for _, value in given]
        return None if vague else api.call(m, args.get(0, "function") or NONE, Args(values), site)
    if name == "set_seed":
        m.effect("draw")
        return NONE
    return unseen.report(m, qualified, args, site) if qualified.startswith("accelerate.logging") else None


def _adopt(instance: Instance, base: str) -> bool:
    if is_ours := base.startswith("accelerate.") and base.endswith(f".{ACCELERATOR}"):
        instance.native = ACCELERATOR
    return is_ours


def _initialise(m: Engine, accelerator: Instance, args: Args, site: ast.AST) -> None:
    state = autocast.of_framework(args.get(2, "mixed_precision"), args.vague and isinstance(site, ast.Call))
    accelerator.slots[AUTOCASTS] = [(0, Const(state))]


def _attribute(m: Engine, instance: Instance, name: str, site: ast.AST) -> Value | None:
    if name in SETTINGS:
        instance.slots[name] = [(0, Plain())]
    if name == "sync_gradients":
        return m.load(instance, ACCUMULATES) or Plain()
    return Method(instance, name) if name in METHODS else m.load(instance, name)


def _method(m: Engine, accelerator: Instance, name: str, args: Args, site: ast.AST) -> Value | None:
    if name not in METHODS:
        return None
    if name == "prepare":
        return parallel.one_or_all(
            m, args.positional, lambda value: _prepare(m, accelerator, value, site), args.vague
        )
    if name in PREPARES or name == "skip_first_batches":
        return _prepare(m, accelerator, args.first(), site)
    if name == "backward":
        training.backward(m, args.get(0, "loss") or NONE, Args([], args.keywords), site)
    elif name == "unwrap_model":
        return m.fork(args.first(), lambda network: parallel.unwrapped(m, network))
    elif name == "accumulate":
        # The launcher's settings can turn accumulation on, whatever the constructor was given.
        m.gap("accumulation", site)
        m.put(accelerator, ACCUMULATES, Plain())
        return Context()
    elif name == "autocast":
        return autocast.region(constant(m.load(accelerator, AUTOCASTS)) or "maybe")
    elif name in CONTEXTS:
        return Context()
    elif name in GATHERS:
        return parallel.gathered(m, args, site)
    elif name.startswith("clip_grad"):
        return parallel.clip_gradients(m, args.first())
    elif name in REPORTS:
        unseen.only_reads(m, args)
    if name in ("save_state", "unscale_gradients"):
        for optimizer in m.record.optimizers:
            for leaf in optimized_leaves(optimizer):
                m.effect("weights", leaf)
    return NONE


def _prepare(m: Engine, accelerator: Instance, value: Value, site: ast.AST) -> Value:
    def mark(one: Value) -> None:
        if isinstance(one, Instance) and one.is_module:
            parallel.may_be_wrapped(m, one)  # With several processes it is in DDP, which hides attributes.

    m.for_each(value, mark)
    return parallel.prepared(m, value, site, constant(m.load(accelerator, AUTOCASTS), ""))


LIBRARY = Library(_call, {ACCELERATOR: ClassModel(_initialise, _attribute, _method)}, _adopt)
