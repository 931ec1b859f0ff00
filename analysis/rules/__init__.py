"""One folder a rule: `rule.py` finds it and proposes repairs, and `page.md` is its page of the manual.

`writes/` and `graphs/` hold what the rules for tensors, and those for training loops, have in common.
The rules of `migrate` are in `migrate/rules/`, again one folder each.
"""

from __future__ import annotations

import os

_FOLDER = os.path.dirname(__file__)
_LEGACY_FOLDER = os.path.join(os.path.dirname(_FOLDER), "migrate", "rules")


def _rules_in(folder: str) -> tuple[str, ...]:
    names = (name for name in os.listdir(folder) if os.path.isfile(os.path.join(folder, name, "page.md")))
    return tuple(sorted(name.replace("_", "-") for name in names))


RULES = _rules_in(_FOLDER)
LEGACY_RULES = _rules_in(_LEGACY_FOLDER)
EVERY_RULE = (*RULES, *LEGACY_RULES)


def page_path(rule: str) -> str:
    return os.path.join(
        _LEGACY_FOLDER if rule in LEGACY_RULES else _FOLDER, rule.replace("-", "_"), "page.md"
    )


def has_detector(rule: str) -> bool:
    return os.path.isfile(os.path.join(_FOLDER, rule.replace("-", "_"), "detect.py"))
