"""Findings and repairs in the terms of the Language Server Protocol."""

from __future__ import annotations

import re
from collections.abc import Callable

from lsprotocol import types

from ...workspace.files.lines import changed_blocks
from ...workspace.reports import Diagnostic, Location
from ..output.frames import ROLE_LABELS

# The length of a text in the units that the client counts columns in: UTF-16 unless agreed otherwise.
Measure = Callable[[str], int]

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}


def diagnostic(finding: Diagnostic, measure: Measure, uri_of: Callable[[str], str]) -> types.Diagnostic:
    return types.Diagnostic(
        range=_range(finding.location, measure),
        message=finding.message,
        severity=_SEVERITIES[finding.severity],
        code=finding.rule,
        source="inplacefix",
        related_information=[
            types.DiagnosticRelatedInformation(
                types.Location(uri_of(location.path), _range(location, measure)), ROLE_LABELS[role]
            )
            for role, location in finding.related
            if location != finding.location
        ],
    )


def text_edits(before: str, after: str, measure: Measure) -> list[types.TextEdit]:
    """Whole lines, and only those that change, so that the cursor and marks stay."""
    old, new = (re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text) for text in (before, after))

    def start_of(line: int) -> types.Position:
        if old and line == len(old) and not before.endswith(("\r", "\n")):
            return types.Position(line - 1, measure(old[-1]))
        return types.Position(line, 0)

    return [
        types.TextEdit(types.Range(start_of(gone.start), start_of(gone.stop)), "".join(new[i] for i in come))
        for gone, come in changed_blocks(old, new)
    ]


def _range(location: Location, measure: Measure) -> types.Range:
    return types.Range(
        types.Position(location.line - 1, measure(location.code[: max(location.column - 1, 0)])),
        types.Position(location.end_line - 1, measure(location.end_code[: max(location.end_column - 1, 0)])),
    )
