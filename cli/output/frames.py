"""Findings and patches as people read them."""

from __future__ import annotations

import textwrap
import unicodedata

from ...workspace.files.paths import display_path
from ...workspace.reports import Diagnostic, Location
from .streams import Styled, printable

ROLE_LABELS = {
    "saved": "saved here",
    "written": "overwritten here",
    "backward": "needed by this backward",
    "used": "used here afterwards",
}
_SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
_PATCH_STYLES = (("--- ", "bold"), ("+++ ", "bold"), ("@@", "cyan"), ("-", "red"), ("+", "green"))
MESSAGE_WIDTH = 100
_CODE_WIDTH = 160


def position(location: Location, *, absolute: bool = False) -> str:
    path = location.path if absolute else display_path(location.path)
    return f"{printable(path)}:{location.line}:{location.column}"


def cell_prefix(location: Location) -> str:
    return "" if location.cell is None else f"(cell {location.cell}) "


def frame(finding: Diagnostic) -> Styled:
    """The heading, the lines that tell the story in order, and the message."""
    location, style = finding.location, _SEVERITY_STYLES[finding.severity]
    yield f"{position(location)}: {cell_prefix(location)}", "bold"
    yield f"{finding.severity}[{finding.rule}]", style
    yield "\n", ""
    own_roles = ", ".join(ROLE_LABELS[role] for role, other in finding.related if other == location)
    marks = [(location, "^", own_roles, style)]
    marks += [(other, "-", ROLE_LABELS[role], "blue") for role, other in finding.related if other != location]
    marks.sort(key=lambda mark: (mark[0].path != location.path, mark[0].path, mark[0].cell, mark[0].line))
    width = max(len(str(mark[0].line)) for mark in marks) + 2
    section, line = (location.path, location.cell), None
    for place, sign, label, mark_style in marks:
        if (place.path, place.cell) != section:
            section, line = (place.path, place.cell), None
            yield f"{'':{width}}--> {position(place)} {cell_prefix(place)}".rstrip() + "\n", "dim"
        code, start, length = _excerpt(place)
        if place.line != line:
            line = place.line
            yield f"{line:>{width}} | ", "dim"
            yield code + "\n", ""
        yield f"{'':{width}} | ", "dim"
        yield f"{' ' * start}{sign * length} {label}".rstrip() + "\n", mark_style
    for paragraph in finding.message.split("\n"):
        lines = textwrap.wrap(
            printable(paragraph), MESSAGE_WIDTH, break_long_words=False, break_on_hyphens=False
        )
        yield "".join(f"  {text}\n" for text in lines), ""
    yield "\n", ""


def coloured_patch(patch: bytes) -> Styled:
    for line in patch.decode("utf-8", "backslashreplace").split("\n")[:-1]:
        style = next((style for start, style in _PATCH_STYLES if line.startswith(start)), "")
        yield printable(line.removesuffix("\r")), style
        yield "\n", ""


def _excerpt(place: Location) -> tuple[str, int, int]:
    """The line as shown, with the start and the length of the place in it, in terminal cells."""
    start = max(place.column - 1, 0)
    stop = place.end_column - 1 if place.end_line == place.line and place.end_column > place.column else None
    first = max(start - _CODE_WIDTH // 2, 0) if len(place.code) > _CODE_WIDTH else 0
    code = place.code[: first + _CODE_WIDTH]
    before, marked, whole = (
        printable(part.replace("\t", "    ")) for part in (code[first:start], code[start:stop], code[first:])
    )
    lead, trail = "..." * (first > 0), "..." * (code != place.code)
    return lead + whole + trail, len(lead) + _cells(before), max(_cells(marked), 1)


def _cells(text: str) -> int:
    visible = (character for character in text if not unicodedata.combining(character))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in visible)
