"""What a framework does with the optimizers that it is handed, which may be made out of sight."""

from __future__ import annotations

import ast

from ...engine import calls, containers
from ...engine.machine import Machine
from ...record.graph import Tensor
from ...record.values import FALSE, TRUE, Args, Const, Dict, Instance, Plain, Seq, Value, options_of
from ...record.weights import related_weights
from . import networks, tensor_members, tensors, training


def listed(m: Machine, given: Value) -> list[Value]:
    """Where a setting chooses between forms, each place in the list holds a choice."""
    columns = [(guard, _listed(m, option)) for guard, option in m.live(options_of(given))]
    places = range(max((len(column) for _, column in columns), default=0))
    return [m.merge([(guard, column[n]) for guard, column in columns if column[n:]]) for n in places]


def _listed(m: Machine, given: Value) -> list[Value]:
    """One optimizer or one dict, a list of either, or a list of optimizers and one of schedulers."""
    items = [item for _, item in m.live(given.entries)] if isinstance(given, Seq) else [given]
    if items and isinstance(items[0], Seq):
        return _listed(m, items[0])

    def optimizer(item: Value) -> Value:
        return (isinstance(item, Dict) and containers.lookup(m, item, Const("optimizer"))) or item

    return [m.fork(item, optimizer) for item in items if not isinstance(item, Const)]


def leaves(m: Machine, optimizer: Value) -> list[Tensor]:
    found: list[Tensor] = []
    for _, option in m.live(options_of(optimizer)):
        if isinstance(option, Instance) and option.native == training.OPTIMIZER and option.content:
            found += training.leaves_of(option)
        else:
            found += training.given_to_maker(m, option)
    return list(dict.fromkeys(found))


def update(
    m: Machine, optimizer: Value, name: str, args: Args, site: ast.AST, whole: Instance | None
) -> None:
    """`step` or `zero_grad`. If nothing says which weights it holds, they are those of `whole`."""

    def update_one(one: Value) -> None:
        held = leaves(m, one)
        if isinstance(one, Instance) and held:
            training.optimizer_method(m, one, name, args, site)
            return
        if name == "step" and args.positional:
            calls.call(m, args.first(), Args(), site)
        if whole and not held:
            held = [leaf for h in networks.parameters(m, whole) for leaf in related_weights(h.tensor)]
        if name == "step":
            training.step(m, one, held, site, named="optimizer")
        else:
            training.clear_gradients(m, one, held, site)

    m.for_each(optimizer, update_one)


def freeze_others(m: Machine, network: Instance, optimizer: Value, every: Seq) -> None:
    """Freezes the weights that only the other optimizers hold. Where that is not known, any may be frozen."""
    own, held = set(leaves(m, optimizer)), [leaves(m, one) for _, one in every.entries]
    is_known = bool(own) and all(held)
    others = (leaf for some in held for leaf in some)
    changed = m.memo[freeze_others, network] = []
    for leaf in dict.fromkeys(others if is_known else (h.tensor for h in networks.parameters(m, network))):
        tensors.settle(m, leaf)
        if leaf.grad and leaf not in own:
            changed.append((leaf, Plain() if leaf.maybe_frozen else TRUE))
            tensor_members.set_requires_grad(m, m.handle(leaf), FALSE if is_known else Plain())


def thaw(m: Machine, network: Instance) -> None:
    for leaf, wanted in m.memo.get((freeze_others, network), ()):
        tensor_members.set_requires_grad(m, m.handle(leaf), wanted)
