"""Runs a project's entry points and merges what they find."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from .. import limits
from ..entrypoints.entries import Entry, Start
from ..entrypoints.scripts import looks_like_script
from ..findings import Candidate, Claim, Finding, Fit, Line, Place, Training, Unexamined
from ..project.project import Project
from ..project.symptom import Attribution, Symptom
from . import garbage
from .examiner import Examiner, Outcome, Query, Reply, Result, Task
from .other_callers import confirmed_everywhere, replies_to
from .stack_room import with_stack_room
from .workers import Workers

SEVERITIES = ("error", "warning", "note")

Progress = Callable[[float, int], None]


@dataclass
class Analysis:
    # Sorted by place; notes only where asked for.
    findings: list[Finding] = field(default_factory=list)
    note_count: int = 0
    # Files that ast refused, with its SyntaxError, ValueError, RecursionError or MemoryError.
    unparsable: dict[str, Exception] = field(default_factory=dict)
    # Files on which the analysis itself failed, with the traceback.
    crashes: dict[str, str] = field(default_factory=dict)
    # What each entry trains, by which a repaired program is tested.
    training: dict[Entry, Training] = field(default_factory=dict)
    # The needless-retain-graph notes, asked for or not.
    needless: list[Finding] = field(default_factory=list)
    # Where the analysis could not look, in the given files; sorted, and one for each place.
    unexamined: list[Unexamined] = field(default_factory=list)
    # For a traceback; a place may occur more than once.
    candidates: list[Candidate] = field(default_factory=list)
    # The gravest objection to each claim that was asked about, if any run has one.
    replies: dict[Claim, Reply] = field(default_factory=dict)


def analyse(
    project: Project,
    *,
    notes: bool = False,
    jobs: int = 1,
    progress: Progress | None = None,
    asked: Sequence[Claim] = (),
    fails: bool = False,
) -> Analysis:
    """`progress` is told how many pieces of work are done, and of how many.

    With `fails`, the caller has a failed run to compare with, and also gets the findings that need one.
    """
    with garbage.paused():
        examiner = Examiner(project, notes, jobs)
        with Workers(examiner, project.cache, jobs, examiner.prepare_to_fork) as workers:
            stages = _Stages(project, workers, progress)
            examiner.progress = stages.show_progress
            with_stack_room(stages.run)
            analysis = _merge(project, stages, notes, fails)
            if asked:
                analysis.replies = replies_to(
                    project, asked, [result for _, result in stages.done], stages.ask
                )
            return analysis


def analyse_text(project: Project) -> Analysis:
    """The legacy findings that need no entry. Those about the project as a whole are made only here."""
    from .migration import LegacyStages

    with garbage.paused():
        stages = LegacyStages(project, [], lambda tasks: None)
        stages.read()
        stages.read_whole()
        return Analysis(sorted(stages.findings(), key=lambda finding: finding.place), crashes=stages.crashes)


class _Stages:
    """Scripts, then training code, then the rest. What one stage has run is no entry of a later one."""

    def __init__(self, project: Project, workers: Workers[Examiner], progress: Progress | None) -> None:
        self._project, self._workers, self._progress = project, workers, progress
        self.done: list[tuple[Task, Result]] = []
        self._covered: dict[str, set[int]] = {}
        # The worker that holds each entry's record.
        self._homes: dict[Entry, int | None] = {}
        self._finished = self._total = 0
        # Of the runs that were made only to ask about a repair.
        self.crashes: dict[str, str] = {}
        self.legacy: list[Finding] = []
        # The findings whose gradient no caller in sight wants.
        self.unwanted: set[tuple[Entry, Place]] = set()

    def run(self) -> None:
        project = self._project
        paths = sorted(project.texts)
        scripts = dict.fromkeys(path for path in paths if looks_like_script(project, path))
        trainers = project.remembered("trainers", list[tuple[str, tuple[Start, ...]]], self._trainers)
        self._total = len(scripts) + len(trainers) + len(paths)
        self._perform([Task("script", path) for path in scripts])
        self._perform([Task("training", path, self._lines(path), own) for path, own in trainers])
        self._perform_more(self._scripts_with_new_writes())
        self._reopen_unjudged()
        self._perform([Task("rest", path, self._lines(path), (), path in scripts) for path in paths])
        self._ask_callers()
        if project.symptom:
            self._follow(project.symptom)
        if project.migration:
            from .migration import LegacyStages

            legacy = LegacyStages(project, self.done, self._perform_more)
            legacy.read()
            legacy.run()
            self.legacy = legacy.findings()
            self.crashes |= legacy.crashes

    def _scripts_with_new_writes(self) -> list[Task]:
        """A script that cannot train is run only to give real arguments to a write that is left."""
        reached = {line for _, outcome in self._outcomes() for line in outcome.reached}
        idle = ((task.path, result.script.writers) for task, result in self.done)
        return [Task("writing script", path) for path, writers in idle if not reached.issuperset(writers)]

    def _reopen_unjudged(self) -> None:
        """A forward that ran only for inference, or whose graph was lost, may be trained out of sight."""
        outcomes = [outcome for _, outcome in self._outcomes()]
        if self._project.symptom or any(outcome.loses_a_network for outcome in outcomes):
            judged = {line for outcome in outcomes for line in outcome.covered - outcome.unjudged}
            for path, line in {line for outcome in outcomes for line in outcome.unjudged} - judged:
                self._covered.get(path, set()).discard(line)

    def _ask_callers(self) -> None:
        outcomes = self._outcomes()
        presumed = [(entry, place) for entry, outcome in outcomes for place in sorted(outcome.presumed)]
        if presumed:
            from .gradient_callers import Callers

            scripts = [outcome for entry, outcome in outcomes if not entry.names]
            callers = Callers(self._project, self._run_caller, scripts)
            self.unwanted = {pair for pair in presumed if not callers.may_want(*pair)}

    def _run_caller(self, entry: Entry) -> Outcome | None:
        """It only answers that question, so what else it finds is not reported."""
        task = Task("caller", entry.path, trainers=((entry.names, 0),))
        ((_, result, _),) = self._workers.map(Examiner.perform, [task])
        if result.crash:
            self.crashes[entry.path] = result.crash
        return result.outcomes.get(entry)

    def _perform_more(self, tasks: list[Task]) -> None:
        self._total += len(tasks)
        self._perform(tasks)

    def _follow(self, symptom: Symptom) -> None:
        """Steered runs are costly, so they end once the error is explained."""
        from ..tracebacks.starts import steered_starts

        if symptom.is_explained or any(
            fit.is_convincing or (symptom.is_bare and fit.is_possible) for fit in self._fits()
        ):
            self._project.symptom = symptom._replace(is_explained=True)
            return

        def is_wanted(entry: Entry) -> bool:
            if symptom.steered is not None:
                return (entry.path, entry.names) in symptom.steered
            return not any(fit.is_convincing for fit in self._fits())

        cut_short = [
            entry
            for entry, outcome in self._outcomes()
            if not entry.trains and any(place.kind != "call" for place in outcome.unexamined)
        ]
        followed: set[Line] = set()
        trainers = [
            entry for entry, outcome in self._outcomes() if outcome.is_steerable and outcome.training.terms
        ]
        for entry, (path, line) in steered_starts(self._project, symptom, trainers).items():
            if (path, line) not in followed and is_wanted(entry):
                self._perform_more([Task("steered", entry.path, self._lines(path), ((entry.names, line),))])
                followed.update(*(outcome.covered for outcome in self.done[-1][1].outcomes.values()))
        # A fault is known to exist, so a forward for which the work ran out is worth the budget of a trainer.
        again = [entry for entry in cut_short if entry.names[-1] == "forward"]
        again = list(filter(is_wanted, again[: limits.FORWARDS_RUN_AGAIN.value]))
        self._perform_more([Task("steered", entry.path, trainers=((entry.names, 0),)) for entry in again])

    def _outcomes(self) -> list[tuple[Entry, Outcome]]:
        return [pair for _, result in self.done for pair in result.outcomes.items()]

    def _fits(self) -> list[Fit]:
        return [f.fit for _, outcome in self._outcomes() for f in outcome.findings if f.fit]

    def _trainers(self) -> list[tuple[str, tuple[Start, ...]]]:
        from ..entrypoints.trainers import training_routines

        return training_routines(self._project)

    def _lines(self, path: str) -> frozenset[int]:
        return frozenset(self._covered.get(path, ()))

    def _perform(self, tasks: list[Task]) -> None:
        results: dict[int, Result] = {}
        for position, result, worker in self._workers.map(Examiner.perform, tasks):
            results[position] = result
            for entry, outcome in result.outcomes.items():
                self._homes[entry] = worker
                for path, line in outcome.covered:
                    self._covered.setdefault(path, set()).add(line)
            self._finished += 1
            self.show_progress()
        self.done += [(task, results[position]) for position, task in enumerate(tasks)]

    def show_progress(self, part: float = 0) -> None:
        """`part` is that of the task under way."""
        if self._progress:
            self._progress(min(self._finished + part, self._total), self._total)

    def ask(self, queries: list[Query]) -> list[tuple[Reply | None, ...]]:
        answers = self._workers.map(Examiner.replies, queries, [self._homes.get(q.entry) for q in queries])
        found: list[tuple[Reply | None, ...]] = [()] * len(queries)
        for position, (replies, crash), _ in answers:
            found[position] = replies
            if crash:
                self.crashes[queries[position].entry.path] = crash
        return found


def _merge(project: Project, stages: _Stages, notes: bool, fails: bool) -> Analysis:
    analysis = Analysis()
    outcomes: dict[Entry, Outcome] = {}
    merged: dict[tuple[str, int, int], Finding] = {}
    note_places: set[Place] = set()
    unexamined: set[Unexamined] = set()
    for task, result in stages.done:
        if result.unparsable:
            analysis.unparsable[task.path] = result.unparsable
        if result.crash:
            analysis.crashes[task.path] = result.crash
        for entry, outcome in result.outcomes.items():
            if entry.is_legacy:
                continue
            analysis.training[entry] = outcome.training
            analysis.candidates += outcome.clues.candidates
            outcomes[entry] = outcome
            if not entry.is_steered:
                note_places |= outcome.note_places
                unexamined.update(outcome.unexamined)
            for finding in outcome.findings:
                if (entry, finding.place) in stages.unwanted and not finding.fit:
                    continue
                if finding.needs_traceback and not (fails or project.symptom):
                    continue
                start = finding.place.path, finding.place.line, finding.place.column
                merged[start] = _graver(merged.get(start), finding)
    ours = [finding for _, finding in sorted(merged.items()) if _concerns(project, finding)]
    if symptom := project.symptom:
        from ..tracebacks.attribution import attribute, attributed

        runs = [(outcome.findings, outcome.clues) for outcome in outcomes.values()]
        attribution = symptom.attribution or attribute(ours, runs)
        attribution = attribution._replace(unrelated=()) if symptom.is_saved else attribution
        steered = _worth_repeating(outcomes, attribution) if symptom.steered is None else symptom.steered
        project.symptom = symptom._replace(attribution=attribution, steered=steered)
        ours, tied = attributed(attribution, ours)
        analysis.candidates += tied
    if any(finding.repairs for finding in ours):
        scripts = ((Entry(task.path), result.script.may_run) for task, result in stages.done)
        idle = {entry: may_run for entry, may_run in scripts if may_run and entry not in outcomes}
        ours = confirmed_everywhere(project, ours, outcomes, idle, stages.ask)
    analysis.crashes |= stages.crashes
    analysis.needless = [finding for finding in ours if finding.rule == "needless-retain-graph"]
    analysis.findings = [finding for finding in ours if notes or finding.severity != "note"]
    if stages.legacy:
        analysis.findings = sorted([*analysis.findings, *stages.legacy], key=lambda finding: finding.place)
    faulty = {finding.place for finding in ours if finding.severity != "note"}
    analysis.note_count = sum(place.path in project.texts for place in note_places - faulty)
    analysis.unexamined = _one_for_each_place(u for u in unexamined if u.place.path in project.texts)
    return analysis


def _worth_repeating(
    outcomes: Mapping[Entry, Outcome], attribution: Attribution
) -> frozenset[tuple[str, tuple[str, ...]]]:
    """The steered entries with a fault that a repair must end, training that it must keep, or a lead."""
    wants_leads = not attribution.culprits
    return frozenset(
        (entry.path, entry.names)
        for entry, one in outcomes.items()
        if entry.is_steered and (one.findings or one.training.terms or (wants_leads and one.clues.candidates))
    )


def _one_for_each_place(unexamined: Iterable[Unexamined]) -> list[Unexamined]:
    by_start: dict[tuple[str, int, int], Unexamined] = {}
    for one in sorted(unexamined):
        by_start.setdefault((one.place.path, one.place.line, one.place.column), one)
    return list(by_start.values())


def _graver(known: Finding | None, finding: Finding) -> Finding:
    """One statement may be reached from several entries."""
    if known is None:
        return finding
    best = min(
        known, finding, key=lambda f: (SEVERITIES.index(f.severity), not f.repairs and f.severity != "note")
    )
    if known.fit or finding.fit:
        best = replace(best, fit=max(filter(None, (known.fit, finding.fit))))
    if "note" in (known.severity, finding.severity):
        return best
    repairs = best.repairs
    if (
        known.repairs
        and finding.repairs
        and best.training_rank is None
        and known.repairs[0] != finding.repairs[0]
    ):
        from ..safety import gate

        if both := gate.joined(known.repairs[0], finding.repairs[0]):
            repairs = tuple(dict.fromkeys((both, *repairs)))
    return replace(best, faults=known.faults | finding.faults, repairs=repairs)


def _concerns(project: Project, finding: Finding) -> bool:
    if finding.severity == "note":
        return finding.place.path in project.texts
    return any(place.path in project.texts for place in (finding.place, *(r.place for r in finding.related)))
