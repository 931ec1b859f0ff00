"""A traceback, in the terms of one record."""

from __future__ import annotations

import ast
import os
from typing import NamedTuple

from .. import messages
from ..project.project import Project
from ..project.source import SCOPES, Source, inner_statements, walk
from ..project.symptom import Kind, Mark, Symptom, statements_in
from ..record.graph import Backward, RefusalKind
from ..record.history import is_compound
from ..record.values import Frame, StatementRun
from . import node_names

REFUSALS: dict[Kind, RefusalKind] = {"leaf": "leaf", "split": "piece", "hook": "hook", "function": "function"}


class Statement(NamedTuple):
    """The statement of a frame, in the text as it is now."""

    source: Source
    statement: ast.stmt
    scope: ast.AST

    @property
    def number(self) -> int:
        return self.statement.lineno


class Traceback:
    def __init__(self, project: Project, symptom: Symptom) -> None:
        self.project, self.symptom, self.message = project, symptom, symptom.message
        self.failing, self.forward = (self._lines(marks) for marks in (symptom.failing, symptom.forward))
        self.op, self.failed_op = node_names.bare(self.message.op), node_names.bare(self.message.failed_op)
        self.is_detailed = self.message.shape is not None
        self.is_integer = node_names.is_integer(self.message.tensor_type)
        # Only a leaf has no op, and most weights have been written to once they are initialised.
        self.suggests_weights = (
            self.is_detailed
            and not self.is_integer
            and (not self.op or (self.op in node_names.OF_WEIGHTS and self.message.expected != 0))
        )

    def _lines(self, marks: tuple[Mark, ...]) -> list[Statement]:
        found = []
        for mark in marks:
            if (source := self.project.source(mark.path)) and (statement := mark.statement(source)):
                found.append(Statement(source, statement, source.scope_of(statement)))
        return found

    @property
    def refused_statement(self) -> ast.stmt | None:
        """The statement that makes a write which torch refused, if the frames show it."""
        is_shown = self.message.is_refusal and not self.message.is_late and self.symptom.ends_in_project
        last = self._lines(self.symptom.failing[-1:]) if is_shown else []
        return last[0].statement if last else None

    def name(self, line: Statement) -> str:
        return f"{messages.line(line.source.path, line.number)} of {os.path.basename(line.source.path)}"

    def is_failing(self, backward: Backward) -> bool | None:
        """Whether it is the backward that raised; None where the frames do not tell."""
        if not (backward.real and self.failing):
            return None
        if route_of(self.failing, backward.run).line:
            return True
        # A framework runs the backward below the last frame, and its model runs it wherever the entry began.
        is_shown = self.symptom.ends_in_project and self._lines(self.symptom.failing[-1:])
        votes = agreement(self.failing, backward.run)
        return False if is_shown or (votes and not votes[0][1]) else None

    def names_class_of(self, run: StatementRun) -> bool:
        """Whether a frame's function makes the class of the run's entry by its name."""
        for entry in _call_stack(run)[-1:]:
            source = entry.frame.source
            owners = (outer for outer in source.ancestors(entry.node) if isinstance(outer, ast.ClassDef))
            return any(_looks_up(line, owner) for owner in owners for line in self.failing)
        return False


def _looks_up(line: Statement, cls: ast.ClassDef) -> bool:
    """A call is given the name, or a computed name is looked up in a file that has no other class."""
    simple = (statement for statement in statements_in(line.scope) if not inner_statements(statement))
    calls = [node for statement in simple for node in walk(statement) if isinstance(node, ast.Call)]
    given = (getattr(argument, "value", None) for call in calls for argument in call.args)
    if any(isinstance(text, str) and text.partition("(")[0].rpartition(".")[2] == cls.name for text in given):
        return True
    classes = [
        statement for statement in statements_in(line.source.tree) if isinstance(statement, ast.ClassDef)
    ]
    return classes == [cls] and any(getattr(call.func, "id", "") in ("globals", "eval") for call in calls)


class Route(NamedTuple):
    """How the call stack of a run compares with the frames of a traceback."""

    # The frame that is at the run's own statement.
    line: Statement | None
    # The calls under way that agree with their frames, from the innermost up to one that does not.
    calls: tuple[Frame, ...] = ()
    # The run was called from one place, and the traceback from another.
    diverges: bool = False


def route_of(lines: list[Statement], run: StatementRun) -> Route:
    """Either may lack calls that the other has: a log is cut, and an entry starts in the middle."""
    calls: list[Frame] = []
    line, end, has_skipped = None, len(lines), False
    for own in _call_stack(run):
        position = next((n for n in reversed(range(end)) if lines[n].statement is own.node), None)
        if position is None and line is None:
            return Route(None)
        if position is None:
            has_skipped = True
        elif has_skipped and position + 1 < end:
            return Route(line, tuple(calls), diverges=True)
        else:
            line, end, has_skipped = line or lines[position], position, False
            calls.append(own.frame)
    return Route(line, tuple(calls), diverges=has_skipped and end > 0)


def _call_stack(run: StatementRun) -> list[StatementRun]:
    """The statement that each of the project's functions is at, innermost first."""
    current: dict[Frame, StatementRun] = {}
    for outer in reversed(run.stack()):
        is_statement = isinstance(outer.node, ast.stmt) and not isinstance(outer.node, SCOPES)
        if is_statement and not outer.frame.source.is_framework:
            current.setdefault(outer.frame, outer)
    return list(current.values())


def agreement(lines: list[Statement], run: StatementRun) -> list[tuple[Statement, bool]]:
    """For each frame whose function the run is under, innermost first: whether it is at that statement."""
    stack = run.stack()
    votes = []
    for line in reversed(lines):
        own = [outer.node for outer in stack if _is_in(outer, line)]
        if own and not all(is_compound(node) and node is line.scope for node in own):
            votes.append((line, line.statement in own))
    return votes


def _is_in(run: StatementRun, line: Statement) -> bool:
    function = run.frame.function
    return run.frame.source is line.source and (function.node if function else line.source.tree) is line.scope
