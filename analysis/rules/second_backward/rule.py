"""A backward through a graph that an earlier one has freed, with no step in between."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from ... import messages
from ...findings import Advice, Finding, Severity
from ...record import guards, wording
from ...record.faults import Shared, conditions_for_both
from ...record.history import between
from ...record.outdated import stale_graphs
from ...record.study import Study
from ...safety import gate
from ...safety.obligations import Evidence, Proposal
from ...safety.retains import KeepsCurrentGraph
from ..registry import Rule
from ..step_before_backward.same_forward import retaining

EVERY_ROUND = "`retain_graph=True` would send each backward through all earlier rounds"
MOST_NAMED = 3


def _find(study: Study, evidence: Evidence) -> Iterator[Finding]:
    symptom = study.record.project.symptom
    for shared in study.shared:
        is_certain = _is_certain(study, shared)
        # Short of that, only the error itself shows that the two meet in a real run.
        if shared.later not in study.once(stale_graphs) and (
            is_certain or (symptom and symptom.message.kind == "freed")
        ):
            yield _finding(study, evidence, shared, is_certain)


def _is_certain(study: Study, shared: Shared) -> bool:
    earlier, later, nodes = shared
    since = min(node.time for node in nodes)
    hidden = (
        gap for gap in study.gaps_of("lazy", "context") if gap.covers(since) and not gap.covers(later.time)
    )
    unfollowed = (gap for gap in between(study.record.gaps, since, later.time) if gap.for_want_of_work)
    counted = (gap for gap in study.gaps_of("count", "length") if gap.run in later.run.stack())
    is_one_entry_call = earlier.run.stack()[0] is later.run.stack()[0]
    if any(hidden) or any(unfollowed) or not is_one_entry_call or study.guessed_backward:
        return False
    # One execution of a call is recorded once for each value that its object may be.
    if earlier.site is later.site and (any(counted) or earlier.run is later.run):
        return False
    credible = study.trust.credible(earlier).keys() & study.trust.credible(later).keys()
    return any(
        guards.implies(later.condition, condition)
        for node in nodes
        if node in credible and node.needs_grad and not node.unseen and any(s.certain for s in node.saves)
        for condition in conditions_for_both(study.passes, node, earlier, later)
    )


def _finding(study: Study, evidence: Evidence, shared: Shared, is_certain: bool) -> Finding:
    earlier, later, nodes = shared
    source = earlier.run.frame.source
    forward = wording.call_of_network(max(nodes, key=lambda node: node.time).run)
    here = wording.place(forward) if shared.is_carried else wording.place(earlier.run, earlier.site)
    headline = "A backward needs a graph that an earlier backward has freed."
    timeline = wording.timeline(
        wording.Moment(forward.start, "forward", forward, None, "builds the graph"),
        wording.needing(earlier, "frees it"),
        wording.needing(later, "needs it again"),
    )
    edit = None if shared.is_carried else retaining(earlier)
    summary = "pass `retain_graph=True` to the earlier backward."
    proposals = [Proposal(summary, (edit,), (KeepsCurrentGraph(study, shared),))] if edit else []
    repairs, refusal = gate.judge(proposals, evidence)
    if shared.is_carried:
        advice = Advice(EVERY_ROUND, f"detach {_state(study, shared)}, which one round hands on to the next.")
    else:
        again = f"run {study.code_at(forward)} again after {study.code_at(earlier.run, earlier.site)}"
        advice = Advice(refusal, f"add the two losses and run one backward, or {again}.")
    related = (wording.related("saved", forward), wording.related("backward", later.run, later.site))
    key = f"{wording.scope_name(earlier.run)} frees {source.fingerprint(earlier.run.node)}"
    faults = frozenset({f"{key} {source.occurrence(earlier.run.node)}"})
    severity: Severity = "error" if is_certain else "warning"
    finding = Finding(here, RULE.name, severity, headline, related, repairs, advice, faults, RULE.rank)
    return replace(finding, at_cause=True, needs_traceback=not is_certain, timeline=timeline)


def _state(study: Study, shared: Shared) -> str:
    """The variables through which the later round first reaches into the earlier one."""
    since = shared.earlier.time
    new = (node for node in study.passes.nodes(shared.later) if node.time > since)
    old = (edge for node in new for edge in node.edges if not edge.node.leaf and edge.node.time < since)
    uses: dict[str, None] = {}
    for edge in old:
        named = [
            handle
            for handle in edge.back_to_op()
            if handle.time > since and isinstance(handle.site, ast.Name | ast.Attribute)
        ]
        uses.update((study.code_at(use.run, use.site), None) for use in named[-1:])
    return messages.listed(uses) if 0 < len(uses) <= MOST_NAMED else "the state"


RULE: Rule = Rule("second-backward", 135, find=_find)
