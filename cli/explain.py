"""`inplacefix explain`. The rules' pages are also the text of docs/rules.md."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from ..analysis.rules import RULES, page_path
from ..workspace.errors import SettingsError
from ..workspace.settings import suggest
from .guard import guarded
from .streams import Styled, write_styled

# By how a line of a page starts. Pages have no bullet lists, so only an example's lines start with a sign.
LINE_STYLES = {"#": "bold", "+": "green", "-": "red", "```": "dim"}


def page(rule: str) -> str:
    if rule not in RULES:
        raise SettingsError(f"unknown rule `{rule}`; {suggest(rule, RULES)}")
    return Path(page_path(rule)).read_text(encoding="utf-8")


def summary(rule: str) -> str:
    """The line below a page's title."""
    return page(rule).splitlines()[2]


def _listing() -> Styled:
    width = max(map(len, RULES)) + 2
    for rule in RULES:
        yield rule.ljust(width), "bold"
        yield summary(rule) + "\n", ""


def _styled(text: str) -> Styled:
    for line in text.splitlines(keepends=True):
        yield line, next((style for start, style in LINE_STYLES.items() if line.startswith(start)), "")


def explain(
    rule: Annotated[
        str | None, typer.Argument(metavar="[RULE]", help="A rule, as a finding names it.")
    ] = None,
) -> None:
    """Explain a rule and its repair, or list the rules."""
    with guarded("the rule pages"):
        write_styled(_listing() if rule is None else _styled(page(rule)), sys.stdout)
