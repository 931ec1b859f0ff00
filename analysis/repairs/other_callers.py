"""A repair is planned in one run. Every other run that gets to the same code must bear it too."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..driver import run_entry
from ..entries import Entry, routines
from ..findings import Cut, Finding, Repair
from ..project import Project
from ..record.record import Record
from ..workers import TRAINING_WEIGHT, map_in_order
from .cuts import Cuts
from .retain_graph import needed_retains


def confirmed_everywhere(
    project: Project, findings: list[Finding], reached: Mapping[Entry, frozenset[tuple[str, int]]], jobs: int
) -> list[Finding]:
    """Drops the repairs that edit a file not given, or that another entry's run shows to be noticed."""
    shared: dict[Entry, list[Cut]] = {}
    for cut in {cut for finding in findings for repair in finding.repairs for cut in repair.cuts}:
        callers = _entries_at(project, cut, reached)
        for entry in callers if len(callers) > 1 else ():
            shared.setdefault(entry, []).append(cut)

    def vetoes(entry: Entry) -> set[Cut]:
        return _vetoes(run_entry(project, project.parse(entry.path), entry)[0], shared[entry])

    size = sum(len(project.texts[entry.path]) * TRAINING_WEIGHT for entry in shared if entry.trains)
    vetoed = {cut for own in map_in_order(vetoes, list(shared), jobs, size) for cut in own}

    def stands(repair: Repair) -> bool:
        return not vetoed.intersection(repair.cuts) and all(
            edit.path in project.texts for edit in repair.edits
        )

    confirmed = []
    for finding in findings:
        repairs = tuple(filter(stands, finding.repairs))
        if finding.repairs and not repairs:
            if finding.rule == "needless-retain-graph":
                continue
            outside = any(edit.path not in project.texts for edit in finding.repairs[0].edits)
            why = "it is in a file that was not given" if outside else "another caller relies on the write"
            finding = replace(finding, advice=f"Not repaired, since {why}: {finding.repairs[0].summary}")
        confirmed.append(replace(finding, repairs=repairs))
    return confirmed


def _entries_at(
    project: Project, cut: Cut, reached: Mapping[Entry, frozenset[tuple[str, int]]]
) -> list[Entry]:
    """Those that ran the function around the cut. At the top level, those that ran any of its file."""
    around = (r.node for r in routines(project.parse(cut.path)))
    line = next((n.lineno for n in around if n.lineno <= cut.span.line <= (n.end_lineno or 0)), None)
    return [
        entry
        for entry, functions in reached.items()
        if (cut.path, line) in functions
        or (line is None and (entry.path == cut.path or any(path == cut.path for path, _ in functions)))
    ]


def _vetoes(record: Record, cuts: list[Cut]) -> set[Cut]:
    checker = Cuts(record)
    needed = needed_retains(record) if any(cut.at == "retain" for cut in cuts) else set()
    return {cut for cut in cuts if (cut in needed if cut.at == "retain" else not checker.holds(cut))}
