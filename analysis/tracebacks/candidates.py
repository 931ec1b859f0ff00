"""The lines of one run to look at where no fault fits a traceback. Points put them in order."""

from __future__ import annotations

from collections.abc import Iterator

from .. import limits
from ..findings import Candidate
from ..record import wording
from ..record.faults import Update
from ..record.graph import Backward, Node, Write, tensors_in
from ..record.history import between, is_constructing
from ..record.study import Study
from ..record.values import in_forward
from . import node_names
from .clues import Clues, Line, agreement
from .fitting import Sign, history_of


def candidates_in(study: Study, clues: Clues) -> tuple[Candidate, ...]:
    if clues.message.kind != "modified":
        return ()
    failing = [backward for backward in study.passes.real if clues.is_failing(backward)]
    reached = {node for backward in failing for node in study.passes.nodes(backward)}
    writes = (write for write in study.record.writes if write.kind != "weights")
    found = [one for write in writes if (one := _write(clues, write, reached))]
    found += [one for backward in failing for one in _updates(study, clues, backward)]
    for replica in study.record.replicas if clues.message.may_be_buffer else ():
        reason = "Before torch 2.12 it overwrites the network's buffers at each forward."
        found.append(Candidate(7, wording.place(replica.run, replica.site), reason))
    best = {one.place: one for one in sorted(found)}
    return tuple(sorted(best.values(), reverse=True)[: limits.CANDIDATES_PER_RUN.value])


def _updates(study: Study, clues: Clues, backward: Backward) -> Iterator[Candidate]:
    """Whose weights a step writes may be out of sight."""
    made = [node.time for node in study.passes.nodes(backward) if node.edges]
    if not made or not (clues.suggests_weights or not clues.is_detailed):
        return
    steps = (step for step in between(study.record.steps, min(made), backward.time) if not step.clears)
    loads = (w for w in between(study.record.writes, min(made), backward.time) if w.kind == "weights")
    updates: list[Update] = [*steps, *loads]
    for update in updates:
        reason = "It updates weights between the forward and the backward that failed."
        yield Candidate(8, wording.place(update.run, update.site), reason)


def _write(clues: Clues, write: Write, reached: set[Node]) -> Candidate | None:
    tensor = write.handle.tensor
    nodes = history_of(tensor.node)
    if is_constructing(write.run) or tensor.is_clone or not (tensor.array_like or nodes):
        return None
    signs = list(_signs(clues, write, nodes))
    if not reached.isdisjoint(nodes):
        signs.append((2, "the tensor is in the graph of the backward that failed"))
    score, words = sum(points for points, _ in signs), [words for _, words in signs if words]
    reason = f"It writes in place{': ' * bool(words)}{'; '.join(words)}."
    return Candidate(score, wording.write_place(write), reason) if score > 0 else None


def _signs(clues: Clues, write: Write, nodes: list[Node]) -> Iterator[Sign]:
    """A write whose tensor has a known past, and spoils no save, is the culprit only if the model errs."""
    tensor, message = write.handle.tensor, clues.message
    earlier = [node for node in nodes if node.time < write.time and node.site is not write.site]
    is_first = tensor.storage.writes[0] is write
    yield in_forward(write.run), ""
    is_given = not earlier and (write.is_borrowed or not tensor.is_torch(write.path))
    if is_given or any(node.unseen or node.op == "input" for node in earlier):
        yield 3 + (is_first and message.expected == 0), "code out of sight may have saved the tensor"
        yield clues.op in node_names.ACTIVATIONS and is_first and bool(earlier), ""
    elif clues.op and any(node_names.makes(node.op, clues.op) for node in earlier):
        yield 3, f"the tensor is an output of `{message.op}`"
    elif clues.op in node_names.ACTIVATIONS or clues.suggests_weights:
        yield -2, ""
    if clues.op not in node_names.ACTIVATIONS and _is_computed_from_target(write):
        yield 3, "what it writes is computed from the same tensor"
    own = (node for node in nodes if node.site is write.site and clues.op not in node_names.ACTIVATIONS)
    if clues.op and any(node_names.makes(node.op, clues.op) for node in own):
        yield 2, f"this write makes a `{message.op}`"
    if clues.is_detailed and clues.is_integer != (tensor.dtype in ("int", "bool")):
        yield -2, ""
    if clues.suggests_weights and nodes:
        yield -2 if clues.op else -5, ""
    if clues.op in node_names.VIEWS and write.handle.view:
        yield 2, "the tensor is a view"
    if (
        message.shape is not None
        and clues.op not in node_names.VIEWS
        and _axes_indexed(write) > len(message.shape)
    ):
        yield -5, ""
    if clues.forward and _touches(clues.forward[-1], write, earlier):
        yield 5, f"the tensor passes through {clues.name(clues.forward[-1])}"


def _axes_indexed(write: Write) -> int:
    parts = getattr(getattr(write.site, "slice", None), "elts", ())
    return sum(getattr(part, "value", 0) not in (None, ...) for part in parts)


def _is_computed_from_target(write: Write) -> bool:
    operands = (handle.tensor.node for value in write.operands for _, handle in tensors_in(value))
    edges = (edge for node in operands if node for edge in node.edges)
    return any(edge.handle and edge.handle.tensor is write.handle.tensor for edge in edges)


def _touches(line: Line, write: Write, nodes: list[Node]) -> bool:
    """Apart from the writes below that statement, which a trace that was cut short leaves open."""
    runs = [handle.run for handle in write.handle.lineage()] + [node.run for node in nodes]
    is_below = write.run.node is not line.statement and agreement([line], write.run) == [(line, True)]
    return not is_below and any(run.node is line.statement for run in runs)
