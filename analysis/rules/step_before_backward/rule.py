"""Weights that are written between a forward pass and its backward."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from ... import limits, messages
from ...findings import Advice
from ...record import wording
from ...record.faults import Freed
from ...record.graph import Handle, Node
from ...record.passed_in import is_passed_in
from ...record.stale_case import StaleCase
from ...safety.copies import OLD_GRADIENT
from ...safety.obligations import MayWork, Obligation, Owed, Proposal, Unmet
from ...safety.retains import SharesGraph
from ...safety.settings import KeepsWorkingRuns
from ..graphs.idle_paths import idle_path_cuts
from ..graphs.timelines import shown_update
from ..registry import Cause, Explanation, Rule
from ..writes.saved_copies import snapshot
from . import same_forward
from .detached_forward import DetachedForward
from .forward import on_named_inputs, separate_forwards
from .forward_slice import TooLong
from .other_method import ForwardOfOtherMethod
from .same_forward import retaining

NAME = "step-before-backward"
MOST_NAMED = 4
REFRESH_LATER = Advice(
    "another network learns through this copy", "refresh the copy after the backward instead of before it."
)


def without_idle_paths(
    case: StaleCase, nodes: set[Node] | None = None, detached: Sequence[Proposal] = ()
) -> Iterator[Proposal]:
    """A second pass on a `detached` input reads better than a long list of weights."""
    yield from islice(idle_path_cuts(case, nodes or case.stale), limits.IDLE_CUTS.value)
    narrower = same_forward.narrower_backward(case)
    is_long = detached and same_forward.has_long_inputs(case)
    yield from chain(detached, narrower) if is_long else chain(narrower, detached)


def _least_change(case: StaleCase) -> Iterator[Proposal]:
    """Those that keep the one right gradient come first."""
    clean, redrawn, _ = separate_forwards(case, DetachedForward)
    # A network out of sight may draw, or move its statistics.
    if any(node.unseen for node in DetachedForward.outdated(case)):
        clean, redrawn = [], clean + redrawn
    cuts, earlier = without_idle_paths(case, case.stale, clean), same_forward.earlier_update(case)
    # Several stepped networks would each need a detach, where one moved update does for all.
    return chain(earlier, cuts, redrawn) if len(case.updates) > 1 else chain(cuts, earlier, redrawn)


def overwritten_copy(case: StaleCase) -> Explanation | None:
    """Never computed again: with the refreshed copy, an old policy would equal the new one."""
    copied = {fault.node for fault in case.spoiled if not case.passes.is_trained(fault.write.handle.tensor)}
    if not copied:
        return None
    cuts, later = without_idle_paths(case, copied), same_forward.later_refresh(case)
    exact = chain(cuts, later)
    if any(node.unseen for node in copied):
        # Only its name says that this network does not learn, and a later refresh is right either way.
        owed: Owed = (KeepsWorkingRuns(case),)
        steps = (step for step in case.passes.consumers(case.backward) if step.named is not None)
        is_open = not case.passes.consumers(case.backward) or any(steps)
        if is_open and any(is_passed_in(edge.node.leaf) for node in copied for edge in node.edges):
            owed += (Unmet("the caller may pass an optimizer that trains this network"),)
        exact = chain(later, (cut.owing(*owed) for cut in cuts))
    return Explanation(NAME, None, "", chain(exact, snapshot(case)), REFRESH_LATER)


def step_before_backward(case: StaleCase) -> Explanation:
    clean, redrawn, obstacle = separate_forwards(case)
    if not (clean or redrawn):
        clean, redrawn, _ = separate_forwards(case, ForwardOfOtherMethod)
    if case.is_idle:
        other_data = Unmet("this loss would then train on other values than it does now")
        again = (proposal.owing(other_data) for proposal in (*clean, *redrawn))
        proposals = chain(_least_change(case), _retaining(case), again)
    else:
        narrower, earlier = same_forward.narrower_backward(case), same_forward.earlier_update(case)
        kept = (earlier, narrower) if same_forward.is_shared_helper(case) else (narrower, earlier)
        others = chain(clean, *kept, on_named_inputs(case), redrawn, same_forward.gradient_before_step(case))
        proposals = chain(list(_retaining(case)) or others)
    reason = "" if clean or redrawn else str(obstacle)
    # A new forward would give another gradient than copies do, and was not ruled out.
    is_open = bool(reason) and isinstance(obstacle, TooLong) and not case.is_idle
    repairs = _or_copies(case, proposals, (Unmet(OLD_GRADIENT),) * is_open)
    if step := case.leak:
        doubt = Unmet(
            "this loss leaves a gradient in the stepped weights, and no `zero_grad()` clears it before "
            f"{case.study.code_at(step.run, step.site)} uses it in the next round"
        )
        repairs = (proposal.owing(doubt) for proposal in repairs)
    remedy, repeats = _remedy(case)
    caution = f"The lines cannot be repeated as they stand, since {reason}." * bool(repeats and reason)
    return Explanation(NAME, None, "", repairs, Advice(reason, remedy), caution=caution)


def _or_copies(case: StaleCase, proposals: Iterable[Proposal], owed: Owed) -> Iterator[Proposal]:
    """Copies are the last resort. They wait for the error if another repair may be waiting for it too."""
    waits: Owed = ()
    for proposal in proposals:
        objections = (one.objection() for one in proposal.obligations if isinstance(one, Obligation))
        if not (waits or any(one and not one.may_work for one in objections)):
            waits = (MayWork("the gradient would be that of the old weights, and the copies take memory"),)
        yield proposal
    yield from (copies.owing(KeepsWorkingRuns(case), *owed, *waits) for copies in snapshot(case))


def _remedy(case: StaleCase) -> tuple[str, bool]:
    """Names the values from before the step that the loss takes after it, and says if they are made anew."""
    study, crossings = case.study, case.crossings
    uses: dict[str, Handle] = {}
    for crossing in crossings:
        after = (handle for handle in crossing.edge.back_to_op() if handle.time > case.last.time)
        named = [
            handle for handle in after if isinstance(handle.site, ast.Name | ast.Attribute | ast.Subscript)
        ]
        for handle in named[-1:]:
            uses.setdefault(wording.quote(handle.run, handle.site), handle)
    names = [*islice(uses, MOST_NAMED), *["others"] * (len(uses) > MOST_NAMED)]
    if uses and case.leak:
        places = (study.code_at(use.run, use.site) for use in islice(uses.values(), MOST_NAMED))
        return f"if this loss is only for its own optimizer, detach {messages.listed(places)}.", False
    if uses and case.is_idle and all(crossing.edge.node not in case.learning for crossing in crossings):
        places = (study.code_at(use.run, use.site) for use in islice(uses.values(), MOST_NAMED))
        return f"detach {messages.listed(places)}, for this loss only; it trains no weights that way.", False
    forward = study.code_at(wording.call_of_network(min(case.stale, key=lambda node: node.time).run))
    step = study.code_at(*shown_update(case, case.last))
    remedy = f"after {step}, compute {messages.listed(names or ['the loss'])} again, starting from {forward}."
    return remedy + " Keep that line's inputs until then." * case.is_in_container, True


def _retaining(case: StaleCase) -> Iterator[Proposal]:
    """No weight that the backward needs has changed; two losses simply share a part of their graphs."""
    earlier = list(dict.fromkeys(fault.earlier for fault in case.faults if isinstance(fault, Freed)))
    edits = [retaining(backward) for backward in earlier]
    if not (case.spoiled or case.earlier_rounds or None in edits):
        summary = "pass `retain_graph=True` to the earlier backward."
        yield Proposal(summary, tuple(filter(None, edits)), (SharesGraph(case, earlier),))


RULE = Rule(NAME, 130, causes=(Cause(4, overwritten_copy), Cause(9, step_before_backward)))
