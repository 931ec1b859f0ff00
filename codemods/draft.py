"""Collects the rewrites of one file, and splices them into its text from the innermost outwards."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto

from .errors import EditError
from .source import Extent, SourceText


class Phase(IntEnum):
    """The order of rewrites that cover the same text."""

    ARGUMENTS = auto()
    SPELLING = auto()
    EXPRESSION = auto()
    AROUND = auto()
    DETACH = auto()
    CLONE = auto()
    STATEMENT = auto()
    GUARD = auto()
    ENCLOSE = auto()
    REMOVE = auto()
    SURROUND = auto()


@dataclass(frozen=True, eq=False)
class _Patch:
    extent: Extent
    phase: Phase
    rewrite: Callable[[str], str]


class Draft:
    """A rewrite is a function of the text at its extent, which already holds the rewrites inside it."""

    def __init__(self, source: SourceText) -> None:
        self.source = source
        # Statements that need lines of their own but share one. The draft is void unless this stays empty.
        self.sharing_a_line: list[ast.stmt] = []
        self._patches: list[_Patch] = []
        self._covered: set[tuple[Extent, Phase]] = set()
        self._starts: list[int] = []
        self._in_progress: set[_Patch] = set()

    def rewrite(self, extent: Extent, phase: Phase, rewrite: Callable[[str], str]) -> None:
        if phase in (Phase.EXPRESSION, Phase.STATEMENT) and (extent, phase) in self._covered:
            raise EditError(f"two edits would replace `{self.source.code(extent)}`")
        self._covered.add((extent, phase))
        self._patches.append(_Patch(extent, phase, rewrite))

    def own_lines(self, statement: ast.stmt) -> Extent:
        """Reserve whole lines for a statement, so that others can go before or after it."""
        if isinstance(statement, ast.If) and self.source.code(self.source.extent(statement)).startswith(
            "elif"
        ):
            raise EditError(f"the elif at line {statement.lineno} cannot be parted from its if")
        if self.source.shares_line(statement):
            self.sharing_a_line.append(statement)
        return self.source.whole_lines(statement)

    def result(self) -> str:
        # Outermost first; of two in one phase the later is the outer.
        self._patches.reverse()
        self._patches.sort(key=lambda patch: (patch.extent.start, -patch.extent.end, -patch.phase))
        self._starts = [patch.extent.start for patch in self._patches]
        return self.read(Extent(0, len(self.source.text)), Phase.SURROUND)

    def read(self, extent: Extent, up_to: Phase) -> str:
        """The rewritten text of an extent, for use inside a rewrite."""
        index = bisect_left(self._starts, extent.start)
        while index < len(self._patches) and self._starts[index] == extent.start:
            patch = self._patches[index]
            if (patch.extent.end, patch.phase) <= (extent.end, up_to):
                break
            index += 1
        return self._splice(extent, index)

    def _splice(self, extent: Extent, index: int) -> str:
        pieces, done = [], extent.start
        while index < len(self._patches) and self._starts[index] < extent.end:
            patch = self._patches[index]
            if patch.extent.end > extent.end or patch in self._in_progress:
                line = self.source.text.count("\n", 0, patch.extent.start) + 1
                raise EditError(f"edits overlap at line {line}")
            self._in_progress.add(patch)
            new = patch.rewrite(self._splice(patch.extent, index + 1))
            self._in_progress.remove(patch)
            pieces += [self.source.text[done : patch.extent.start], new]
            done = patch.extent.end
            index = bisect_left(self._starts, done, index + 1)
        return "".join(pieces) + self.source.text[done : extent.end]
