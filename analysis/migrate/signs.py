"""Tells at a glance whether code is for the old libraries, so that `check` and `apply` can say so."""

from __future__ import annotations

import re
from collections.abc import Iterable

# What to call it, text that must be there, and a pattern that is compiled only then.
SIGNS = (
    ("gym's old interface", "import gym", r"(?m)^[ \t]*import gym\b(?![\s\S]*\b(?:truncated|gymnasium)\b)"),
    ("`volatile`", "volatile", r"(?m)^[^#\n]*Variable\(.*\bvolatile ?="),
    ("`retain_variables`", "retain_variables", r"(?m)^[^#\n]*backward\(.*retain_variables ?="),
    (
        "gradients lent through `_grad`",
        "._grad = ",
        r"(?m)^[^#\n]*\._grad = \w+\.grad\b(?!\.)(?![\s\S]*set_to_none)",
    ),
    ("numpy's removed aliases", "np.float)", r"(?m)^[^#\n]*\bnp\.float\)"),
    ("numpy's removed aliases", "np.int)", r"(?m)^[^#\n]*\bnp\.int\)"),
)


def legacy_signs(texts: Iterable[str]) -> list[str]:
    found: dict[str, None] = {}
    for text in texts:
        for name, clue, pattern in SIGNS:
            if name not in found and clue in text and re.search(pattern, text):
                found[name] = None
    return list(found)
