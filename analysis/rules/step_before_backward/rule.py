"""Weights that are written between a forward pass and its backward."""

from __future__ import annotations

from ...record.stale_case import StaleCase
from ..rule_parts import Cause, Rule, Verdict

NAME = "step-before-backward"


def _overwritten_copy(case: StaleCase) -> Verdict | None:
    from .choices import overwritten_copy

    return overwritten_copy(case)


def _step_before_backward(case: StaleCase) -> Verdict | None:
    from .choices import step_before_backward

    return step_before_backward(case)


RULE = Rule(NAME, 130, causes=(Cause(4, _overwritten_copy), Cause(9, _step_before_backward)))
