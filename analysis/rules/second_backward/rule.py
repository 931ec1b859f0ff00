"""A backward through a graph that an earlier one has freed, with no step in between."""

from __future__ import annotations

from collections.abc import Iterable

from ...findings import Finding
from ...record.study import Study
from ...safety.obligations import Evidence
from ..rule_parts import Rule


def _find(study: Study, evidence: Evidence) -> Iterable[Finding]:
    if not study.shared:
        return ()
    from .retaining import findings

    return findings(study, evidence, RULE)


RULE: Rule = Rule("second-backward", 135, find=_find)
