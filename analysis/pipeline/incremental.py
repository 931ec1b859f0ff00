"""Carries results over an edit that they ran no part of: a repair, or a keystroke in an editor.

The edit may move code, and change the bodies of functions. A run that got to none of those is a run of the
new text too. A fresh one might share out its limited work a little differently, so only results without
findings are carried, and none of them is kept for a later command.
"""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from .. import messages
from ..findings import Line, LineRange, Place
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


def carry_over(old: Iterable[Source], project: Project) -> None:
    """`old` are earlier states of files of the project. The present ones must parse."""
    moves, texts = _Moves(), {}
    for source in old:
        before, after = (list(_units(one, one.tree.body)) for one in (source, project.parse(source.path)))
        if list(map(_outline, before)) == list(map(_outline, after)):
            moves.add(source.path, before, after)
            texts[source.path] = source.text

    def moved(outcome: Outcome) -> Outcome | None:
        try:
            return None if outcome.findings or outcome.sightings else moves.outcome(outcome)
        except _Touched:
            return None

    if texts:
        project.adopt_results(texts, Outcome, moved)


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
    def __init__(self) -> None:
        # By file: where each unit began, and how far it has moved. None for a function that has changed.
        self._starts: dict[str, list[int]] = {}
        self._shifts: dict[str, list[int | None]] = {}

    def add(self, path: str, before: list[_Unit], after: list[_Unit]) -> None:
        self._starts[path] = [unit.first for unit in before]
        self._shifts[path] = [
            new.first - old.first if new.body == old.body else None
            for old, new in zip(before, after, strict=True)
        ]

    def outcome(self, old: Outcome) -> Outcome:
        candidates = (
            one._replace(place=self._place(one.place), reason=self._text(one.reason))
            for one in old.clues.candidates
        )
        unexamined = (
            replace(one, place=self._place(one.place), reason=self._text(one.reason))
            for one in old.unexamined
        )
        return old._replace(
            reached=self._functions(old.reached),
            covered=self._functions(old.covered),
            unjudged=self._functions(old.unjudged),
            unfinished=self._functions(old.unfinished),
            passed_over=frozenset(map(self._range, old.passed_over)),
            summarised=frozenset(map(self._range, old.summarised)),
            note_places=frozenset(map(self._place, old.note_places)),
            presumed=frozenset(map(self._place, old.presumed)),
            unexamined=tuple(unexamined),
            clues=old.clues._replace(candidates=tuple(candidates)),
        )

    def _functions(self, lines: frozenset[Line]) -> frozenset[Line]:
        return frozenset((path, self._line(path, line)) for path, line in lines)

    def _text(self, text: str) -> str:
        return messages.renumber(text, self._line)

    def _line(self, path: str, line: int) -> int:
        return self._range(LineRange(path, line, line)).first

    def _place(self, place: Place) -> Place:
        _, line, end_line = self._range(LineRange(place.path, place.line, place.end_line))
        return replace(place, line=line, end_line=end_line)

    def _range(self, lines: LineRange) -> LineRange:
        path, first, last = lines
        if (starts := self._starts.get(path)) is None:
            return lines
        shifts = self._shifts[path][max(0, bisect_right(starts, first) - 1) : bisect_right(starts, last)]
        known = [shift for shift in shifts if shift is not None]
        if not shifts or known != shifts:
            raise _Touched
        return LineRange(path, first + known[0], last + known[-1])
