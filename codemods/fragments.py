"""Runs a libcst transformer on a piece of a file. Parsing all of it is slow, and not always faithful."""

from __future__ import annotations

import ast
from typing import TypeVar

import libcst as cst

from .draft import Draft, Phase
from .errors import EditError

Expression = TypeVar("Expression", bound=cst.BaseExpression)

_EMPTY = cst.Module([])
_HEADER = "if True:\n"


class ShallowTransformer(cst.CSTTransformer):
    """Sees the expression or the statement that it is given, and nothing inside it."""

    def on_visit(self, node: cst.CSTNode) -> bool:
        return isinstance(node, cst.SimpleStatementLine)


def code_of(node: cst.CSTNode) -> str:
    return _EMPTY.code_for_node(node)


def parse_module(code: str) -> cst.Module:
    module = cst.parse_module(code)
    if module.code != code:
        raise EditError("libcst would not keep the layout of this code")
    return module


def parse_expression(code: str) -> cst.BaseExpression:
    """The code may run over lines, as it does inside brackets that are not part of it."""
    line = cst.ensure_type(parse_module(f"({code})\n").body[0], cst.SimpleStatementLine)
    node = cst.ensure_type(line.body[0], cst.Expr).value
    return node.with_changes(lpar=node.lpar[1:], rpar=node.rpar[:-1])


def line_of(statement: cst.BaseSmallStatement) -> cst.SimpleStatementLine:
    return cst.SimpleStatementLine([statement])


def assign(target: cst.BaseExpression, value: cst.BaseExpression) -> cst.Assign:
    if not isinstance(target, cst.BaseAssignTargetExpression):
        raise EditError(f"cannot assign to `{code_of(target)}`")
    return cst.Assign([cst.AssignTarget(target)], value)


def parenthesised(node: Expression) -> Expression:
    return node if node.lpar else node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def call_method(receiver: cst.BaseExpression, name: str, *arguments: cst.BaseExpression) -> cst.Call:
    if not isinstance(receiver, cst.Name | cst.Attribute | cst.Subscript | cst.Call):
        receiver = parenthesised(receiver)
    return cst.Call(cst.Attribute(receiver, cst.Name(name)), [cst.Arg(argument) for argument in arguments])


def transform_expression(code: str, transformer: cst.CSTTransformer) -> str:
    new = parse_expression(code).visit(transformer)
    assert isinstance(new, cst.BaseExpression)
    return code_of(new)


def transform_statement(code: str, indent: str, transformer: cst.CSTTransformer) -> str:
    """Transform the last of some simple statements. The first comes and goes without its indentation."""
    opening = _HEADER + indent if indent else ""
    module = parse_module(f"{opening}{code}\n")
    block = cst.ensure_type(module.body[0], cst.If).body if indent else module
    *earlier, last = block.body
    new = last.visit(transformer)
    block = block.with_changes(
        body=[*earlier, *(new.nodes if isinstance(new, cst.FlattenSentinel) else [new])]
    )
    if indent:
        block = module.with_changes(body=[module.body[0].with_changes(body=block)])
    return cst.ensure_type(block, cst.Module).code[len(opening) : -1]


def rewrite_expression(draft: Draft, node: ast.expr, phase: Phase, transformer: cst.CSTTransformer) -> None:
    draft.rewrite(draft.source.extent(node), phase, lambda code: transform_expression(code, transformer))


def rewrite_statement(draft: Draft, node: ast.stmt, phase: Phase, transformer: cst.CSTTransformer) -> None:
    indent = draft.source.indent(node)
    draft.rewrite(
        draft.source.extent(node), phase, lambda code: transform_statement(code, indent, transformer)
    )
