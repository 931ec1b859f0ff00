"""Hooks that copy what is saved keep every value, but switch the version check off and cost memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..record.history import during
from ..record.record import Record
from ..record.values import Run
from .obligations import Objection, Obligation

FEW_LAYERS = 3


@dataclass(eq=False, repr=False)
class CopiesLittle(Obligation):
    kind = "copies"
    record: Record
    statements: Sequence[Run]

    def objection(self) -> Objection | None:
        if "replays-forward" in self.record.traits:
            return Objection(
                "hooks give wrong gradients around a checkpoint, and raise under torch.func", True
            )
        if any(len(during(self.record.network_calls, run)) > FEW_LAYERS for run in self.statements):
            return Objection("copies for a whole network cost real memory")
        return None
