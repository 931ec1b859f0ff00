"""Which of a project's findings the traceback is about, once every run has said how its own fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .. import limits
from ..findings import Candidate, Clues, Finding, Place
from ..project.symptom import Attribution
from ..safety import gate
from .matching import MATCH, is_match, place_of

# More points than any line gets at which no fault was found.
TIED = 50

# What one entry gave.
Results = tuple[Sequence[Finding], Clues]


def attribute(findings: list[Finding], runs: Sequence[Results]) -> Attribution:
    """No fault of a tie is called the culprit."""
    matched = [finding for finding in findings if is_match(finding.fit)]
    # A fault that no run connects with the failing backward can only lie where its graph is out of sight.
    is_closed = any(clues.sees_whole_graph for _, clues in runs)
    possible = matched or [f for f in findings if f.fit and f.fit.is_possible and not is_closed]
    best = _best(possible)
    if len({place_of(finding, "saved") for finding in best}) > 1:
        best = [finding for finding in best if not _is_guess(finding)]
    places = {finding.place for finding in best}
    own = [clues for found, clues in runs if places and places <= {finding.place for finding in found}]
    unrelated = _unrelated(findings, matched or best or _best(findings), runs)
    if not best or (not matched and (not own or _has_rival(places, runs))):
        return Attribution(leads=_leads(possible or findings * (not is_closed)), unrelated=unrelated)
    is_located = any(clues.fails for _, clues in runs) or any(f.fit and f.fit.is_convincing for f in best)
    if not (own or is_located):
        return Attribution(leads=frozenset(fault for f in best for fault in f.faults), unrelated=unrelated)
    shown = [f for f in best if f.fit and (f.fit.is_convincing or (own and f.fit.is_possible))]
    return Attribution(
        frozenset(fault for finding in best for fault in finding.faults),
        frozenset(fault for finding in shown for fault in finding.faults),
        frozenset(fault for clues in own if shown for fault in clues.later_faults),
        unrelated=unrelated,
    )


def _leads(findings: list[Finding]) -> frozenset[str]:
    """Their repairs keep every value, so to make them all loses nothing."""
    guesses = list(filter(_is_guess, _best(findings)))
    if limits.TIED_WRITES.is_exceeded(len({place_of(finding, "saved") for finding in guesses})):
        return frozenset()
    return frozenset(fault for finding in guesses for fault in finding.faults)


def _best(findings: list[Finding]) -> list[Finding]:
    highest = max((finding.fit.score for finding in findings if finding.fit), default=None)
    return [finding for finding in findings if finding.fit and finding.fit.score == highest]


def _unrelated(
    findings: list[Finding], leads: list[Finding], runs: Sequence[Results]
) -> tuple[frozenset[str], ...]:
    """The warnings that share neither a file nor a run with the leads, or with the failing backward."""
    places, paths = {lead.place for lead in leads}, {lead.place.path for lead in leads}
    near = (found for found, clues in runs if clues.fails or any(one.place in places for one in found))
    related = {finding.place for found in near for finding in found}
    # Old releases report a write that is now refused in other words, so that is never ruled out.
    warnings = (f for f in findings if f.severity == "warning" and place_of(f, "saved") != f.place)
    # Only frames can tell that a fault which fits the message has not run.
    is_located = any(clues.fails for _, clues in runs)
    doubtful = (f for f in warnings if f.faults and not f.needs_traceback and (is_located or not f.fit))
    return tuple(f.faults for f in doubtful if f.place not in related and f.place.path not in paths)


def _is_guess(finding: Finding) -> bool:
    """Nothing but the traceback speaks for this write."""
    return finding.needs_traceback and finding.training_rank is None


def _has_rival(places: set[Place], runs: Sequence[Results]) -> bool:
    """Another program has a line that could give the same message."""
    others = (clues for found, clues in runs if places.isdisjoint(finding.place for finding in found))
    return any(candidate.is_rival for clues in others for candidate in clues.candidates)


def attributed(attribution: Attribution, findings: list[Finding]) -> tuple[list[Finding], list[Candidate]]:
    """The findings that stand, and as candidates those that needed the traceback's word and lack it."""
    standing, candidates = [], []
    unrelated = frozenset[str]().union(*attribution.unrelated)
    for finding in findings:
        if finding.severity == "warning" and finding.faults and finding.faults <= unrelated:
            continue
        fit, is_culprit = finding.fit, bool(finding.faults & attribution.culprits)
        if fit and is_culprit:
            score = fit.score if is_match(fit) else fit.score + MATCH
            is_shown = fit.is_convincing or bool(finding.faults & attribution.shown)
            finding = replace(finding, fit=fit._replace(score=score, is_convincing=is_shown))
        is_lead = bool(finding.faults & attribution.leads)
        if fit and is_lead and is_match(fit):
            finding = replace(finding, fit=fit._replace(score=fit.score - MATCH, is_convincing=False))
        if finding.faults & attribution.later:
            finding = replace(finding, repairs=tuple(map(gate.shown_to_fail, finding.repairs)))
        if is_culprit or is_lead or not finding.needs_traceback or (is_match(fit) and not _is_guess(finding)):
            standing.append(finding)
        elif fit and (fit.is_possible or is_match(fit)):
            reason = "It fits the message, but another write may fit too."
            candidates.append(Candidate(TIED + fit.score, finding.place, reason))
    return standing, candidates
