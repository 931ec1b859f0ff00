"""Writes that torch does not notice. The program runs, so no repair of one is safe."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...record.faults import Fault
from ...record.graph import Write
from ...record.stale_case import StaleCase
from ...safety.obligations import Proposal, Unmet
from ..rule_parts import Cause, Rule, Verdict, first_verdict
from ..writes.planner import Planner

NOTHING_RAISES = " torch raises no error here, and computes the gradient from the new values."
CHANGES_NUMBERS = Unmet("the program runs as it is, and its numbers would change")


def _is_silent(write: Write, faults: Sequence[Fault]) -> bool:
    return bool(faults) and all(fault.raises is False for fault in faults)


def _plan(planner: Planner) -> tuple[Iterable[Proposal], str]:
    return (proposal.owing(CHANGES_NUMBERS) for proposal in planner.proposals()), NOTHING_RAISES.strip()


def _explain(case: StaleCase) -> Verdict | None:
    if not case.is_silent:
        return None
    if case.is_idle:
        return Verdict(
            "silent-write", None, "", (), "", is_told_apart=True
        )  # Nothing uses the wrong gradient.
    verdict = first_verdict(case, after=0)
    return verdict._replace(
        rule="silent-write",
        proposals=[p.owing(CHANGES_NUMBERS) for p in verdict.proposals],
        remark=NOTHING_RAISES,
    )


RULE = Rule("silent-write", 15, _is_silent, plan=_plan, causes=(Cause(0, _explain),))
