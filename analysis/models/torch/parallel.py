"""What spreads training over devices: DDP, `spawn`, and the parts that frameworks share."""

from __future__ import annotations

import ast
from collections.abc import Callable

from ...engine import api
from ...engine.api import Engine
from ...record.graph import Handle
from ...record.record import Replica
from ...record.values import NONE, Args, Autocast, Const, Instance, Plain, Value, constant
from . import networks, unseen


def wrap(m: Engine, name: str, args: Args, site: ast.AST) -> Value:
    """DataParallel and DistributedDataParallel."""

    def wrapped(network: Value) -> Value:
        if isinstance(network, Instance) and network.run.condition == m.condition:
            inner, network = network, api.new_object(m, name, is_module=True)
            m.put(network, "module", inner)
        elif isinstance(network, Instance):
            # A second object in some branches would double the work of every forward.
            may_be_wrapped(m, network)
        switch = args.keywords.get("forward_sync_buffers") or args.get(4, "broadcast_buffers")
        if name.startswith("Distributed") and (constant(switch, False) if switch else not args.vague):
            replicate(m, network, site)
        return network

    return m.fork(args.get(0, "module") or NONE, wrapped)


def may_be_wrapped(m: Engine, network: Instance) -> None:
    """The network stands for its wrapper too."""
    network.may_be_wrapped = True
    if "module" not in network.slots:
        network.slots["module"] = [(0, network)]


def replicate(m: Engine, network: Value, site: ast.AST, by_framework: bool = False) -> None:
    if isinstance(network, Instance | Handle):
        m.record.replicas.append(Replica(network, site, m.run, m.tick(), m.condition, by_framework))


def unwrapped(m: Engine, network: Value) -> Value:
    if isinstance(network, Instance) and network.native in networks.WRAPPERS:
        return m.load(network, "module") or network
    return network


def spawn(m: Engine, args: Args, site: ast.AST) -> Value:
    """One process stands for all."""
    given, vague = api.collect(m, args.get(1, "args") or NONE)
    values = [] if vague else [value for _, value in given]
    if vague:
        m.gap("call", site, *args.all())
    api.call(m, args.get(0, "fn") or NONE, Args([Plain("number"), *values], vague=vague), site)
    return m.unknown()


def prepared(m: Engine, value: Value, site: ast.AST, autocast: Autocast = "") -> Value:
    """What a framework gives back for a network, an optimizer, a scheduler or a loader."""

    def prepare(one: Value) -> Value:
        if isinstance(one, Instance) and one.is_module:
            m.record.traits.add("uses-devices")
            if autocast:
                one.slots[networks.AUTOCASTS] = [(0, Const(autocast))]
            if "module" not in one.slots:
                one.slots["module"] = [(0, one)]
            replicate(m, one, site, by_framework=True)
        elif isinstance(one, Instance) and one in m.record.optimizers:
            one.slots.setdefault("optimizer", [(0, one)])
        return one

    return m.fork(value, prepare)


def gathered(m: Engine, args: Args, site: ast.AST) -> Value:
    """With one process this is the argument itself, and with several a new tensor."""
    return unseen.call_function(m, "gather", args, site, "library")


def clip_gradients(m: Engine, weights: Value) -> Value:
    for _, item in api.collect(m, weights)[0] if not isinstance(weights, Handle) else [(0, weights)]:
        if isinstance(item, Handle):
            m.effect("weights", item.tensor)
    return m.fresh(None, False)


def one_or_all(m: Engine, values: list[Value], each: Callable[[Value], Value], vague: bool) -> Value:
    results = [each(value) for value in values]
    return results[0] if len(results) == 1 and not vague else m.sequence(results, "tuple", vague)
