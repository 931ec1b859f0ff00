"""Runs entries, or recalls what they gave. Each process of an analysis has one examiner."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..entrypoints import entries
from ..entrypoints.coverage import claims_of, code_at, code_run_by
from ..entrypoints.entries import Entry, Start
from ..entrypoints.scripts import Script, as_script
from ..findings import Claim, Clues, Finding, Line, LineRange, Place, Sighting, Training, Unexamined
from ..project.cache import Question
from ..project.project import PARSE_ERRORS, Project
from . import garbage

if TYPE_CHECKING:
    from ..record.record import Record
    from ..record.study import Study

# The processes of an analysis share these allowances. A character of source takes some 45 bytes as a tree,
# and an event of a record some 400.
KEPT_CHARACTERS = 5_000_000
KEPT_EVENTS = 600_000
# A smaller share would not hold the modules that most files of a library import.
MOST_SHARES = 8

NO_SCRIPT = Script(False)
NO_CLUES = Clues()

# The reason of an objection, and whether its harm was seen.
Reply = tuple[str, bool]


class Query(NamedTuple):
    entry: Entry
    claims: tuple[Claim, ...]
    # Lines of claims that its first run passed over, and that another must follow at every call.
    watched: frozenset[Line] = frozenset()


class Task(NamedTuple):
    """The entries of one kind in one file."""

    stage: Literal[
        "script", "writing script", "training", "rest", "caller", "steered", "legacy script", "legacy rest"
    ]
    path: str
    # The lines of this file's functions that earlier stages have dealt with.
    covered: frozenset[int] = frozenset()
    trainers: tuple[Start, ...] = ()
    # The script stage has looked at this file.
    was_tried_as_script: bool = False


class Outcome(NamedTuple):
    """What one entry gave."""

    findings: tuple[Finding, ...]
    note_places: frozenset[Place]
    training: Training
    unexamined: tuple[Unexamined, ...]
    # The functions that it ran, and those of them that need no entry of their own.
    reached: frozenset[Line]
    covered: frozenset[Line]
    # Code that it may have run without a record of it.
    passed_over: frozenset[LineRange]
    # Likewise the code that built graphs in summarised calls, which matters only to a cut in the graph.
    summarised: frozenset[LineRange]
    # For a traceback: what the run says about it, and whether its frames told the run anything.
    clues: Clues = NO_CLUES
    was_steered: bool = False
    # For `migrate`: what it saw at the sites of the legacy rules, and the functions that it did not finish.
    sightings: tuple[Sighting, ...] = ()
    unfinished: frozenset[Line] = frozenset()
    # The places of the findings that stand only if a caller wants a gradient.
    presumed: frozenset[Place] = frozenset()
    # It trains, and a steered run of it could tell more about the traceback.
    is_steerable: bool = False
    # The covered functions that need an entry after all, if some run trains a network that it cannot see.
    unjudged: frozenset[Line] = frozenset()
    loses_a_network: bool = False


class Result(NamedTuple):
    outcomes: dict[Entry, Outcome]
    unparsable: Exception | None = None
    crash: str = ""
    script: Script = NO_SCRIPT


class _Kept(NamedTuple):
    """A finished run, as long as memory allows, and its replies to claims."""

    study: Study | None
    questions: set[Question]
    replies: dict[Claim, Reply | None]


class Examiner:
    def __init__(self, project: Project, notes: bool, jobs: int) -> None:
        self.project, self._notes, self._jobs = project, notes, jobs
        # Told of the way through a long run, in the process that shows progress.
        self.progress: Callable[[float], None] | None = None
        self._shares = 1
        self._kept: dict[Entry, _Kept] = {}
        self._holding: list[Entry] = []
        self._claims: dict[Line, set[Claim]] = {}
        self._is_short_of_memory = False
        if garbage.unswept() > KEPT_EVENTS // 2:
            garbage.sweep()

    def prepare_to_fork(self) -> None:
        """The records made so far stay: a worker would have to copy their pages in order to free them."""
        self._shares = min(2 * self._jobs, MOST_SHARES)  # This process keeps half.
        self._holding, self.progress = [], None
        self.project.forget_trees(KEPT_CHARACTERS // self._shares)

    def perform(self, task: Task) -> Result:
        project, outcomes = self.project, dict[Entry, Outcome]()
        try:
            writers = project.remembered(
                ("writers", task.path), tuple[Start, ...], lambda: self._writers(task)
            )
        except _Unparsable as refusal:
            return Result(outcomes, unparsable=refusal.args[0])
        except Exception:
            return Result(outcomes, crash=traceback.format_exc())
        try:
            script = self._examine_file(task, writers, outcomes)
        except Exception:
            return Result(outcomes, crash=traceback.format_exc())
        finally:
            if not outcomes and (task.stage == "rest" or not writers):
                project.forget_unless_needed(task.path)
            project.forget_trees(KEPT_CHARACTERS // self._shares)
        return Result(outcomes, script=script)

    def _writers(self, task: Task) -> tuple[Start, ...]:
        if self._is_short_of_memory and task.stage == "rest" and garbage.unswept():
            self._free_records()
        try:
            source = self.project.parse(task.path)
        except PARSE_ERRORS as error:
            raise _Unparsable(error) from error
        return tuple(routine.start for routine in entries.writing_routines(source))

    def _examine_file(self, task: Task, writers: tuple[Start, ...], outcomes: dict[Entry, Outcome]) -> Script:
        project, path = self.project, task.path
        covered = {(path, line) for line in task.covered}

        def examine(entry: Entry) -> None:
            outcomes[entry] = project.remembered((entry, self._notes), Outcome, lambda: self._run(entry))
            covered.update(outcomes[entry].covered)

        if task.stage == "caller":
            ((names, _),) = task.trainers
            examine(Entry(path, names, trains=not names))
            return NO_SCRIPT
        if task.stage == "steered":
            ((names, line),) = task.trainers
            examine(steered := Entry(path, names, is_steered=True))
            if line in task.covered and not outcomes[steered].was_steered:
                del outcomes[steered]  # Another entry has seen the same, with the real arguments.
            return NO_SCRIPT
        if task.stage in ("legacy script", "legacy rest"):
            for names, line in task.trainers:
                if (path, line) not in covered:
                    examine(entry := Entry(path, names, is_legacy=True))
                    covered.update(outcomes[entry].reached - outcomes[entry].unfinished)
            return NO_SCRIPT
        script = Script(task.stage == "writing script")
        if task.stage in ("script", "rest") and not task.was_tried_as_script:
            script = project.remembered(("script", path), Script, lambda: as_script(project, path))
        if script.is_entry:
            examine(Entry(path))
        for names, line in writers if task.stage == "rest" else task.trainers:
            if (path, line) not in covered:
                examine(Entry(path, names, trains=task.stage == "training"))
        return script

    def _run(self, entry: Entry) -> Outcome:
        if entry.is_legacy:
            return self._run_for_legacy_rules(entry)
        # The engine is loaded only once a file gives it something to do.
        from ..record.training import training_of
        from ..rules.diagnosis import Diagnosis
        from .unexamined import unexamined
        from .unjudged import loses_a_network, unjudged_forwards

        with self.project.watching() as questions:
            for quick in (not entry.trains, False):
                record, cut_short = self._record(entry, quick)
                diagnosis = Diagnosis(record, self._notes)
                if not (cut_short and diagnosis.findings):
                    break
            watched: set[Line] = set()
            while cuts := _cuts_in_summaries(record, diagnosis.findings) - watched:
                watched |= cuts
                record, cut_short = self._record(entry, False, watched)
                diagnosis = Diagnosis(record, self._notes)
            study, findings, clues = diagnosis.study, diagnosis.findings, NO_CLUES
            steerable = False
            if symptom := self.project.symptom:
                from ..tracebacks.matching import match_findings
                from ..tracebacks.steering import is_steerable

                findings, clues = match_findings(study, findings, symptom, entry.is_steered)
                steerable = bool(study.passes.real) and not entry.is_steered and is_steerable(record, symptom)
            seen = self._sightings(study)
        for claim in claims_of(findings):
            self._claims.setdefault(code_at(self.project, claim), set()).add(claim)
        if not cut_short:
            self._kept[entry] = _Kept(study, questions, {})
            self._holding.append(entry)
        judged = any(backward.roots for backward in record.backwards) or bool(entry.names)
        return Outcome(
            tuple(findings),
            frozenset(diagnosis.note_places),
            training_of(study, findings),
            tuple(sorted({*unexamined(study), *diagnosis.unexamined})),
            frozenset(record.entered),
            frozenset(site for site, recording in record.entered.items() if judged or not recording)
            - record.unfinished,
            frozenset(lines for code in {gap.passed_over for gap in record.gaps} for lines in code),
            frozenset(_summarised(record)),
            clues,
            "steered" in record.traits,
            seen,
            frozenset(record.unfinished if self.project.migration else ()),
            frozenset(diagnosis.presumed),
            steerable,
            unjudged_forwards(study),
            loses_a_network(study),
        )

    def _run_for_legacy_rules(self, entry: Entry) -> Outcome:
        """No other rule is asked, so that `migrate` finds the same in-place faults as `apply`."""
        from ..record.study import Study

        record = self._record(entry, False)[0]
        seen, nothing = self._sightings(Study(record)), frozenset[Any]()
        reached, unfinished = frozenset(record.entered), frozenset(record.unfinished)
        return Outcome(
            (), nothing, Training(), (), reached, nothing, nothing, nothing, NO_CLUES, False, seen, unfinished
        )

    def _sightings(self, study: Study) -> tuple[Sighting, ...]:
        if not self.project.migration:
            return ()
        from ..migrate.rules.sightings import sightings

        return tuple(sightings(study))

    def _record(self, entry: Entry, quick: bool, watched: Collection[Line] = ()) -> tuple[Record, bool]:
        from ..entrypoints.driver import PLAIN, run_entry

        if garbage.unswept() > KEPT_EVENTS // self._shares:
            self._free_records()
        if entry.is_steered:
            from ..tracebacks.steering import run_steered

            record, cut_short = run_steered(self.project, entry, watched), False
        else:
            config = replace(PLAIN, is_quick=quick, watched=watched, progress=self.progress)
            if self.project.migration:
                from ..migrate.facts.observer import FactObserver

                config = replace(config, observer=FactObserver)
            record, cut_short = run_entry(self.project, entry, config)
        garbage.count(record.size_at(record.end))
        return record, cut_short

    def _free_records(self) -> None:
        """Each first replies to the claims known so far, which are most of those that it will be asked."""
        while self._holding:
            entry = self._holding.pop()
            self._reply_early(entry)
            self._kept[entry] = self._kept[entry]._replace(study=None)
        self._is_short_of_memory = True
        garbage.sweep()

    def _reply_early(self, entry: Entry) -> None:
        study = self._kept[entry].study
        assert study
        claims = [
            claim for code in code_run_by(entry, study.record.entered) for claim in self._claims.get(code, ())
        ]
        self._reply(self._kept[entry], claims)

    def replies(self, query: Query) -> tuple[tuple[Reply | None, ...], str]:
        """What a full run of the entry says to each claim, and the traceback if that run fails."""
        entry, claims, watched = query

        def compute() -> tuple[Reply | None, ...]:
            kept = self._kept.get(entry)
            if watched or kept is None or not (kept.study or kept.replies.keys() >= set(claims)):
                from ..record.study import Study

                kept = _Kept(Study(self._record(entry, False, watched)[0]), set(), {})
            self._reply(kept, [claim for claim in claims if claim not in kept.replies])
            self.project.rests_on(kept.questions)
            return tuple(kept.replies[claim] for claim in claims)

        key = entry, claims, tuple(sorted(watched))
        try:
            return self.project.remembered(key, tuple[Reply | None, ...], compute), ""
        except Exception:
            return (
                ("another caller of this code could not be checked, and may rely on it as it is", False),
            ) * len(claims), traceback.format_exc()

    def _reply(self, kept: _Kept, claims: list[Claim]) -> None:
        if not (claims and kept.study):
            return
        from ..safety.evidence import RecordEvidence

        evidence = RecordEvidence(kept.study)
        with self.project.watching() as questions:
            for claim in claims:
                objection = evidence.reply(claim)
                kept.replies[claim] = objection and (objection.reason, objection.is_seen)
        kept.questions.update(questions)


def _summarised(record: Record) -> set[LineRange]:
    return {stretch for code in {gap.summarised for gap in record.gaps} for stretch in code}


def _cuts_in_summaries(record: Record, findings: list[Finding]) -> set[Line]:
    """The lines at which a repair of training would change calls that the record has only in summary."""
    repairs = (
        repair for finding in findings if finding.training_rank is not None for repair in finding.repairs
    )
    lines = {(edit.path, edit.span.line) for repair in repairs for edit in repair.edits}
    code = _summarised(record) if lines else ()
    return {line for line in lines if any(stretch.holds(*line) for stretch in code)}


class _Unparsable(Exception):
    """Holds what the parser raised."""
