"""Hooks that copy what is saved keep every value, but switch the version check off and cost memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .. import limits
from ..record.graph import Handle
from ..record.history import during
from ..record.record import Record
from ..record.values import StatementRun
from .obligations import Objection, Obligation


@dataclass(eq=False, repr=False)
class CopiesLittle(Obligation):
    kind = "copies"
    record: Record
    statements: Sequence[StatementRun]

    def objection(self) -> Objection | None:
        if "replays-forward" in self.record.traits:
            return Objection(
                "hooks give wrong gradients around a checkpoint, and raise under torch.func", True
            )
        made = [during(self.record.network_calls, run) for run in self.statements]
        is_unseen = any(isinstance(call.network, Handle) for calls in made for call in calls)
        if is_unseen or any(limits.COPIED_LAYERS.is_exceeded(len(calls)) for calls in made):
            return Objection("copies for a whole network cost real memory")
        return None
