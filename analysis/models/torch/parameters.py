"""The modules and tensors that a network holds. A training loop asks for them again and again."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from ...engine import api
from ...engine.api import Engine
from ...record import guards
from ...record.graph import Handle, Tensor
from ...record.values import Instance, Seq, options_of
from ...record.weights import related_weights
from . import autograd
from .ops import table


class Parts(NamedTuple):
    # The network itself comes first.
    tensors: dict[Instance, list[Handle]]
    # It holds while no network changes, under each condition that agrees with this one about these outcomes.
    version: int
    condition: int
    outcomes: int


def parts_of(m: Engine, root: Instance) -> dict[Instance, list[Handle]]:
    """Each module on the current branch, with the handles that it holds itself."""
    known: Parts | None = m.memo.get(root)
    if not known or known.version != m.structure or (known.condition ^ m.condition) & known.outcomes:
        found: dict[Instance, list[Handle]] = {}
        asked = _gather(root, m.condition, found)
        known = m.memo[root] = Parts(found, m.structure, m.condition, asked << 1 | asked >> 1)
    return known.tensors


def _gather(module: Instance, condition: int, found: dict[Instance, list[Handle]]) -> int:
    """Returns the outcomes on which it depended."""
    own = found[module] = []
    groups = list(module.slots.values())
    if module.content:
        groups += (
            [module.content.entries] if isinstance(module.content, Seq) else module.content.slots.values()
        )
    asked = 0
    for options in groups:
        for guard, held in options:
            for _, value in options_of(held):
                if type(value) is Handle or (type(value) is Instance and value.is_module):
                    asked |= guard
                    if guards.clashes(guard | condition):
                        continue
                    if type(value) is Handle:
                        own.append(value)
                    elif isinstance(value, Instance) and value not in found:
                        asked |= _gather(value, condition, found)
    return asked


def of(m: Engine, root: Instance) -> list[Handle]:
    found: dict[Tensor, Handle] = {}
    parts = parts_of(m, root)
    sizes = cache(lambda: _sizes(parts))
    for module, held in parts.items():
        for value in held:
            if value.tensor.is_parameter:
                found[value.tensor] = value
            elif _may_be_network(value.tensor) and not (
                table.layer(module.native) or value.tensor in sizes()
            ):
                weights = of_unknown(m, value)
                found[weights.tensor] = weights
        if module.cls and (module.hidden or "?" in module.cls.foreign):
            weights = of_unknown(m, api.hidden_part(m, module))
            found[weights.tensor] = weights
    return list(found.values())


def _sizes(parts: dict[Instance, list[Handle]]) -> set[Tensor]:
    """What torch's layers were built with. Only those of a transformer are given other modules."""
    plain = (one for one in parts if table.layer(one.native) and not (one.cls or "Transformer" in one.native))
    return {handle.tensor for layer in plain for handle in parts[layer]}


def leaves(m: Engine, root: Instance) -> list[Tensor]:
    return [leaf for handle in of(m, root) for leaf in related_weights(handle.tensor)]


def _may_be_network(tensor: Tensor) -> bool:
    return not tensor.array_like and not tensor.from_network and not tensor.derived and not tensor.outcome


def of_unknown(m: Engine, network: Handle) -> Handle:
    """One parameter stands for all those of a network out of sight."""
    tensor = network.tensor
    if tensor.weights is None:
        tensor.weights = autograd.make_leaf(m, m.fresh(None, False), parameter=True)
        tensor.weights.tensor.label, tensor.weights.tensor.owner = tensor.label, tensor
        tensor.weights.tensor.storage.born = tensor.weights.tensor.storage.memory.born = 0
    return tensor.weights
