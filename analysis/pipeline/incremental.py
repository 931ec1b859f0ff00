"""Carries results over an edit that they ran no part of, for an editor that asks at every keystroke.

The edit may move code, and change the bodies of functions. A run that got to none of those is a run of the
new text too. A fresh one might share out its limited work a little differently, so only results without
findings are carried, and commands, whose output must not depend on earlier ones, do not use this.
"""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ..findings import LineRange, Place
from ..project.project import Project
from ..project.source import Definition, Source
from .examiner import Outcome


class _Unit(NamedTuple):
    """A function, the header of a class, or any other statement of a module or a class."""

    first: int
    last: int
    header: list[str]
    body: list[str]


class _Touched(Exception):
    """The run got to code that has changed."""


def carry_over(old: Source, project: Project) -> None:
    """`old` is an earlier state of a file of the project. The present one must parse."""
    before, after = (list(_units(source, source.tree.body)) for source in (old, project.parse(old.path)))
    if list(map(_outline, before)) != list(map(_outline, after)):
        return
    moves = _Moves(old.path, before, after)

    def moved(value: object) -> Outcome | None:
        try:
            return moves.outcome(value) if isinstance(value, Outcome) and not value.findings else None
        except _Touched:
            return None

    project.adopt_results(old.path, old.text, moved)


def _units(source: Source, block: list[ast.stmt]) -> Iterator[_Unit]:
    for node in block:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        split = last = node.end_lineno or first
        if isinstance(node, Definition | ast.ClassDef):
            opening = node.body[0]
            start = min(part.lineno for part in (opening, *getattr(opening, "decorator_list", ())))
            is_on_own_line = not source.lines[opening.lineno - 1].encode()[: opening.col_offset].strip()
            split = start - 1 if is_on_own_line else last
        if isinstance(node, ast.ClassDef) and split < last:
            yield _Unit(first, split, source.lines[first - 1 : split], [])
            yield from _units(source, node.body)
        else:
            yield _Unit(first, last, source.lines[first - 1 : split], source.lines[split:last])


def _outline(unit: _Unit) -> tuple[list[str], bool]:
    """All that can matter of it without its body being run."""
    return unit.header, any("yield" in line for line in unit.body)


class _Moves:
    def __init__(self, path: str, before: list[_Unit], after: list[_Unit]) -> None:
        self._path = path
        self._starts = [unit.first for unit in before]
        # None for a function whose body has changed.
        self._shifts = [
            new.first - old.first if new.body == old.body else None
            for old, new in zip(before, after, strict=True)
        ]

    def outcome(self, old: Outcome) -> Outcome:
        return old._replace(
            reached=frozenset((path, self._lines(path, line, line)[0]) for path, line in old.reached),
            covered=frozenset((path, self._lines(path, line, line)[0]) for path, line in old.covered),
            passed_over=frozenset(
                LineRange(path, *self._lines(path, a, b)) for path, a, b in old.passed_over
            ),
            note_places=frozenset(map(self._place, old.note_places)),
            unexamined=tuple(replace(one, place=self._place(one.place)) for one in old.unexamined),
        )

    def _place(self, place: Place) -> Place:
        line, end_line = self._lines(place.path, place.line, place.end_line)
        return replace(place, line=line, end_line=end_line)

    def _lines(self, path: str, first: int, last: int) -> tuple[int, int]:
        if path != self._path:
            return first, last
        shifts = self._shifts[
            max(0, bisect_right(self._starts, first) - 1) : bisect_right(self._starts, last)
        ]
        known = [shift for shift in shifts if shift is not None]
        if not shifts or known != shifts:
            raise _Touched
        return first + known[0], last + known[-1]
