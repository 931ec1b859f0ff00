"""A rough tokenizer that accepts any text, unlike the standard library's, and is several times faster."""

from __future__ import annotations

import re
from collections.abc import Iterator

_TOKEN = r"""(?xs)
    (?P<comment>\#[^\n]*)
  | (?P<string>[A-Za-z]{0,2}(?:
        \"\"\"[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*(?:\"\"\")?
      | '''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*(?:''')?
      | "[^"\\\n]*(?:\\.[^"\\\n]*)*"?
      | '[^'\\\n]*(?:\\.[^'\\\n]*)*'?))
  | (?P<word>\d[\w.]*|\w+)
  | (?P<open>[(\[{])
  | (?P<close>[)\]}])
  | (?P<continuation>\\\n)
  | (?P<newline>\n)
  | (?P<symbol>\*\*|//|<<|>>|[=!<>]=|\S)
"""


def scan(text: str, start: int = 0) -> Iterator[tuple[str, re.Match[str]]]:
    """Each token's kind and match. A `newline` ends a statement; inside brackets there is none."""
    depth = 0
    for match in re.compile(_TOKEN).finditer(text, start):
        kind = match.lastgroup or ""
        if kind == "open":
            depth += 1
        elif kind == "close":
            depth = max(depth - 1, 0)
        elif kind == "continuation" or (kind == "newline" and depth):
            continue
        yield kind, match


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
