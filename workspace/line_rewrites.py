"""Rewrites the line that the user names. The files that import it are asked too, but never edited."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from ..analysis.findings import Finding
from ..analysis.project.cache import ResultCache
from ..analysis.requests.offers import Offer, offers_at
from ..analysis.rules import RULES
from ..codemods.apply import EditError, apply_edits
from . import runs
from .errors import Harmful, Refusal
from .files.sources import SourceFile
from .loading import Workspace, with_importers
from .reports import Change, Repaired, Report
from .settings import Settings

FORMS = (
    "It takes `y += x`, `y[i] = x`, `y[mask] = 0`, an op such as `y.tanh_()`, `inplace=True`, a `.detach()` "
    "whose result is thrown away, or a forward pass whose backward comes after a step."
)


class Rewrite(NamedTuple):
    repaired: Repaired
    is_safe: bool
    after: bytes


def rewrites_at(workspace: Workspace, path: str, line: int) -> tuple[list[Rewrite], str]:
    """Those that the form of the line allows, best first, and why one was refused, if any was."""
    offers = [
        offer
        for offer in offers_at(workspace.project(), path, line)
        if workspace.settings.enables(offer.rule)
    ]
    made = (_rewrite_of(workspace, offer) for offer in offers)
    refusal = next((offer.refusal for offer in offers if offer.refusal), "")
    return list(filter(None, made)), workspace.name_lines(refusal)


def own_repair(workspace: Workspace, path: str, finding: Finding) -> Rewrite | None:
    """The finding's repair, if it is confirmed and edits no other file."""
    report = runs.fix(workspace, only=finding)
    if report.changes.keys() != {path}:
        return None
    return Rewrite(report.repaired[0], finding.fix == "safe", report.changes[path].after)


def rewrite_line(source: SourceFile, line: int, settings: Settings) -> Report:
    """Raises `Harmful`, or `Refusal` where there is nothing to rewrite. Nothing is written."""
    path, cache = source.path, ResultCache()
    if not 0 < line <= len(source.lines):
        raise Refusal(f"the file ends at line {len(source.lines)}")
    workspace = with_importers(source, replace(settings, notes=True, jobs=1), cache)
    found, findings = runs.find(workspace, workspace.project())
    if path in found.skipped or path in found.crashes:
        return _restricted_to(found, path)
    rewrite = _best(workspace, path, line, findings)
    workspace.add(path, rewrite.after)
    report = _restricted_to(runs.check(workspace), path)
    report.findings = [one for one in report.findings if one.severity != "note" or settings.notes]
    report.repaired, report.changes = [rewrite.repaired], {path: Change(path, source.data, rewrite.after)}
    return report


def _best(workspace: Workspace, path: str, line: int, findings: list[Finding]) -> Rewrite:
    """A safe repair of a finding comes first: it may know of a better place than this line."""
    here = [
        f for f in findings if f.fix and f.place.path == path and f.place.line <= line <= f.place.end_line
    ]
    repairs = [repair for finding in here if (repair := own_repair(workspace, path, finding))]
    if safe := [repair for repair in repairs if repair.is_safe]:
        return safe[0]
    offered, refusal = rewrites_at(workspace, path, line)
    if offered or repairs:
        return (offered or repairs)[0]
    if refusal:
        raise Harmful(refusal)
    among = "" if all(map(workspace.settings.enables, RULES)) else " among the selected rules"
    raise Refusal(f"no rewrite{among} fits this line. {FORMS}")


def _rewrite_of(workspace: Workspace, offer: Offer) -> Rewrite | None:
    if offer.repair is None:
        return None
    source = workspace.sources[offer.place.path]
    if source.nesting_problem:
        raise Refusal(source.nesting_problem)
    try:
        after = source.edited(apply_edits(source.text, offer.repair.edits)).data
    except EditError:
        return None
    summary = workspace.name_lines(offer.repair.text)
    repaired = Repaired(workspace.locate(offer.place), offer.rule, summary, frozenset({source.path}))
    return Rewrite(repaired, offer.repair.safe, after)


def _restricted_to(report: Report, path: str) -> Report:
    return Report(
        file_count=int(path not in report.skipped),
        findings=[finding for finding in report.findings if finding.location.path == path],
        skipped={key: reason for key, reason in report.skipped.items() if key == path},
        crashes=report.crashes,
    )
