"""Weighs what one run found against a traceback."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..entrypoints.entries import has_backward
from ..findings import Candidate, Finding, Fit, Place
from ..project.imports import imports_text
from ..project.symptom import Symptom
from ..record import wording
from ..record.faults import Fault, Freed, is_forbidden, update_of
from ..record.outdated import Outdated, stale_graphs
from ..record.study import Study
from .candidates import candidates_in
from .clues import Clues
from .fitting import MATCH, fit_of, fit_of_broadcast, fit_of_refused, fit_of_shared, fit_of_use, is_match


def weigh(
    study: Study, findings: list[Finding], symptom: Symptom, is_steered: bool
) -> tuple[list[Finding], tuple[Candidate, ...]]:
    """A steered run rests on stand-ins, so of its findings only those count that fit the traceback."""
    clues = Clues(study.record.project, symptom)
    fits: dict[tuple[Place | None, Place | None], Fit] = {}
    for key, fit in _fits(study, clues) if findings else ():
        fits[key] = max(fit, fits.get(key, fit))
    weighed = []
    for finding in findings:
        best = max(filter(None, (fits.get(_key(finding)), fit_of_use(clues, finding))), default=None)
        if best and symptom.is_bare and _has_no_rival(study, finding):
            best = best._replace(score=best.score + MATCH)
        weighed.append(replace(finding, fit=best))
    return [finding for finding in weighed if _stands(finding, is_steered)], candidates_in(study, clues)


def _has_no_rival(study: Study, finding: Finding) -> bool:
    """A message without frames cannot choose between programs, so each that trains must hold the fault."""
    project = study.record.project
    own = project.text(finding.place.path)
    return all(
        study.passes.real and imports_text(project, path, lambda other: other == own)
        for path, text in project.texts.items()
        if path not in study.record.files and has_backward(text)
    )


def _stands(finding: Finding, is_steered: bool) -> bool:
    if finding.needs_traceback:
        return is_match(finding.fit)
    is_tidying = finding.rule == "needless-retain-graph"  # It goes with the repair of one that fits.
    return bool(finding.fit) or is_tidying or not is_steered


def _key(finding: Finding) -> tuple[Place | None, Place | None]:
    """The places of its write and of its backward, where the finding is about just one."""
    if finding.training_rank is None:
        return (None if finding.severity == "note" else finding.place), None
    places = {related.role: related.place for related in finding.related}
    return (None if finding.at_cause else places.get("written")), places.get("backward")


def _fits(study: Study, clues: Clues) -> Iterator[tuple[tuple[Place | None, Place | None], Fit]]:
    for write in filter(is_forbidden, study.record.writes):
        if fit := fit_of_refused(clues, write, study.passes.real):
            yield (wording.write_place(write), None), fit
    for shared in study.shared:
        if fit := fit_of_shared(clues, shared):
            yield (None, wording.place(shared.later.run, shared.later.site)), fit
    for replica in study.record.replicas:
        for fit in filter(None, (fit_of_broadcast(clues, backward) for backward in study.passes.real)):
            yield (wording.place(replica.run, replica.site), None), fit
    graphs = (fault for faults in study.once(stale_graphs).values() for fault in faults)
    stale = dict.fromkeys((*study.stale, *(f for f in graphs if isinstance(f, Outdated) and f.raises)))
    faults: list[Fault | Freed] = [fault for fault in study.spoiled if not fault.hits_weights]
    for fault in (*faults, *stale):
        if not (fit := fit_of(clues, fault)):
            continue
        if isinstance(fault, Fault) and fault not in stale:
            yield (wording.write_place(fault.write), None), fit
        else:
            update, backward = update_of(fault), wording.place(fault.backward.run, fault.backward.site)
            yield (wording.place(update.run, update.site), backward), fit
            yield (None, backward), fit
