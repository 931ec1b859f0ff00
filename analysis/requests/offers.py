"""Puts the rewrites of a line to every run that gets there, and words what could not be established."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..findings import Claim, Finding, Place, Repair
from ..pipeline.analyse import analyse
from ..project.project import Project
from ..safety import gate
from ..safety.obligations import Objection, Proposal, Unmet
from .by_syntax import forms_at

# A run that never gets to a place has no objection either, so its silence establishes nothing.
UNSHOWN = {
    "tensor": "the value may not be a torch tensor",
    "unread": "other code may rely on the write",
    "dtype": "the result may get another dtype",
}


class Offer(NamedTuple):
    rule: str
    place: Place
    # None where a run shows that the rewrite would do harm, which `refusal` then names.
    repair: Repair | None
    refusal: str = ""


def offers_at(project: Project, path: str, line: int) -> list[Offer]:
    """Best first. The file must parse."""
    source = project.parse(path)
    forms = forms_at(source, line)
    if not forms:
        return []
    claims = [claim for *_, proposal in forms for claim in proposal.claims]
    asked = [_as_asked(claim) for claim in dict.fromkeys(claims) if claim.kind != "dtype"]
    analysis = analyse(project, notes=True, asked=asked)
    evidence = _Replies(analysis.replies)
    return [
        Offer(rule, source.place(statement), *_judged(proposal, analysis.findings, evidence))
        for rule, statement, proposal in forms
    ]


def _as_asked(claim: Claim) -> Claim:
    """Of an unknown value the user may know more, so only one that is seen to be something else counts."""
    return claim._replace(kind="no-other-type") if claim.kind == "tensor" else claim


class _Replies:
    def __init__(self, replies: Mapping[Claim, tuple[str, bool]]) -> None:
        self._replies = replies

    def objection(self, claim: Claim) -> Objection:
        reason, is_seen = self._replies.get(_as_asked(claim), ("", False))
        return Objection(reason if is_seen else UNSHOWN[claim.kind], is_seen)


def _judged(proposal: Proposal, findings: list[Finding], evidence: _Replies) -> tuple[Repair | None, str]:
    for repair in (repair for finding in findings for repair in finding.repairs):
        if repair.edits == proposal.edits:
            return repair, ""
    objections = (
        evidence.objection(owed) if isinstance(owed, Claim) else owed.objection()
        for owed in proposal.obligations
    )
    *others, last = dict.fromkeys(objection.reason for objection in objections if objection)
    # The gate words only the first doubt, so that one names them all.
    doubts = Unmet(f"{'; '.join(others)}; and {last}" if others else last)
    repairs, refusal = gate.judge([proposal._replace(obligations=(doubts, *proposal.obligations))], evidence)
    return next(iter(repairs), None), refusal
