"""`hid.detach()` returns a new tensor and leaves `hid` in its graph, so the result has to be assigned."""

from __future__ import annotations

import ast
from collections.abc import Sequence

import libcst as cst

from ..analysis.edits import ReassignDetach
from .draft import Phase
from .fragments import ShallowTransformer, assign, parse_expression, transform_statement
from .layout import Layout
from .source import SourceText


class ReassignTransformer(ShallowTransformer):
    """Assigns the value of a bare expression; with `others`, a tuple of it and them."""

    def __init__(self, target: str, others: Sequence[str] = ()) -> None:
        self.target = parse_expression(target)
        self.others = [parse_expression(other) for other in others]

    def leave_Expr(self, original_node: cst.Expr, updated_node: cst.Expr) -> cst.Assign:
        value = updated_node.value
        if self.others:
            value = cst.Tuple([cst.Element(item) for item in (value, *self.others)])
        return assign(self.target, value)


def _comments_of(source: SourceText, statement: ast.stmt) -> list[str]:
    above = source.text[source.whole_lines(statement).start : source.extent(statement).start]
    return [line.strip() for line in (*above.split("\n"), source.trailing_comment(statement)) if line.strip()]


def plan(edit: ReassignDetach, layout: Layout) -> None:
    draft = layout.draft
    source = draft.source
    statement = source.find(edit.span, ast.Expr)
    others = [source.find(span, ast.Expr) for span in edit.others]
    indent = source.indent(statement)
    for other in others:
        draft.own_lines(statement)
        layout.remove(other)

    def rewrite(code: str) -> str:
        items = [draft.read(source.extent(other), Phase.CLONE) for other in others]
        comments = "".join(f"{text}\n{indent}" for other in others for text in _comments_of(source, other))
        return comments + transform_statement(code, indent, ReassignTransformer(edit.target, items))

    draft.rewrite(source.extent(statement), Phase.STATEMENT, rewrite)
