"""Puts the fields of findings and repairs into words. Nothing reads these words again.

What a line is called is known only at the end: a notebook counts by cell, and a repair moves lines. So a text
holds a placeholder for each line that it refers to, which `name_lines` fills in.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Literal

# Why a finding has no repair. "write": no rewrite of the write is right. "intent": what the write is for is
# unclear. "manual": only the user can make it. "dropped": it would harm other code, or edit a file that was
# not given. "withdrawn": the program failed a check with it. "obstacle": anything else.
Withheld = Literal["obstacle", "write", "intent", "manual", "dropped", "withdrawn"]

_ADVICE: dict[Withheld, str] = {
    "obstacle": "Not repaired, since {reason}. {remedy}",
    "write": "Not rewritten: {reason}. {remedy}",
    "intent": "Not rewritten, since {reason}. {remedy}",
    "manual": "Not repaired: {remedy}",
    "dropped": "Not repaired, since {reason}: {repair}",
    "withdrawn": "Not repaired: a rewrite was tried, but {reason}. It was to {repair}",
}
_PLACEHOLDER = re.compile("\0([0-9]+) ([^\0]*)\0")


def line(path: str, number: int) -> str:
    """The placeholder for a line. Neither a path nor source code can hold its delimiter."""
    return f"\0{number} {path}\0"


def name_lines(text: str, name: Callable[[str, int], str] = lambda path, number: f"line {number}") -> str:
    return _PLACEHOLDER.sub(lambda found: name(found[2], int(found[1])), text)


def repair(summary: str, doubt: str | None) -> str:
    return summary if doubt is None else f"{summary} It is unsafe since {doubt}."


def repairs(texts: Iterable[str]) -> str:
    return " Also ".join(dict.fromkeys(texts))


def fix(repair: str, is_safe: bool) -> str:
    return f"{'Fix' if is_safe else 'Unsafe fix'}: {repair}"


def advice(kind: Withheld, reason: str, remedy: str, repair: str) -> str:
    if kind == "obstacle" and not reason:
        return remedy
    return _ADVICE[kind].format(reason=reason, remedy=remedy, repair=repair).strip()


def listed(items: Iterable[str]) -> str:
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last
