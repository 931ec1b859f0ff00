"""Rewrites, analyses again, and keeps a repair only if its fault is gone and no test fails."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial

from ...analysis.edits import Edit
from ...analysis.findings import Advice, Finding, Repair
from ...analysis.pipeline.analyse import Analysis, analyse, analyse_text
from ...analysis.pipeline.incremental import carry_over
from ...analysis.project.project import PARSE_ERRORS, Project
from ...analysis.rules import LEGACY_RULES
from ..errors import is_out_of_memory
from .attribution import Kept, as_kept, attribute, in_given_texts, line_of
from .independence import Plan, independent
from .pruning import is_smaller, maybe_needless

MOST_ROUNDS = 200
UNCONFIRMED = "the changed code would still have a fault"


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
    # The wanted findings before any repair.
    first: list[Finding] = field(default_factory=list)


def repair(
    project: Project,
    *,
    wanted: Callable[[Finding, Project], bool] = lambda finding, project: True,
    notes: bool = False,
    unsafe: bool = False,
    approve: Callable[[Preview], bool] | None = None,
    only: Finding | None = None,
    jobs: int = 1,
    progress: Callable[[float, int], None] | None = None,
    fails: bool = False,
) -> Outcome:
    """Repair the `wanted` findings, or `only` one. `approve` is asked repair by repair. Writes no file.

    With `fails`, a run has shown that the wanted faults occur.
    """
    again = partial(analyse, notes=notes, jobs=jobs, fails=fails)
    if not project.migration or approve or only:
        loop = _Loop(project, again(project, progress=progress), wanted, again, fails)
        return _repair(loop, unsafe, approve, only)
    # What needs no entry is repaired first, which spares a full analysis.
    first = _Loop(project, analyse_text(project), wanted, analyse_text)
    early = _repair(first, unsafe)
    late = _repair(_Loop(early.project, again(early.project, progress=progress), wanted, again), unsafe)
    if late.changed and early.left.findings:
        first.project, first.analysis = late.project, analyse_text(late.project)
    told = {(finding.place, finding.rule) for finding in late.left.findings}
    rest = [first.as_left(one) for one in first.open_findings() if (one.place, one.rule) not in told]
    # A warning without a fix is no longer made once its import has moved, but it still holds.
    mended = [(one, made) for one, made in early.repaired if one.repairs or one.severity != "warning"]
    before = {path: project.texts[path] for path in early.changed | late.changed}
    rest += [
        in_given_texts(plan, late.project.texts, before)[0] for plan in early.repaired if plan not in mended
    ]
    late.left.findings = sorted([*late.left.findings, *rest], key=lambda finding: finding.place)
    late.left.crashes |= first.analysis.crashes
    if not early.changed:
        return late
    back = [in_given_texts(plan, project.texts, early.changed) for plan in late.repaired]
    return replace(late, changed=early.changed | late.changed, repaired=mended + back)


def _repair(
    loop: _Loop, unsafe: bool, approve: Callable[[Preview], bool] | None = None, only: Finding | None = None
) -> Outcome:
    project = loop.project
    first, needless = loop.open_findings(), loop.analysis.needless
    _run_rounds(loop, unsafe, approve, only)
    if not (approve or only):
        loop = _pruned(loop, unsafe)
    if not approve and any(one.finding.training_rank for one in loop.kept):
        loop.project, loop.analysis = loop.without_needless_retains(loop.project, loop.analysis, needless)
    left = replace(loop.analysis, findings=[loop.as_left(finding) for finding in loop.open_findings()])
    changed = {path: text for path, text in loop.project.texts.items() if text != project.texts[path]}
    return Outcome(loop.project, left, changed, attribute(project, first, left.findings, loop.kept), first)


def _run_rounds(
    loop: _Loop, unsafe: bool, approve: Callable[[Preview], bool] | None = None, only: Finding | None = None
) -> None:
    for _ in range(MOST_ROUNDS):
        findings = [
            f for f in loop.open_findings() if only is None or (f.place, f.rule) == (only.place, only.rule)
        ]
        plans = loop.next_plans(findings, unsafe)
        is_done = not plans or (loop.attempt(plans[:1] if approve else plans, approve) and only)
        if is_done and not loop.withdraw_if_stale(unsafe):
            break


def _pruned(loop: _Loop, unsafe: bool) -> _Loop:
    """The gate has judged the later repairs with the earlier ones in place, so they are made anew."""
    suspects = maybe_needless([plans for plans, *_ in loop.rounds])
    if not suspects:
        return loop
    again = copy(loop)
    again.failed, again.doubted, again.tried_alone = dict(loop.failed), dict(loop.doubted), set()
    for position, (finding, made) in suspects:
        again.go_back(loop, position)
        alike = (other for other in again.open_findings() if other.faults & finding.faults)
        again.failed |= {again._identity(other, made): UNCONFIRMED for other in alike}
    _run_rounds(again, unsafe)
    adds_none = not _faults(again.analysis.findings) - _faults(loop.analysis.findings)
    return again if adds_none and is_smaller(again.kept, loop.kept) else loop


def fails_a_test(project: Project, before: Analysis, texts: Mapping[str, str], plan: Plan) -> bool:
    """Whether the second analysis rejects the program, for a caller that has made the repair itself."""
    after = analyse(project.with_texts(texts), fails=True)
    return bool(_failed_test([plan], before, after) or _stale_graph([plan], before, after))


def _adds_fault(plans: list[Plan], before: Analysis, after: Analysis) -> bool:
    # After a legacy repair the program gets further, where more legacy code may show.
    allowed = LEGACY_RULES if plans[0][0].rule in LEGACY_RULES else ()
    faulty = (one for one in after.findings if one.severity != "note" and one.rule not in allowed)
    return bool(_faults(faulty) - _faults(before.findings))


def _failed_test(plans: list[Plan], before: Analysis, after: Analysis) -> str:
    from ...analysis.safety import training

    is_legacy = plans[0][0].rule in LEGACY_RULES
    repairs = [made for _, made in plans]
    if is_legacy or not all(made.safe for made in repairs):
        # Legacy repairs reword the losses. An unsafe repair has said what it risks, short of starving.
        may_starve = all(not m.keeps_losses and (is_legacy or f.rule == "discarded-detach") for f, m in plans)
        starves = not may_starve and training.loses_weights(before.training, after.training)
        breach = training.Breach.NO_LEARNING_LOST if starves else None
    else:
        breach = training.breach(before.training, after.training, repairs)
    return breach.value if breach else ""


def _stale_graph(plans: list[Plan], before: Analysis, after: Analysis) -> str:
    from ...analysis.safety import training

    is_bound = all(made.safe and finding.rule not in LEGACY_RULES for finding, made in plans)
    is_stale = is_bound and training.leaves_stale(before.training, after.training)
    return training.Breach.NOTHING_STALE.value if is_stale else ""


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
        analyse: Callable[[Project], Analysis],
        fails: bool = False,
    ) -> None:
        self.project, self.analysis = project, analysis
        self.given = project.texts
        self.wanted, self.analyse = wanted, analyse
        self.kept: list[Kept] = []
        self.fails = fails
        self.failing = {entry for entry, training in analysis.training.items() if training.always_fails}
        # Each round that was kept, with the state before it.
        self.rounds: list[tuple[list[Plan], Project, Analysis]] = []
        self.failed: dict[tuple[object, ...], str] = {}
        # The findings whose repairs have turned out to be unsafe, each with the reason.
        self.doubted: dict[tuple[object, ...], str] = {}
        self.tried_alone: set[tuple[object, ...]] = set()
        self.declined: set[tuple[object, ...]] = set()

    def open_findings(self) -> list[Finding]:
        wanted = [finding for finding in self.analysis.findings if self.wanted(finding, self.project)]
        # A program that failed at first has no results to keep, and must not be left with a stale graph.
        trainings = (one for entry, one in self.analysis.training.items() if entry in self.failing)
        stale = {fault for training in trainings for fault in training.stale_faults}
        wanted = [_shown_to_fail(one) if self.fails or stale & one.faults else one for one in wanted]
        if self.doubted:
            return [_doubted(one, self.doubted.get(self._identity(one), "")) for one in wanted]
        return wanted

    def _identity(self, finding: Finding, made: Repair | None = None) -> tuple[object, ...]:
        line = line_of(self.project, finding)
        # A moved update and a repeated forward are edits of one type, which their comments tell apart.
        kinds = made and tuple((type(edit), getattr(edit, "comment", "")) for edit in made.edits)
        return finding.faults, line, kinds, made and made.safe

    def _untried(self, finding: Finding) -> list[Repair]:
        return [
            made
            for made in finding.repairs
            if not self.failed or self._identity(finding, made) not in self.failed
        ]

    def as_left(self, finding: Finding) -> Finding:
        untried = tuple(self._untried(finding))
        if untried or not finding.repairs:
            return replace(finding, repairs=untried)
        why = self.failed[self._identity(finding, finding.repairs[0])]
        advice = Advice(why, finding.advice.remedy, "withdrawn", finding.repairs[0])
        return replace(finding, repairs=(), advice=advice)

    def next_plans(self, findings: list[Finding], unsafe: bool) -> list[Plan]:
        """Repairs that cannot affect one another. Unsafe ones wait until no safe one is left."""
        findings = [f for f in findings if not self.declined or self._identity(f) not in self.declined]
        findings.sort(key=lambda f: (f.severity == "note", f.training_rank or 0))
        for allowed in [True, False] if unsafe else [True]:
            best = ((f, next((r for r in self._untried(f) if r.safe == allowed), None)) for f in findings)
            if plans := [(finding, made) for finding, made in best if made]:
                # A program gets to its backward only once its legacy code is repaired.
                plans = [plan for plan in plans if plan[0].rule in LEGACY_RULES] or plans
                if self.tried_alone and (
                    alone := [p for p in plans if self._identity(p[0]) in self.tried_alone]
                ):
                    return alone[:1]
                # Only repairs that cut no loss off can be held to the same flows, so they are kept apart.
                chosen = independent(self.project, plans)
                training = [made for finding, made in chosen if finding.training_rank is not None]
                keeps = training[0].keeps_losses if training else True
                return [(f, r) for f, r in chosen if f.training_rank is None or r.keeps_losses == keeps]
        return []

    def attempt(self, plans: list[Plan], approve: Callable[[Preview], bool] | None) -> bool:
        result = self._rewritten(self.project, (edit for _, made in plans for edit in made.edits))
        harm = _failed_test(plans, self.analysis, result[1]) if result else ""
        if result is None or harm or _adds_fault(plans, self.analysis, result[1]):
            if len(plans) > 1:
                # Once the first half is kept, the second's places are stale. The next round has them anew.
                half = len(plans) // 2
                return self.attempt(plans[:half], approve) or self.attempt(plans[half:], approve)
            self.failed[self._identity(*plans[0])] = harm or UNCONFIRMED
            return False
        project, analysis = result
        if missed := self._missed(plans, project, analysis):
            if len(plans) > 1:
                # Faults are told apart by count, which another repair of the round may have changed.
                self.tried_alone.update(self._identity(finding) for finding, _ in missed)
            else:
                self.failed[self._identity(*plans[0])] = UNCONFIRMED
            return False
        if approve:
            finding, made = plans[0]
            if finding.training_rank:
                project, analysis = self.without_needless_retains(project, analysis, self.analysis.needless)
            after = {path: text for path, text in project.texts.items() if text != self.project.texts[path]}
            if not approve(Preview(finding, made, {path: self.project.texts[path] for path in after}, after)):
                self.declined.add(self._identity(finding))
                return False
        self.kept += as_kept(plans, self.given, self.project, project, analysis.findings)
        self.rounds.append((plans, self.project, self.analysis))
        self.project, self.analysis = project, analysis
        return True

    def withdraw_if_stale(self, unsafe: bool) -> bool:
        """Goes back to before the repair that let the program run on with a stale graph, if one did."""
        for position, (plans, _, analysis) in reversed(list(enumerate(self.rounds))):
            why = _stale_graph(plans, analysis, self.analysis)
            doubt = "" if why or unsafe or self.fails else self._doubt(plans, analysis)
            if why or doubt:
                self.go_back(self, position)
                if len(plans) > 1:
                    self.tried_alone.update(self._identity(finding) for finding, _ in plans)
                elif doubt:
                    self.doubted[self._identity(plans[0][0])] = doubt
                else:
                    self.failed[self._identity(*plans[0])] = why
                return True
        return False

    def go_back(self, loop: _Loop, position: int) -> None:
        """Takes the state that a loop had before one of its rounds."""
        _, self.project, self.analysis = loop.rounds[position]
        self.rounds = loop.rounds[:position]
        self.kept = loop.kept[: sum(len(plans) for plans, *_ in self.rounds)]

    def _doubt(self, plans: list[Plan], before: Analysis) -> str:
        from ...analysis.safety import training

        if any(finding.rule in LEGACY_RULES for finding, _ in plans):
            return ""
        return training.may_leave_stale(self.rounds[0][2].training, before.training, self.analysis.training)

    def _rewritten(self, project: Project, edits: Iterable[Edit]) -> tuple[Project, Analysis] | None:
        texts = _edited(project, edits)
        return None if texts is None else self._analysed(project, texts)

    def _analysed(self, before: Project, texts: Mapping[str, str]) -> tuple[Project, Analysis] | None:
        old, project = [before.parse(path) for path in texts], before.with_texts(texts)
        with suppress(*PARSE_ERRORS):  # The analysis reports those.
            carry_over(old, project)
        analysis = self.analyse(project)
        failed = [text for path, text in analysis.crashes.items() if path not in self.analysis.crashes]
        unread = [
            error for path, error in analysis.unparsable.items() if path not in self.analysis.unparsable
        ]
        if any(map(is_out_of_memory, failed)) or any(isinstance(error, MemoryError) for error in unread):
            raise MemoryError
        return None if failed or unread else (project, analysis)

    def _missed(self, plans: list[Plan], project: Project, analysis: Analysis) -> list[Plan]:
        """Those whose fault is still there."""
        gone = _faults(self.analysis.findings) - _faults(analysis.findings)
        # Two causes may lead to the same faults; mending one shows in its finding being gone.
        standing = {(f.rule, line_of(project, f)) for f in analysis.findings}
        return [
            (f, made)
            for f, made in plans
            if not any(fault in gone for fault in f.faults)
            and not (f.at_cause and (f.rule, line_of(self.project, f)) not in standing)
        ]

    def without_needless_retains(
        self, project: Project, analysis: Analysis, before: list[Finding]
    ) -> tuple[Project, Analysis]:
        """Drops each `retain_graph=True` that the repairs have made needless.

        The gate has judged that on this very text, so it is analysed again only if places would go stale.
        """
        already = {finding.faults for finding in before}
        newly = [
            finding for finding in analysis.needless if finding.faults not in already and finding.repairs
        ]
        texts = _edited(project, (edit for finding in newly for edit in finding.repairs[0].edits))
        if not texts:
            return project, analysis
        shifts = any(text.count("\n") != project.texts[path].count("\n") for path, text in texts.items())
        if not shifts and all(texts.keys().isdisjoint(_files(finding)) for finding in analysis.findings):
            needless = [finding for finding in analysis.needless if finding.faults in already]
            count = analysis.note_count - len(newly)
            return project.with_texts(texts), replace(analysis, needless=needless, note_count=count)
        result = self._analysed(project, texts)
        if result and not _faults(result[1].findings) - _faults(analysis.findings):
            return result
        return project, analysis


def _shown_to_fail(finding: Finding) -> Finding:
    from ...analysis.safety import gate

    return replace(finding, repairs=tuple(map(gate.shown_to_fail, finding.repairs)))


def _doubted(finding: Finding, doubt: str) -> Finding:
    from ...analysis.safety import gate
    from ...analysis.safety.obligations import Objection

    repairs = (gate.doubted(made, Objection(doubt)) if doubt else made for made in finding.repairs)
    return replace(finding, repairs=tuple(filter(None, repairs)))


def _files(finding: Finding) -> set[str]:
    edited = (edit.path for made in finding.repairs for edit in made.edits)
    return {finding.place.path, *(related.place.path for related in finding.related), *edited}


def _edited(project: Project, edits: Iterable[Edit]) -> dict[str, str] | None:
    """The new text of each file that is edited; None if an edit cannot be made."""
    from ...codemods.apply import EditError, apply_edits

    by_file: dict[str, list[Edit]] = {}
    for edit in edits:
        by_file.setdefault(edit.path, []).append(edit)
    try:
        return {path: apply_edits(project.texts[path], own) for path, own in by_file.items()}
    except EditError:
        return None
