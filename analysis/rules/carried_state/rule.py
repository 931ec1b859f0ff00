"""Recurrent state that carries its graph from one update into the next."""

from __future__ import annotations

from ...record.stale_case import StaleCase
from ..rule_parts import Cause, Rule, Verdict


def _carried_state(case: StaleCase) -> Verdict | None:
    from .detaching import carried_state

    return carried_state(case)


RULE = Rule("carried-state", 110, causes=(Cause(3, _carried_state),))
