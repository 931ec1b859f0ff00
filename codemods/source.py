"""Where the nodes, lines, comments and indentation of one file lie in its text."""

from __future__ import annotations

import ast
import io
import re
import tokenize
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate, chain
from typing import NamedTuple, TypeVar

from ..analysis.edits import Span
from ..analysis.project import parsing
from ..analysis.project.source import children
from .errors import EditError

Node = TypeVar("Node", bound=ast.stmt | ast.expr)
Located = ast.stmt | ast.expr | ast.pattern | ast.excepthandler
Position = tuple[int, int]

Code = ast.stmt | ast.expr | ast.keyword | ast.arg
_LINE_END = re.compile(r"(?:[ \t\f;]|\\\n)*(#[^\n]*)?\n")
_INDENT = re.compile(r"(?:[ \t]*\f)*([ \t]*)")
CELL_MARKER = re.compile(r"^[ \t]*#(?: ?%%|.*inplacefix[: ]cell)", re.MULTILINE)
_FILE_HEADER = re.compile(r"#!|#.*coding[:=]")


class Extent(NamedTuple):
    """Offsets into the text, as in a slice."""

    start: int
    end: int


def parse(text: str, what: str) -> ast.Module:
    try:
        return parsing.parse(text)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise EditError(f"{what} does not parse: {error}") from error


def comments_in(code: str) -> list[str]:
    if "#" not in code:
        return []
    # Within brackets, indentation does not matter to the tokenizer.
    tokens = tokenize.generate_tokens(io.StringIO(f"({code}\n)").readline)
    return [token.string for token in tokens if token.type == tokenize.COMMENT]


