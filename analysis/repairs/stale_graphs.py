"""Graphs that outlive a write to the weights: tells the causes apart, and words the findings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from .. import wording
from ..findings import Finding, Place, Repair, Severity
from ..record.faults import Fault, Freed
from ..record.graph import Backward, Node
from ..record.history import History, shared_frames, signature
from ..record.passes import Passes
from ..record.values import Run
from . import same_forward
from .carried_state import carried_state
from .constant_uses import Uses
from .discarded_detach import discarded_detaches, related_places
from .idle_paths import idle_path_cuts
from .resets import never_reset
from .retain_graph import needless_retains, retaining
from .separate_forwards import separate_forwards
from .snapshots import snapshot
from .stale_case import StaleCase, Update, Verdict, update_of
from .stored_outputs import refreshed_terms

# Later executions of one backward are planned for only if they meet something new.
MOST_CASES_PER_BACKWARD = 3


def graph_findings(passes: Passes, stale: list[Fault], freed: list[Freed]) -> Iterator[Finding]:
    history = History(passes.record)
    discards = discarded_detaches(passes, history)
    for faults, keys in _groups([*stale, *freed]):
        case = StaleCase(passes, history, faults)
        verdict = never_reset(case)
        if verdict is None and (explaining := [discard for discard in discards if discard.explains(case)]):
            for discard in explaining:
                discard.cases.append(case)
            if all(discard.is_repairable() for discard in explaining):
                continue
        yield from _findings(case, verdict or carried_state(case) or _other_causes(case), keys)
    yield from filter(None, (discard.finding() for discard in discards))
    yield from needless_retains(passes)


def _groups(faults: list[Fault | Freed]) -> Iterator[tuple[list[Fault | Freed], frozenset[str]]]:
    by_backward: dict[Backward, list[Fault | Freed]] = {}
    for fault in faults:
        by_backward.setdefault(fault.backward, []).append(fault)
    by_place: dict[object, list[list[Fault | Freed]]] = {}
    for backward in sorted(by_backward, key=lambda backward: backward.time):
        by_place.setdefault(signature(backward.run), []).append(by_backward[backward])
    for executions in by_place.values():
        keys = [frozenset(map(_key, own)) for own in executions]
        seen: frozenset[str] = frozenset()
        planned = 0
        for own, own_keys in zip(executions, keys, strict=True):
            if own_keys - seen and planned < MOST_CASES_PER_BACKWARD:
                yield own, seen.union(*keys)
                seen, planned = seen | own_keys, planned + 1


def _key(fault: Fault | Freed) -> str:
    def name(run: Run) -> str:
        runs = [outer for outer in run.stack() if not hasattr(outer.node, "body")][-2:]
        return "/".join(outer.frame.source.fingerprint(outer.node) for outer in runs)

    node = fault.node
    saver = node.run.frame.source.fingerprint(
        getattr(node.site, "func", None) or wording.located(node.run, node.site)
    )
    cause = name(fault.write.run) if isinstance(fault, Fault) else "freed"
    where = fault.backward.run.frame.source.path
    return f"{where} {name(fault.backward.run)} {cause} {wording.scope_name(node.run)} {saver}"


def _other_causes(case: StaleCase) -> Verdict:
    copied = {fault.node for fault in case.spoiled if not case.passes.is_trained(fault.write.handle.tensor)}
    if copied:
        return _overwritten_network(case, copied)
    if case.is_in_container or case.other_rounds:
        uses = Uses(case)
        if uses.would_starve():
            uses.others, uses.constant = uses.meetings, []
        if uses.constant or case.is_in_container:
            verdict = _stored_graph(case, uses)
            if verdict.repairs or case.is_in_container or uses.constant:
                return verdict
    return _step_before_backward(case)


def _overwritten_network(case: StaleCase, nodes: set[Node]) -> Verdict:
    """Never recomputed: with the refreshed copy, an old policy would equal the new one."""
    repairs = [*islice(idle_path_cuts(case, nodes), 2)]
    repairs += [] if repairs else [*same_forward.narrower_backward(case), *snapshot(case)]
    advice = (
        "Not repaired: a network that learns needs the gradient through this one. "
        "Refresh the copy after the backward instead of before it."
    )
    return Verdict("step-before-backward", None, "", repairs, advice)


def _stored_graph(case: StaleCase, uses: Uses) -> Verdict:
    stores = (
        *(case.appended.values() if case.is_in_container else ()),
        *(crossing.store for crossing in case.crossings),
    )
    store = next((store for store in stores if store and store.site), None)
    here = wording.place(store.run) if store else None
    story = store and (
        f"{wording.quote(store.run)} keeps a tensor with its graph past the step at "
        f"{case.line(wording.place(case.last.run, case.last.site), here)}, and the backward at "
        f"{case.line(wording.place(case.backward.run, case.backward.site), here)} goes into it."
    )
    repairs: list[Repair] = []
    advice = "Not repaired: store `.detach()` of what is used as a number, and compute again what must learn."
    if uses.constant and not uses.others:
        repairs += filter(None, [uses.detaches()])
    elif uses.constant:
        repairs += refreshed_terms(case, uses)
    else:
        verdict = _step_before_backward(case)
        repairs += verdict.repairs
        advice = (
            "Not repaired: keep the inputs instead of the outputs, and run the network on them for the loss."
        )
        if any(repair.safe for repair in repairs):
            return verdict
    return Verdict("stored-graph", here, story or "", repairs, advice)


def _step_before_backward(case: StaleCase) -> Verdict:
    if not case.spoiled and (verdict := _only_freed(case)):
        return verdict
    clean, redrawn, obstacle = separate_forwards(case)
    narrower, earlier = list(same_forward.narrower_backward(case)), list(same_forward.earlier_update(case))
    idle = [] if clean or case.other_rounds else list(islice(idle_path_cuts(case, case.stale), 1))
    kept = earlier + idle + narrower if same_forward.is_shared_helper(case) else narrower + earlier + idle
    repairs = [
        *clean,
        *kept,
        *(redrawn if case.certain and not case.is_under_two_tests else ()),
        *snapshot(case),
    ]
    statement = _call_of_network(min(case.stale, key=lambda node: node.time).run)
    why = "running it again would change more than this loss" if redrawn else obstacle
    advice = (
        f"Not repaired, since {why}. Compute {wording.quote(statement)} and the loss again after the step, "
        "or run every backward before any step, each with `inputs=` its own optimizer's parameters."
    )
    return Verdict("step-before-backward", None, "", repairs, advice)


def _only_freed(case: StaleCase) -> Verdict | None:
    """No weight that the backward needs has changed; two losses simply share a part of their graphs."""
    earlier = {fault.earlier for fault in case.faults if isinstance(fault, Freed)}
    edits = [retaining(backward) for backward in earlier]
    if case.earlier_rounds or None in edits:
        return None
    leaks = any(
        case.passes.consumers(b).keys() & case.passes.consumers(case.backward).keys() for b in earlier
    )
    summary = "keep the shared part with `retain_graph=True`."
    summary += " The later step then also takes the earlier loss's gradient, since nothing clears it." * leaks
    return Verdict(
        "step-before-backward", None, "", [Repair(summary, tuple(filter(None, edits)), not leaks)], ""
    )


def _findings(case: StaleCase, verdict: Verdict, keys: frozenset[str]) -> Iterator[Finding]:
    severity: Severity = "error" if case.certain and not _rests_on_guessed_calls(case) else "warning"
    repairs = tuple(verdict.repairs)
    if verdict.place:
        yield Finding(
            verdict.place,
            verdict.rule,
            severity,
            verdict.story,
            related_places(case),
            repairs,
            verdict.advice,
            keys,
        )
        return
    for update in case.updates:
        own = [fault for fault in case.faults if update_of(fault).run is update.run]
        here = _statement_place(case, update)
        node = min((fault.node for fault in own), key=lambda node: node.time)
        related = (
            wording.related("saved", node.run, node.site),
            wording.related("written", update.run, update.site),
            wording.related("backward", case.backward.run, case.backward.site),
        )
        story = _story(case, own, update, here)
        yield Finding(here, "step-before-backward", severity, story, related, repairs, verdict.advice, keys)


def _rests_on_guessed_calls(case: StaleCase) -> bool:
    """The graph crosses from one call to another, in an order that only the driver chose."""
    return case.record.is_open and any(
        node.run.stack()[0] is not case.backward.run.stack()[0] for node in case.stale
    )


def _statement_place(case: StaleCase, update: Update) -> Place:
    """A helper that wraps the step serves other steps too, so stand where it is called."""
    frames = shared_frames([update.run, case.backward.run])
    run = update.run.within(frames[0]) if frames else None
    return (
        wording.place(run)
        if run and run is not update.run and hasattr(run.node, "lineno")
        else wording.place(update.run, update.site)
    )


def _call_of_network(run: Run) -> Run:
    """The statement that calls the network, rather than the line inside it that saved."""
    stack = run.stack()
    inside = (
        n for n, outer in enumerate(stack) if outer.frame.function and outer.frame.function.name == "forward"
    )
    caller = stack[next(inside, len(stack)) - 1]
    return caller if hasattr(caller.node, "lineno") else run


def _story(case: StaleCase, faults: Sequence[Fault | Freed], update: Update, here: Place) -> str:
    fault = min(faults, key=lambda fault: (isinstance(fault, Freed), fault.node.time))
    forward = _call_of_network(fault.node.run)
    needs = wording.needed_by(case.record, case.backward, here).removesuffix(" it")
    made = f"{wording.quote(forward)} at {case.line(wording.place(forward), here)}"
    if isinstance(fault, Freed):
        freed_at = case.line(wording.place(fault.earlier.run, fault.earlier.site), here)
        return f"The backward at {freed_at} frees the graph of {made}, and after this step {needs} it again."
    story = (
        f"{wording.quote(update.run, update.site)} overwrites weights that {made} saved, and {needs} them."
    )
    if fault.write.handle.tensor.maybe_frozen:
        story += " That is, unless the test that picks the weights to train leaves these out."
    elif not fault.write.certain:
        story += " Which weights it steps is assumed from its name."
    elif fault.node.unseen:
        story += " The network is out of sight, and is assumed to save its weights."
    return story
