"""What `trace` and `trace --fix` do, from the program to a report. No file is written here."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..analysis.findings import Finding, Repair
from ..analysis.pipeline.analyse import Analysis, analyse
from ..analysis.project.project import Project
from ..workspace import runs
from ..workspace.errors import Refusal, SettingsError
from ..workspace.files.paths import is_below, project_root
from ..workspace.files.sources import is_notebook
from ..workspace.fixing.repair_loop import Outcome
from ..workspace.loading import Workspace, read_source
from ..workspace.reports import Location, Report
from ..workspace.settings import Settings
from .process import Help, Program, run_program
from .recording import Recording
from .report.findings import Narrator, merge
from .report.syntax import Files
from .report.user_code import Origins

# A trial that takes this many times the first run, and a minute more, is taken to hang.
_PATIENCE = 10


@dataclass
class TraceReport:
    # The program's first run.
    run: Recording
    report: Report
    evidence: list[str] = field(default_factory=list)
    # The finding's place, the repair and the reason.
    rolled_back: list[tuple[Location, str, str]] = field(default_factory=list)
    interrupted: bool = False
    # How the repaired program fails, for another reason than an in-place write.
    later_failure: str = ""


def home_of(program: Program) -> str:
    """The folder from which the user's project, and its settings, are looked for."""
    if program.as_module or program.is_installed:
        return os.getcwd()
    if not os.path.isfile(program.target):
        problem = "is a folder; name a script in it" if os.path.isdir(program.target) else "no such file"
        raise SettingsError(f"{program.target}: {problem}")
    return os.path.dirname(os.path.realpath(program.target))


def with_cells(program: Program, tell: Callable[[str], None]) -> Program:
    if program.as_module or not is_notebook(program.target):
        return program
    path = os.path.realpath(program.target)
    try:
        text = read_source(path).text
    except Refusal as refusal:
        raise SettingsError(f"{program.target}: {refusal}") from None
    if "# notebook magic" in text:
        tell("The notebook's magics and shell lines are not run.")
    return replace(program, texts={path: text})


def trace_program(
    program: Program, settings: Settings, *, fix: bool, tell: Callable[[str], None]
) -> TraceReport:
    """`tell` hears of each further run of the program."""
    program = with_cells(program, tell)
    started = time.monotonic()
    run = run_program(program, evidence=fix)
    run.files += program.texts
    timeout = 60 + _PATIENCE * (time.monotonic() - started)

    def rerun(overlay: Mapping[str, str], help: Help) -> Recording:
        return run_program(program, help=help, evidence=True, overlay=overlay, quiet=True, timeout=timeout)

    workspace, origins = load_participants(run, home_of(program), settings, always=fix)
    if not fix or run.ending in ("no-torch", "interrupted"):
        report = _report(workspace, origins, workspace.project(), run)
        return TraceReport(run, report, interrupted=run.ending == "interrupted")
    from .fixing.repair_loop import Mender

    mender, interrupted = Mender(workspace, origins, run, rerun, tell), False
    try:
        mended = mender.mend()
    except KeyboardInterrupt:
        mended, interrupted = mender.roll_back("interrupted before it was proved"), True
    report = _report(workspace, origins, mended.project, mended.run, mended.repaired)
    rolled_back = [
        (workspace.locate(one.place), workspace.name_lines(repair.text), why.reason)
        for one, repair, why in mended.rolled_back
    ]
    failure = mended.run.detail if mended.run.broke_off and not run.broke_off else ""
    return TraceReport(run, report, mended.evidence, list(dict.fromkeys(rolled_back)), interrupted, failure)


def load_participants(
    run: Recording, home: str, settings: Settings, *, always: bool = False
) -> tuple[Workspace, Origins]:
    """The user's own files that took part in the run: the only ones that a repair may touch."""
    root, working = project_root(home), os.path.realpath(os.curdir)
    roots = [root, working] if is_below(home, working) and os.path.dirname(working) != working else [root]
    workspace, origins = Workspace(root, settings), Origins(roots, settings.excludes)
    if run.faults or always:
        stacks = (stack for one in run.faults for stack in (one.saved, one.written, one.backward, one.flag))
        paths = {frame.path for stack in stacks for frame in stack}
        paths.update(os.path.realpath(path) for path in run.files if path.endswith((".py", ".ipynb")))
        for path in sorted(paths):
            if origins.owns(path) and os.path.isfile(path):
                workspace.add(path)
    return workspace, origins


def traced_findings(
    workspace: Workspace, origins: Origins, project: Project, run: Recording
) -> list[Finding]:
    def read(path: str) -> str | None:
        source = workspace.source(path)
        return project.texts.get(path) or (source.text if source else None)

    # The run's own findings stand even if a file is beyond the static analysis.
    static = analyse(project).findings if run.errors else []
    findings = merge(Narrator(Files(read), origins), run.faults, static)
    return [finding for finding in findings if workspace.wants(finding, project)]


def _report(
    workspace: Workspace,
    origins: Origins,
    project: Project,
    run: Recording,
    repaired: Sequence[tuple[Finding, Repair]] = (),
) -> Report:
    left = Analysis(traced_findings(workspace, origins, project, run))
    changed = {path: text for path, text in project.texts.items() if text != workspace.sources[path].text}
    return runs.report_outcome(workspace, Outcome(project, left, changed, list(repaired)))
