"""An indexed write has no out-of-place form, so it is given a copy and backward keeps the original."""

from __future__ import annotations

import ast

import libcst as cst

from ..analysis.edits import CloneBeforeWrite
from .draft import Draft, Phase
from .errors import EditError
from .fragments import (
    ShallowTransformer,
    assign,
    call_method,
    code_of,
    line_of,
    parse_expression,
    rewrite_statement,
)


class CloneBeforeWriteTransformer(ShallowTransformer):
    def __init__(self, target: str, temporary: str | None) -> None:
        tensor = parse_expression(target)
        self.clone = assign(tensor, call_method(tensor, "clone"))
        self.temporary = temporary

    def leave_SimpleStatementLine(
        self, original_node: cst.SimpleStatementLine, updated_node: cst.SimpleStatementLine
    ) -> cst.FlattenSentinel[cst.SimpleStatementLine]:
        if self.temporary is None:
            return cst.FlattenSentinel([line_of(self.clone), updated_node])
        write, name = updated_node.body[0], cst.Name(self.temporary)
        if not isinstance(write, cst.Assign | cst.AugAssign | cst.AnnAssign) or write.value is None:
            raise EditError(f"`{code_of(write)}` has no right side to compute first")
        statements = [assign(name, write.value), self.clone, write.with_changes(value=name)]
        return cst.FlattenSentinel(map(line_of, statements))


def plan(edit: CloneBeforeWrite, draft: Draft) -> None:
    statement = draft.source.find(edit.span, ast.stmt)
    draft.own_lines(statement)
    transformer = CloneBeforeWriteTransformer(edit.target, edit.temporary)
    if not hasattr(statement, "body") and not isinstance(statement, ast.Match):
        rewrite_statement(draft, statement, Phase.GUARD, transformer)
    elif edit.temporary is None:
        # The body of a loop can be long, and need not be parsed.
        opening = f"{code_of(transformer.clone)}\n{draft.source.indent(statement)}"
        draft.rewrite(draft.source.extent(statement), Phase.GUARD, lambda code: opening + code)
    else:
        raise EditError(f"line {edit.span.line} has no right side to compute first")
