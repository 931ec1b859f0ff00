"""The modules and tensors that a network holds. A training loop asks for them again and again."""

from __future__ import annotations

from typing import NamedTuple

from ...engine.machine import Machine
from ...record import guards
from ...record.graph import Handle
from ...record.values import Instance, Seq, options_of


class Parts(NamedTuple):
    # The network itself comes first.
    tensors: dict[Instance, list[Handle]]
    # It holds while no network changes, under each condition that agrees with this one about these outcomes.
    version: int
    condition: int
    outcomes: int


def parts_of(m: Machine, root: Instance) -> dict[Instance, list[Handle]]:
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
