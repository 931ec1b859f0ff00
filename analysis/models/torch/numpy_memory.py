"""Memory that a tensor shares with an array. Arrays are not followed, so a kept one may read any write."""

from __future__ import annotations

import ast
import re

from ...engine.machine import Machine
from ...record.graph import Handle
from ...record.values import Plain, Value, options_of
from .ops.schema import Op

# The constructors share it too, if the dtype is theirs.
TAKES_OVER = re.compile(r"from_numpy|as_tensor|asarray|from_dlpack|frombuffer|\w*Tensor")
# Functions and methods of numpy whose result has memory of its own.
MAKES_NEW = re.compile(
    r"array|copy|astype|flatten|tolist|item|sum|mean|min|max|arg(min|max)|(zeros|ones|empty|full)(_like)?|eye"
    r"|[hv]?stack|concatenate|arange|linspace|randn?|randint|random|normal|uniform|where"
)


def from_array(m: Machine, op: Op, source: Value, result: Value, site: ast.AST) -> None:
    if not TAKES_OVER.fullmatch(op.name) or not any(_may_be_array(m, one) for _, one in options_of(source)):
        return
    given = next(iter(getattr(site, "args", ())), None)
    if not (isinstance(given, ast.BinOp | ast.UnaryOp) or _makes_new(given)):
        m.gap("outside", site, result)


def to_array(m: Machine, tensor: Handle, site: ast.AST) -> None:
    source = m.frame.source
    user = source.parent(site)
    is_copied = isinstance(user, ast.Attribute) and _makes_new(source.parent(user))
    if not (is_copied or isinstance(user, ast.BinOp | ast.UnaryOp | ast.Compare | ast.FormattedValue)):
        m.gap("outside", site, tensor)


def _may_be_array(m: Machine, value: Value) -> bool:
    if isinstance(value, Handle):
        return not value.tensor.is_torch(m.condition)
    return isinstance(value, Plain) and value.kind != "number"


def _makes_new(node: ast.AST | None) -> bool:
    if not isinstance(node, ast.Call) or any(keyword.arg == "copy" for keyword in node.keywords):
        return False
    return bool(MAKES_NEW.fullmatch(getattr(node.func, "attr", "")))
