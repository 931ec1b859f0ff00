"""`hid.detach()` as a statement: the result is thrown away, and `hid` keeps its graph."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...findings import Finding
from ...record.stale_case import StaleCase
from ...record.study import Study
from ...safety.obligations import Evidence
from ..rule_parts import Cause, Rule, Verdict

if TYPE_CHECKING:
    from .discards import DiscardedDetach


def _explain(case: StaleCase) -> Verdict | None:
    explaining = [discard for discard in _discards(case.study) if discard.explains(case)]
    for discard in explaining:
        discard.cases.append(case)
    if explaining and all(discard.is_repairable() for discard in explaining):
        return Verdict(RULE.name, None, "", (), "", is_told_apart=True)
    return None


def _find(study: Study, evidence: Evidence) -> Iterator[Finding]:
    return filter(None, (discard.finding(RULE, evidence) for discard in _discards(study)))


def _discards(study: Study) -> list[DiscardedDetach]:
    if not study.record.discards:
        return []
    from .discards import grouped_discards

    return study.once(grouped_discards)


RULE: Rule = Rule("discarded-detach", 100, causes=(Cause(2, _explain),), find=_find)
