"""The one repair for a write to weights that a run can establish by itself: keep a copy for the backward."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from ..analysis import edits
from ..analysis.findings import Repair
from .enclosing import enclose
from .events import Recording, TracedFault
from .origins import Origins
from .syntax import File, Files

_ENOUGH_BACKWARDS = 20
_SUMMARY = (
    "keep a copy of what that forward saves, so that its gradient is the one for the weights before the "
    "write. This costs memory."
)


def snapshot(run: Recording, faults: Sequence[TracedFault], files: Files, origins: Origins) -> Repair | None:
    """Only where the run shows that no graph outlives its round of updates.

    Carried state, an accumulator and stored outputs all do, and a snapshot would merely silence them.
    """
    repeated = any(fault.outlives_round or fault.kind == "freed" for fault in run.faults)
    if repeated or run.untraced or not _saw_rounds_repeat(run):
        return None
    enclosed: dict[ast.stmt, File] = {}
    for fault in faults:
        # The line at which the forward's way parts from that of the write.
        frames = [frame for frame in origins.own_frames(fault.saved) if frame not in fault.written]
        statement = files[frames[-1].path].statement(frames[-1]) if frames else None
        if statement is None or hasattr(statement, "body"):
            return None
        enclosed[statement] = files[frames[-1].path]
    changes: list[edits.Edit] = []
    for file, span in _stretches(enclosed):
        enclosing = enclose(
            file, span, "{torch}.autograd.graph.saved_tensors_hooks({torch}.clone, lambda t: t)"
        )
        if not enclosing:
            return None
        changes += enclosing
    return Repair(_SUMMARY, tuple(changes), safe=False)


def _stretches(statements: dict[ast.stmt, File]) -> Iterator[tuple[File, edits.Span]]:
    """Neighbours share one `with`."""
    for file, block in {
        id(file.block_of(one)): (file, file.block_of(one)) for one, file in statements.items()
    }.values():
        for chosen, group in groupby(block, statements.__contains__):
            if chosen:
                spans = [file.span(statement) for statement in group]
                yield file, replace(spans[0], end_line=spans[-1].end_line, end_column=spans[-1].end_column)


def _saw_rounds_repeat(run: Recording) -> bool:
    """A graph can be seen to outlive its round only in a run that was not cut short before the next."""
    return run.ending == "finished" or run.backwards >= _ENOUGH_BACKWARDS
