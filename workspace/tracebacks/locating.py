"""Finds the statements of the project that the frames of a log name.

A frame's path is only compared with the project's own, and never opened. Its line number counts for less than
its code, since the file may have changed.
"""

from __future__ import annotations

import ast
import operator
import os
import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from itertools import takewhile
from typing import NamedTuple

from ...analysis.project import Project
from ...analysis.source import Source, inner_statements
from ...analysis.symptom import Mark, Symptom
from ..paths import is_below
from ..sources import SourceFile
from .logs import Frame, LoggedError

_CELL = re.compile(r"ipython-input|ipykernel_|In ?\[|\.ipynb Cell|^<stdin>|^<string>")
_INSTALLED = re.compile(r"(?:^|(?<=/))(?:site-packages|dist-packages|lib/python[\d.]*|Python[\d.]*/[lL]ib)/")
_TORCH = re.compile(r"(?:^|/)torch/")
# Frames that only pass a call on, or that print the stack.
_PASSES_ON = re.compile(r"torch/(nn/(modules/module|parallel/)|autograd/|utils/_contextlib|amp/|_tensor|fx/)")
_LEAST_LIKENESS = 0.8
# A shorter line, such as `return x`, says nothing about which file it is from.
_TELLING_LENGTH = 12

Reader = Callable[[str], SourceFile | None]


class _Spot(NamedTuple):
    """Compared by how well it fits the frame."""

    likeness: float
    shared_folders: int
    same_function: bool
    nearness: int
    path: str
    line: int


def symptom_of(error: LoggedError, read: Reader, project: Project) -> Symptom:
    locator = _Locator(read, project)
    (failing, ends_in_project), (forward, is_whole) = (
        locator.marks(error.failing),
        locator.marks(error.forward),
    )
    return Symptom(error.message, failing, forward, ends_in_project, is_whole)


def _slashed(path: str) -> str:
    return path.replace("\\", "/")


def _parts(path: str) -> list[str]:
    return [part for part in _slashed(path).split("/") if part not in ("", ".", "..")]


def _shared_ending(one: list[str], other: list[str]) -> int:
    return sum(takewhile(bool, map(operator.eq, reversed(one), reversed(other))))


def _squeezed(code: str) -> str:
    # Markdown takes underscores and stars for stress, and drops them.
    return re.sub(r"[\s_*`]+", "", code)