class SourceText:
    """A text that ends in a newline. With `original`, that program laid out anew, under its old spans."""

    def __init__(self, text: str, original: SourceText | None = None) -> None:
        self.text = text
        self.tree = parse(text, "the file")
        self.lines = text.split("\n")
        self._line_starts = [0, *accumulate(len(line) + 1 for line in self.lines)]
        self._original_lines: list[str] = original._original_lines if original else self.lines
        self.parents: dict[ast.AST, ast.AST] = {}
        self._nodes: list[Code] = []
        pending: list[ast.AST] = [self.tree]
        for node in pending:
            for child in children(node):
                self.parents[child] = node
                pending.append(child)
                if isinstance(child, Code):
                    self._nodes.append(child)
        self._last_lines = {node.end_lineno for node in self._nodes}
        self._starting_at: dict[Position, list[Code]] = {}
        self._end_of: dict[ast.AST, tuple[int | None, int | None]] = {}
        for old, new in zip((original or self)._nodes, self._nodes, strict=True):
            self._starting_at.setdefault((old.lineno, old.col_offset), []).append(new)
            self._end_of[new] = (old.end_lineno, old.end_col_offset)

    def find(self, span: Span, kind: type[Node]) -> Node:
        start, end = self._positions(span)
        for node in self._starting_at.get(start, ()):
            if isinstance(node, kind) and self._end_of[node] == end:
                return node
        raise EditError(
            f"line {span.line}, column {span.column + 1} holds no {kind.__name__} node of that extent"
        )

    def find_any(self, span: Span) -> Code:
        """An expression comes before the statement that consists of it."""
        start, end = self._positions(span)
        nodes = [node for node in self._starting_at.get(start, ()) if self._end_of[node] == end]
        if not nodes:
            raise EditError(f"line {span.line}, column {span.column + 1} holds no node of that extent")
        return nodes[-1]

    def find_neighbours(self, span: Span) -> list[ast.stmt]:
        """The statements of one block that the span covers."""
        start, end = self._positions(span)
        for first in self._starting_at.get(start, ()):
            if isinstance(first, ast.stmt):
                block = self.block(first)
                rest = block[block.index(first) :]
                for count, last in enumerate(rest, 1):
                    if self._end_of[last] == end:
                        return rest[:count]
        raise EditError(f"lines {span.line} to {span.end_line} are not whole statements of one block")

    def _positions(self, span: Span) -> tuple[Position, Position]:
        """ast counts columns in UTF-8 bytes."""
        lines = self._original_lines
        if not 1 <= span.line <= span.end_line <= len(lines):
            raise EditError(f"the file has no lines {span.line} to {span.end_line}")
        return (
            (span.line, len(lines[span.line - 1][: span.column].encode())),
            (span.end_line, len(lines[span.end_line - 1][: span.end_column].encode())),
        )

    def _offset(self, line: int, byte_column: int) -> int:
        return self._line_starts[line - 1] + len(self.lines[line - 1].encode()[:byte_column].decode())

    def extent(self, node: Code) -> Extent:
        assert node.end_lineno is not None and node.end_col_offset is not None
        start = self._offset(node.lineno, node.col_offset)
        if decorators := getattr(node, "decorator_list", None):
            start = self.text.rindex("@", 0, self.extent(decorators[0]).start)
        return Extent(start, self._offset(node.end_lineno, node.end_col_offset))

    def code(self, extent: Extent) -> str:
        return self.text[extent.start : extent.end]

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        fields = (getattr(self.parents[statement], name, ()) for name in ("body", "orelse", "finalbody"))
        return next(block for block in fields if isinstance(block, list) and statement in block)

    def line_start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def _line_indent(self, node: Located) -> str:
        match = _INDENT.match(self.lines[node.lineno - 1])
        assert match
        return match[1]

    def _header_indent(self, statement: ast.stmt) -> str | None:
        parent = self.parents[statement]
        header = parent.pattern if isinstance(parent, ast.match_case) else parent
        return self._line_indent(header) if isinstance(header, Located) else None

    def indent(self, statement: ast.stmt) -> str:
        """The indentation that the statement has, or would have on a line of its own."""
        first = self.block(statement)[0]
        if self._gap_before(first):
            return (self._header_indent(first) or "") + self.indent_unit(first)
        return self._line_indent(first)

    def indent_unit(self, near: ast.stmt) -> str:
        """One level of indentation: that of the block at hand, else that of the file's first block."""
        for node in chain([near], self._nodes):
            if isinstance(node, ast.stmt) and (outer := self._header_indent(node)) is not None:
                first = self.block(node)[0]
                inner = self._line_indent(first)
                if inner != outer and inner.startswith(outer) and not self._gap_before(first):
                    return inner[len(outer) :]
        return "    "

    def _gap_before(self, statement: ast.stmt) -> Extent | None:
        """What joins the statement to the one before it, or to its header, on one logical line."""
        block = self.block(statement)
        start = self.extent(statement).start
        if statement is not block[0]:
            end = self.extent(block[block.index(statement) - 1]).end
            return None if _LINE_END.match(self.text, end) else Extent(end, start)
        end = start
        while self.text.endswith((" ", "\t", "\f", "\\\n"), 0, end):
            end -= 2 if self.text[end - 1] == "\n" else 1
        return Extent(end, start) if self.text.endswith(":", 0, end) else None

    def shares_line(self, statement: ast.stmt) -> bool:
        return bool(self._gap_before(statement)) or not _LINE_END.match(self.text, self.extent(statement).end)

    def with_lines_split(self, statements: Iterable[ast.stmt]) -> SourceText:
        """The same program, with the lines of these statements split into one statement a line."""
        breaks: dict[Extent, str] = {}
        for statement in statements:
            block = self.block(statement)
            first = block.index(statement)
            while first and self._gap_before(block[first]):
                first -= 1
            for neighbour in block[first:]:
                if gap := self._gap_before(neighbour):
                    breaks[gap] = "\n" + self.indent(neighbour)
                elif neighbour is not block[first]:
                    break
        pieces, done = [], 0
        for gap in sorted(breaks):
            pieces += [self.text[done : gap.start], breaks[gap]]
            done = gap.end
        return SourceText("".join(pieces) + self.text[done:], self)

    def trailing_comment(self, statement: ast.stmt) -> str:
        """With the space before it; empty where there is none."""
        match = _LINE_END.match(self.text, self.extent(statement).end)
        if not match or not match[1]:
            return ""
        gap = self.text[match.start() : match.start(1)]
        return ("  " if gap.strip() else gap) + match[1]

    def whole_lines(self, statement: ast.stmt) -> Extent:
        """The lines of a statement, with the comments directly above it."""
        start, end = self.extent(statement)
        start = self.line_start(start)
        opening = self.indent(statement) + "#"
        above = bisect_left(self._line_starts, start)
        # A line on which a node ends is the end of a string, whatever it looks like.
        while above and above not in self._last_lines and self.lines[above - 1].startswith(opening):
            line = self.lines[above - 1]
            if CELL_MARKER.match(line) or (above <= 2 and _FILE_HEADER.match(line)):
                break
            above -= 1
        match = _LINE_END.match(self.text, end)
        return Extent(self._line_starts[above], match.end() if match else end)
