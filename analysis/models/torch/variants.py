"""Fits a row of the op table to the arguments of one call. A save that is in doubt is dropped."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from ...record.graph import Handle
from ...record.values import NONE, Const, Plain, Seq, Value, options_of
from .ops import table
from .ops.schema import Condition, Op, Saved
from .ops.special_cases import COPY_IF_STRIDED

PRODUCTS = {"matmul", "MatMult"}


def fitted(op: Op, arguments: Mapping[str, Value]) -> Op:
    for conditions, changes in table.special_cases(op.name):
        answers = [_holds(condition, arguments.get(condition.param, NONE)) for condition in conditions]
        for change in changes if False not in answers else ():
            if all(answers) or (change[0] == "-" and not change.startswith("->")):
                op = _changed(op, change)
    if op.name in COPY_IF_STRIDED:
        copied = [name for name in op.params if _may_be_copied(op, name, arguments)]
        op = op._replace(saves=tuple(saved for saved in op.saves if saved.what not in copied))
    return op


def _changed(op: Op, change: str) -> Op:
    if change.startswith("->"):
        return op._replace(outputs=change[2:])
    if change[0] == "-":
        return op._replace(saves=tuple(saved for saved in op.saves if saved.what != change[1:]))
    return (
        op._replace(saves=(*op.saves, Saved(change[1:]))) if change[0] == "+" else op._replace(several=True)
    )


def _holds(condition: Condition, value: Value) -> bool | None:
    answers = {_is_among(option, condition.values) for _, option in options_of(value)}
    answer = answers.pop() if len(answers) == 1 else None
    if condition.relation == "==":
        return bool(answer)
    return answer if answer is None or condition.relation == "=" else not answer


def _is_among(value: Value, values: tuple[object, ...]) -> bool | None:
    if isinstance(value, Const):
        return value.value in values
    if isinstance(value, Seq):
        answers = {_is_among(item, values) for _, item in value.entries}
        return False if False in answers else True if answers == {True} else None
    is_number = isinstance(value, Plain) and value.kind == "number"
    return False if is_number and all(isinstance(one, str) for one in values) else None


def _may_be_copied(op: Op, name: str, arguments: Mapping[str, Value]) -> bool:
    operand = arguments.get(name)
    if not isinstance(operand, Handle) or operand.tensor.is_leaf:
        return False
    is_strided = operand.strided and operand.rank != 2 and not _is_matrix(operand)
    if op.name not in PRODUCTS:
        return is_strided
    # The axes before the last two are merged into one, and against a matrix all but the last.
    other = arguments.get(op.params[name == op.params[0]])
    if not isinstance(other, Handle):
        return False
    own, theirs = (rank if isinstance(rank, int) else 0 for rank in (operand.rank, other.rank))
    is_broadcast = own > 2 and theirs > 0 and own != theirs and (name == op.params[1] or theirs > own)
    return is_broadcast or (is_strided and (own > 3 or (name == op.params[0] and other.tensor.is_parameter)))


def _is_matrix(handle: Handle) -> bool:
    sites = (getattr(one.site, "func", one.site) for one in handle.back_to_op())
    return any(isinstance(site, ast.Attribute) and site.attr in ("t", "T") for site in sites)
