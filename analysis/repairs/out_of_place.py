"""`y.tanh_()` as `y = y.tanh()`, and whether such a rebinding keeps the dtype."""

from __future__ import annotations

import ast
import re

from ..edits import OutOfPlace
from ..models.torch.ops import table
from ..record.graph import Handle, Write
from ..record.values import Plain, is_number, options_of
from ..source import dotted, root_of

# These twins do not keep the layout in memory, on which a later `.view` or a random mask depends.
MAKES_CONTIGUOUS = re.compile(r"masked_|index_|scatter|tri[lu]|cum|add[bm]|baddbmm|put|renorm")


def keeps_dtype(write: Write) -> bool:
    """In place, the result has the target's dtype; out of place, operands may promote it."""
    own = write.handle.tensor.dtype
    if own in ("int", "bool"):
        return False
    others = [o for value in write.operands for _, o in options_of(value) if not is_number(o)]
    if any(isinstance(other, Plain) and other.kind == "array" for other in others):
        return False
    dtypes = [other.tensor.dtype for other in others if isinstance(other, Handle)]
    if write.autocast:
        return write.kind == "augmented" and not dtypes
    return "other" not in dtypes and not (own == "other" and set(dtypes) - {"int", "bool"})


def _twin(call: ast.Call, is_function: bool) -> str | None:
    if not isinstance(call.func, ast.Attribute):
        return None
    name = call.func.attr
    if not is_function:
        op = table.method(name)
    else:
        owner = dotted(call.func.value) or ""
        prefix = "torch.nn.functional" if owner.endswith(("F", "functional")) else "torch"
        op = None if "init" in owner else table.function(f"{prefix}.{name}")
    return op.twin if op and op.mutates else None


def without_underscores(write: Write) -> tuple[OutOfPlace, ast.expr | None] | None:
    """The edit, and the variable that it assigns to if the call is a statement of its own."""
    call, statement, source = write.site, write.run.node, write.run.frame.source
    if not isinstance(call, ast.Call) or not (twin := _twin(call, write.kind == "function")):
        return None
    if MAKES_CONTIGUOUS.match(twin) and (write.handle.strided or write.handle.tensor.reordered):
        return None
    outer = call
    while isinstance(member := source.parent(outer), ast.Attribute) and isinstance(
        following := source.parent(member), ast.Call
    ):
        if following.func is not member or not member.attr.endswith("_"):
            break
        outer = following
    if not (isinstance(statement, ast.Expr) and statement.value is outer):
        return OutOfPlace(source.path, source.span(call), (twin,)), None
    twins: list[str | None] = []
    link: ast.expr = outer
    while isinstance(link, ast.Call) and isinstance(link.func, ast.Attribute):
        is_function = link is call and write.kind == "function"
        twins.append(_twin(link, is_function))
        link = link.args[0] if is_function and link.args else link.func.value
    if None in twins or not dotted(link) or root_of(link) is not link:
        return None
    return OutOfPlace(source.path, source.span(outer), tuple(twins), source.code(link)), link
