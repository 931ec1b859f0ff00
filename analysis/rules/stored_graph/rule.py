"""An output or a loss that is kept, with its graph, past a step."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

from ... import messages
from ...findings import Advice
from ...record import wording
from ...record.passes import reach
from ...record.stale_case import StaleCase
from ...record.values import in_forward
from ...safety.obligations import Proposal, Unmet
from ..registry import Cause, Explanation, Rule
from ..step_before_backward.forward_slice import Obstacle
from ..step_before_backward.rule import NAME, step_before_backward, without_idle_paths
from . import labels
from .caches import cached_value
from .constant_uses import Uses
from .derived_values import derived_in_constructor
from .resets import never_reset
from .rollouts import refreshed_terms
from .stored_inputs import computed_from_inputs


def kept_outputs(case: StaleCase) -> Explanation | None:
    """Chooses the repair for outputs that wait for a later loss."""
    if not (case.is_in_container or case.other_rounds):
        return None
    uses = Uses(case)
    if not (uses.constant or case.is_in_container):
        return None
    proposals: Iterable[Proposal]
    remedy = _by_hand(case, uses)
    reason = ""
    if uses.constant and not uses.others:
        proposals = chain(uses.detaches(uses.constant), without_idle_paths(case) if case.is_idle else ())
    elif case.is_idle:
        proposals = without_idle_paths(case)
    elif uses.constant:
        # What stands above the loop is computed again by the next repair, once the constants are cut off.
        others = (edge for node in reach(edge for _, edge in uses.others) for edge in node.edges)
        handles = (h for edge in (*others, *(edge for _, edge in uses.others)) for h in edge.back_to_op())
        first = uses.detaches(list(uses.conventions)) if case.appended.keys().isdisjoint(handles) else ()
        proposals = chain(first, refreshed_terms(case, uses))
    else:
        explanation = step_before_backward(case)
        proposals = list(explanation.proposals)
        try:
            again = list(computed_from_inputs(case))
        except Obstacle as obstacle:
            again, reason = [], str(obstacle)
        if not (again or all(isinstance(proposal.obligations[0], Unmet) for proposal in proposals)):
            return explanation._replace(proposals=proposals)
        proposals = [*again, *proposals]
    # A list that a layer fills and uses up within its forward keeps nothing.
    listed = (store for store in case.appended.values() if not in_forward(store.run))
    stores = (*(listed if case.is_in_container else ()), *(crossing.store for crossing in case.crossings))
    store = next((store for store in stores if store and store.site), None)
    if store is None:
        return Explanation(NAME, None, "", proposals, Advice(reason, remedy))
    keeper = wording.Moment(store.time, "store", store.run, None, "keeps the result with its graph")
    kept = wording.quote(store.run)
    headline = f"{kept} keeps a result with its graph, which is used again after the weights have changed."
    return Explanation("stored-graph", keeper, headline, proposals, Advice(reason, remedy))


def _by_hand(case: StaleCase, uses: Uses) -> str:
    node = min(case.stale, key=lambda node: node.time)
    forward = case.study.code_at(wording.call_of_network(node.run))
    remedy = f"keep the inputs of {forward} instead of its result, and run it again for each loss."
    handles = (edge.handle for edge in uses.constant if edge.handle and edge.handle.site)
    if constants := dict.fromkeys(case.study.code_at(handle.run, handle.site) for handle in handles):
        remedy += f" A detach of {messages.listed(constants)} is simpler, but nothing would learn through it."
    return remedy


CAUSES = (
    Cause(1, never_reset),
    Cause(5, cached_value),
    Cause(5, derived_in_constructor),
    Cause(6, kept_outputs),
)
RULE = Rule(labels.NAME, labels.RANK, causes=CAUSES, find=labels.made_once)
