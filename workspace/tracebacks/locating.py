"""Finds the statements of the project that the frames of a log name.

A frame's path is only compared with the project's own, and never opened. Its line number counts for less than
its code, since the file may have changed.
"""

from __future__ import annotations

import ast
import operator
import os
import re
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile, zip_longest
from typing import Any, NamedTuple, TypeVar

from ...analysis.entrypoints.write_scan import write_scan
from ...analysis.project.project import Project
from ...analysis.project.source import SCOPES, Definition, Source, children, inner_statements, last_name, walk
from ...analysis.project.symptom import Mark, Symptom
from ..files.paths import is_below
from ..files.sources import SourceFile
from .logs import QUOTED, Frame, LoggedError

_CELL = re.compile(r"ipython-input|ipykernel_|In ?\[|\.ipynb Cell|^<stdin>|^<string>")
_INSTALLED = re.compile(r"(?:^|(?<=/))(?:site-packages|dist-packages|lib/python[\d.]*|Python[\d.]*/[lL]ib)/")
_TORCH = re.compile(r"(?:^|/)torch/")
# Frames that only pass a call on, or that print the stack.
_PASSES_ON = re.compile(r"torch/(nn/(modules/module|parallel/)|autograd/|utils/_contextlib|amp/|_tensor|fx/)")
# In torch's own frames, from 1.8 on and before it.
_SINCE_INPUTS = re.compile(r"inputs=inputs|accumulate_grad=|torch/_tensor\.py|_engine_run_backward")
_BEFORE_INPUTS = re.compile(r"backward\(self, gradient, retain_graph, create_graph\)")
_WORD = re.compile(r"(?<![^\s|>\]:])\S")
_LEAST_SIMILARITY = 0.8
# A shorter line, such as `return x`, says nothing about which file it is from.
_DISTINCTIVE_LENGTH = 12

Reader = Callable[[str], SourceFile | None]
Option = TypeVar("Option")


class _Match(NamedTuple):
    similarity: float
    same_function: bool
    # How many lines it lies below the one that the frame gives.
    shift: int
    path: str
    line: int
    same_cell: bool

    @property
    def rank(self) -> tuple[float, bool, bool, int]:
        return self.similarity, self.same_function, self.same_cell, -abs(self.shift)


def symptom_of(error: LoggedError, read: Reader, project: Project) -> Symptom:
    frames = (*error.failing, *error.forward)
    matches = _Locator(read, project).locate(frames)
    failing, ends_in_project = _marks(project, error.failing, matches)
    forward, is_whole = _marks(project, error.forward, matches)
    is_bare = not matches and all(frame.path == QUOTED or _is_installed(frame.path) for frame in frames)
    takes_inputs = _takes_inputs([frame for frame in frames if _TORCH.search(_slashed(frame.path))])
    return Symptom(error.message, failing, forward, ends_in_project, is_whole, is_bare, takes_inputs)


def _takes_inputs(frames: Sequence[Frame]) -> bool | None:
    text = "\n".join(f"{_slashed(frame.path)} {frame.code}" for frame in frames)
    return True if _SINCE_INPUTS.search(text) else False if _BEFORE_INPUTS.search(text) else None


def _marks(
    project: Project, frames: Sequence[Frame], matches: dict[Frame, _Match]
) -> tuple[tuple[Mark, ...], bool]:
    """Also tells whether all frames below the last of them are torch's own."""
    marks: list[Mark] = []
    between: list[Frame] = []
    for frame, following in zip_longest(frames, frames[1:]):
        match = matches.get(frame)
        source = project.source(match.path) if match else None
        if match and source and (statement := _running_at(source, match.line, frame, following)):
            mark = Mark.of(source, statement, all(_PASSES_ON.search(_slashed(f.path)) for f in between))
            # A comprehension or a lambda has a frame of its own within the statement.
            if not marks or marks[-1][:4] != mark[:4]:
                marks.append(mark)
            between = []
        else:
            between.append(frame)
    return tuple(marks), all(_TORCH.search(_slashed(frame.path)) for frame in between)


def names_a_file(error: LoggedError) -> bool:
    """Whether a frame lies in a file of the user's, and not in a library or a notebook's cell."""
    paths = (frame.path for frame in (*error.failing, *error.forward) if not frame.cell)
    return not all(path == QUOTED or _is_installed(path) or _CELL.search(path) for path in paths)


def _is_installed(path: str) -> bool:
    return bool(_INSTALLED.search(_slashed(path)) or _TORCH.search(_slashed(path))) or "<frozen " in path


def _slashed(path: str) -> str:
    return path.replace("\\", "/")


def _parts(path: str) -> list[str]:
    return [part for part in _slashed(path).split("/") if part not in ("", ".", "..")]


