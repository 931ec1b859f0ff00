"""Where a round ends for the project's code, if a framework takes the step after that code has returned."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from ...project.source import walk
from ...record.history import Slot, frames_of
from ...record.stale_case import StaleCase
from ...record.values import StatementRun


def after_last_use(case: StaleCase, slots: Sequence[Slot], store: StatementRun) -> StatementRun | None:
    """The last statement that uses these in the function that the framework calls, unless it returns."""
    frames = frames_of(store)
    function = frames[-1].function if frames else None
    if function is None or isinstance(function.node, ast.Lambda):
        return None
    history, body = case.history, function.node.body
    accesses = (
        one for slot in slots for table in (history.loads, history.stores) for one in table.get(slot, ())
    )
    used = {run.node for access in accesses for run in access.run.stack()}
    # A branch that a constant rules out has left no record.
    names = {key for _, key in slots}
    used |= {node for node in body if any(getattr(inner, "attr", None) in names for inner in walk(node))}
    last = next((node for node in reversed(body) if node in used), None)
    if last is None or any(isinstance(inner, ast.Return) for inner in walk(last)):
        return None
    return next((run for run in history.runs_of.get(last, ()) if run.frame is frames[-1]), None)


def start_of_call(case: StaleCase, store: StatementRun) -> StatementRun | None:
    """The first statement of that function, which comes after the step of the round before."""
    frames = frames_of(store)
    function = frames[-1].function if frames else None
    if function is None or isinstance(function.node, ast.Lambda):
        return None
    first = function.node.body[ast.get_docstring(function.node) is not None :][0]
    return next((run for run in case.history.runs_of.get(first, ()) if run.frame is frames[-1]), None)
