"""A forward pass that another method has made, and whose results an object keeps, is made again."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from copy import deepcopy

from ... import limits
from ...edits import Edit, Insert
from ...project.source import names_in
from ...record import wording
from ...record.graph import identity
from ...record.history import shared_frames
from ...record.stale_case import StaleCase
from ...record.values import Frame, StatementRun
from .forward import Forward
from .forward_slice import Obstacle
from .fresh_names import Renames


class ForwardOfOtherMethod(Forward):
    """As in `model.forward()`, `model.update_d()`, `model.update_g()`, where the last steps twice."""

    def __init__(
        self, case: StaleCase, anchor: StatementRun, after: bool, statements: list[StatementRun], lift: bool
    ) -> None:
        self.first = statements[0].node
        # What each variable of the statements is called at the anchor.
        self.spelling: dict[Hashable, str] = {}
        super().__init__(case, anchor, after, statements, lift)

    @staticmethod
    def places(case: StaleCase, old: list[StatementRun]) -> list[tuple[Frame, Frame]]:
        frames = shared_frames([case.backward.run, *(update.run for update in case.updates)])[:1]
        outside = [frame for frame in frames if not any(run.within(frame) for run in old)]
        # What stands in for the callers of an entry has no statements.
        homes = [
            home
            for home in reversed(shared_frames(old))
            if all((inner := run.within(home)) and inner.node in case.history.runs_of for run in old)
        ]
        return [(frame, home) for frame in outside for home in homes]

    def _home(self, anchor: StatementRun) -> Frame:
        earlier = [run for run in self.history.runs_of.get(self.first, ()) if run.end < anchor.start]
        if not earlier:
            raise Obstacle(f"{wording.quote(anchor)} also runs without that forward before it")
        return earlier[-1].frame

    def _surroundings(self) -> set[ast.AST]:
        return {run.node for run in self.anchor.stack()}

    def _add(self, run: StatementRun, must_be_new: bool = False) -> None:
        super()._add(run, must_be_new)
        for unit in self.units:
            is_plain = isinstance(unit.node, ast.Expr | ast.Assign) and not names_in([unit.node], ast.Store)
            is_long = limits.STATEMENTS_OF_A_METHOD.is_exceeded(len(self.units))
            if not is_plain or unit.frame is not self.frame or is_long:
                raise Obstacle(f"{wording.quote(unit)} cannot be repeated in the function that steps")

    def _check_at(self, anchor: StatementRun) -> None:
        super()._check_at(anchor)
        home = self._home(anchor)
        here = self.history.variables(anchor, self.moment(anchor))
        for unit in self.units:
            run = [r for r in self.history.runs_of[unit.node] if r.frame is home and r.end < anchor.start][-1]
            there = self.history.variables(run, run.start)
            for name in sorted(names_in([unit.node])):
                wanted = identity(there[name]) if name in there else None
                same = [other for other in (name, *here) if other in here and identity(here[other]) == wanted]
                if not same or self.spelling.setdefault(name, same[0]) not in same:
                    raise Obstacle(f"the function that steps has no `{name}` for {wording.quote(unit)}")

    def _movable(self) -> list[StatementRun]:
        return []

    def _code(self, unit: StatementRun) -> str:
        statement = deepcopy(unit.node)
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                node.id = self.spelling[node.id]
        return ast.unparse(statement)

    def placing(self, renames: Renames) -> Edit:
        first, *rest = map(self._code, self.units)
        lines = f"{first}  # again, with the new weights", *rest
        return Insert(
            self.source.path, self.source.span(self.anchor.node), lines, self.after, below_comments=True
        )
