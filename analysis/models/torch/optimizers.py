"""What a framework does with the optimizers that it is handed, which may be made out of sight."""

from __future__ import annotations

import ast
from itertools import combinations

from ...engine import api
from ...engine.api import Engine
from ...record import guards
from ...record.graph import Tensor
from ...record.values import (
    FALSE,
    NONE,
    TRUE,
    Args,
    Choice,
    Const,
    Dict,
    Instance,
    Options,
    Plain,
    Seq,
    Value,
    options_of,
)
from ...record.weights import optimized_leaves
from . import autograd, parameters, tensor_members, training


def listed(m: Engine, given: Value, guard: int = 0) -> Options:
    """Of one optimizer or one dict, a list of either, or a list of optimizers and one of schedulers."""
    if isinstance(given, Dict):
        return listed(m, api.lookup(m, given, Const("optimizer")) or NONE, guard)
    if not isinstance(given, Choice | Seq):
        return [] if isinstance(given, Const) or guards.clashes(guard) else [(guard, given)]
    items = m.live(given.options if isinstance(given, Choice) else given.entries)
    if isinstance(given, Seq) and items and all(isinstance(v, Seq) for _, v in options_of(items[0][1])):
        items = items[:1]
    return [found for own, item in items for found in listed(m, item, guard | own)]


def are_several(every: Seq) -> bool:
    """As against one, which a setting chooses."""
    return any(not guards.clashes(one | other) for (one, _), (other, _) in combinations(every.entries, 2))


def leaves(m: Engine, optimizer: Value) -> list[Tensor]:
    found: list[Tensor] = []
    for _, option in m.live(options_of(optimizer)):
        if isinstance(option, Instance) and option.native == training.OPTIMIZER and option.content:
            found += optimized_leaves(option)
        else:
            found += training.given_to_maker(m, option)
    return list(dict.fromkeys(found))


def update(m: Engine, optimizer: Value, name: str, args: Args, site: ast.AST, whole: Instance | None) -> None:
    """`step` or `zero_grad`. If nothing says which weights it holds, they are those of `whole`."""

    def update_one(one: Value) -> None:
        held = leaves(m, one)
        if isinstance(one, Instance) and held:
            training.optimizer_method(m, one, name, args, site)
            return
        if name == "step" and args.positional:
            api.call(m, args.first(), Args(), site)
        if whole and not held:
            held = parameters.leaves(m, whole)
        if name == "step":
            training.step(m, one, held, site, named="optimizer")
        else:
            training.clear_gradients(m, one, held, site)

    m.for_each(optimizer, update_one)


def freeze_others(m: Engine, network: Instance, optimizer: Value, every: Seq) -> None:
    """Freezes the weights that only the other optimizers hold. Where that is not known, any may be frozen."""
    own, held = set(leaves(m, optimizer)), [leaves(m, one) for _, one in m.live(every.entries)]
    is_known = bool(own) and all(held)
    others = (leaf for some in held for leaf in some)
    changed = m.memo[freeze_others, network] = []
    for leaf in dict.fromkeys(others if is_known else (h.tensor for h in parameters.of(m, network))):
        autograd.settle(m, leaf)
        if leaf.grad and leaf not in own:
            changed.append((leaf, Plain() if leaf.maybe_frozen else TRUE))
            tensor_members.set_requires_grad(m, m.handle(leaf), FALSE if is_known else Plain())


def thaw(m: Engine, network: Instance) -> None:
    for leaf, wanted in m.memo.get((freeze_others, network), ()):
        tensor_members.set_requires_grad(m, m.handle(leaf), wanted)
