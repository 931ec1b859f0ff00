"""Writes a command's changes so that an interrupt never leaves the user guessing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ...workspace import runs
from ...workspace.files.paths import display_path
from ...workspace.reports import Report
from ..output.streams import say


@contextmanager
def changes_written(report: Report) -> Iterator[None]:
    """A signal waits until every file is written and the block has told of it."""
    if not report.changes:
        yield
        return
    from ...workspace.files.writing import interrupts_deferred

    with interrupts_deferred() as received:
        runs.write_changes(report)
        yield
        if received and report.changes:
            say("Interrupted while writing. The writing was finished first, and these files changed:", "bold")
            for path in sorted(report.changes):
                say(f"  {display_path(path)}")
