"""The probe as a context manager, for notebooks and tests."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..analysis.findings import Finding


@dataclass
class Trace:
    """Filled in when the `with` block ends, also if it ends in an error."""

    findings: list[Finding] = field(default_factory=list)
    backwards: int = 0
    # The parts of the run that the probe could not see into.
    untraced: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [
            f"{one.place.path}:{one.place.line}:{one.place.column}: {one.rule} {one.message}"
            for one in self.findings
        ]
        lines = lines or [f"No faults. Backward passes traced: {self.backwards}."]
        return "\n".join([*lines, *(f"Not traced: {part}." for part in self.untraced)])


@contextmanager
def trace() -> Iterator[Trace]:
    """Carry on past each fault in the block with the right gradient, and collect the findings.

    The forward, the write and the backward must all lie within the block, in this thread.
    """
    from .events import read_events
    from .narrator import Narrator
    from .origins import Origins
    from .probe.errors import fault_behind
    from .probe.session import probe
    from .syntax import Files

    result = Trace()
    events: list[dict[str, Any]] = []
    # Past contextlib's frame. A notebook keeps its cells in a temporary folder.
    caller = sys._getframe(2).f_code.co_filename
    roots = [] if caller.startswith("<") else [os.getcwd(), os.path.dirname(os.path.abspath(caller))]
    try:
        with probe(events.append):
            yield result
    except Exception as error:
        events.extend(filter(None, [fault_behind(error)]))
        raise
    finally:
        run = read_events(events)
        narrator = Narrator(Files(lambda path: "".join(linecache.getlines(path))), Origins(roots))
        result.findings = [traced.finding for traced in narrator.tell(run.faults)]
        result.backwards, result.untraced = run.backwards, run.untraced
