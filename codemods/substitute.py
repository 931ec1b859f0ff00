"""A use of a stale tensor is pointed at a fresh one, by its name or by the call that recomputes it."""

from __future__ import annotations

import ast

import libcst as cst

from ..analysis.edits import Substitute
from .draft import Draft, Phase
from .errors import EditError
from .fragments import ShallowTransformer, code_of, parenthesised, parse_expression, rewrite_expression


class SubstituteTransformer(ShallowTransformer):
    def __init__(self, old: str, new: str) -> None:
        self.old = old
        self.new = parse_expression(new)
        if not isinstance(self.new, cst.Name | cst.Attribute | cst.Subscript | cst.Call | cst.DictComp):
            self.new = parenthesised(self.new)

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.BaseExpression:  # type: ignore[override]
        if code_of(updated_node) != self.old:
            raise EditError(f"replacing `{self.old}` would undo another edit")
        return self.new


def plan(edit: Substitute, draft: Draft) -> None:
    node = draft.source.find(edit.span, ast.expr)
    old = draft.source.code(draft.source.extent(node))
    rewrite_expression(draft, node, Phase.EXPRESSION, SubstituteTransformer(old, edit.code))
