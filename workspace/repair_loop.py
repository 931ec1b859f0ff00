"""Rewrites, analyses again, and keeps a repair only if its fault is gone and none is new."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..analysis.analyse import Analysis, analyse
from ..analysis.edits import Edit
from ..analysis.findings import Finding, Repair
from ..analysis.project import Project

MOST_ROUNDS = 200
UNCONFIRMED = "Not repaired: a rewrite was tried, but a second analysis did not confirm it. It was to {}"

Plan = tuple[Finding, Repair]


class Kept(NamedTuple):
    finding: Finding
    line: str
    repair: Repair


@dataclass(frozen=True)
class Preview:
    """A confirmed repair, with the texts of the files that it changes."""

    finding: Finding
    repair: Repair
    before: Mapping[str, str]
    after: Mapping[str, str]


@dataclass
class Outcome:
    # The project after the repairs; the places in `left` refer to its texts.
    project: Project
    # What the last analysis found, less the findings that are not wanted.
    left: Analysis
    # The new text of each file that changed.
    changed: dict[str, str] = field(default_factory=dict)
    # Places refer to the texts as they were given.
    repaired: list[tuple[Finding, Repair]] = field(default_factory=list)


def repair(
    project: Project,
    *,
    wanted: Callable[[Finding, Project], bool] = lambda finding, project: True,
    notes: bool = False,
    unsafe: bool = False,
    approve: Callable[[Preview], bool] | None = None,
    only: Finding | None = None,
    jobs: int = 1,
    progress: Callable[[int, int], None] | None = None,
) -> Outcome:
    """Repair the `wanted` findings, or `only` one. `approve` is asked repair by repair. Writes no file."""
    loop = _Loop(project, analyse(project, notes=notes, jobs=jobs, progress=progress), wanted, notes, jobs)
    first = loop.open_findings()
    for _ in range(MOST_ROUNDS):
        findings = [
            f for f in loop.open_findings() if only is None or (f.place, f.rule) == (only.place, only.rule)
        ]
        plans = loop.next_plans(findings, unsafe)
        if not plans:
            break
        if loop.attempt(plans[:1] if approve else plans, approve) and only:
            break
    left = replace(loop.analysis, findings=[loop.as_left(finding) for finding in loop.open_findings()])
    changed = {path: text for path, text in loop.project.texts.items() if text != project.texts[path]}
    return Outcome(loop.project, left, changed, _credit(project, first, left.findings, loop.kept))


def _credit(project: Project, first: list[Finding], left: list[Finding], kept: list[Kept]) -> list[Plan]:
    """The first findings that are gone, each with what mended it. One repair may mend several."""
    still = Counter(finding.faults for finding in left)
    credits: list[tuple[Finding, list[Repair]]] = []
    for finding in reversed(first if kept else []):
        if still[finding.faults] or (len(finding.faults) > 1 and any(finding.faults & f for f in +still)):
            still[finding.faults] -= bool(still[finding.faults])
            continue
        related = [one for one in kept if one.finding.faults & finding.faults]
        own = [one for one in related if one.line == _line_of(project, finding)] or related
        credits.insert(0, (finding, [own[0].repair if own else (finding.repairs or [kept[0].repair])[0]]))
    # A fault that hid behind another has no finding of its own, but its repair must be told too.
    for one in kept if credits else ():
        if all(one.repair not in repairs for _, repairs in credits):
            sharing = (repairs for finding, repairs in credits if finding.faults & one.finding.faults)
            next(sharing, credits[-1][1]).append(one.repair)
    told = [
        (finding, replace(repairs[0], summary=" Also ".join(dict.fromkeys(r.summary for r in repairs))))
        for finding, repairs in credits
    ]
    return told or [(one.finding, one.repair) for one in kept]


def _line_of(project: Project, finding: Finding) -> str:
    return project.parse(finding.place.path).lines[finding.place.line - 1].replace(".detach()", "")


def _faults(findings: Iterable[Finding]) -> Counter[str]:
    """Graph faults are named in full; writes of the same name in one function are told apart by count."""
    counts: Counter[str] = Counter()
    for finding in findings:
        for fault in finding.faults:
            counts[fault] = counts[fault] + 1 if finding.training_rank is None else 1
    return counts


class _Loop:
    def __init__(
        self,
        project: Project,
        analysis: Analysis,
        wanted: Callable[[Finding, Project], bool],
        notes: bool,
        jobs: int,
    ) -> None:
        self.project, self.analysis = project, analysis
        self.wanted, self.notes, self.jobs = wanted, notes, jobs
        self.kept: list[Kept] = []
        self.failed: set[tuple[object, ...]] = set()
        self.declined: set[tuple[object, ...]] = set()

    def open_findings(self) -> list[Finding]:
        return [finding for finding in self.analysis.findings if self.wanted(finding, self.project)]

    def _identity(self, finding: Finding, made: Repair | None = None) -> tuple[object, ...]:
        """The same after edits elsewhere have moved the finding."""
        line = _line_of(self.project, finding)
        return finding.faults, line, made and tuple(type(edit) for edit in made.edits), made and made.safe

    def _untried(self, finding: Finding) -> list[Repair]:
        return [
            made
            for made in finding.repairs
            if not self.failed or self._identity(finding, made) not in self.failed
        ]

    def as_left(self, finding: Finding) -> Finding:
        untried = tuple(self._untried(finding))
        advice = (
            UNCONFIRMED.format(finding.repairs[0].summary)
            if finding.repairs and not untried
            else finding.advice
        )
        return replace(finding, repairs=untried, advice=advice)

    def next_plans(self, findings: list[Finding], unsafe: bool) -> list[Plan]:
        """Repairs that cannot affect one another. Unsafe ones wait until no safe one is left."""
        findings = [f for f in findings if not self.declined or self._identity(f) not in self.declined]
        findings.sort(key=lambda f: (f.severity == "note", f.training_rank or 0))
        for allowed in [True, False] if unsafe else [True]:
            plans: list[Plan] = []
            taken: set[object] = set()
            for finding in findings:
                made = next((made for made in self._untried(finding) if made.safe == allowed), None)
                if made is None:
                    continue
                files = {edit.path for edit in made.edits} | {
                    related.place.path for related in finding.related
                }
                lines = {(e.path, n) for e in made.edits for n in range(e.span.line, e.span.end_line + 1)}
                saves = {related.place for related in finding.related if related.role == "saved"}
                whole_files = {("whole", path) for path in files}
                moves_code = finding.training_rank is not None
                if not taken & (files if moves_code else lines | saves | whole_files):
                    plans.append((finding, made))
                    taken |= files | lines | saves | (whole_files if moves_code else set())
            if plans:
                return plans
        return []

    def attempt(self, plans: list[Plan], approve: Callable[[Preview], bool] | None) -> bool:
        result = self._confirmed(plans)
        if result is None and len(plans) > 1:
            # The second half's places may be out of date once the first is kept; the next round has it anew.
            half = len(plans) // 2
            return self.attempt(plans[:half], approve) or self.attempt(plans[half:], approve)
        finding, made = plans[0]
        if result is None:
            self.failed.add(self._identity(finding, made))
            return False
        project, analysis = self._without_needless_retains(*result) if finding.training_rank else result
        if approve:
            after = {path: text for path, text in project.texts.items() if text != self.project.texts[path]}
            if not approve(Preview(finding, made, {path: self.project.texts[path] for path in after}, after)):
                self.declined.add(self._identity(finding))
                return False
        self.kept += [Kept(mended, _line_of(self.project, mended), used) for mended, used in plans]
        self.project, self.analysis = project, analysis
        return True

    def _rewritten(self, project: Project, edits: Iterable[Edit]) -> tuple[Project, Analysis] | None:
        from ..codemods.apply import EditError, apply_edits

        by_file: dict[str, list[Edit]] = {}
        for edit in edits:
            by_file.setdefault(edit.path, []).append(edit)
        try:
            texts = {path: apply_edits(project.texts[path], own) for path, own in by_file.items()}
        except EditError:
            return None
        project = project.with_texts(texts)
        analysis = analyse(project, notes=self.notes, jobs=self.jobs)
        return None if analysis.crashes.keys() - self.analysis.crashes.keys() else (project, analysis)

    def _confirmed(self, plans: list[Plan]) -> tuple[Project, Analysis] | None:
        result = self._rewritten(self.project, (edit for _, made in plans for edit in made.edits))
        if result is None:
            return None
        before, after = _faults(self.analysis.findings), _faults(result[1].findings)
        none_new = all(fault.startswith("note ") for fault in after - before)
        gone = before - after
        # Two causes may lead to the same faults; mending one shows in its finding being gone.
        standing = {(f.rule, _line_of(result[0], f)) for f in result[1].findings}
        if not none_new or not all(
            f.faults & gone.keys() or (f.at_cause and (f.rule, _line_of(self.project, f)) not in standing)
            for f, _ in plans
        ):
            return None
        old, new = self.analysis.flows, result[1].flows
        if all(made.keeps_losses for _, made in plans):
            return result if old == new else None
        # A detach may cut a loss off from some weights, but no weights from every loss.
        still_learning = {flow[:2] for flow in old} <= {flow[:2] for flow in new}
        as_written = all(finding.rule == "discarded-detach" and not made.safe for finding, made in plans)
        return result if still_learning or as_written else None

    def _without_needless_retains(self, project: Project, analysis: Analysis) -> tuple[Project, Analysis]:
        """Drops each `retain_graph=True` that the repair has just made needless."""
        already = {finding.faults for finding in self.analysis.needless}
        newly = [
            finding for finding in analysis.needless if finding.faults not in already and finding.repairs
        ]
        result = (
            self._rewritten(project, (edit for f in newly for edit in f.repairs[0].edits)) if newly else None
        )
        if result and not _faults(result[1].findings) - _faults(analysis.findings):
            return result
        return project, analysis
