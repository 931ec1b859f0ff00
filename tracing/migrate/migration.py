"""`trace --fix --legacy`: migrates a program, and lets its runs say what reading cannot. Writes no file."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ...analysis.findings import Finding, Repair
from ...analysis.pipeline.analyse import Analysis
from ...analysis.project.imports import imported_files
from ...analysis.project.observed import Observed
from ...analysis.project.project import Project
from ...analysis.rules import LEGACY_RULES
from ...workspace import runs
from ...workspace.files.paths import project_root
from ...workspace.fixing import repair_loop
from ...workspace.loading import Workspace, load_paths
from ...workspace.reports import Location
from ...workspace.settings import Settings
from ..fixing.repair_loop import RepairLoop
from ..process import Mode, Program, run_program
from ..recording import Recording
from ..report.syntax import as_given
from ..report.user_code import UserCode
from ..runs import TraceReport, home_of, traced_findings, with_cells
from .instrumentation import Instrumentation

MOST_RUNS = 16
# There is no earlier run by which to tell a hang.
MOST_SECONDS = 900


def _start_of(program: Program, project: Project) -> str:
    if program.is_installed:  # A launcher is given the script.
        return next((path for path in map(os.path.realpath, program.arguments) if path in project.texts), "")
    if not program.as_module:
        return os.path.realpath(program.target)
    importer = os.path.join(os.getcwd(), "__main__.py")
    found = (project.find_module(name, importer) for name in (f"{program.target}.__main__", program.target))
    return next(filter(None, found), "")


def _workspace_of(program: Program, settings: Settings) -> Workspace:
    """The program's files and those that share them, as an environment and its callers change together."""
    root = project_root(home_of(program))
    workspace = load_paths([root], settings)
    project = workspace.project()
    imports = {path: set(imported_files(project, path)) for path in project.texts}
    if (start := _start_of(program, project)) in imports:
        chosen: set[str] = set()
        reached = {start}
        while reached != chosen:
            chosen = reached
            linked = (one for one in imports if one in chosen or imports[one] & chosen)
            reached = chosen.union(*({one, *imports[one]} for one in linked))
        workspace.sources = {path: source for path, source in workspace.sources.items() if path in chosen}
        workspace.skipped = {path: why for path, why in workspace.skipped.items() if path in chosen}
    return workspace


