"""A traceback, in the terms of one record."""

from __future__ import annotations

import ast
import os
from typing import NamedTuple

from ..project import Project
from ..record.graph import Backward
from ..record.history import is_compound
from ..record.refusal import RefusalKind
from ..record.values import Run
from ..source import Source
from ..symptom import Kind, Mark, Symptom
from . import node_names

REFUSALS: dict[Kind, RefusalKind] = {"leaf": "leaf", "split": "piece", "hook": "hook", "function": "function"}


class Line(NamedTuple):
    """The statement of a frame, in the text as it is now."""

    source: Source
    statement: ast.stmt
    scope: ast.AST

    @property
    def number(self) -> int:
        return self.statement.lineno


class Clues:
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

    def _lines(self, marks: tuple[Mark, ...]) -> list[Line]:
        found = []
        for mark in marks:
            if (source := self.project.source(mark.path)) and (statement := mark.statement(source)):
                found.append(Line(source, statement, source.scope_of(statement)))
        return found

    @property
    def refused_statement(self) -> ast.stmt | None:
        """The statement that makes a write which torch refused, if the frames show it."""
        is_shown = self.message.is_refusal and not self.message.is_late and self.symptom.ends_in_project
        last = self._lines(self.symptom.failing[-1:]) if is_shown else []
        return last[0].statement if last else None

    def name(self, line: Line) -> str:
        return (
            f"{self.project.name_line(line.source.path, line.number)} of {os.path.basename(line.source.path)}"
        )

    def is_failing(self, backward: Backward) -> bool | None:
        """Whether it is the backward that raised; None where the frames do not tell."""
        votes = agreement(self.failing, backward.run) if backward.real else []
        if not (backward.real and self.failing):
            return None
        # A framework runs the backward below the last frame, and its model runs it wherever the entry began.
        return votes[0][1] if votes else False if self.symptom.ends_in_project else None


def agreement(lines: list[Line], run: Run) -> list[tuple[Line, bool]]:
    """For each frame whose function the run is under, innermost first: whether it is at that statement."""
    stack = run.stack()
    votes = []
    for line in reversed(lines):
        own = [outer.node for outer in stack if _is_in(outer, line)]
        if own and not all(is_compound(node) and node is line.scope for node in own):
            votes.append((line, line.statement in own))
    return votes


def _is_in(run: Run, line: Line) -> bool:
    function = run.frame.function
    return run.frame.source is line.source and (function.node if function else line.source.tree) is line.scope
