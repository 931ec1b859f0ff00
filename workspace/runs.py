"""What `check` and `apply` do to a workspace, whoever asks: a command, the server or the API."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ..analysis.findings import Finding
from ..analysis.migrate.signs import legacy_signs
from ..analysis.pipeline.analyse import Analysis, analyse
from ..analysis.project.project import Project
from .errors import OUT_OF_MEMORY, Refusal, WriteRefusal, is_out_of_memory
from .files.sources import SourceFile
from .loading import Workspace
from .reports import Change, Location, Repaired, Report, Unexamined

if TYPE_CHECKING:
    from .fixing.repair_loop import Outcome, Preview

Progress = Callable[[float, int], None]


def check(workspace: Workspace, progress: Progress | None = None) -> Report:
    return find(workspace, workspace.project(), progress, confirm=True)[0]


def find(
    workspace: Workspace, project: Project, progress: Progress | None = None, *, confirm: bool = False
) -> tuple[Report, list[Finding]]:
    """The report, and in the same order the findings behind it, which `fix` takes as `only`.

    With `confirm`, the fixes are tried as `apply` would try them. Otherwise some may yet be withdrawn.
    """
    settings = workspace.settings
    analysis = analyse(project, notes=settings.notes, jobs=settings.workers, progress=progress)
    report = _start_report(workspace, analysis)
    findings = [
        finding for finding in analysis.findings if admits(workspace, finding, project, report.skipped)
    ]
    if confirm and any(finding.repairs for finding in findings):
        from .fixing.promises import as_applied

        findings = as_applied(findings, lambda unsafe: _repair(workspace, project, {}, unsafe=unsafe))
    report.findings = [workspace.describe(finding) for finding in findings]
    report.unexamined = _unexamined(workspace, analysis, {})
    if project.symptom:
        from .traceback_report import answer

        findings = answer(report, workspace, project, findings, findings, analysis.candidates, {})
    return report, findings


def fix(
    workspace: Workspace,
    *,
    project: Project | None = None,
    approve: Callable[[Preview], bool] | None = None,
    only: Finding | None = None,
    progress: Progress | None = None,
) -> Report:
    """Work out the repairs; nothing is written. `project` is the workspace's, if that is parsed already.

    Asking for `only` one finding is consent to its fix, even an unsafe one.
    """
    too_deep: dict[str, str] = {}
    unsafe = workspace.settings.unsafe or (only is not None and only.fix == "unsafe")
    project = project or workspace.project()
    outcome = _repair(
        workspace, project, too_deep, unsafe=unsafe, approve=approve, only=only, progress=progress
    )
    report = report_outcome(workspace, outcome)
    report.skipped.update(too_deep)
    return report


def _repair(workspace: Workspace, project: Project, too_deep: dict[str, str], **options: Any) -> Outcome:
    from .fixing.repair_loop import repair

    return repair(
        project,
        wanted=lambda finding, current: admits(workspace, finding, current, too_deep),
        notes=workspace.settings.notes,
        jobs=workspace.settings.workers,
        **options,
    )


def admits(workspace: Workspace, finding: Finding, project: Project, too_deep: dict[str, str]) -> bool:
    """Whether a finding is wanted and its files are within the limits; notes in `too_deep` those beyond.

    Nesting is measured only here and after a failure: for every file it would cost as much as parsing.
    """
    if not workspace.wants(finding, project):
        return False
    paths = {finding.place.path, *(edit.path for repair in finding.repairs for edit in repair.edits)}
    sources = (workspace.sources[path] for path in paths if path in workspace.sources)
    problems = {source.path: source.nesting_problem for source in sources if source.nesting_problem}
    too_deep.update(problems)
    return not problems


def report_outcome(workspace: Workspace, outcome: Outcome) -> Report:
    """Carry the repair loop's texts into the files' bytes. A file that fails stays as it is."""
    report = _start_report(workspace, outcome.left)
    report.migration = outcome.project.migration
    for finding, repair in outcome.repaired:
        paths = frozenset(edit.path for edit in repair.edits)
        words = " ".join([repair.text, *map(str, finding.besides(repair))])
        summary = workspace.name_lines(words, seen_from=finding.place.path)
        report.repaired.append(Repaired(workspace.locate(finding.place), finding.rule, summary, paths))
    if report.migration:
        from .migrating import note_old_step_order

        note_old_step_order(report)
    edited: dict[str, SourceFile] = {}
    failures = {path: "internal error" for path in outcome.changed if path in report.crashes}
    failures |= {path: OUT_OF_MEMORY for path in outcome.changed if report.skipped.get(path) == OUT_OF_MEMORY}
    for path, text in sorted(outcome.changed.items()):
        source = workspace.sources[path]
        try:
            edited[path] = source.edited(text)
            report.changes[path] = Change(path, source.data, edited[path].data)
        except Refusal as refusal:
            failures[path] = str(refusal)
        except MemoryError:
            failures[path] = OUT_OF_MEMORY
        except Exception:
            report.crashes[path], failures[path] = traceback.format_exc(), "internal error"
    report.findings = [workspace.describe(finding, edited) for finding in outcome.left.findings]
    report.unexamined = _unexamined(workspace, outcome.left, edited)
    if outcome.project.symptom:
        from .traceback_report import answer

        left = outcome.left
        answer(report, workspace, outcome.project, outcome.first, left.findings, left.candidates, edited)
    for path, reason in failures.items():
        report.withdraw(path, reason)
    if report.migration:
        from .fixing.pins import move_pins

        move_pins(report, workspace, {path: edited[path] for path in report.changes})
    return report


def write_changes(report: Report) -> None:
    """Write the report's changes, and withdraw from it those that cannot be written."""
    from .files.writing import write_together

    pending = dict(report.changes)
    while pending:
        linked = sorted(report.linked_paths(next(iter(pending))))
        changes = [pending.pop(path) for path in linked if path in pending]
        try:
            write_together({change.path: (change.before, change.after) for change in changes})
        except WriteRefusal as refusal:
            report.withdraw(refusal.path, str(refusal))


def _unexamined(
    workspace: Workspace, analysis: Analysis, edited: Mapping[str, SourceFile]
) -> list[Unexamined]:
    cells = [
        Unexamined(Location(path, cell, line, 1, line, 1), "cell", reason)
        for path, source in workspace.sources.items()
        if path not in analysis.unparsable
        for cell, line, reason in source.unread
    ]
    return cells + [
        Unexamined(
            workspace.locate(one.place, edited.get(one.place.path)),
            one.kind,
            workspace.name_lines(one.reason, edited, one.place.path),
        )
        for one in analysis.unexamined
    ]


def _start_report(workspace: Workspace, analysis: Analysis) -> Report:
    hidden_notes = 0 if workspace.settings.notes or workspace.settings.migrate else analysis.note_count
    report = Report(len(workspace.sources), hidden_notes=hidden_notes, skipped=dict(workspace.skipped))
    if not workspace.settings.migrate:
        report.legacy_signs = legacy_signs(source.text for source in workspace.sources.values())
    for path, error in analysis.unparsable.items():
        if path in workspace.sources:
            from .parse_failures import explain_parse_failure

            report.skipped[path] = explain_parse_failure(workspace.sources[path], error)
            report.file_count -= 1
    for path, trace in analysis.crashes.items():
        source = workspace.source(path)
        if is_out_of_memory(trace):
            report.skipped[path] = OUT_OF_MEMORY
        elif source and source.nesting_problem:
            report.skipped[path] = source.nesting_problem
        else:
            report.crashes[path] = trace
    return report
