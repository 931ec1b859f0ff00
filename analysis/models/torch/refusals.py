"""Which writes torch refuses on the spot. The answer goes into `Write.refusal`, and the rules ask no more."""

from __future__ import annotations

from ...engine.machine import Machine
from ...record.graph import Handle, Node
from ...record.refusal import Refusal, RefusalKind
from ...record.values import Origin, in_forward


def protected(
    m: Machine, source: Handle, kind: RefusalKind, cause: Origin | None = None, certain: bool = True
) -> Handle:
    """A view of the tensor whose history torch cannot rewrite, and so will not let be written."""
    view = m.handle(source.tensor, source)
    view.refusal = Refusal(kind, certain, view, cause)
    return view


def of(m: Machine, target: Handle, node: Node | None) -> Refusal | None:
    """For a write to the target, whose own node in the graph this would be."""
    tensor = target.tensor
    if not m.modes.grad:
        return None
    if tensor.grad and tensor.is_leaf and tensor.node and tensor.node.leaf:
        return Refusal("leaf", not (tensor.maybe_frozen or target.may_be_copy))
    refusal = target.refusal
    if not (refusal and refusal.view and refusal.view.tensor is tensor):
        return None
    # A value that needs a gradient brings the view into the graph.
    if tensor.grad or (node and node.needs_grad and tensor.is_torch(m.condition)):
        return refusal._replace(certain=refusal.certain and not (tensor.maybe_frozen or target.may_be_copy))
    may_need_grad = tensor.grad is None and tensor.node and tensor.node.weighted and in_forward(m.run)
    return refusal._replace(certain=False) if may_need_grad or refusal.kind == "hook" else None
