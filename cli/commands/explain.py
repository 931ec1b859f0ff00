"""`inplacefix explain`. The rules' pages are also the text of docs/rules.md."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ...analysis.rules import EVERY_RULE, page_path
from ...workspace.errors import SettingsError
from ...workspace.settings import suggest
from ..output.answers import paragraph, pointer
from ..output.streams import Styled, write_styled, write_text
from .inputs import STDIN

if TYPE_CHECKING:
    from ...workspace.tracebacks.meanings import Meaning

FIND_IT = "To find the line, save the whole traceback and run `inplacefix check --traceback FILE`."
# By how a line of a page starts. Pages have no bullet lists, so only an example's lines start with a sign.
LINE_STYLES = {"#": "bold", "+": "green", "-": "red", "```": "dim"}


def page(rule: str) -> str:
    if rule not in EVERY_RULE:
        raise SettingsError(f"unknown rule `{rule}`; {suggest(rule, EVERY_RULE)}")
    return Path(page_path(rule)).read_text(encoding="utf-8")


def summary(rule: str) -> str:
    """The line below a page's title."""
    return page(rule).splitlines()[2]


def _listing() -> Styled:
    width = max(map(len, EVERY_RULE)) + 2
    for rule in EVERY_RULE:
        yield rule.ljust(width), "bold"
        yield summary(rule) + "\n", ""


def _styled(text: str) -> Styled:
    for line in text.splitlines(keepends=True):
        yield line, next((style for start, style in LINE_STYLES.items() if line.startswith(start)), "")


def run_explain(words: list[str]) -> None:
    subject = " ".join(words)
    if not words:
        write_styled(_listing(), sys.stdout)
    elif subject not in EVERY_RULE and (meaning := _meaning(subject)):
        advice = f"{pointer(meaning.rules)} {FIND_IT}"
        write_text(f"{paragraph(meaning.text)}\n{paragraph(advice)}", sys.stdout)
    else:
        write_styled(_styled(page(subject)), sys.stdout)


def _meaning(subject: str) -> Meaning | None:
    from ...workspace.tracebacks import logs, meanings

    if subject == STDIN:
        return meanings.meaning_of(logs.read_stream(sys.stdin.buffer, "standard input").message)
    if error := logs.error_in(subject):
        return meanings.meaning_of(error.message)
    named = re.search(r"\boutput \d+ of ([\w:]+)", subject, re.IGNORECASE)
    meaning = meanings.meaning_of_node(named[1] if named else subject.strip(" ,.`'\""))
    if meaning is None and len(subject.split()) > 3:
        raise SettingsError(logs.NO_ERROR.format("the text"))
    return meaning
