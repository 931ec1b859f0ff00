"""Tests on one number that cannot both hold, such as `epoch < 2` and `epoch > 2`, or two tests of parity."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from itertools import product

from .. import limits
from ..record import guards
from ..record.values import Counter, Formula, Plain
from .machine import Machine

# Whole numbers that are tried, beyond those around the constants that the tests name.
SMALL_NUMBERS = 121


def formula_of(number: Plain) -> Formula:
    return number.formula or Formula(number, lambda value: value, (), isinstance(number, Counter))


def then(
    number: Plain, operation: Callable[[float, float], float], constant: float, whole: bool = False
) -> Formula:
    """The formula of `operation(number, constant)`. With `whole`, the operation is one for whole numbers."""
    root, compute, constants, is_whole = formula_of(number)
    return Formula(
        root, lambda value: operation(compute(value), constant), (*constants, constant), is_whole or whole
    )


def register(m: Machine, test: Formula, outcome: int) -> None:
    m.formulas[outcome] = test
    for its_outcome in related(m, test.root, outcome):
        seen = _combinations(test, m.formulas[its_outcome])
        for mine, theirs in product((True, False), repeat=2):
            if seen and (mine, theirs) not in seen:
                m.record.rule_out(_side(outcome, mine) | _side(its_outcome, theirs))


def related(m: Machine, subject: Hashable, outcome: int, is_equality: bool = False) -> list[int]:
    """Adds a test on the subject, and gives the earlier ones that it is to be compared with."""
    earlier = m.tests_on.get(subject, 0)
    m.tests_on[subject] = earlier | outcome
    if not limits.RELATED_TESTS.is_exceeded(earlier.bit_count()):
        return guards.outcomes(earlier)
    m.cut(limits.RELATED_TESTS, None).uncompared = outcome, earlier, is_equality
    return []


def _side(outcome: int, holds: bool) -> int:
    return outcome if holds else guards.opposite(outcome)


def _combinations(one: Formula, other: Formula) -> set[tuple[bool, bool]]:
    """Empty where the numbers tried may be too few to tell."""
    constants = (*one.constants, *other.constants)
    marks = {a + b for a in constants for b in (0, *constants)} | {
        a - b for a in constants for b in constants
    }
    marks |= {a * b for a in constants for b in constants}
    steps = (-1, 0, 1) if one.whole or other.whole else (-1, -1e-9, 0, 1e-9, 1)
    points = {mark + step for mark in marks for step in steps} | {*range(-2, SMALL_NUMBERS)}
    try:
        seen = {(bool(one.compute(point)), bool(other.compute(point))) for point in points}
    except ArithmeticError:
        return set()
    both_vary = len({first for first, _ in seen}) == len({second for _, second in seen}) == 2
    # Two long periods may first meet far beyond the numbers tried.
    periods = [constant for constant in constants if constant > SMALL_NUMBERS**0.5]
    far = one.whole and other.whole and len(set(periods)) > 1
    return seen if both_vary and not far else set()
