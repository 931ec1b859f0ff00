"""Puts the fields of findings and repairs into words. Nothing reads these words again.

What a line is called is known only at the end: a notebook counts by cell, and a repair moves lines. So a text
holds a placeholder for each line that it refers to, which `name_lines` fills in.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

# Why a finding has no repair. "dropped": it would harm other code, or edit a file that was not given.
# "withdrawn": the program failed a check with it. "obstacle": anything else.
Withheld = Literal["obstacle", "dropped", "withdrawn"]
# What can release an unsafe repair, besides the user's word.
Proof = Literal["traceback", "run"]
# How inplacefix was run, which decides what is left to try. "traceback" is `check` or `apply` with one.
Invocation = Literal["apply", "migrate", "traceback", "trace", "trace --fix"]


class Help(NamedTuple):
    """A line below a finding, such as "Fix: set `inplace=False`."""

    label: str
    text: str

    def __str__(self) -> str:
        return f"{self.label}: {self.text}"


_UNTRIED: dict[Invocation, tuple[Proof, ...]] = {
    "apply": ("traceback", "run"),
    "migrate": ("traceback", "run"),
    "traceback": ("run",),
    "trace": ("run",),
    "trace --fix": (),
}
_COMMANDS = {"traceback": "apply", "trace": "trace --fix"}
_TRACE = "put `inplacefix trace --diff` before your training command"
_TO_PROVE: dict[Proof, str] = {
    "traceback": "if you get the error, give it to `inplacefix apply --traceback FILE`",
    "run": f"{_TRACE} to test it on a run",
}
_PLACEHOLDER = re.compile("\0([0-9]+)([ :])([^\0]*)\0")


def line(path: str, number: int) -> str:
    """The placeholder for a line. Neither a path nor source code can hold its delimiter."""
    return f"\0{number} {path}\0"


def line_of_file(path: str, number: int) -> str:
    """The same, for a text that does not know in which file it will be shown."""
    return f"\0{number}:{path}\0"


def name_lines(
    text: str, name: Callable[[str, int], str] = lambda path, number: f"line {number}", seen_from: str = ""
) -> str:
    def named(found: re.Match[str]) -> str:
        number, mark, path = found.groups()
        file = f" of {os.path.basename(path)}" if mark == ":" and path != seen_from else ""
        return name(path, int(number)) + file

    return _PLACEHOLDER.sub(named, text)


def renumber(text: str, moved: Callable[[str, int], int]) -> str:
    return _PLACEHOLDER.sub(lambda found: f"\0{moved(found[3], int(found[1]))}{found[2]}{found[3]}\0", text)


def line_seen_from(path: str, number: int, other_path: str) -> str:
    return line(path, number) + (f" of {os.path.basename(path)}" if path != other_path else "")


def repair(summary: str, doubt: str | None) -> str:
    return summary if doubt is None else f"{summary} Risk: {doubt}."


def repairs(texts: Iterable[str]) -> str:
    return " Then ".join(dict.fromkeys(texts))


def placed(summary: str, path: str, number: int) -> str:
    return summary if _PLACEHOLDER.search(summary) else f"at {line_of_file(path, number)}, {summary}"


def _steps(label: str, summaries: Sequence[str]) -> Iterator[Help]:
    return (Help("Then" if at else label, one) for at, one in enumerate(dict.fromkeys(summaries)))


def fix(
    summaries: Sequence[str], doubts: Iterable[str], proofs: Container[Proof], invocation: Invocation
) -> tuple[Help, ...]:
    """`proofs` are those that would settle the doubts."""
    if not (risk := "; ".join(dict.fromkeys(doubts))):
        return tuple(_steps("Fix", summaries))
    ways = [_TO_PROVE[proof] for proof in _UNTRIED[invocation] if proof in proofs][:1]
    command = _COMMANDS.get(invocation, invocation)
    ways.append(f"give `--unsafe-fixes` to `inplacefix {command}` if that is no concern here.")
    return *_steps("Unsafe fix", summaries), Help("Risk", f"{risk}."), Help("To apply it", ". Or ".join(ways))


def advice(
    kind: Withheld,
    reason: str,
    remedy: str,
    summaries: Sequence[str],
    proofs: Container[Proof],
    invocation: Invocation,
) -> tuple[Help, ...]:
    may_trace = kind == "withdrawn" and "run" in proofs and "run" in _UNTRIED[invocation]
    lines = (
        *_steps("Possible fix", summaries),
        Help("No automatic fix" if kind == "obstacle" else "Not applied", reason and f"{reason}."),
        Help("To fix it by hand", remedy),
        Help("To try other fixes", f"{_TRACE}." * may_trace),
    )
    return tuple(one for one in lines if one.text)


def sentence(clauses: Iterable[str]) -> str:
    text = "; ".join(clauses)
    return text and f"{text[0].upper()}{text[1:]}."


def listed(items: Iterable[str]) -> str:
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last
