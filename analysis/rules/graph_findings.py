"""Graphs that outlive a write to the weights: asks the rules for the cause, and words the findings."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import chain

from .. import limits
from ..findings import Finding, Repair, Severity, Unexamined
from ..project.source import FrameworkSource
from ..record import guards, wording
from ..record.faults import Fault, Freed, update_of
from ..record.graph import Node
from ..record.history import grouped, signature
from ..record.outdated import essential, stale_graphs
from ..record.stale_case import StaleCase
from ..record.study import Study
from ..record.values import StatementRun
from ..safety import gate
from ..safety.obligations import Evidence
from .graphs.timelines import headline, shown_update, timeline
from .registry import Explanation, all_rules, first_explanation


def graph_findings(study: Study, evidence: Evidence) -> Iterator[Finding]:
    needed: list[Finding] = []
    others: list[Finding] = []
    for faults, keys in _groups(study):
        case = StaleCase(study, faults)
        explanation = first_explanation(case)
        if not explanation.is_left_to_find:
            repairs, refusal = gate.judge(explanation.proposals, evidence)
            if not (repairs or explanation.advice.reason):
                explanation = explanation._replace(advice=explanation.advice._replace(reason=refusal))
            # Of two findings at one step the first is repaired. A new forward may leave no idle path to cut.
            is_needed = not case.is_idle and any(repair.safe for repair in repairs)
            (needed if is_needed else others).extend(_findings(case, explanation, repairs, keys))
    yield from (*needed, *others)
    for rule in all_rules():
        yield from rule.find(study, evidence)


def hidden_faults(study: Study) -> Iterator[Unexamined]:
    """The calls out of sight on which it depends whether a graph is stale."""
    for faults, _ in _groups(study):
        if gap := StaleCase(study, faults).unseen_cut:
            call = wording.quote(gap.run, gap.site)
            reason = f"{call} runs code that inplacefix cannot see, and is assumed to detach an old graph."
            yield Unexamined(wording.place(gap.run, gap.site), "call", reason)


def _groups(study: Study) -> Iterator[tuple[list[Fault | Freed], frozenset[str]]]:
    by_backward = study.once(stale_graphs)
    in_order = sorted(by_backward, key=lambda backward: backward.time)
    by_place = grouped((signature(backward.run), by_backward[backward]) for backward in in_order)
    for executions in by_place.values():
        every_key = frozenset[str]().union(*map(_keys, executions))
        seen: frozenset[str] = frozenset()
        planned = 0
        for own in filter(None, essential(study, executions)):
            own_keys = _keys(own)
            if own_keys - seen and not limits.CASES_PER_BACKWARD.is_exceeded(planned + 1):
                yield from ((part, every_key) for part in _by_branch(own))
                seen, planned = seen | own_keys, planned + 1


def _by_branch(faults: list[Fault | Freed]) -> list[list[Fault | Freed]]:
    """Sibling branches, each with a forward and a step of its own, are repaired one by one."""
    parts: list[list[Fault | Freed]] = []
    for own in grouped((update_of(fault).run, fault) for fault in faults).values():
        nodes, condition = {fault.node for fault in own}, update_of(own[0]).condition
        joined = [
            part
            for part in parts
            if any(f.node in nodes or not guards.clashes(update_of(f).condition | condition) for f in part)
        ]
        parts = [*(part for part in parts if part not in joined), [*chain(*joined), *own]]
    return parts if len(parts) > 1 else [faults]


def _keys(faults: list[Fault | Freed]) -> frozenset[str]:
    """The faults of one backward, named in terms that outlast an edit. A network has many alike."""
    backward = _name(faults[0].backward.run)
    alike = {
        (f.write.run if isinstance(f, Fault) else None, f.node.site, f.node.run.node): f.node for f in faults
    }
    causes = {write: _name(write) if write else "freed" for write in {write for write, _, _ in alike}}
    return frozenset(f"{backward} {causes[write]} {_saver(node)}" for (write, _, _), node in alike.items())


def _name(run: StatementRun) -> str:
    runs = [outer for outer in run.stack() if not hasattr(outer.node, "body")][-2:]
    return "/".join(
        f"{wording.scope_name(outer)} {outer.frame.source.fingerprint(outer.node)} "
        f"{outer.frame.source.occurrence(outer.node)}"
        for outer in runs
    )


def _saver(node: Node) -> str:
    code = getattr(node.site, "func", None) or wording.located(node.run, node.site)
    return f"{wording.scope_name(node.run)} {node.run.frame.source.fingerprint(code)}"


def _findings(
    case: StaleCase, explanation: Explanation, repairs: tuple[Repair, ...], keys: frozenset[str]
) -> Iterator[Finding]:
    severity: Severity = "error" if case.certain and not _rests_on_guessed_calls(case) else "warning"
    rank = next(rule.rank for rule in all_rules() if rule.name == explanation.rule)
    loop = case.last.run.frame.source
    remarks = (
        *filter(None, (loop.remark if isinstance(loop, FrameworkSource) else "", explanation.remark)),
        *wording.assumptions(case.study.conventions_behind(case.faults)),
    )
    finding = partial(
        Finding,
        rule=explanation.rule,
        severity=severity,
        repairs=repairs,
        advice=explanation.advice,
        faults=keys,
        training_rank=rank,
        remarks=remarks,
        in_framework=case.backward.run.frame.source.is_framework,
        needs_traceback=case.unseen_cut is not None,
    )
    if keeper := explanation.keeper:
        yield finding(
            wording.place(keeper.run),
            headline=explanation.headline,
            timeline=timeline(case, keeper),
            related=case.related,
            at_cause=True,
        )
        return
    is_held_back = not any(repair.safe or repair.awaits_failure for repair in repairs)
    by_hand = f"{explanation.advice.remedy} {explanation.caution}".strip() * is_held_back
    for update in case.updates:
        own = [fault for fault in case.faults if update_of(fault).run is update.run]
        node = min((fault.node for fault in own), key=lambda node: node.time)
        related = (
            wording.related("saved", node.run, node.site),
            wording.related("written", update.run, update.site),
            wording.related("backward", case.backward.run, case.backward.site),
        )
        here = wording.place(*shown_update(case, update))
        words = headline(case, own, update)
        story = timeline(case, faults=own)
        yield finding(here, headline=words, timeline=story, related=related, alternative=by_hand)


def _rests_on_guessed_calls(case: StaleCase) -> bool:
    """The graph crosses from one call to another, in an order that only the driver chose."""
    return case.record.is_open and any(
        node.run.stack()[0] is not case.backward.run.stack()[0] for node in case.stale
    )
