"""State that outlives an update keeps its graph alive, until a new statement resets or detaches it."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from ..analysis.edits import Insert
from .errors import EditError
from .layout import Layout
from .source import SourceText


def indented(statements: Sequence[str], source: SourceText, anchor: ast.stmt) -> str:
    """As whole lines at the depth of the anchor."""
    lines, indent = [statement.rstrip("\n") + "\n" for statement in statements], source.indent(anchor)
    if all(line.count("\n") == 1 for line in lines):
        try:
            ast.parse("".join(lines))
        except SyntaxError as error:
            raise EditError(f"the edit does not give valid code: {error.msg}") from error
        return "".join(indent + line for line in lines)
    from .reindent import reindent

    return reindent("".join(lines), "", indent, source.indent_unit(anchor))


def plan(edit: Insert, layout: Layout) -> None:
    anchor = layout.source.find(edit.span, ast.stmt)
    lines = indented(edit.statements, layout.source, anchor)
    layout.add(anchor, lambda: lines, after=edit.after, below_comments=edit.below_comments)
