"""A step may be moved only past code that cannot tell whether it has been taken."""

from __future__ import annotations

from dataclasses import dataclass

from ..record.graph import Handle, Tensor
from ..record.history import between
from ..record.record import Record
from ..record.study import Study
from ..record.values import Function, Instance, Partial, Value
from ..record.weights import held_weights
from .obligations import Objection, Obligation


@dataclass(eq=False, repr=False)
class NothingSeesTheOrder(Obligation):
    kind = "order"
    study: Study
    leaves: set[Tensor]
    start: int
    end: int

    def a_run_can_show(self) -> bool:
        return True

    def objection(self) -> Objection | None:
        record = self.study.record
        if _touches(record, self.leaves, self.start, self.end):
            return Objection("the stepped weights are used in between", True)
        for gap in between(record.gaps, self.start, self.end):
            if gap.kind in ("call", "library", "handler") and any(map(self._may_hold_them, gap.values)):
                return Objection(f"{self.study.tell(gap)}, and may use the stepped weights")
        return None

    def _may_hold_them(self, value: Value) -> bool:
        if isinstance(value, Handle):
            return value.tensor in self.leaves or any(h.tensor in self.leaves for h in held_weights(value))
        return isinstance(value, Instance | Function | Partial)


def _touches(record: Record, leaves: set[Tensor], start: int, end: int) -> bool:
    """Whether these weights, their gradients or a schedule are used in that time."""
    if any(
        e.kind == "schedule" or (e.kind == "weights" and e.subject in leaves)
        for e in between(record.effects, start, end)
    ):
        return True
    if any(leaves & set(step.leaves) for step in between(record.steps, start, end)):
        return True
    for called in between(record.network_calls, start, end):
        if any(handle.tensor in leaves for handle in held_weights(called.network)):
            return True
    return any(handle.tensor in leaves and handle.site for handle in between(record.handles, start, end))
