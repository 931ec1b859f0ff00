"""A repair is planned in one run. Every other run that gets to the same code must bear it too."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from .driver import run_entry
from .entries import Entry, routines
from .findings import Claim, Finding
from .project import Project
from .record.study import Study
from .safety import gate
from .safety.evidence import RecordEvidence
from .safety.obligations import Objection
from .workers import TRAINING_WEIGHT, map_in_order


def confirmed_everywhere(
    project: Project, findings: list[Finding], reached: Mapping[Entry, frozenset[tuple[str, int]]], jobs: int
) -> list[Finding]:
    """Puts each claim to every entry that runs its code, and drops the repairs that edit a file not given."""
    shared: dict[Entry, list[Claim]] = {}
    for claim in dict.fromkeys(
        c for finding in findings for repair in finding.repairs for c in repair.claims
    ):
        callers = _entries_at(project, claim, reached)
        for entry in callers if len(callers) > 1 else ():
            shared.setdefault(entry, []).append(claim)

    def ask(entry: Entry) -> list[tuple[Claim, Objection]]:
        evidence = RecordEvidence(Study(run_entry(project, project.parse(entry.path), entry)[0]))
        return [(claim, objection) for claim in shared[entry] if (objection := evidence.objection(claim))]

    size = sum(len(project.texts[entry.path]) * TRAINING_WEIGHT for entry in shared if entry.trains)
    raised = [pair for own in map_in_order(ask, list(shared), jobs, size) for pair in own]
    objections = dict(sorted(raised, key=lambda pair: pair[1].is_seen))

    confirmed = []
    for finding in findings:
        given = (r for r in finding.repairs if all(edit.path in project.texts for edit in r.edits))
        judged = filter(None, (gate.reconsider(repair, objections) for repair in given))
        repairs = tuple(repair for repair in judged if repair.safe or finding.severity != "note")
        if finding.repairs and not repairs:
            if finding.rule == "needless-retain-graph":
                continue
            outside = any(edit.path not in project.texts for edit in finding.repairs[0].edits)
            why = (
                "it is in a file that was not given"
                if outside
                else "another caller relies on the code as it is"
            )
            finding = replace(finding, advice=f"Not repaired, since {why}: {finding.repairs[0].summary}")
        confirmed.append(replace(finding, repairs=repairs))
    return confirmed


def _entries_at(
    project: Project, claim: Claim, reached: Mapping[Entry, frozenset[tuple[str, int]]]
) -> list[Entry]:
    """Those that ran the function around the claim. At the top level, those that ran any of its file."""
    around = (r.node for r in routines(project.parse(claim.path)))
    line = next((n.lineno for n in around if n.lineno <= claim.span.line <= (n.end_lineno or 0)), None)
    return [
        entry
        for entry, functions in reached.items()
        if (claim.path, line) in functions
        or (line is None and (entry.path == claim.path or any(path == claim.path for path, _ in functions)))
    ]