class _Migration:
    def __init__(self, program: Program, settings: Settings, notify: Callable[[str], None]) -> None:
        self._program, self._notify = program, notify
        self.workspace = _workspace_of(program, settings)
        self.user_code = UserCode([self.workspace.root], settings.excludes)
        self._original = self.project = self.workspace.project()
        self.repaired: list[tuple[Finding, Repair]] = []
        self.rolled_back: list[tuple[Location, str, str]] = []
        self.evidence: list[str] = []
        self.left = Analysis()
        # The project and the count of repairs before each round that rests on a run.
        self._rounds: list[tuple[Project, int]] = []
        self._runs = 0

    def run(self, texts: Mapping[str, str], mode: Mode = "trace", *, quiet: bool = True) -> Recording:
        self._runs += 1
        run = run_program(
            self._program, mode=mode, measure=True, replacements=texts, quiet=quiet, timeout=MOST_SECONDS
        )
        if run.ending == "interrupted":
            raise KeyboardInterrupt
        return run

    def changed(self) -> dict[str, str]:
        return {path: text for path, text in self.project.texts.items() if text != self._original.texts[path]}

    def repair(self, observed: Observed | None = None) -> bool:
        """Makes the legacy repairs that the rules now call for. Whether there were any."""
        workspace, before = self.workspace, self.project
        # What is remembered was worked out without this run.
        project = Project(before.root, dict(before.texts), before.read)
        project.migration, project.observed = before.migration, observed
        outcome = repair_loop.repair(
            project,
            wanted=lambda finding, now: (
                finding.rule in LEGACY_RULES and runs.admits(workspace, finding, now, {})
            ),
            unsafe=workspace.settings.unsafe,
            jobs=workspace.settings.workers,
        )
        self.left = outcome.left
        if observed and outcome.changed:
            self._rounds.append((before, len(self.repaired)))
        self._keep(outcome.changed, outcome.repaired)
        return bool(outcome.changed)

    def _keep(self, texts: Mapping[str, str], repaired: Sequence[tuple[Finding, Repair]]) -> None:
        self.repaired += [(self._as_given(finding), repair) for finding, repair in repaired]
        self.project = self.project.with_texts(texts)

    def _as_given(self, finding: Finding) -> Finding:
        return as_given(finding, self._original.texts, self.project.texts)

    def learn_from_runs(self) -> None:
        while self._runs < MOST_RUNS:
            self._notify(f"Run {self._runs + 1}: watching the values in legacy code.")
            watch = Instrumentation(self.project)
            run = self.run(watch.texts)
            if not self.repair(watch.observed(run)):
                self._undo_if_at_fault(run)
                return
        self.evidence.append(f"Gave up after {MOST_RUNS} runs.")

    def _undo_if_at_fault(self, run: Recording) -> None:
        """A line that still fails once a run has led to its repair may be given other values later on."""
        frame = self.user_code.nearest(run.raised) if run.ending == "crashed" else None
        if frame is None or frame.path not in self.project.texts:
            return
        line = self.project.texts[frame.path].split("\n")[frame.line - 1].strip()
        for before, count in reversed(self._rounds):
            if line not in map(str.strip, before.texts[frame.path].split("\n")):
                reason = f"the repaired line then failed with {run.detail}"
                locate = self.workspace.locate
                self.rolled_back += [
                    (locate(f.place), self.workspace.name_lines(repair.text), reason)
                    for f, repair in self.repaired[count:]
                ]
                self.project, self.repaired, self._runs = before, self.repaired[:count], MOST_RUNS
                self.repair()
                return

    def fix_faults(self, run: Recording) -> Recording:
        """The in-place faults, as `trace --fix` repairs them, on the texts as they now are."""
        workspace = Workspace(self.workspace.root, replace(self.workspace.settings, migrate=False))
        base = self.changed()
        for path, source in self.workspace.sources.items():
            workspace.sources[path] = source.edited(base[path]) if path in base else source
        fixed = RepairLoop(
            workspace,
            self.user_code,
            run,
            lambda texts, mode: self.run({**base, **texts}, mode),
            self._notify,
        ).run()
        for finding, repair, why in fixed.rolled_back:
            location = self.workspace.locate(self._as_given(finding).place)
            self.rolled_back.append((location, workspace.name_lines(repair.text), why.reason))
        self.evidence += fixed.evidence
        texts = {
            path: text for path, text in fixed.project.texts.items() if text != workspace.sources[path].text
        }
        self._keep(texts, fixed.repaired)
        return fixed.run

    def until_it_trains(self) -> Recording:
        self.repair()
        while True:
            self.learn_from_runs()
            self._notify("Running the migrated program.")
            run, count = self.run(self.changed(), quiet=False), len(self.repaired)
            if run.ending == "no-torch" or (run.broke_off and not run.errors):
                return run
            run = self.fix_faults(run)
            if len(self.repaired) > count:
                self._rounds.clear()
                self.repair()  # The lines of what is left have moved.
            # A fault that ended the run may have hidden more legacy code.
            if not run.broke_off or len(self.repaired) == count or self._runs >= MOST_RUNS:
                return run


def trace_legacy(program: Program, settings: Settings, notify: Callable[[str], None]) -> TraceReport:
    migration = _Migration(with_cells(program, notify), replace(settings, migrate=True), notify)
    workspace = migration.workspace
    try:
        run = migration.until_it_trains()
    except KeyboardInterrupt:
        unchanged = repair_loop.Outcome(workspace.project(), Analysis())
        return TraceReport(
            Recording("interrupted"), runs.report_outcome(workspace, unchanged), interrupted=True
        )
    project = migration.project
    traced = traced_findings(workspace, migration.user_code, project, run)
    left = replace(
        migration.left, findings=sorted([*migration.left.findings, *traced], key=lambda f: f.place)
    )
    report = runs.report_outcome(
        workspace, repair_loop.Outcome(project, left, migration.changed(), migration.repaired)
    )
    if not run.broke_off and run.backwards and not run.errors:
        migration.evidence.append(f"The program now trains (backward passes: {run.backwards}).")
    return TraceReport(run, report, list(dict.fromkeys(migration.evidence)), migration.rolled_back)
