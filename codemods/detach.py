"""A tensor that serves as a constant must not lead backward into the stale graph that made it."""

from __future__ import annotations

import ast

import libcst as cst

from ..analysis.edits import Detach
from .draft import Draft, Phase
from .fragments import ShallowTransformer, rewrite_expression
from .method_call import append_call


class CloneToDetachTransformer(ShallowTransformer):
    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.Call:
        method = cst.ensure_type(updated_node.func, cst.Attribute)
        return updated_node.with_changes(func=method.with_changes(attr=cst.Name("detach")))


def plan(edit: Detach, draft: Draft) -> None:
    if edit.replaces_clone:
        rewrite_expression(
            draft, draft.source.find(edit.span, ast.Call), Phase.DETACH, CloneToDetachTransformer()
        )
    else:
        append_call(draft, edit.span, Phase.DETACH, "detach")
