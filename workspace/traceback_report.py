"""Answers a traceback: with the findings that fit it best, or else with the lines to look at."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ..analysis import messages
from ..analysis.findings import Candidate, Finding, Line, Place
from ..analysis.project.imports import import_closure, imported_files
from ..analysis.project.project import Project
from ..analysis.project.symptom import Symptom
from ..analysis.tracebacks.candidates import candidates_by_text
from ..analysis.tracebacks.frames import Traceback
from ..analysis.tracebacks.matching import is_match
from .files.paths import display_path, is_package
from .files.sources import SourceFile, is_notebook
from .loading import Workspace
from .reports import Answer, Report
from .tracebacks.locating import names_a_file
from .tracebacks.meanings import meaning_of

MOST_CANDIDATES = 6
# More points than any line gets at which no fault was found.
FITS_THE_MESSAGE = 100


def answer(
    report: Report,
    workspace: Workspace,
    project: Project,
    first: Sequence[Finding],
    left: Sequence[Finding],
    candidates: Iterable[Candidate],
    edited: Mapping[str, SourceFile],
) -> list[Finding]:
    """Words the report's findings anew, and returns them in that order: those that match come first.

    `first` were found before any repair, and `left` and `candidates` in the `project` as it is now.
    """
    symptom = project.symptom
    assert symptom
    best = max((finding.fit.score for finding in first if finding.fit), default=None)
    fitting = [finding for finding in first if finding.fit and finding.fit.score == best]
    matched = [finding for finding in fitting if is_match(finding.fit)]
    faults = {fault for finding in matched for fault in finding.faults}
    # A repair may take a frame's statement away, and then other findings fit better than they did.
    standing = [f for f in left if f.fit and (f in matched or (first is not left and f.faults & faults))]
    # Of twins that fit alike, the one that the frames' own files name is likelier to have run.
    callers = "".join(project.text(path) or "" for path in {mark.path for mark in symptom.failing})
    standing.sort(key=lambda finding: -callers.count(os.path.basename(finding.place.path).partition(".")[0]))
    # Where nothing matches, those that fit the message are the best lead.
    leads = [] if matched else [f for f in left if f.fit and f.fit.score == best]
    others = [finding for finding in left if finding not in standing and finding not in leads]
    report.findings = [
        *(workspace.describe(_as_match(f, symptom), edited)._replace(matches=True) for f in standing),
        *(workspace.describe(finding, edited) for finding in (*leads, *others)),
    ]
    places = {workspace.locate(finding.place) for finding in matched}
    report.repaired = [one._replace(matches=one.location in places) for one in report.repaired]
    unproven = {workspace.locate(finding.place) for finding in fitting}
    if not matched:
        report.repaired = [
            one._replace(summary=f"{one.summary} {_lead(symptom)}") if one.location in unproven else one
            for one in report.repaired
        ]
        by_message = (Candidate(FITS_THE_MESSAGE, finding.place, _lead(symptom)) for finding in leads)
        candidates = [*by_message, *candidates, *candidates_by_text(Traceback(project, symptom))]
    lines = [] if matched else _best(list(candidates), others)
    is_from_cpp = bool(workspace.error and workspace.error.is_from_cpp) and not fitting
    meaning = meaning_of(symptom.message)
    report.traceback = Answer(
        symptom.message.kind,
        bool(matched),
        bool(symptom.failing or symptom.forward),
        meaning.text,
        meaning.rules,
        tuple(
            (workspace.locate(place, edited.get(place.path)), workspace.name_lines(reason, edited))
            for _, place, reason, _ in lines
        ),
        None if is_from_cpp else _trace_command(symptom, project, fitting),
        len(symptom.attribution.unrelated) if symptom.attribution else 0,
        bool(workspace.error and names_a_file(workspace.error)),
        not matched and any(finding.fit and finding.fit.is_possible for finding in fitting),
        bool(fitting) and not matched and unproven <= {one.location for one in report.repaired},
        is_from_cpp=is_from_cpp,
    )
    return [*standing, *leads, *others]


def _lead(symptom: Symptom) -> str:
    lacking = (
        "the log has no frames to show that it ran" if symptom.is_bare else "the frames do not single it out"
    )
    return f"This fault fits the message, but {lacking}."


def _as_match(finding: Finding, symptom: Symptom) -> Finding:
    assert finding.fit
    signs = messages.listed(finding.fit.signs or ["the kind of error, which is all that it tells"])
    severity = "error" if finding.fit.is_convincing else finding.severity
    matched = "the message, which came without frames," if symptom.is_bare else "the traceback"
    matched += " better than any other fault," * (finding.fit.is_possible and finding.fit.is_convincing)
    return replace(
        finding, severity=severity, remarks=(*finding.remarks, f"It matches {matched} in {signs}.")
    )


def _best(candidates: list[Candidate], findings: list[Finding]) -> list[Candidate]:
    by_line: dict[Line, Candidate] = {}
    faulty: set[Place] = {finding.place for finding in findings if finding.severity != "note"}
    for one in sorted(candidates, key=lambda one: (-one.score - 2 * (one.place in faulty), one.place)):
        if one.score > 0:
            by_line.setdefault((one.place.path, one.place.line), one)
    return list(by_line.values())[:MOST_CANDIDATES]


def _trace_command(symptom: Symptom, project: Project, fitting: Sequence[Finding]) -> str | None:
    """None for a notebook, whose user is shown the context manager."""
    framed = {mark.path for mark in (*symptom.failing, *symptom.forward)}
    faulty = {one.place.path for one in fitting if not is_notebook(one.place.path)}
    tops = [mark.path for mark in (*symptom.failing, *symptom.forward) if not mark.names]
    script = next(iter(tops), None) or _training_script(project, framed or faulty)
    if script is None:
        return "inplacefix trace --diff python train.py"
    if is_notebook(script):
        return None
    folder, module = os.path.dirname(script), os.path.basename(script).removesuffix(".py")
    if "\nfrom ." in f"\n{project.text(script)}" and is_package(folder):  # It runs only as a module.
        while is_package(folder):
            folder, package = os.path.split(folder)
            module = f"{package}.{module}"
        move = "" if folder == os.getcwd() else f"cd {shlex.quote(display_path(folder))} && "
        return f"{move}inplacefix trace --diff python -m {shlex.quote(module.removesuffix('.__main__'))}"
    shown = display_path(script)
    return f"inplacefix trace --diff python {shlex.quote('./' * shown.startswith('-') + shown)}"


def _training_script(project: Project, wanted: set[str]) -> str | None:
    """The likeliest to have been run: none imports it, and it leads to these files and to a backward."""
    imported = {file for path in project.texts for file in imported_files(project, path)}

    def likelihood(path: str) -> tuple[int, ...]:
        reached = set(import_closure(project, path))
        name, has_main = os.path.basename(path), "__main__" in project.texts[path]
        trains = any("backward" in project.texts.get(one, "") for one in reached)
        is_start = has_main or path not in imported
        return (
            len(wanted & reached),
            is_start,
            trains,
            "test" not in name,
            has_main,
            "train" in name,
            "main" in name,
        )

    scripts = (path for path in sorted(project.texts) if os.path.basename(path) != "__init__.py")
    best = max(scripts, key=likelihood, default=None)
    # A library has no file that could be run to a backward.
    return (
        best
        if best and any("backward" in text or "__main__" in text for text in project.texts.values())
        else None
    )
