"""A write to a leaf that requires grad: an update or initialisation, or else a step of the forward pass."""

from __future__ import annotations

import ast
from itertools import takewhile

from ..edits import Enclose, Span
from ..findings import Repair
from ..record.faults import in_forward, is_forbidden
from ..record.graph import Edge, Node, Write, tensors_in
from ..record.history import during
from ..record.passes import reach
from ..record.record import Record
from .cuts import joined
from .torch_name import torch_name

ADVICE = (
    "Not rewritten, since it is not clear whether the write should last. If it should, make it under "
    "`torch.no_grad()`; if it is a step of the forward pass, compute a new tensor."
)


def is_weight(record: Record, write: Write) -> bool:
    tensor = write.handle.tensor
    return tensor.is_parameter or any(tensor in step.leaves for step in record.steps)


def under_no_grad(record: Record, write: Write) -> Repair | None:
    statement, source = write.run.node, write.run.frame.source
    named = torch_name(source, statement)
    if (
        not named
        or _is_differentiated(record, write)
        or not (_updates(record, write) or _initialises(record, write))
    ):
        return None
    enclose = Enclose(source.path, _with_neighbours(record, write), f"{named[0]}.no_grad()")
    return Repair("make the write under `no_grad`.", (enclose, *named[1]))


def _operand_graph(record: Record, write: Write) -> list[Node]:
    tensors = (handle.tensor for value in write.operands for _, handle in tensors_in(value))
    return list(reach(Edge(0, None, tensor.node) for tensor in tensors if tensor.node))


def _reads_grad(write: Write) -> bool:
    return ".grad" in write.run.frame.source.code(write.run.node)


def _is_differentiated(record: Record, write: Write) -> bool:
    """An inner step of meta-learning, or one with a learned size: `no_grad` would lose a gradient."""
    nodes = _operand_graph(record, write)
    learned = any(node.leaf not in (None, write.handle.tensor) for node in nodes)
    return any(node.op == "grad" for node in nodes) or (learned and _reads_grad(write))


def _is_computed(record: Record, write: Write) -> bool:
    """The value comes from a network, and is no mere blend of weights."""
    return any(
        not save.handle.tensor.is_leaf for node in _operand_graph(record, write) for save in node.saves
    )


def _updates(record: Record, write: Write) -> bool:
    if _reads_grad(write):
        return True
    backwards = [backward for backward in record.backwards if backward.real and backward.time < write.time]
    # A leaf made since the last backward has had nothing to be updated by.
    is_older = bool(backwards) and write.handle.tensor.storage.born < backwards[-1].time
    return (
        is_older
        and not in_forward(write.run)
        and (is_weight(record, write) or not _is_computed(record, write))
    )


def _initialises(record: Record, write: Write) -> bool:
    stack, tensor = write.run.stack(), write.handle.tensor
    if any(run.frame.function and run.frame.function.name == "__init__" for run in stack):
        return True
    if not is_weight(record, write) or in_forward(write.run):
        return False
    used = any(h.tensor is tensor and h.time < write.time and in_forward(h.run) for h in record.handles)
    loops = (run for run in stack if isinstance(run.node, ast.For | ast.While))
    training = any(b.time < write.time for b in record.backwards) or any(
        during(record.backwards, r) for r in loops
    )
    takes_graph = any(not node.leaf for node in _operand_graph(record, write))
    return not (used or training or takes_graph)


def _with_neighbours(record: Record, write: Write) -> Span:
    """The statement, and the writes to leaves that follow it at once."""
    source, statement = write.run.frame.source, write.run.node
    alike = {
        w.run.node
        for w in record.writes
        if w.on_leaf and is_forbidden(w) and not _is_differentiated(record, w)
    }
    following = takewhile(lambda node: node in alike and not hasattr(node, "body"), source.after(statement))
    return joined(source.span(statement), source.span([statement, *following][-1]))