class _Locator:
    def __init__(self, read: Reader, project: Project) -> None:
        self._read, self._project = read, project
        self._known: dict[Frame, _Spot | None] = {}

    def marks(self, frames: tuple[Frame, ...]) -> tuple[tuple[Mark, ...], bool]:
        """Also tells whether all frames below the last of them are torch's own."""
        marks: list[Mark] = []
        between: list[Frame] = []
        for frame in frames:
            if frame not in self._known:
                self._known[frame] = max(self._spots(frame), default=None)
            spot = self._known[frame]
            source = self._project.source(spot.path) if spot else None
            if spot and source and (statement := _statement_at(source, spot.line)):
                mark = Mark.of(source, statement, all(_PASSES_ON.search(_slashed(f.path)) for f in between))
                # A comprehension or a lambda has a frame of its own within the statement.
                if not marks or marks[-1][:4] != mark[:4]:
                    marks.append(mark)
                between = []
            else:
                between.append(frame)
        return tuple(marks), all(_TORCH.search(_slashed(frame.path)) for frame in between)

    def _spots(self, frame: Frame) -> Iterator[_Spot]:
        is_cell = bool(_CELL.search(frame.path))
        installed = _INSTALLED.split(_slashed(frame.path))
        # Of an installed file, only one with the whole path within its package can be the project's.
        least = len(_parts(installed[-1])) if len(installed) > 1 or _TORCH.search(frame.path) else 1
        named = {} if is_cell else {p: n for p, n in self._namesakes(frame.path).items() if n >= least}
        found = [spot for path, shared in named.items() for spot in self._spots_in(path, frame, shared)]
        yield from found
        if least == 1 and len(installed) == 1 and not found and len(_squeezed(frame.code)) >= _TELLING_LENGTH:
            # A cell has no file name, and a script may have been renamed or copied.
            for path in self._project.texts:
                spots = self._spots_in(path, frame, int(is_cell and path.endswith(".ipynb")), exact=True)
                yield from (spot for spot in spots if spot.same_function)

    def _namesakes(self, logged: str) -> dict[str, int]:
        """The files of that name, each with the number of parts that the two paths end in."""
        parts, root = _parts(logged), self._project.root
        # Files that were not given count too, if they are in the project.
        guesses = (os.path.join(root, *parts[start:]) for start in range(len(parts)))
        inside = (path for path in guesses if "\0" not in path and is_below(os.path.realpath(path), root))
        paths = [path for path in self._project.texts if _parts(path)[-1:] == parts[-1:]]
        paths += [path for path in inside if path not in paths and self._project.text(path) is not None]
        return {path: _shared_ending(parts, _parts(path)) for path in paths}

    def _spots_in(self, path: str, frame: Frame, shared: int, exact: bool = False) -> Iterator[_Spot]:
        code, text = _squeezed(frame.code), self._project.text(path) or ""
        lines = [_squeezed(line) for line in text.split("\n")]
        likeness = {n: 1.0 for n, line in enumerate(lines, 1) if code and _is_same_line(line, code)}
        if (exact and not likeness) or not (source := self._project.source(path)):
            return
        if not exact and not any(_function_at(source, n) == frame.function for n in likeness):
            likeness = self._likely_lines(source, lines, frame) | likeness
        file = self._read(path)
        for number, value in likeness.items():
            same_function = frame.function in (_function_at(source, number), "") or (
                frame.function[0] == "<" and frame.function != "<module>"
            )
            distance = abs((file.locate(number)[1] if file else number) - (frame.line or 0))
            if same_function or len(code) >= _TELLING_LENGTH:
                yield _Spot(
                    value if same_function else value / 2, shared, same_function, -distance, path, number
                )

    def _likely_lines(self, source: Source, lines: list[str], frame: Frame) -> dict[int, float]:
        """Similar lines of that function, or without any code the line as numbered."""
        code = _squeezed(frame.code)
        if not code:
            in_range = frame.line and frame.line <= len(lines)
            return {frame.line: _LEAST_LIKENESS} if frame.line and in_range else {}
        matchers = ((n, SequenceMatcher(None, line, code)) for n, line in enumerate(lines, 1))
        near = ((n, m) for n, m in matchers if min(m.real_quick_ratio(), m.quick_ratio()) >= _LEAST_LIKENESS)
        return {
            n: ratio
            for n, matcher in near
            if (ratio := matcher.ratio()) >= _LEAST_LIKENESS and _function_at(source, n) == frame.function
        }


def _is_same_line(line: str, logged: str) -> bool:
    """The log may have a prefix or carets round the code, and a box may have cut its end off."""
    if not line or line[0] == "#":
        return False
    if len(line) < _TELLING_LENGTH:
        return logged.rstrip("^~").endswith(line) and not re.search(
            r"[\w.)]$", logged.rstrip("^~")[: -len(line)]
        )
    return line in logged or (len(logged) > 2 * _TELLING_LENGTH and line.startswith(logged.rstrip("…")))


def _statement_at(source: Source, line: int) -> ast.stmt | None:
    found, block = None, source.tree.body
    while inner := next((s for s in block if s.lineno <= line <= (s.end_lineno or s.lineno)), None):
        found, block = inner, inner_statements(inner)
    return found


def _function_at(source: Source, line: int) -> str | None:
    statement = _statement_at(source, line)
    return getattr(source.scope_of(statement), "name", "<module>") if statement else None
