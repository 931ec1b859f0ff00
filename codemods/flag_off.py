"""A layer with `inplace=True` overwrites its input, which the op before it may have saved."""

from __future__ import annotations

import ast

import libcst as cst

from ..analysis.edits import FlagOff
from .draft import Draft, Phase
from .errors import EditError
from .fragments import ShallowTransformer, rewrite_expression


class FlagOffTransformer(ShallowTransformer):
    def leave_Name(self, original_node: cst.Name, updated_node: cst.Name) -> cst.Name:
        return cst.Name("False")

    def leave_Integer(self, original_node: cst.Integer, updated_node: cst.Integer) -> cst.Name:
        return cst.Name("False")


def plan(edit: FlagOff, draft: Draft) -> None:
    flag = draft.source.find(edit.span, ast.Constant)
    if not isinstance(flag.value, int):
        raise EditError(f"{flag.value!r} at line {edit.span.line} is not a flag")
    rewrite_expression(draft, flag, Phase.EXPRESSION, FlagOffTransformer())
