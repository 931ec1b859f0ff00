"""How well a fault agrees with a traceback. Points rank the faults that nothing in it rules out."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum

from ..findings import Finding, Fit
from ..record.faults import Fault, Freed
from ..record.graph import Backward, Node, Write
from ..record.history import between
from ..record.sharing import Shared
from ..record.study import Study
from ..record.values import Run
from . import node_names
from .clues import REFUSALS, Clues, Route, agreement, route_of

RULED_OUT = -100
SAME_STATEMENT = 6
SAME_BACKWARD = SAME_OP = 3
CONVINCING = 5
# For a fault that the frames bear out, which no likeness to the message outweighs.
MATCH = 1000

# Points, and the words for what agrees.
Sign = tuple[int, str]
FREED = 2, "the graph that an earlier backward freed"


class Support(IntEnum):
    """How far the frames bear a fault out."""

    NONE = 0
    # The fault lies in code that they name, but this run did not come there by their route.
    PARTIAL = 1
    FULL = 2


def is_match(fit: Fit | None) -> bool:
    return fit is not None and fit.score >= MATCH


def confirms(study: Study, fault: Fault | Freed) -> bool:
    """Whether a traceback shows that the program, as its user runs it, fails for this fault."""
    project = study.record.project
    fit = fit_of(Clues(project, project.symptom), fault) if project.symptom else None
    return bool(fit and fit.is_convincing)


def fit_of(clues: Clues, fault: Fault | Freed) -> Fit | None:
    is_freed = clues.message.kind == "freed"
    if clues.message.is_refusal or (isinstance(fault, Freed) and not is_freed):
        return None
    by_frames = [*_backward(clues, fault.backward), *_forward(clues, fault.node)]
    if isinstance(fault, Freed):
        support = _support(clues, fault.backward, fault.node, fault.earlier.run)
        return _fit(clues, support, by_frames, [FREED], is_certain=True)
    support = _support(clues, fault.backward, fault.node, fault.write.run)
    if is_freed:
        # A graph that outlives a step is often freed as well, and then that is what torch meets first.
        return _fit(clues, support, by_frames, [], fault.certain) if fault.hits_weights else None
    is_named = sum(points for points, _ in _forward(clues, fault.node)) >= SAME_STATEMENT
    is_assumed = fault.node.unseen and not fault.hits_weights and not is_named
    if fault.raises is False or (is_assumed and clues.is_detailed and not _may_be_saved(clues, fault)):
        return None
    by_message = (_weights if fault.hits_weights else _tensor)(clues, fault) if clues.is_detailed else ()
    fit = _fit(clues, support, by_frames, list(by_message), fault.certain)
    return fit._replace(is_convincing=False) if fit and is_assumed else fit


def _support(clues: Clues, backward: Backward, node: Node | None, cause: Run | None) -> Support:
    """The frames lead to the backward or to the save. `cause` is the write, or the earlier backward."""
    routes = [route_of(clues.failing, backward.run)] if backward.real else []
    routes += [route_of(clues.forward, node.run)] if node else []
    is_named = not backward.real and cause is not None and clues.names_class_of(cause)
    return max([Support.PARTIAL if is_named else Support.NONE, *(_support_of(r, cause) for r in routes)])


def _support_of(route: Route, cause: Run | None) -> Support:
    if route.line and not route.diverges:
        return Support.FULL
    return Support.PARTIAL if cause and cause.frame in route.calls else Support.NONE


def _may_be_saved(clues: Clues, fault: Fault) -> bool:
    if fault.save.what == "output":
        return clues.op not in node_names.VIEWS and bool(clues.op)
    return clues.op not in node_names.OF_WEIGHTS | node_names.ACTIVATIONS


def fit_of_shared(clues: Clues, shared: Shared) -> Fit | None:
    if clues.message.kind != "freed":
        return None
    later, by_backward = shared.later, list(_backward(clues, shared.later))
    fits = (
        _fit(clues, _support(clues, later, node, None), [*by_backward, *_forward(clues, node)], [FREED])
        for node in shared.nodes
    )
    return max(filter(None, fits), default=None)


def fit_of_broadcast(clues: Clues, backward: Backward) -> Fit | None:
    """DistributedDataParallel has overwritten the buffers that this backward needs."""
    if not clues.message.may_be_buffer:
        return None
    buffer = (2, "that the tensor may be a batch norm's statistics")
    return _fit(clues, _support(clues, backward, None, None), list(_backward(clues, backward)), [buffer])


def _fit(
    clues: Clues, support: Support, by_frames: list[Sign], by_message: list[Sign], is_certain: bool = False
) -> Fit | None:
    score = sum(points for points, _ in (*by_frames, *by_message))
    if score < (1 if clues.is_detailed else 0):
        return None
    signs = [*by_frames, *by_message] if support else by_message
    told = tuple(words for points, words in signs if points > 0 and words)
    is_convincing = support is Support.FULL and score + is_certain >= CONVINCING
    return Fit(MATCH * bool(support) + score + is_certain, told, is_convincing)


def fit_of_refused(clues: Clues, write: Write, backwards: list[Backward]) -> Fit | None:
    """Torch raises at the write itself, so the last frame is that statement. Old releases raise later."""
    message = clues.message
    kind = ("the kind of tensor",) * bool(write.refusal and write.refusal.kind == REFUSALS.get(message.kind))
    if write.run.node is clues.refused_statement:
        signs = (f"the statement at {clues.name(clues.failing[-1])}", *kind)
        return Fit(MATCH + SAME_STATEMENT + len(kind), signs, True)
    if not kind:
        return None
    if message.is_late or not clues.failing:
        later = (backward for backward in backwards if backward.time > write.time)
        return Fit(MATCH * any(_support(clues, backward, None, write.run) for backward in later) + 1, kind)
    if route_of(clues.failing, write.run).line is not clues.failing[-1]:
        return None
    return Fit(MATCH + SAME_BACKWARD + 1, (f"the call at {clues.name(clues.failing[-1])}", *kind), True)


def fit_of_use(clues: Clues, finding: Finding) -> Fit | None:
    """Torch raises where a view is used after the write, and the finding names that place."""
    used = next((related.place for related in finding.related if related.role == "used"), None)
    if not (used and clues.message.is_late and clues.message.kind == "split"):
        return None
    for source, statement, _ in clues.failing[-1:]:
        if source.path == used.path and statement.lineno <= used.line <= (statement.end_lineno or 0):
            return Fit(
                MATCH + SAME_STATEMENT + 1, (f"the statement at {clues.name(clues.failing[-1])}",), True
            )
    return Fit(1, ("the kind of tensor",))


def _backward(clues: Clues, backward: Backward) -> Iterator[Sign]:
    if clues.is_failing(backward) is False:
        yield RULED_OUT, ""
    elif backward.real and (route := route_of(clues.failing, backward.run)).line:
        yield SAME_BACKWARD, f"the backward at {clues.name(route.line)}"
        # A helper runs the backward of several losses.
        yield -1 if route.diverges else int(len(route.calls) > 1), ""


def _forward(clues: Clues, node: Node) -> Iterator[Sign]:
    if not clues.forward:
        return
    votes = agreement(clues.forward, node.run)
    line, agrees = votes[0] if votes else (None, False)
    if not votes and not clues.symptom.forward_ends_in_project:
        return  # The trace may have been cut off in a library that calls the project back.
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
