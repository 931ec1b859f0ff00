"""What a loss was computed from, through plain numbers and detached tensors as well as through its graph."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from .graph import Access
from .history import History, during, is_compound
from .values import StatementRun


def loads_behind(history: History, ends: Sequence[StatementRun], since: int) -> list[Access]:
    """The reads of variables, from `since` on, whose values may have gone into these statements."""
    found: list[Access] = []
    pending, seen = list(ends), set(ends)
    while pending:
        run = pending.pop()
        loads = [load for load in during(history.record.loads, run) if load.run is run]
        found += loads
        sources = [
            store.run
            for load in loads
            for store in history.definitions((load.holder, load.key), load.time, load.condition)
            if store.time > since
        ]
        sources += history.returns.get(run, ())
        if isinstance(run.node, ast.FunctionDef | ast.Lambda) and run.parent:
            sources.append(run.parent)  # A parameter comes from the call.
        elif run.parent and is_compound(run.parent.node) and run.parent.start > since:
            sources.append(run.parent)  # A test or a loop's range decides whether it runs.
        pending += [source for source in dict.fromkeys(sources) if source not in seen]
        seen.update(sources)
    return found