def _shared_ending(one: list[str], other: list[str]) -> int:
    return sum(takewhile(bool, map(operator.eq, reversed(one), reversed(other))))


def _normalised(code: str) -> str:
    # Markdown takes underscores and stars for emphasis, and drops them.
    return re.sub(r"[\s_*`]+", "", code)


class _Locator:
    def __init__(self, read: Reader, project: Project) -> None:
        self._read, self._project = read, project

    def locate(self, frames: Sequence[Frame]) -> dict[Frame, _Match]:
        """The frames of one logged file all lie in one file of the project."""
        by_path: dict[str, list[Frame]] = {}
        for frame in dict.fromkeys(frames):
            by_path.setdefault(frame.path, []).append(frame)
        choices = [self._best_files(path, own) for path, own in by_path.items()]
        certain = [_path_of(files[0]) for files in choices if len(files) == 1]

        def closeness(matches: dict[Frame, _Match]) -> int:
            return sum(len(_parts(os.path.commonpath([_path_of(matches), other]))) for other in certain)

        found: dict[Frame, _Match] = {}
        for files in choices:
            # Of copies of one file, that beside the other frames' files has run. Otherwise nothing tells.
            if len(nearest := _best(files, closeness)) == 1:
                found |= nearest[0]
        return found

    def _best_files(self, logged: str, frames: list[Frame]) -> list[dict[Frame, _Match]]:
        """The matches in each of the files that fit these frames best."""
        if logged == QUOTED:
            # Nothing else tells one such statement from another.
            found = [one for path in self._project.texts for one in self._matches_in(path, frames[0], True)]
            return [{frames[0]: match} for match in found if len(found) == 1]
        if frames[0].cell or _CELL.search(logged):
            notebooks = [path for path in self._project.texts if path.endswith(".ipynb")]
            if files := self._by_code(notebooks, frames):
                return _best(files, _rank)
            return self._by_code(list(self._project.texts), frames)  # The notebook may have been exported.
        # Of an installed file, only one with the whole path within its package can be the project's.
        least = len(_parts(_INSTALLED.split(_slashed(logged))[-1])) if _is_installed(logged) else 1
        shared = {path: count for path, count in self._same_name(logged).items() if count >= least}
        if shared or _is_installed(logged):
            named = (self._in_file(path, frames) for path in _best(list(shared), shared.__getitem__))
            return _best([matches for matches in named if matches], _rank)
        renamed = self._by_code(list(self._project.texts), frames)
        return _best([matches for matches in renamed if _is_same_file(matches, frames)], _rank)

    def _by_code(self, paths: list[str], frames: list[Frame]) -> list[dict[Frame, _Match]]:
        if not any(frame.cell or len(_normalised(frame.code)) >= _DISTINCTIVE_LENGTH for frame in frames):
            return []
        return [matches for path in paths if (matches := self._in_file(path, frames, exact=True))]

    def _in_file(self, path: str, frames: list[Frame], exact: bool = False) -> dict[Frame, _Match]:
        best = {
            frame: max(self._matches_in(path, frame, exact), key=lambda match: match.rank, default=None)
            for frame in frames
        }
        return {frame: match for frame, match in best.items() if match and (match.same_function or not exact)}

    def _same_name(self, logged: str) -> dict[str, int]:
        """The files of that name, each with the number of parts that the two paths end in."""
        parts, root = _parts(logged), self._project.root
        # Files that were not given count too, if they are in the project.
        guesses = (os.path.join(root, *parts[start:]) for start in range(len(parts)))
        inside = (path for path in guesses if "\0" not in path and is_below(os.path.realpath(path), root))
        paths = [path for path in self._project.texts if _parts(path)[-1:] == parts[-1:]]
        paths += [path for path in inside if path not in paths and self._project.text(path) is not None]
        return {path: _shared_ending(parts, _parts(path)) for path in paths}

    def _matches_in(self, path: str, frame: Frame, exact: bool) -> Iterator[_Match]:
        lines = [_normalised(line) for line in (self._project.text(path) or "").split("\n")]
        suffixes = _suffixes(frame.code)
        similarity = {n: 1.0 for n, line in enumerate(lines, 1) if _is_same_line(line, suffixes)}
        if (exact and not similarity) or not (source := self._project.source(path)):
            return
        if not exact and not any(_function_at(source, n) == frame.function for n in similarity):
            similarity = self._likely_lines(source, lines, frame) | similarity
        file = self._read(path)
        for number, value in similarity.items():
            same_function = frame.function in (_function_at(source, number), "") or (
                frame.function[0] == "<" and frame.function != "<module>"
            )
            cell, line = file.locate(number) if file else (None, number)
            shift, share = line - (frame.line or 0), value if same_function else value / 2
            if same_function or (len(similarity) == 1 and _was_renamed(source, frame)):
                yield _Match(share, same_function, shift, path, number, cell == frame.cell)

    def _likely_lines(self, source: Source, lines: list[str], frame: Frame) -> dict[int, float]:
        """The one similar line of that function, or without any code the line as numbered."""
        code = _normalised(frame.code)
        if not code:
            in_range = frame.line and frame.line <= len(lines)
            return {frame.line: _LEAST_SIMILARITY} if frame.line and in_range else {}
        matchers = ((n, SequenceMatcher(None, line, code)) for n, line in enumerate(lines, 1))
        near = (
            (n, m) for n, m in matchers if min(m.real_quick_ratio(), m.quick_ratio()) >= _LEAST_SIMILARITY
        )
        similar = {
            n: ratio
            for n, matcher in near
            if (ratio := matcher.ratio()) >= _LEAST_SIMILARITY and _function_at(source, n) == frame.function
        }
        return {n: ratio for n, ratio in similar.items() if len(similar) == 1 or n == frame.line}


