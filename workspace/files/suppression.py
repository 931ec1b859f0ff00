"""Comments that silence a statement: `# inplacefix: ignore` and `# inplacefix: ignore[rule, ...]`."""

from __future__ import annotations

import re
from functools import lru_cache

from ...analysis.rules import EVERY_RULE
from .tokens import scan

_COMMENT = r"#\s*inplacefix:\s*ignore(?:\s*\[([^\]]*)\]|(?![\w-]|\s*\[))"


def is_suppressed(text: str, line: int, rule: str) -> bool:
    return "inplacefix:" in text and rule in _silenced_rules(text).get(line, ())


@lru_cache(maxsize=16)
def _silenced_rules(text: str) -> dict[int, set[str]]:
    """By line. A comment counts for the statement it stands in or, on a line of its own, directly above."""
    silenced: dict[int, set[str]] = {}
    rules: set[str] = set()
    first_line, start = 1, 0
    has_code = False
    for kind, match in scan(text + "\n"):
        if kind == "comment":
            for comment in re.finditer(_COMMENT, match[0]):
                rules.update(EVERY_RULE if comment[1] is None else re.split(r"[\s,]+", comment[1]))
        elif kind == "newline":
            next_line = first_line + text.count("\n", start, match.start()) + 1
            if rules:
                silenced.update(dict.fromkeys(range(first_line, next_line), rules))
            if has_code or not text[start : match.start()].strip():
                rules = set()
            first_line, start, has_code = next_line, match.end(), False
        else:
            has_code = True
    return silenced
