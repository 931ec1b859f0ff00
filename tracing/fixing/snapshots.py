"""The one repair for a write to weights that a run can establish by itself: keep a copy for the backward."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from itertools import groupby

from ...analysis.edits import Span, joined
from ...analysis.findings import Repair
from ...analysis.rules.writes.saved_copies import COPIES_WEIGHTS, under_hooks
from ...analysis.safety import gate
from ...analysis.safety.evidence import TracedEvidence
from ...analysis.safety.obligations import Proposal
from ..recording import Recording, TracedFault
from ..report.syntax import File, Files
from ..report.user_code import UserCode

_ENOUGH_BACKWARDS = 20
_SUMMARY = (
    "keep a copy of what that forward saves, so that its gradient is the one for the weights before the "
    "write."
)


def snapshot(
    run: Recording, faults: Sequence[TracedFault], files: Files, user_code: UserCode
) -> Repair | None:
    """Only where the run shows that no graph outlives its round of updates.

    Carried state, an accumulator and stored outputs all do, and a snapshot would merely silence them.
    """
    repeated = any(fault.outlives_round or fault.kind == "freed" for fault in run.faults)
    if repeated or run.untraced or not _saw_rounds_repeat(run):
        return None
    enclosed: dict[ast.stmt, File] = {}
    for fault in faults:
        # The line at which the forward's way parts from that of the write.
        frames = [frame for frame in user_code.own_frames(fault.saved) if frame not in fault.written]
        statement = files[frames[-1].path].statement(frames[-1]) if frames else None
        if statement is None or hasattr(statement, "body"):
            return None
        enclosed[statement] = files[frames[-1].path]
    changes = under_hooks(_stretches(enclosed))
    proposal = Proposal(_SUMMARY, changes, (COPIES_WEIGHTS,))
    return gate.judge([proposal], TracedEvidence()).repairs[0] if changes else None


def _stretches(statements: dict[ast.stmt, File]) -> Iterator[tuple[File, ast.stmt, Span]]:
    """Neighbours share one `with`."""
    blocks = {id(file.block_of(one)): (file, file.block_of(one)) for one, file in statements.items()}
    for file, block in blocks.values():
        for chosen, group in groupby(block, statements.__contains__):
            if chosen:
                stretch = list(group)
                yield file, stretch[0], joined(file.span(stretch[0]), file.span(stretch[-1]))


def _saw_rounds_repeat(run: Recording) -> bool:
    """A graph can be seen to outlive its round only in a run that was not cut short before the next."""
    return run.ending == "finished" or run.backwards >= _ENOUGH_BACKWARDS
