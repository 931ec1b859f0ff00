"""The prefixes that IPython takes off a cell's lines: their indentation, and pasted prompts."""

from __future__ import annotations

import re
from itertools import pairwise

from ..files.lines import changed_blocks
from ..files.tokens import scan

_PYTHON_PROMPT = re.compile(r"[ \t]*(?:>>>|\.\.\.)[ \t]?")
_IPYTHON_PROMPT = re.compile(r"(?:\[nav\]|\[ins\])? ?In \[\d+\]: |[ \t]*\.{3,}: ?")


def strip_prefixes(lines: list[str]) -> list[str]:
    """Each line of the result is the end of the line given."""
    done: list[str] = []
    while True:
        lines = _dedented(lines)
        if prompt := _prompt_of(lines):
            lines = _dedented(
                [line[found.end() :] if (found := prompt.match(line)) else line for line in lines]
            )
        # The body of a cell magic is read as a cell again.
        body = next((number + 1 for number, line in enumerate(lines) if line.strip()), 0)
        if not (body and lines[body - 1].startswith("%%")):
            return done + lines
        done, lines = done + lines[:body], lines[body:]


def restore_prefixes(written: list[str], old: list[str], new: list[str]) -> list[str]:
    """`written` holds the lines `old` with their prefixes. Gives `new` with prefixes in the same style."""
    prefixes = {
        line[0].isspace(): whole.removesuffix(line)
        for whole, line in zip(reversed(written), reversed(old), strict=True)
        if _is_code(line) and not line.startswith("%%")
    }
    outer = prefixes.get(False, "")
    # Inside a block, a prompt gives way to its continuation.
    inner = prefixes.get(True, outer) if outer.strip() else outer
    result = list(written)
    for gone, come in reversed(list(changed_blocks(old, new))):
        added = new[come.start : come.stop]
        result[gone.start : gone.stop] = [
            line and (inner if line[0].isspace() else outer) + line for line in added
        ]
    return result


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _is_code(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")


def _dedented(lines: list[str]) -> list[str]:
    indent = indentation(next(filter(_is_code, lines), ""))
    return [line.removeprefix(indent) for line in lines] if indent else lines


def _prompt_of(lines: list[str]) -> re.Pattern[str] | None:
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    if any(map(_IPYTHON_PROMPT.match, lines[first : first + 2])):
        return _IPYTHON_PROMPT
    text = "\n".join(["", *lines])
    # A prompt inside a string is part of a doctest.
    tokens = pairwise(scan(text)) if ">>>" in text else ()
    has_prompt = any(
        kind == "newline" and text.startswith(">>>", token.start()) for (kind, _), (_, token) in tokens
    )
    return _PYTHON_PROMPT if has_prompt else None
