"""Findings as programs read them: one line each, JSON, SARIF 2.1.0 and GitHub's workflow commands."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import pairwise
from typing import Any, TextIO

from ...analysis.messages import Help
from ...analysis.rules import page_path
from ...workspace.files.paths import display_path
from ...workspace.reports import Diagnostic, Location, Report
from .frames import ROLE_LABELS, cell_prefix, frame, position
from .scripts import scripts_as_json
from .streams import printable, width_of, write_styled, write_text


class Format(str, Enum):
    text = "text"
    concise = "concise"
    json = "json"
    sarif = "sarif"
    github = "github"


def print_findings(report: Report, output_format: Format, stream: TextIO, *, absolute: bool = False) -> None:
    """`absolute` is for the paths of the concise format."""
    if output_format is Format.text:
        if report.findings:
            width = width_of(stream)
            findings = _without_repeated_help(report.findings)
            write_styled([piece for finding in findings for piece in frame(finding, width)], stream)
    elif output_format is Format.concise:
        write_text("".join(_concise(finding, absolute) for finding in report.findings), stream)
    elif output_format is Format.github:
        write_text(_github(report), stream)
    else:
        import json

        document = _json(report) if output_format is Format.json else _sarif(report)
        write_text(json.dumps(document, indent=2) + "\n", stream)


def _without_repeated_help(findings: Sequence[Diagnostic]) -> Iterator[Diagnostic]:
    """Several steps before one backward have a finding each, and one fix between them."""
    yield from findings[:1]
    for above, finding in pairwise(findings):
        one, other = (dict(each.related).get("backward") for each in (above, finding))
        has_same_risk = len(finding.help) > 1 and finding.help[1:] == above.help[1:]
        if one and one == other and has_same_risk and finding.help[0].text.endswith(above.help[0].text):
            pointer = Help(finding.help[0].label, "see the finding above, whose fix covers this one too.")
            finding = finding._replace(help=(pointer,))
        yield finding


def version() -> str:
    from importlib import metadata

    return metadata.version("inplacefix")


def _failures(report: Report) -> list[tuple[str, str]]:
    return sorted({**report.skipped, **dict.fromkeys(report.crashes, "internal error")}.items())


def _concise(finding: Diagnostic, absolute: bool) -> str:
    message = printable(finding.message.replace("\n", " "))
    where = position(finding.location, absolute=absolute)
    return f"{where}: {finding.rule} {cell_prefix(finding.location)}{message}\n"


def _json(report: Report) -> dict[str, Any]:
    def place(location: Location) -> dict[str, Any]:
        path = display_path(location.path)
        return {"path": path, "line": location.line, "column": location.column, "cell": location.cell}

    findings = [
        {
            **place(finding.location),
            "end_line": finding.location.end_line,
            "end_column": finding.location.end_column,
            "rule": finding.rule,
            "severity": finding.severity,
            "message": finding.message,
            "fix": finding.fix,
            "related": [{"role": role, **place(location)} for role, location in finding.related],
        }
        for finding in report.findings
    ]
    skipped = [{"path": display_path(path), "reason": reason} for path, reason in _failures(report)]
    unexamined = [
        {**place(one.location), "kind": one.kind, "reason": one.reason} for one in report.unexamined
    ]
    document: dict[str, Any] = {"findings": findings, "skipped": skipped, "unexamined": unexamined}
    if report.migration:
        document |= scripts_as_json(report)
    if answer := report.traceback:
        document["traceback"] = {
            "kind": answer.kind,
            "matches": sum(finding.matches for finding in report.findings),
            "meaning": answer.meaning,
            "candidates": [{**place(location), "reason": reason} for location, reason in answer.candidates],
            "command": answer.command,
        }
    return document


def _in_notebook(location: Location) -> str:
    """SARIF and GitHub know only the lines of the file, so a cell's line goes into the message."""
    return "" if location.cell is None else f"Cell {location.cell}, line {location.line}: "


def _sarif(report: Report) -> dict[str, Any]:
    rules = sorted({finding.rule for finding in report.findings})
    results = [
        {
            "ruleId": finding.rule,
            "ruleIndex": rules.index(finding.rule),
            "level": finding.severity,
            "message": _sarif_message(_in_notebook(finding.location) + finding.message),
            "locations": [_sarif_location(finding.location.path, finding.location)],
            "relatedLocations": [
                {
                    "id": number,
                    "message": _sarif_message(_in_notebook(location) + ROLE_LABELS[role]),
                    **_sarif_location(location.path, location),
                }
                for number, (role, location) in enumerate(finding.related, 1)
            ],
            "properties": {"fix": finding.fix},
        }
        for finding in report.findings
    ]
    notifications = [
        {"level": "error", "message": _sarif_message(reason), "locations": [_sarif_location(path)]}
        for path, reason in _failures(report)
    ]
    driver = {"name": "inplacefix", "version": version(), "rules": list(map(_sarif_rule, rules))}
    run = {
        "tool": {"driver": driver},
        "columnKind": "unicodeCodePoints",
        "invocations": [
            {"executionSuccessful": not notifications, "toolExecutionNotifications": notifications}
        ],
        "results": results,
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _sarif_rule(rule: str) -> dict[str, Any]:
    """GitHub requires all three texts. They come from the rule's page: its summary and its first section."""
    with open(page_path(rule), encoding="utf-8") as file:
        page = file.read()
    _, summary, _, first_paragraph, *_ = page.split("\n\n")
    return {
        "id": rule,
        "shortDescription": _sarif_message(summary),
        "fullDescription": _sarif_message(" ".join(first_paragraph.split())),
        "help": {**_sarif_message(page), "markdown": page},
    }


def _sarif_message(text: str) -> dict[str, str]:
    # Braces are placeholders there, and `[text](target)` is a link, as `self.heads[i](x)` would be.
    text = text.replace("{", "{{").replace("}", "}}")
    if "](" in text:
        text = text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return {"text": text}


def _sarif_location(path: str, location: Location | None = None) -> dict[str, Any]:
    from urllib.parse import quote

    physical: dict[str, Any] = {"artifactLocation": {"uri": quote(os.fsencode(display_path(path)))}}
    if location and location.cell is not None:
        physical["region"] = {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 1}
    elif location:
        physical["region"] = {
            "startLine": location.line,
            "startColumn": location.column,
            "endLine": location.end_line,
            "endColumn": location.end_column,
        }
    return {"physicalLocation": physical}


def _github(report: Report) -> str:
    lines = []
    for finding in report.findings:
        location = finding.location
        properties: dict[str, object] = {"file": display_path(location.path)}
        if location.cell is None:
            properties |= {"line": location.line, "endLine": location.end_line}
            if location.line == location.end_line:  # GitHub takes columns only within one line.
                properties |= {"col": location.column, "endColumn": location.end_column}
        properties["title"] = f"inplacefix ({finding.rule})"
        level = "notice" if finding.severity == "note" else finding.severity
        lines.append(_github_command(level, properties, _in_notebook(location) + finding.message))
    for path, reason in _failures(report):
        lines.append(_github_command("error", {"file": display_path(path), "title": "inplacefix"}, reason))
    return "".join(lines)


def _github_command(level: str, properties: dict[str, object], message: str) -> str:
    def escaped(text: str, special: str) -> str:
        return printable(text.translate({ord(character): f"%{ord(character):02X}" for character in special}))

    listed = ",".join(f"{key}=" + escaped(str(value), "%\r\n:,") for key, value in properties.items())
    return f"::{level} {listed}::" + escaped(message, "%\r\n") + "\n"
