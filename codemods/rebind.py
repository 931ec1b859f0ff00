"""`y += x` overwrites a tensor that backward still needs; `y = y + x` makes a new one."""

from __future__ import annotations

import ast

import libcst as cst

from ..analysis.edits import Rebind, RebindAndCast
from .draft import Draft, Phase
from .fragments import ShallowTransformer, call_method, code_of, parenthesised, rewrite_statement

_LOOSEST_FIRST: list[tuple[type[cst.BaseBinaryOp], ...]] = [
    (cst.BitOr,),
    (cst.BitXor,),
    (cst.BitAnd,),
    (cst.LeftShift, cst.RightShift),
    (cst.Add, cst.Subtract),
    (cst.Multiply, cst.MatrixMultiply, cst.Divide, cst.FloorDivide, cst.Modulo),
    (cst.Power,),
]
_PRECEDENCE = {operator: level for level, operators in enumerate(_LOOSEST_FIRST) for operator in operators}
_OPERATORS = {f"{operator.__name__}Assign": operator for operator in _PRECEDENCE}
_LOOSER_THAN_ARITHMETIC = (cst.Tuple, cst.Yield, cst.Lambda, cst.IfExp, cst.BooleanOperation, cst.Comparison)


def _needs_parentheses(right: cst.BaseExpression, operator: type[cst.BaseBinaryOp]) -> bool:
    if isinstance(right, cst.BinaryOperation):
        # Only ** groups from the right. Regrouping even a sum would change how floats round.
        inner = type(right.operator)
        return inner is not cst.Power and _PRECEDENCE[inner] <= _PRECEDENCE[operator]
    if isinstance(right, cst.UnaryOperation):
        return isinstance(right.operator, cst.Not)
    return isinstance(right, _LOOSER_THAN_ARITHMETIC)


def _spaces_around(operator: cst.BaseAugOp) -> list[cst.SimpleWhitespace]:
    return [cst.SimpleWhitespace(code_of(side) or " ") for side in operator.children]


class RebindTransformer(ShallowTransformer):
    def __init__(self, casts: bool = False) -> None:
        super().__init__()
        self._casts = casts

    def leave_AugAssign(self, original_node: cst.AugAssign, updated_node: cst.AugAssign) -> cst.Assign:
        target, augmented, right = updated_node.target, updated_node.operator, updated_node.value
        kind = _OPERATORS[type(augmented).__name__]
        before, after = _spaces_around(augmented)
        operator = kind().with_changes(whitespace_after=after)
        if _needs_parentheses(right, kind):
            right = parenthesised(right)
        value: cst.BaseExpression = cst.BinaryOperation(target, operator, right)
        if self._casts:
            value = call_method(value, "to", cst.Attribute(target, cst.Name("dtype")))
        return cst.Assign([cst.AssignTarget(target, whitespace_before_equal=before)], value)


def plan(edit: Rebind | RebindAndCast, draft: Draft) -> None:
    transformer = RebindTransformer(casts=isinstance(edit, RebindAndCast))
    rewrite_statement(draft, draft.source.find(edit.span, ast.AugAssign), Phase.STATEMENT, transformer)
