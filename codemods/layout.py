"""Adds and removes whole lines. These changes bear on each other, so they are gathered first."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from functools import partial

from .draft import Draft, Phase
from .errors import EditError
from .source import Extent

# Whole lines, made only when the rewrites inside them are all known.
Lines = Callable[[], str]

_BLANK_LINES = re.compile(r"(?:[ \t]*\n)*")


def _surround(before: list[Lines], after: list[Lines], heading: int, code: str) -> str:
    """The first `heading` characters stay on top."""
    return "".join(
        [code[:heading], *(lines() for lines in before), code[heading:], *(lines() for lines in after)]
    )


class Layout:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.source = draft.source
        self._added: dict[tuple[ast.stmt, bool], list[Lines]] = {}
        self._removed: dict[ast.stmt, Extent] = {}
        self._below_comments: set[ast.stmt] = set()
        self._enclosed: list[Extent] = []

    def add(self, anchor: ast.stmt, lines: Lines, *, after: bool, below_comments: bool = False) -> None:
        """With `below_comments`, the lines join the block that the comments above the anchor head."""
        self.draft.own_lines(anchor)
        if below_comments and not after:
            self._below_comments.add(anchor)
        self._added.setdefault((anchor, after), []).append(lines)

    def remove(self, statement: ast.stmt, *, keeps_comments: bool = False) -> None:
        lines = self.draft.own_lines(statement)
        start = self.source.line_start(self.source.extent(statement).start)
        self._removed[statement] = lines._replace(start=start) if keeps_comments else lines

    def enclose(self, extent: Extent, rewrite: Callable[[str], str]) -> None:
        self._enclosed.append(extent)
        self.draft.rewrite(extent, Phase.ENCLOSE, rewrite)

    def finish(self) -> None:
        for (anchor, after), added in self._added.items():
            own = self.source.whole_lines(anchor)
            # Lines added at the edge of a new `with` were not asked to go under it.
            edge = [
                e
                for e in self._enclosed
                if e.start <= own.start and own.end <= e.end and e[after] == own[after]
            ]
            extent = max([own, *edge], key=lambda extent: extent.end - extent.start)
            sides = ([], added) if after else (added, [])
            heads = not after and not edge and anchor in self._below_comments and anchor not in self._removed
            comments = self.source.line_start(self.source.extent(anchor).start) - own.start if heads else 0
            self.draft.rewrite(extent, Phase.SURROUND, partial(_surround, *sides, comments))
        for extent in self._removed.values():
            self.draft.rewrite(extent, Phase.REMOVE, lambda code: "")
        for run in self._removed_runs():
            for extent in self._spare_blank_lines(run):
                if extent.start < extent.end:
                    self.draft.rewrite(extent, Phase.REMOVE, lambda code: "")

    def _removed_runs(self) -> list[list[ast.stmt]]:
        """Statements that leave nothing in their place, grouped where only blank lines part them."""
        runs: list[list[ast.stmt]] = []
        for statement in sorted(self._removed, key=self._removed.__getitem__):
            if (statement, False) in self._added or (statement, True) in self._added:
                continue
            if (
                runs
                and runs[-1][-1] in self.source.block(statement)
                and self._blank_below(runs[-1][-1]).end == self._removed[statement].start
            ):
                runs[-1].append(statement)
            else:
                runs.append([statement])
        return runs

    def _blank_below(self, statement: ast.stmt) -> Extent:
        match = _BLANK_LINES.match(self.source.text, self._removed[statement].end)
        assert match
        return Extent(*match.span())

    def _blank_above(self, statement: ast.stmt) -> Extent:
        start = end = self._removed[statement].start
        while start and not self.source.text[self.source.line_start(start - 1) : start].strip(" \t\n"):
            start = self.source.line_start(start - 1)
        return Extent(start, end)

    def _spare_blank_lines(self, run: list[ast.stmt]) -> list[Extent]:
        """Of the gaps around and within a run, all but the one that still parts two things."""
        block = self.source.block(run[0])
        if len(run) == len(block):
            raise EditError(f"the block at line {run[0].lineno} would be left empty")
        gaps = [self._blank_above(run[0]), *map(self._blank_below, run)]
        if run[0] is block[0]:
            kept = gaps[0]
        elif run[-1] is block[-1]:
            kept = gaps[-1]
        else:
            kept = max(gaps, key=lambda gap: self.source.code(gap).count("\n"))
        return [gap for gap in gaps if gap is not kept]
