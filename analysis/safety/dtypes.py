"""In place, a result has the target's dtype. Out of place, its operands may promote it."""

from __future__ import annotations

import ast
import re

from ..project.source import dotted
from ..record.graph import Edge, Handle, Node, Write, tensors_in
from ..record.passes import Severed, reach
from ..record.values import Plain, is_number, options_of

PROMOTES = re.compile(
    r"(__)?(add|sub|mul|div|true|floor_div|pow|remainder|fmod|clamp|clip|atan2|xlogy|hypot)"
)
KEEP_DTYPE = {
    "norm", "sum", "mean", "std", "var", "max", "min", "amax", "amin", "logsumexp", "abs", "pow", "sqrt",
    "exp", "log", "clamp", "clamp_min", "sigmoid", "tanh", "unsqueeze", "expand_as", "detach",
}  # fmt: skip


def keeps_dtype(write: Write) -> bool:
    own = write.handle.tensor.dtype
    if own not in ("int", "bool") and _is_only_of_target(write):
        return True
    if own in ("int", "bool") or _may_be_promoted(write):
        return False
    others = [o for value in write.operands for _, o in options_of(value) if not is_number(o)]
    if any(isinstance(other, Plain) and other.kind == "array" for other in others):
        return False
    dtypes = [other.tensor.dtype for other in others if isinstance(other, Handle)]
    if write.autocast:
        return write.kind == "augmented" and not dtypes
    return {"other", "unseen"}.isdisjoint(dtypes) and not (
        own in ("other", "low") and set(dtypes) - {"int", "bool"}
    )


def _is_only_of_target(write: Write) -> bool:
    """As in `v /= v.norm()`, also with the norm in the line above. A tensor with a graph is no integer."""
    statement, source = write.site, write.run.frame.source
    if not (isinstance(statement, ast.AugAssign) and (target := dotted(statement.target))):
        return False
    if write.autocast or not write.handle.tensor.node:
        return False
    names = {target}
    for above in source.before(statement)[-1:]:
        if isinstance(above, ast.Assign) and _is_made_of(above.value, names):
            names.update(filter(None, map(dotted, above.targets)))
    return _is_made_of(statement.value, names)


def _is_made_of(node: ast.expr, names: set[str]) -> bool:
    """Of these variables and of numbers, by ops that keep the dtype."""
    match node:
        case ast.Name() | ast.Attribute() if dotted(node) in names:
            return True
        case ast.Constant():
            return not isinstance(node.value, complex)
        case (
            ast.UnaryOp(operand=inner)
            | ast.Subscript(value=inner)
            | ast.Attribute(value=inner, attr="values")
        ):
            return _is_made_of(inner, names)
        case ast.Tuple():
            return all(_is_made_of(item, names) for item in node.elts)
        case ast.BinOp():
            return _is_made_of(node.left, names) and _is_made_of(node.right, names)
        case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in KEEP_DTYPE:
            given = [*node.args, *(keyword.value for keyword in node.keywords)]
            given += [] if dotted(owner) in ("torch", "torch.linalg") else [owner]
            return all(_is_made_of(one, names) for one in given)
    return False


def _may_be_promoted(write: Write) -> bool:
    """An operand has the dtype of an argument from out of sight, from which the target is not computed."""
    if write.kind != "augmented" and not PROMOTES.match(write.twin or ""):
        return False
    operands = [h for value in write.operands for _, h in tensors_in(value) if h.tensor.dtype == ""]
    given = _arguments(operands, _meets_weights)
    # Where no graph was recorded, nothing tells what it was computed from.
    is_untraced = any(handle.tensor.array_like and not _origins(handle) for handle in operands)
    if not (given or is_untraced):
        return False

    # The target's node may by now stand for this write, or a later one, which has operands as inputs.
    def is_operand(edge: Edge) -> bool:
        return bool(edge.handle and edge.handle.time > write.run.start and edge.handle.tensor is not target)

    target = write.handle.tensor
    own = _arguments([write.handle], is_operand)
    return not given <= own or (is_untraced and bool(own))


def _origins(handle: Handle) -> list[Node]:
    """A detached tensor has no node, but keeps the dtype of the one that it came from."""
    return [above.tensor.node for above in handle.lineage() if above.tensor.node][:1]


def _arguments(handles: list[Handle], severed: Severed) -> set[Node]:
    roots = (Edge(0, None, node) for handle in handles for node in _origins(handle))
    return {node for node in reach(roots, severed=severed) if node.op == "input"}


def _meets_weights(edge: Edge) -> bool:
    """A layer gives the dtype of its weights."""
    return edge.node.unseen or any(inner.param == "weight" for inner in edge.node.edges)