def _best(options: list[Option], key: Callable[[Option], Any]) -> list[Option]:
    """All that share the highest key."""
    highest = max(map(key, options), default=None)
    return [option for option in options if key(option) == highest]


def _rank(matches: dict[Frame, _Match]) -> tuple[float, ...]:
    return tuple(map(sum, zip(*(match.rank for match in matches.values()), strict=True)))


def _path_of(matches: dict[Frame, _Match]) -> str:
    return next(iter(matches.values())).path


def _is_same_file(matches: dict[Frame, _Match], frames: list[Frame]) -> bool:
    """Any script has a `loss.backward()`. Under another name, the lines must also stand as they stood."""
    shifts = {match.shift for match in matches.values()}
    is_whole = all(frame in matches for frame in frames if frame.code)
    return is_whole and (shifts == {0} or (len(shifts) == 1 and len(matches) > 1))


def _was_renamed(source: Source, frame: Frame) -> bool:
    """If the frame's function is still there, the same code in another function is another statement."""
    names = {"<module>", *(node.name for node in walk(source.tree) if isinstance(node, Definition))}
    return len(_normalised(frame.code)) >= _DISTINCTIVE_LENGTH and frame.function not in names


def _suffixes(code: str) -> tuple[str, ...]:
    """The log may have a prefix before the code, so that may begin at any word."""
    return tuple(_normalised(code[word.start() :]) for word in _WORD.finditer(code))


def _is_same_line(line: str, suffixes: tuple[str, ...]) -> bool:
    """Carets or the next line of the log may follow the code, and a box may have cut its end off."""
    if not line or line[0] == "#":
        return False
    if len(line) < _DISTINCTIVE_LENGTH:
        return any(logged.rstrip("^~") == line for logged in suffixes)
    return any(
        logged.startswith(line)
        or (len(logged) > 2 * _DISTINCTIVE_LENGTH and line.startswith(logged.rstrip("…")))
        for logged in suffixes
    )


def _statements_at(source: Source, line: int) -> list[ast.stmt]:
    """The innermost, with those that share its line, as in `if done: loss.backward(); optimizer.step()`."""
    found: list[ast.stmt] = []
    block = source.tree.body
    while inner := [s for s in block if s.lineno <= line <= (s.end_lineno or s.lineno)]:
        found = [s for s in found if s.lineno == line and not isinstance(s, SCOPES)] + inner
        block = inner_statements(inner[-1])
    return found


def _running_at(source: Source, line: int, frame: Frame, following: Frame | None) -> ast.stmt | None:
    """Of several statements, that which has the carets, calls the next frame, or could have raised."""
    callee = following.function if following else "backward"
    marked = _normalised(frame.marked)

    def likelihood(statement: ast.stmt) -> tuple[bool, ...]:
        own = [part for part in children(statement) if not isinstance(part, ast.stmt)]
        calls = [node for part in own for node in walk(part) if isinstance(node, ast.Call)]
        is_simple, scope = not inner_statements(statement), source.scope_of(statement)
        may_write = isinstance(scope, Definition | ast.Module) and write_scan(source).in_statement(
            statement, scope
        )
        return (
            bool(marked) and is_simple and marked in _normalised(source.code(statement)),
            any(last_name(call.func) == callee for call in calls),
            is_simple and may_write and not following,
            bool(calls),
            is_simple,
        )

    return max(_statements_at(source, line), key=likelihood, default=None)


def _function_at(source: Source, line: int) -> str | None:
    statements = _statements_at(source, line)
    return getattr(source.scope_of(statements[-1]), "name", "<module>") if statements else None
