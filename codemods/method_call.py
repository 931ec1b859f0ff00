"""Appends a call such as `.bool()` to an expression, using the parentheses that it already has."""

from __future__ import annotations

import ast

import libcst as cst

from ..analysis.edits import AppendCall, Span
from .draft import Draft, Phase
from .errors import EditError
from .fragments import ShallowTransformer, call_method, transform_expression
from .source import Extent, SourceText


class MethodCallTransformer(ShallowTransformer):
    def __init__(self, method: str) -> None:
        self.method = method

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.Call:  # type: ignore[override]
        assert isinstance(updated_node, cst.BaseExpression)
        return call_method(updated_node, self.method)


def _with_own_parentheses(source: SourceText, node: ast.expr) -> Extent:
    bare = source.extent(node)
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call):
        return bare
    start, end = bare
    while source.text.endswith((" ", "\t", "\n"), 0, start):
        start -= 1
    while source.text.startswith((" ", "\t", "\n"), end):
        end += 1
    if not (source.text.endswith("(", 0, start) and source.text.startswith(")", end)):
        return bare
    parent = source.parents[node]
    of_the_call = isinstance(parent, ast.Call) and source.extent(parent).end == end + 1
    maybe_in_comment = "#" in source.text[source.line_start(start) : start]
    return bare if of_the_call or maybe_in_comment else Extent(start - 1, end + 1)


def append_call(draft: Draft, span: Span, phase: Phase, method: str) -> None:
    node = draft.source.find(span, ast.expr)
    is_target = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
    if is_target or isinstance(node, ast.Starred | ast.Slice):
        raise EditError(f"line {span.line}, column {span.column + 1} is not a value to {method}")
    extent = _with_own_parentheses(draft.source, node)
    draft.rewrite(extent, phase, lambda code: transform_expression(code, MethodCallTransformer(method)))


def plan(edit: AppendCall, draft: Draft) -> None:
    append_call(draft, edit.span, Phase.DETACH, edit.method)
