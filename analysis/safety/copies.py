"""Hooks that copy what is saved keep every value, but switch the version check off and cost memory."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from .. import limits
from ..project.pins import torch_before
from ..record.faults import Fault
from ..record.graph import Backward, Handle, identity
from ..record.history import between, during, frames_of
from ..record.record import Record
from ..record.stale_case import StaleCase
from ..record.values import Holder, StatementRun
from .obligations import Objection, Obligation

OLD_GRADIENT = (
    "the gradient would be that of the old weights, and each pending graph would hold a copy of them"
)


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
        return _too_old(self.statements[0], self.record)


def _too_old(run: StatementRun, record: Record) -> Objection | None:
    symptom = record.project.symptom
    if symptom and symptom.takes_inputs is False:
        return Objection("the hooks need torch 1.10, and the traceback is from an older one")
    if pin := torch_before(record.project, (1, 10), run.frame.source.path):
        return Objection(f"the hooks need torch 1.10, and {os.path.basename(pin)} asks for an older one")
    return None


@dataclass(eq=False, repr=False)
class CopiesServeOneRound(Obligation):
    """With copies of the weights, a backward gives what it would have given above the steps of others."""

    kind = "copies"
    case: StaleCase
    statements: Sequence[StatementRun]

    def objection(self) -> Objection | None:
        case = self.case
        record, frames = case.record, frames_of(case.backward.run)
        is_local = all(run.frame in frames for run in self.statements)
        are_steps = all(isinstance(fault, Fault) and fault.write.step for fault in case.faults)
        if not (is_local and are_steps) or limits.COPIED_FORWARDS.is_exceeded(len(self.statements)):
            return Objection(OLD_GRADIENT)
        if any(map(self._is_left_over, self.statements)):
            return Objection("the loss uses a result of an earlier round, where a new one may be meant")
        runs = [run for statement in self.statements for run in case.history.runs_of[statement.node]]
        for backward in case.passes.real:
            made = (node for node in case.passes.nodes(backward) if not node.leaf)
            times = [node.time for node in made if any(run.covers(node.time) for run in runs)]
            if times and self._is_stale(backward, min(times)):
                return Objection(OLD_GRADIENT)
        if any(re.search(r"\bDataParallel\b|\bdata_parallel\(", source.text) for source in record.sources):
            return Objection("the hooks do not reach the threads of `DataParallel`")
        return _too_old(self.statements[0], record)

    def _is_left_over(self, forward: StatementRun) -> bool:
        """Whether a loop has begun another round between the forward and the backward."""
        backward, runs_of = self.case.backward, self.case.history.runs_of
        around = (run.node for run in backward.run.stack() if run.covers(forward.start))
        firsts = (loop.body[0] for loop in around if isinstance(loop, ast.For | ast.While))
        return any(forward.start < run.start <= backward.time for first in firsts for run in runs_of[first])

    def _is_stale(self, backward: Backward, since: int) -> bool:
        """Whether the graph is older than its optimizer's last step, or than that optimizer itself."""
        owners = [step.owner for step in self.case.passes.consumers(backward)]
        steps = between(self.case.record.steps, since, backward.time)
        stepped = {identity(step.owner) for step in steps if not step.clears}
        is_new = any(isinstance(owner, Holder) and owner.born > since for owner in owners)
        is_new |= any(isinstance(owner, Handle) and owner.tensor.storage.born > since for owner in owners)
        return not owners or is_new or not stepped.isdisjoint(map(identity, owners))
