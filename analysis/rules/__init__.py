"""One folder a rule: `rule.py` finds it and proposes repairs, and `page.md` is its page of the manual.

`writes/` and `graphs/` hold what the rules for tensors, and those for training loops, have in common.
"""

from __future__ import annotations

import os

_FOLDER = os.path.dirname(__file__)


def page_path(rule: str) -> str:
    return os.path.join(_FOLDER, rule.replace("-", "_"), "page.md")


def has_watch(rule: str) -> bool:
    return os.path.isfile(os.path.join(_FOLDER, rule.replace("-", "_"), "watch.py"))


RULES = tuple(
    sorted(name.replace("_", "-") for name in os.listdir(_FOLDER) if os.path.isfile(page_path(name)))
)
