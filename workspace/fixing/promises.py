"""Holds the fixes that `check` names to those that `apply` makes, by making them in memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ...analysis.findings import Advice, Finding
from ...analysis.safety import gate
from ...analysis.safety.obligations import Objection
from .repair_loop import UNCONFIRMED, Outcome

AFTER_UNSAFE = "it holds only together with an unsafe fix of another finding"


def as_applied(findings: list[Finding], repair: Callable[[bool], Outcome]) -> list[Finding]:
    """Each with the repair that `apply` reports for it. `repair` is told whether to make unsafe ones too."""
    outcome = repair(False)
    made = {(f.place, f.rule): one for f, one in outcome.repaired}
    is_open = any(f.repairs and (f.place, f.rule) not in made for f in findings)
    if is_open and any(finding.repairs for finding in outcome.left.findings):
        held_back, outcome = outcome.left.findings, repair(True)
        for finding, one in outcome.repaired:
            doubts = (f.best_repair.doubt for f in held_back if f.faults & finding.faults and f.best_repair)
            doubt = Objection(next(filter(None, doubts), AFTER_UNSAFE))
            made.setdefault((finding.place, finding.rule), gate.doubted(one, doubt) or one)
    return [
        replace(f, repairs=(made[f.place, f.rule],)) if (f.place, f.rule) in made else _withdrawn(f, outcome)
        for f in findings
    ]


def _withdrawn(finding: Finding, outcome: Outcome) -> Finding:
    if not finding.repairs:
        return finding
    left = (f.advice for f in outcome.left.findings if f.faults & finding.faults)
    reason = next((advice.reason for advice in left if advice.kind == "withdrawn"), UNCONFIRMED)
    advice = Advice(reason, finding.advice.remedy, "withdrawn", finding.best_repair)
    return replace(finding, repairs=(), advice=advice)
