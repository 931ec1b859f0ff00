"""How well a fault agrees with a traceback. Points rank the faults that nothing in it rules out."""

from __future__ import annotations

from collections.abc import Iterator

from ..findings import Fit
from ..record.faults import Fault, Freed
from ..record.graph import Backward, Node, Write
from ..record.history import between
from . import node_names
from .clues import REFUSALS, Clues, agreement

RULED_OUT = -100
SAME_STATEMENT = 6
SAME_BACKWARD = SAME_OP = 3
CONVINCING = 5

# Points, and the words for what agrees.
Sign = tuple[int, str]


def fit_of(clues: Clues, fault: Fault | Freed) -> Fit | None:
    is_freed = clues.message.kind == "freed"
    if clues.message.is_refusal or (isinstance(fault, Freed) and not is_freed):
        return None
    signs = [*_backward(clues, fault.backward), *_forward(clues, fault.node)]
    by_frames = sum(points for points, _ in signs)
    if isinstance(fault, Freed):
        signs.append((2, "the graph that an earlier backward freed"))
    elif is_freed:
        # A graph that outlives a step is often freed as well, and then that is what torch meets first.
        signs.append((0 if fault.hits_weights else RULED_OUT, ""))
    elif fault.raises is False:
        return None
    elif clues.is_detailed:
        signs += _weights(clues, fault) if fault.hits_weights else _tensor(clues, fault)
    score = sum(points for points, _ in signs)
    if score < (1 if clues.is_detailed else 0):
        return None
    is_certain = isinstance(fault, Freed) or fault.certain
    told = tuple(words for points, words in signs if points > 0 and words)
    return Fit(score + is_certain, told, by_frames >= SAME_BACKWARD and score + is_certain >= CONVINCING)


def fit_of_refused(clues: Clues, write: Write) -> Fit | None:
    """Torch raises at the write itself, so the last frame is that statement."""
    message = clues.message
    kind = ("the kind of tensor",) * bool(write.refusal and write.refusal.kind == REFUSALS.get(message.kind))
    if write.run.node is clues.refused_statement:
        signs = (f"the statement at {clues.name(clues.failing[-1])}", *kind)
        return Fit(SAME_STATEMENT + len(kind), signs, True)
    if not kind or not clues.failing or message.is_late:
        return Fit(1, kind) if kind else None
    votes = agreement(clues.failing, write.run)
    if votes[:1] != [(clues.failing[-1], True)]:
        return None
    return Fit(SAME_BACKWARD + 1, (f"the call at {clues.name(clues.failing[-1])}", *kind), True)


def _backward(clues: Clues, backward: Backward) -> Iterator[Sign]:
    is_failing = clues.is_failing(backward)
    if is_failing is False:
        yield RULED_OUT, ""
    elif is_failing:
        (line, _), *callers = agreement(clues.failing, backward.run)
        yield SAME_BACKWARD, f"the backward at {clues.name(line)}"
        # A helper runs the backward of several losses.
        yield from ((1 if agrees else -3, "") for _, agrees in callers[:1])


def _forward(clues: Clues, node: Node) -> Iterator[Sign]:
    if not clues.forward:
        return
    votes = agreement(clues.forward, node.run)
    line, agrees = votes[0] if votes else (None, False)
    if line and agrees and line is clues.forward[-1]:
        yield SAME_STATEMENT, f"the forward at {clues.name(line)}"
    elif line and agrees and (node.unseen or node.run.node is line.statement):
        # The frames go on into a call that this run did not follow, or only in summary.
        yield SAME_BACKWARD, f"the call at {clues.name(line)}"
    else:
        yield RULED_OUT, ""
    if clues.failed_op and node_names.makes(node.op, clues.failed_op):
        yield 1, ""


def _weights(clues: Clues, fault: Fault) -> Iterator[Sign]:
    if clues.is_integer or (clues.op and clues.op not in node_names.VIEWS):
        yield RULED_OUT, ""
    elif clues.suggests_weights:
        yield 2, "that the tensor is a weight"


def _tensor(clues: Clues, fault: Fault) -> Iterator[Sign]:
    message, handle = clues.message, fault.save.handle
    tensor = handle.tensor
    has_op = bool(tensor.node and not tensor.node.leaf and tensor.node.op != "input")
    is_integer = tensor.dtype in ("int", "bool")
    if clues.is_integer != is_integer and (is_integer or tensor.dtype == "float" or tensor.grad):
        yield RULED_OUT, ""
    elif is_integer:
        yield 2, f"the type `{message.tensor_type}`"
    if clues.op:
        yield from _op(clues, fault)
    elif not has_op and not (tensor.node and tensor.node.op == "input"):
        yield 2, "that no op made the tensor"
    elif has_op and tensor.grad:
        yield -3, ""
    if isinstance(handle.rank, int) and message.shape is not None and clues.op not in node_names.VIEWS:
        yield (1, "the number of axes") if handle.rank == len(message.shape) else (-1, "")
    writes = tensor.storage.writes
    before, since = (
        between(writes, -1, fault.save.time),
        between(writes, fault.save.time, fault.backward.time),
    )
    if (len(before), len(before) + len(since)) == (message.expected, message.version):
        yield 1, f"version {message.version}"


def _op(clues: Clues, fault: Fault) -> Iterator[Sign]:
    """Torch names the op that saved its own output, or else the one that made or last wrote the input."""
    nodes = [fault.node] if fault.save.what == "output" else history_of(fault.save.handle.tensor.node)
    if any(node_names.makes(node.op, clues.op) and not node.unseen for node in nodes):
        yield SAME_OP, f"the op `{clues.message.op}`"
    elif clues.op == "copyslices" and fault.save.what != "output":
        yield 1, "a write to a part of the tensor"
    elif clues.op == "asstrided" and fault.save.handle.tensor.storage.writes[0].time < fault.save.time:
        yield 1, "a view of a tensor that is written to again and again"
    elif clues.op in node_names.VIEWS:
        yield -1 if clues.suggests_weights else 0, ""
    elif nodes and not any(node.unseen or node_names.may_hold_activations(node.op) for node in nodes):
        yield RULED_OUT if clues.op in node_names.ACTIVATIONS else -2, ""


def history_of(last: Node | None) -> list[Node]:
    """The writes that a tensor has had, latest first, and the op that made it."""
    nodes = [last] if last else []
    for node in nodes:
        own = (e for e in node.edges if e.handle is None or e.handle.tensor.node is last)
        nodes += [edge.node for edge in own if edge.node not in nodes]
    return nodes
