"""A state that is detached by name must be what that code takes it for."""

from __future__ import annotations

from dataclasses import dataclass

from ..record.graph import Handle
from ..record.history import Slot
from ..record.study import Study
from ..record.values import Const, Seq, Value, options_of
from .obligations import Objection, Obligation


@dataclass(eq=False, repr=False)
class HoldsTensors(Obligation):
    """What a callee out of sight returns for a state has the form of the state that it was first given."""

    kind = "tensor"
    study: Study
    slot: Slot

    def a_run_can_show(self) -> bool:
        return True

    def objection(self) -> Objection | None:
        stores = self.study.history.stores.get(self.slot, [])
        values = [option for store in stores for _, option in options_of(store.value)]
        unknown = [value for value in values if isinstance(value, Handle) and not value.tensor.array_like]
        known = [value for value in values if value not in unknown and not isinstance(value, Const)]
        if not unknown or (all(map(_is_flat, known)) and (known or all(map(self._is_of_network, unknown)))):
            return None
        return Objection(f"nothing shows that `{self.slot[1]}` is a tensor or a tuple of tensors")

    def _is_of_network(self, handle: Handle) -> bool:
        """By convention a network gives tensors. So does what starts its state off."""
        trust = self.study.trust
        calls = [gap for part in handle.lineage() if (gap := trust.call_of(part))]
        return (
            not handle.tensor.node
            or any(trust.is_network(gap.weights) for gap in calls)
            or handle.tensor.node.op == "input"
        )


def _is_flat(value: Value) -> bool:
    is_tuple = isinstance(value, Seq) and value.kind == "tuple" and not value.fields
    parts = [part for _, part in value.entries] if isinstance(value, Seq) and is_tuple else [value]
    return all(isinstance(part, Handle) and part.tensor.array_like for part in parts)
