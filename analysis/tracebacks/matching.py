"""How well a fault agrees with a traceback. Points rank the faults that nothing in it rules out."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum

from ..findings import Clues, Finding, Fit, Place, Role
from ..project.call_graph import has_backward
from ..project.imports import imports_text
from ..project.symptom import Symptom
from ..record import guards, wording
from ..record.faults import Fault, Freed, Shared, is_forbidden, is_refused_as, update_of
from ..record.graph import Backward, Node, Write
from ..record.history import between, time_of
from ..record.outdated import Outdated, stale_graphs
from ..record.study import Study
from ..record.values import StatementRun
from . import node_names
from .assumed_saves import ASSUMED_KEY, assumed_faults, assumed_findings
from .callbacks import CALLED_BACK
from .candidates import Sign, candidates_in, history_of
from .frames import REFUSALS, Route, Traceback, agreement, route_of
from .weight_shapes import weight_shapes

RULED_OUT = -100
SAME_STATEMENT = 6
SAME_BACKWARD = SAME_OP = 3
CONVINCING = 5
TELLING = 2
ASSUMED = 1
# For a fault that the frames bear out, which no likeness to the message outweighs.
MATCH = 1000

WEIGHT = 2, "the kind of tensor (a weight)"
FREED = 2, "the graph that an earlier backward freed"


class Support(IntEnum):
    """How far the frames bear a fault out."""

    NONE = 0
    # There are none, or they end above code that reading cannot connect with them.
    OPEN = 1
    # The fault lies in code that they name, but this run did not come there by their route.
    PARTIAL = 2
    FULL = 3


def is_match(fit: Fit | None) -> bool:
    return fit is not None and fit.score > MATCH // 2


def match_findings(
    study: Study, findings: list[Finding], symptom: Symptom, is_steered: bool
) -> tuple[list[Finding], Clues]:
    """A steered run rests on stand-ins, so of its findings only those count that fit the traceback."""
    tb = Traceback(study.record.project, symptom)
    is_called_back = CALLED_BACK in study.record.traits
    if is_called_back:  # How often, and in which order, a library calls is a guess.
        findings = [finding for finding in findings if finding.training_rank is None]
    fits: dict[tuple[Place | None, Place | None], Fit] = {}
    for key, fit in _fits(study, tb) if findings else ():
        fits[key] = max(fit, fits.get(key, fit))
    matched = []
    for finding in findings:
        best = max(filter(None, (fits.get(_key(finding)), fit_of_use(tb, finding))), default=None)
        is_guess = is_called_back or (is_steered and _rests_on_unseen_save(study, finding))
        matched.append(replace(finding, fit=best, needs_traceback=finding.needs_traceback or is_guess))
    times = _failing_times(study) if findings else {}
    matched = [_if_unrivalled(study, tb, finding) for finding in _earliest_first(matched, times)]
    later = _later_faults(study, matched, times)
    standing = [finding for finding in matched if _stands(finding, is_steered) or finding.faults & later]
    standing += _on_assumed_saves(study, tb, {finding.place for finding in standing if finding.fit})
    graph = [node for one in study.passes.real if tb.is_failing(one) for node in study.passes.nodes(one)]
    is_whole = bool(graph) and not any(node.unseen or node.op == "input" for node in graph)
    return standing, Clues(candidates_in(study, tb), bool(graph), is_whole, later)


def _if_unrivalled(study: Study, tb: Traceback, finding: Finding) -> Finding:
    """A guess must compete with the guesses of other runs, if the message can choose between them."""
    competes = finding.needs_traceback and finding.training_rank is None and tb.is_detailed
    if finding.fit and tb.symptom.is_bare and not competes and _has_no_rival(study, finding):
        return replace(finding, fit=finding.fit._replace(score=finding.fit.score + MATCH))
    return finding


def _on_assumed_saves(study: Study, tb: Traceback, explained: set[Place]) -> Iterator[Finding]:
    """They yield to any other fault that fits as well."""
    known = tb.symptom.attribution
    wanted = {key for key in known.culprits | known.leads if key.startswith(ASSUMED_KEY)} if known else None
    faults = assumed_faults(study, tb) if wanted is None or wanted else []
    fits = {f: _assumed_fit(study, tb, f) for f in faults if wording.write_place(f.write) not in explained}
    # After a repair, a fault may stand although the tensor no longer fits the message.
    for finding, own in assumed_findings(study, [fault for fault, fit in fits.items() if fit or wanted]):
        if wanted is None or finding.faults & wanted:
            yield replace(finding, fit=max(filter(None, map(fits.get, own)), default=None))


def _assumed_fit(study: Study, tb: Traceback, fault: Fault) -> Fit | None:
    fit = fit_of(study, tb, fault)
    is_described = _agrees(list(_tensor(tb, fault))) if tb.is_detailed else True
    if not (fit and is_described and _support(tb, fault.backward, fault.node, fault.write.run)):
        return None
    return fit._replace(score=fit.score - fault.certain - ASSUMED, is_convincing=False)


def _rests_on_unseen_save(study: Study, finding: Finding) -> bool:
    own = [fault for fault in study.spoiled if wording.write_place(fault.write) == finding.place]
    return finding.training_rank is None and bool(own) and all(fault.node.unseen for fault in own)


def _failing_times(study: Study) -> dict[Place, int]:
    """When each backward first meets a fault."""
    failing = [fault.backward for fault in (*study.spoiled, *study.stale)]
    failing += [one.later for one in study.shared]
    latest_first = sorted(failing, key=time_of, reverse=True)
    return {wording.place(backward.run, backward.site): backward.time for backward in latest_first}


def _earliest_first(findings: list[Finding], times: dict[Place, int]) -> Iterator[Finding]:
    """A program stops at its first error, so of two faults of training that fit alike it is the earlier."""

    def when(finding: Finding) -> int:
        is_training = finding.training_rank is not None and not finding.needs_traceback
        return times.get(place_of(finding, "backward"), 0) * is_training

    errors = [(f.fit.score, when(f)) for f in findings if f.fit and when(f) and f.severity == "error"]
    for finding in findings:
        fit = finding.fit
        if fit and any(score == fit.score and time < when(finding) for score, time in errors):
            finding = replace(finding, fit=fit._replace(score=fit.score - 1))
        yield finding


def _later_faults(study: Study, findings: list[Finding], times: dict[Place, int]) -> frozenset[str]:
    """A program that stops at one backward has no results to keep at those that it never gets to."""
    fitting = [(finding.fit, place_of(finding, "backward")) for finding in findings if finding.fit]
    if not fitting:
        return frozenset()
    best = max(fit.score for fit, _ in fitting)
    stop = max(times.get(place, study.record.end) for fit, place in fitting if fit.score == best)
    training = (f for f in findings if f.training_rank is not None and not f.needs_traceback)
    return frozenset(
        fault for f in training if times.get(place_of(f, "backward"), -1) >= stop for fault in f.faults
    )


def place_of(finding: Finding, role: Role) -> Place:
    return next((related.place for related in finding.related if related.role == role), finding.place)


def _has_no_rival(study: Study, finding: Finding) -> bool:
    """A message without frames cannot choose between programs, so each that trains must hold the fault."""
    project = study.record.project
    own = project.text(finding.place.path)
    return all(
        study.passes.real and imports_text(project, path, lambda other: other == own)
        for path, text in project.texts.items()
        if path not in study.record.files and has_backward(text)
    )


def _stands(finding: Finding, is_steered: bool) -> bool:
    if finding.needs_traceback:
        return bool(finding.fit and (is_match(finding.fit) or finding.fit.is_possible))
    is_tidying = finding.rule == "needless-retain-graph"  # It goes with the repair of one that fits.
    return bool(finding.fit) or is_tidying or not is_steered


def _key(finding: Finding) -> tuple[Place | None, Place | None]:
    """The places of its write and of its backward, where the finding is about just one."""
    if finding.training_rank is None:
        return finding.place, finding.place if finding.severity == "note" else None
    places = {related.role: related.place for related in finding.related}
    return (None if finding.at_cause else places.get("written")), places.get("backward")


def _fits(study: Study, tb: Traceback) -> Iterator[tuple[tuple[Place | None, Place | None], Fit]]:
    for write in filter(is_forbidden, study.record.writes):
        if fit := fit_of_refused(tb, write, study.passes.real):
            yield (wording.write_place(write), None), fit
    for shared in study.shared:
        if fit := fit_of_shared(tb, shared):
            yield (None, wording.place(shared.later.run, shared.later.site)), fit
    for replica in study.record.replicas:
        fits = [fit_of_broadcast(tb, backward) for backward in study.passes.real]
        for fit in filter(None, fits or [_fit_of_unfinished_broadcast(study, tb)]):
            yield (wording.place(replica.run, replica.site), None), fit
    for freed in study.assumed:
        if fit := fit_of(study, tb, freed):
            backward = wording.place(freed.backward.run, freed.backward.site)
            yield (None, backward), fit._replace(is_convincing=False)
    if not study.passes.real and not tb.failing and (tb.suggests_weights or tb.message.kind == "freed"):
        # A graph that a module keeps has no backward in sight.
        sign = FREED if tb.message.kind == "freed" else WEIGHT
        yield (None, None), Fit(sign[0], sign[1:], is_possible=True)
    graphs = (fault for faults in study.once(stale_graphs).values() for fault in faults)
    stale = dict.fromkeys((*study.stale, *(f for f in graphs if isinstance(f, Outdated) and f.raises)))
    faults: list[Fault | Freed] = [fault for fault in study.spoiled if not fault.hits_weights]
    for fault in (*faults, *stale):
        if not (fit := fit_of(study, tb, fault)):
            continue
        if isinstance(fault, Fault) and fault not in stale:
            yield (wording.write_place(fault.write), None), fit
        else:
            update, backward = update_of(fault), wording.place(fault.backward.run, fault.backward.site)
            yield (wording.place(update.run, update.site), backward), fit
            yield (None, backward), fit


def fit_of(study: Study, tb: Traceback, fault: Fault | Freed) -> Fit | None:
    is_freed = tb.message.kind == "freed"
    if tb.message.is_refusal or (isinstance(fault, Freed) and not is_freed):
        return None
    by_frames = [*_backward(tb, fault.backward), *_forward(tb, fault.node)]
    if isinstance(fault, Freed):
        support = _support(tb, fault.backward, fault.node, fault.earlier.run)
        return _fit(tb, support, by_frames, [FREED], is_certain=True)
    support = _support(tb, fault.backward, fault.node, fault.write.run)
    if is_freed:
        # A graph that outlives a step is often freed as well, and then that is what torch meets first.
        return _fit(tb, support, by_frames, [], fault.certain) if fault.hits_weights else None
    is_named = sum(points for points, _ in _forward(tb, fault.node)) >= SAME_STATEMENT
    is_assumed = fault.node.unseen and not fault.hits_weights and not is_named
    if fault.raises is False or (is_assumed and tb.is_detailed and not _may_be_saved(tb, fault)):
        return None
    signs = _weights(study, tb, fault) if fault.hits_weights else _tensor(tb, fault)
    by_message = list(signs if tb.is_detailed else _type(tb, fault) if tb.is_integer else ())
    fit = _fit(tb, support, by_frames, by_message, fault.certain)
    if fit and is_assumed:
        # It convinces only if it turns out to fit better than all others.
        is_possible = support is not Support.NONE and _agrees(by_message)
        return fit._replace(is_convincing=False, is_possible=is_possible)
    return fit


def _support(tb: Traceback, backward: Backward, node: Node | None, cause: StatementRun | None) -> Support:
    """The frames lead to the backward or to the save. `cause` is the write, or the earlier backward."""
    routes = [route_of(tb.failing, backward.run)] if backward.real else []
    routes += [route_of(tb.forward, node.run)] if node else []
    is_named = not backward.real and cause is not None and tb.names_class_of(cause)
    is_open = tb.symptom.is_bare or not backward.real or (not tb.failing and bool(tb.forward))
    least = Support.PARTIAL if is_named else Support.OPEN if is_open else Support.NONE
    return max([least, *(_support_of(route, cause) for route in routes)])


def _support_of(route: Route, cause: StatementRun | None) -> Support:
    if route.line and not route.diverges:
        return Support.FULL
    return Support.PARTIAL if cause and cause.frame in route.calls else Support.NONE


def _may_be_saved(tb: Traceback, fault: Fault) -> bool:
    if fault.save.what == "output":
        return tb.op not in node_names.VIEWS and bool(tb.op)
    is_activation = tb.op in node_names.ACTIVATIONS and not _is_written_by(tb, fault)
    return not is_activation and not (tb.op and tb.suggests_weights)


def _is_written_by(tb: Traceback, fault: Fault) -> bool:
    """Torch names a saved input by the last write to it."""
    nodes = history_of(fault.write.handle.tensor.node)
    return any(node.site is fault.write.site and node_names.makes(node.op, tb.op) for node in nodes)


def fit_of_shared(tb: Traceback, shared: Shared) -> Fit | None:
    if tb.message.kind != "freed":
        return None
    later, by_backward = shared.later, list(_backward(tb, shared.later))
    fits = (
        _fit(tb, _support(tb, later, node, None), [*by_backward, *_forward(tb, node)], [FREED])
        for node in shared.nodes
    )
    return max(filter(None, fits), default=None)


def fit_of_broadcast(tb: Traceback, backward: Backward) -> Fit | None:
    """DistributedDataParallel has overwritten the buffers that this backward needs."""
    if not tb.message.may_be_buffer:
        return None
    like = "position ids" if tb.is_integer else "the statistics of a batch norm"
    buffer = (2, f"the {'shape' if tb.is_detailed else 'type'} (like {like})")
    return _fit(tb, _support(tb, backward, None, None), list(_backward(tb, backward)), [buffer])


def _fit_of_unfinished_broadcast(study: Study, tb: Traceback) -> Fit | None:
    """The work ran out on the way to the backward. A step may lie between, but none writes whole numbers."""
    calls = study.record.network_calls
    is_table = tb.message.may_be_buffer and tb.is_integer
    votes = agreement(tb.failing, calls[-1].run) if study.record.spent and calls and is_table else []
    if not (votes and votes[0][0] is tb.failing[-1] and all(agrees for _, agrees in votes[1:])):
        return None
    by_frames = [(SAME_BACKWARD, f"the function of the backward at {tb.name(tb.failing[-1])}")]
    return _fit(tb, Support.FULL, by_frames, [(TELLING, "the type (like position ids)")])


def _fit(
    tb: Traceback, support: Support, by_frames: list[Sign], by_message: list[Sign], is_certain: bool = False
) -> Fit | None:
    score = sum(points for points, _ in (*by_frames, *by_message))
    if score < (1 if tb.is_detailed else 0):
        return None
    is_borne_out = support > Support.OPEN
    signs = [*by_frames, *by_message] if is_borne_out else by_message
    agreeing = tuple(words for points, words in signs if points > 0 and words)
    is_convincing = support is Support.FULL and score + is_certain >= CONVINCING
    is_possible = support is Support.OPEN and _agrees(by_message)
    return Fit(MATCH * is_borne_out + score + is_certain, agreeing, is_convincing, is_possible)


def _agrees(by_message: list[Sign]) -> bool:
    """Versions and axes agree by chance, so it takes the op or the kind of tensor."""
    points = [points for points, _ in by_message]
    return bool(points) and min(points) >= 0 and max(points) >= TELLING


def fit_of_refused(tb: Traceback, write: Write, backwards: list[Backward]) -> Fit | None:
    """Torch raises at the write itself, so the last frame is that statement. Old releases raise later."""
    message = tb.message
    kind = ("the kind of tensor",) * bool(write.refusal and write.refusal.kind == REFUSALS.get(message.kind))
    if write.run.node is tb.refused_statement:
        signs = (f"the statement at {tb.name(tb.failing[-1])}", *kind)
        return Fit(MATCH + SAME_STATEMENT + len(kind), signs, True)
    if not (kind or _was_saved_by_split(tb, write)):
        return None
    if message.is_late or not tb.failing or not kind:
        later = (b for b in backwards if b.time > write.time and tb.is_failing(b) is not False)
        is_borne_out = any(_support(tb, b, None, write.run) > Support.OPEN for b in later)
        return Fit(MATCH * is_borne_out + len(kind), kind)
    if route_of(tb.failing, write.run).line is not tb.failing[-1]:
        return None
    return Fit(MATCH + SAME_BACKWARD + 1, (f"the call at {tb.name(tb.failing[-1])}", *kind), True)


def _was_saved_by_split(tb: Traceback, write: Write) -> bool:
    """Old releases let a piece be written, and `split` had saved the whole."""
    if tb.message.kind != "modified" or not is_refused_as(write, "piece"):
        return False
    is_named = any(node_names.makes(node.op, tb.op) for node in history_of(write.handle.tensor.node))
    return not node_names.is_of_numbered_release(tb.message.op) and (is_named or not tb.is_detailed)


def fit_of_use(tb: Traceback, finding: Finding) -> Fit | None:
    """Torch raises where a view is used after the write, and the finding names that place."""
    used = next((related.place for related in finding.related if related.role == "used"), None)
    if not (used and tb.message.is_late and tb.message.kind == "split"):
        return None
    for source, statement, _ in tb.failing[-1:]:
        if source.path == used.path and statement.lineno <= used.line <= (statement.end_lineno or 0):
            return Fit(MATCH + SAME_STATEMENT + 1, (f"the statement at {tb.name(tb.failing[-1])}",), True)
    return Fit(1, ("the kind of tensor",))


def _backward(tb: Traceback, backward: Backward) -> Iterator[Sign]:
    if tb.is_failing(backward) is False:
        yield RULED_OUT, ""
    elif backward.real and (route := route_of(tb.failing, backward.run)).line:
        yield SAME_BACKWARD, f"the backward at {tb.name(route.line)}"
        # A helper runs the backward of several losses.
        yield -1 if route.diverges else int(len(route.calls) > 1), ""


def _forward(tb: Traceback, node: Node) -> Iterator[Sign]:
    if not tb.forward:
        return
    votes = agreement(tb.forward, node.run)
    line, agrees = votes[0] if votes else (None, False)
    if not votes and not tb.symptom.forward_ends_in_project:
        return  # The trace may have been cut off in a library that calls the project back.
    if line and agrees and line is tb.forward[-1]:
        yield SAME_STATEMENT, f"the forward at {tb.name(line)}"
    elif line and agrees and (node.unseen or node.run.node is line.statement):
        # The frames go on into a call that this run did not follow, or only in summary.
        yield SAME_BACKWARD, f"the call at {tb.name(line)}"
    else:
        yield RULED_OUT, ""
    if tb.failed_op and node_names.makes(node.op, tb.failed_op):
        yield 1, ""


def _weights(study: Study, tb: Traceback, fault: Fault) -> Iterator[Sign]:
    if tb.is_integer or (tb.op and tb.op not in node_names.VIEWS):
        yield RULED_OUT, ""
    elif tb.suggests_weights:
        yield WEIGHT
        yield from _sizes(study.once(weight_shapes).get(fault.save.handle.tensor, ()), tb.message.shape or ())


def _sizes(own: tuple[int, ...], shape: tuple[int, ...]) -> Iterator[Sign]:
    """The user may have changed a size, so only the number of axes can speak against a layer."""
    if own and len(own) != len(shape):
        yield -1, ""
    elif any(own) and all(size in (0, told) for size, told in zip(own, shape, strict=True)):
        yield 1, "the sizes of the layer"


def _type(tb: Traceback, fault: Fault) -> Iterator[Sign]:
    tensor = fault.save.handle.tensor
    is_integer = tensor.dtype in ("int", "bool")
    if tb.is_integer != is_integer and (is_integer or tensor.dtype == "float" or tensor.grad):
        yield RULED_OUT, ""
    elif is_integer or (tb.is_integer and _is_mask_or_index(fault)):
        yield 2, f"the type `{tb.message.tensor_type}`"


def _tensor(tb: Traceback, fault: Fault) -> Iterator[Sign]:
    message, handle = tb.message, fault.save.handle
    tensor = handle.tensor
    has_op = bool(tensor.node and not tensor.node.leaf and tensor.node.op != "input")
    yield from _type(tb, fault)
    if tb.op:
        yield from _op(tb, fault)
    elif not has_op and not (tensor.node and tensor.node.op == "input"):
        yield 2, "the kind of tensor (no op made it)"
    elif has_op and tensor.grad:
        yield -3, ""
    if isinstance(handle.rank, int) and message.shape is not None and tb.op not in node_names.VIEWS:
        yield (1, "the number of axes") if handle.rank == len(message.shape) else (-1, "")
    writes = tensor.storage.writes
    branch = fault.save.condition | fault.write.condition
    writes = [write for write in writes if not guards.clashes(write.condition | branch)]
    before = between(writes, -1, fault.save.time)
    since = between(writes, fault.save.time, fault.backward.time)
    if (len(before), len(before) + len(since)) == (message.expected, message.version):
        yield 1, f"version {message.version}"


def _is_mask_or_index(fault: Fault) -> bool:
    """The op sends no gradient to it, although it may have one."""
    node, handle = fault.node, fault.save.handle
    is_operand = any(edge.handle is handle for edge in node.edges)
    return bool(handle.tensor.node) and fault.save.what == "input" and not (node.unseen or is_operand)


def _op(tb: Traceback, fault: Fault) -> Iterator[Sign]:
    """Torch names the op that saved its own output, or else the one that made or last wrote the input."""
    nodes = [fault.node] if fault.save.what == "output" else history_of(fault.save.handle.tensor.node)
    if any(node_names.makes(node.op, tb.op) and not node.unseen for node in nodes):
        yield SAME_OP, f"the op `{tb.message.op}`"
    elif tb.op == "copyslices" and fault.save.what != "output":
        yield 1 + (fault.write.kind == "indexed"), "a write to a part of the tensor"
    elif tb.op == "asstrided" and fault.save.handle.tensor.storage.writes[0].time < fault.save.time:
        is_matrix = len(tb.message.shape or ()) == 2  # Torch names the weight of a Linear so too.
        yield 1 if is_matrix else TELLING, "a view of a tensor that is written to again and again"
    elif (
        tb.op in node_names.VIEWS
        and fault.save.what == "input"
        and not tb.suggests_weights
        and _is_viewed(fault)
    ):
        yield TELLING, "the kind of tensor (a view)"
    elif tb.op in node_names.ACTIVATIONS and fault.node.unseen and fault.save.what == "output":
        # Few networks end in the activation that follows them.
        yield TELLING * (not _is_written_by(tb, fault)), f"the op `{tb.message.op}` (if the call ends in it)"
    elif tb.op in node_names.VIEWS:
        yield -1 if tb.suggests_weights else 0, ""
    elif nodes and not any(node.unseen or node_names.may_hold_activations(node.op) for node in nodes):
        yield RULED_OUT if tb.op in node_names.ACTIVATIONS else -2, ""


def _is_viewed(fault: Fault) -> bool:
    """A layer such as Linear flattens its input, and saves that view."""
    return bool(fault.save.handle.view) or fault.node.unseen or node_names.makes(fault.node.op, "view")
