"""`y.tanh_()` overwrites a tensor that backward still needs; its twin `y.tanh()` returns a new one."""

from __future__ import annotations

import ast

import libcst as cst

from ..analysis.edits import OutOfPlace
from .draft import Draft, Phase
from .errors import EditError
from .fragments import ShallowTransformer, rewrite_expression, rewrite_statement
from .reassign_detach import ReassignTransformer


class TwinTransformer(ShallowTransformer):
    """Renames the function or method that it is given."""

    def __init__(self, twin: str) -> None:
        self.twin = cst.Name(twin)

    def leave_Attribute(self, original_node: cst.Attribute, updated_node: cst.Attribute) -> cst.Attribute:
        return updated_node.with_changes(attr=self.twin)

    def leave_Name(self, original_node: cst.Name, updated_node: cst.Name) -> cst.Name:
        return self.twin


def _chain(node: ast.expr) -> list[ast.Call]:
    """From the outermost call inwards."""
    calls = []
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        if isinstance(node, ast.Call):
            calls.append(node)
        node = node.func if isinstance(node, ast.Call) else node.value
    return calls


def plan(edit: OutOfPlace, draft: Draft) -> None:
    outermost = draft.source.find(edit.span, ast.Call)
    calls = _chain(outermost)
    if len(calls) < len(edit.twins):
        raise EditError(f"the chain at line {edit.span.line} has fewer than {len(edit.twins)} calls")
    for call, twin in zip(calls, edit.twins, strict=False):
        if twin is None:
            continue
        if not isinstance(call.func, ast.Attribute | ast.Name):
            raise EditError(f"the call at line {call.lineno} has no name to change")
        rewrite_expression(draft, call.func, Phase.EXPRESSION, TwinTransformer(twin))
    if edit.assign_to is not None:
        statement = draft.source.parents[outermost]
        if not isinstance(statement, ast.Expr):
            raise EditError(f"the call at line {edit.span.line} is not a whole statement")
        rewrite_statement(draft, statement, Phase.STATEMENT, ReassignTransformer(edit.assign_to))
