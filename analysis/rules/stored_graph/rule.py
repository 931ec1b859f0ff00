"""An output or a loss that is kept, with its graph, past a step."""

from __future__ import annotations

from ...record.stale_case import StaleCase
from ..rule_parts import Cause, Rule, Verdict


def _never_reset(case: StaleCase) -> Verdict | None:
    from .resets import never_reset

    return never_reset(case)


def _kept_outputs(case: StaleCase) -> Verdict | None:
    from .kept_outputs import kept_outputs

    return kept_outputs(case)


def _derived_in_constructor(case: StaleCase) -> Verdict | None:
    from .derived_values import derived_in_constructor

    return derived_in_constructor(case)


CAUSES = Cause(1, _never_reset), Cause(5, _derived_in_constructor), Cause(6, _kept_outputs)
RULE = Rule("stored-graph", 120, causes=CAUSES)
