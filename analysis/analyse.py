"""Runs a project's entry points and merges what they find."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from . import entries, garbage
from .entries import Entry
from .findings import Finding, Place
from .project import PARSE_ERRORS, Project
from .workers import TRAINING_WEIGHT, map_in_order

SEVERITIES = ("error", "warning", "note")
STAGES = ("script", "training", "forward")
# The processes of a run share this allowance. A character of source takes some 45 bytes as a tree.
KEPT_CHARACTERS = 10_000_000
# A smaller share would not hold the modules that most files of a library import.
MOST_SHARES = 6

# A function, by file and line.
Site = tuple[str, int]


@dataclass
class Analysis:
    # Sorted by place; notes only where asked for.
    findings: list[Finding] = field(default_factory=list)
    note_count: int = 0
    # Files that ast refused, with its SyntaxError, ValueError, RecursionError or MemoryError.
    unparsable: dict[str, Exception] = field(default_factory=dict)
    # Files on which the analysis itself failed, with the traceback.
    crashes: dict[str, str] = field(default_factory=dict)
    # Which weights learn from which loss: the entry, the weights, the loss. A repair must not change it.
    flows: set[tuple[Entry, str, str]] = field(default_factory=set)
    # The needless-retain-graph notes, asked for or not.
    needless: list[Finding] = field(default_factory=list)


class Task(NamedTuple):
    """The entries of one kind in one file."""

    stage: str
    path: str
    notes: bool
    # The lines of this file's functions that earlier stages have dealt with.
    covered: frozenset[int] = frozenset()
    trainers: tuple[tuple[str, int], ...] = ()


@dataclass
class Result:
    findings: list[Finding] = field(default_factory=list)
    note_places: set[Place] = field(default_factory=set)
    flows: set[tuple[Entry, str, str]] = field(default_factory=set)
    covered: set[Site] = field(default_factory=set)
    # The functions that each entry ran.
    reached: dict[Entry, frozenset[Site]] = field(default_factory=dict)
    files: set[str] = field(default_factory=set)
    may_write: bool = True
    unparsable: Exception | None = None
    crash: str = ""


def analyse(
    project: Project,
    *,
    notes: bool = False,
    jobs: int = 1,
    progress: Callable[[int, int], None] | None = None,
) -> Analysis:
    """`progress` is told how many pieces of work are done, and of how many."""
    with garbage.paused():
        return _merge(project, _run_stages(project, notes, jobs, progress), notes, jobs)


def _run_stages(
    project: Project, notes: bool, jobs: int, progress: Callable[[int, int], None] | None
) -> list[tuple[Task, Result]]:
    paths = sorted(project.texts)
    trainers = entries.training_names(project)
    rare = trainers.keys() - entries.COMMON_NAMES
    training = [
        p for p in paths if entries.has_backward(text := project.texts[p]) or entries.calls_any(text, rare)
    ]
    scripts = [p for p in paths if entries.MAY_ACT.search("\n" + project.texts[p])]
    stages = {
        name: dict.fromkeys(chosen) for name, chosen in zip(STAGES, (scripts, training, paths), strict=True)
    }
    done: list[tuple[Task, Result]] = []
    covered: dict[str, set[int]] = {}
    for stage, chosen in stages.items():
        known = tuple(sorted(trainers.items())) if stage == "training" else ()
        tasks = [Task(stage, path, notes, frozenset(covered.get(path, ())), known) for path in chosen]
        for task, result in zip(tasks, _results(project, tasks, jobs), strict=True):
            done.append((task, result))
            for path, line in result.covered:
                covered.setdefault(path, set()).add(line)
            if not result.may_write:
                del stages["forward"][task.path]  # Another process would have to parse it again.
            if progress:
                progress(len(done), sum(map(len, stages.values())))
    return done


def _results(project: Project, tasks: list[Task], jobs: int) -> Iterable[Result]:
    """A task is run again only if a file that it looked at has changed."""

    def remembered(task: Task) -> Result | None:
        asked, texts, result = project.memo.get(task[:3], (None, {}, None))
        return result if asked == task and all(project.text(p) == t for p, t in texts.items()) else None

    known = [remembered(task) for task in tasks]
    stale = [task for task, result in zip(tasks, known, strict=True) if result is None]
    size = sum(
        len(project.texts[task.path]) * (1 if task.stage == "forward" else TRAINING_WEIGHT) for task in stale
    )
    shares = min(jobs, MOST_SHARES)
    fresh = map_in_order(lambda task: _perform(project, task, shares), stale, jobs, size)
    for task, result in zip(tasks, known, strict=True):
        if result is None:
            result = next(fresh)
            project.memo[task[:3]] = task, {path: project.text(path) for path in result.files}, result
        yield result


def _perform(project: Project, task: Task, shares: int) -> Result:
    result = Result(files={task.path})
    try:
        with garbage.never_scanned():
            source = project.parse(task.path)
    except PARSE_ERRORS as error:
        result.unparsable = error
        return result
    try:
        if task.stage == "script":
            if entries.is_script(project, source, result.files):
                _run(project, Entry(task.path), task.notes, result)
            result.may_write = bool(entries.writing_routines(source))
        else:
            trains = task.stage == "training"
            found = (
                entries.training_routines(source, dict(task.trainers))
                if trains
                else entries.writing_routines(source)
            )
            for names, node in found:
                if node.lineno not in task.covered and (task.path, node.lineno) not in result.covered:
                    _run(project, Entry(task.path, names, trains), task.notes, result)
    except Exception:
        result.crash = traceback.format_exc()
    if (task.stage == "forward" or not result.may_write) and not result.reached:
        project.forget_unless_needed(task.path)
    project.forget_trees(KEPT_CHARACTERS // shares)
    return result


def _run(project: Project, entry: Entry, notes: bool, result: Result) -> None:
    # The engine is loaded only once a file gives it something to do.
    from .driver import run_entry
    from .rules.diagnosis import Diagnosis

    for quick in (bool(entry.names), False):
        record, cut_short = run_entry(project, project.parse(entry.path), entry, quick)
        diagnosis = Diagnosis(record, notes)
        garbage.count(record.end)
        if not (cut_short and diagnosis.findings):
            break
    result.findings += diagnosis.findings
    result.note_places |= diagnosis.note_places
    result.flows |= {(entry, *flow) for flow in diagnosis.study.passes.flows()}
    judged = any(backward.roots for backward in record.backwards) or bool(entry.names)
    result.covered |= {site for site, recording in record.entered.items() if judged or not recording}
    result.reached[entry] = frozenset(record.entered)
    result.files |= record.files


def _merge(project: Project, done: list[tuple[Task, Result]], notes: bool, jobs: int) -> Analysis:
    analysis = Analysis()
    reached: dict[Entry, frozenset[Site]] = {}
    merged: dict[tuple[str, int, int], Finding] = {}
    note_places: set[Place] = set()
    for task, result in done:
        if result.unparsable:
            analysis.unparsable[task.path] = result.unparsable
        if result.crash:
            analysis.crashes[task.path] = result.crash
        analysis.flows |= result.flows
        reached |= result.reached
        note_places |= result.note_places
        for finding in result.findings:
            start = finding.place.path, finding.place.line, finding.place.column
            merged[start] = _graver(merged.get(start), finding)
    ours = [finding for _, finding in sorted(merged.items()) if _concerns(project, finding)]
    if any(finding.repairs for finding in ours):
        from .other_callers import confirmed_everywhere

        ours = confirmed_everywhere(project, ours, reached, jobs)
    analysis.needless = [finding for finding in ours if finding.rule == "needless-retain-graph"]
    analysis.findings = [finding for finding in ours if notes or finding.severity != "note"]
    faulty = {finding.place for finding in ours if finding.severity != "note"}
    analysis.note_count = sum(place.path in project.texts for place in note_places - faulty)
    return analysis


def _graver(known: Finding | None, finding: Finding) -> Finding:
    """One statement may be reached from several entries."""
    if known is None:
        return finding
    best = min(
        known, finding, key=lambda f: (SEVERITIES.index(f.severity), not f.repairs and f.severity != "note")
    )
    if "note" in (known.severity, finding.severity):
        return best
    return replace(best, faults=known.faults | finding.faults)


def _concerns(project: Project, finding: Finding) -> bool:
    if finding.severity == "note":
        return finding.place.path in project.texts
    return any(place.path in project.texts for place in (finding.place, *(r.place for r in finding.related)))
