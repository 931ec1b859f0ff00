"""In place, a result has the target's dtype. Out of place, its operands may promote it."""

from __future__ import annotations

import re

from ..record.graph import Edge, Handle, Node, Write, tensors_in
from ..record.passes import Severed, reach
from ..record.values import Plain, Value, is_number, options_of

PROMOTES = re.compile(
    r"(__)?(add|sub|mul|div|true|floor_div|pow|remainder|fmod|clamp|clip|atan2|xlogy|hypot)"
)
REDUCTIONS = {"norm", "vector_norm", "sum", "mean", "std", "max", "amax"}


def keeps_dtype(write: Write) -> bool:
    own = write.handle.tensor.dtype
    if own in ("int", "bool") or may_be_promoted(write):
        return False
    others = [o for value in write.operands for _, o in options_of(value) if not is_number(o)]
    if any(isinstance(other, Plain) and other.kind == "array" for other in others):
        return False
    dtypes = [other.tensor.dtype for other in others if isinstance(other, Handle)]
    if write.autocast:
        return write.kind == "augmented" and not dtypes
    if others and all(_is_reduction_of(write.handle, other) for other in others):
        return True
    return {"other", "unseen"}.isdisjoint(dtypes) and not (
        own in ("other", "low") and set(dtypes) - {"int", "bool"}
    )


def _is_reduction_of(target: Handle, operand: Value) -> bool:
    """As in `x /= x.norm()`, which has one dtype, whichever that is."""
    if not (isinstance(operand, Handle) and (node := operand.tensor.node) and node.op in REDUCTIONS):
        return False
    is_own = all(edge.handle and edge.handle.tensor is target.tensor for edge in node.edges)
    keywords = {keyword.arg for keyword in getattr(node.site, "keywords", ())}
    is_alike = operand.tensor.dtype == target.tensor.dtype and keywords.isdisjoint(("dtype", None))
    return is_own and is_alike and not node.unseen and not operand.tensor.storage.writes


def may_be_promoted(write: Write) -> bool:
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
