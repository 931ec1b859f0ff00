"""Path conditions, which keep exclusive branches from meeting.

A condition is an int, a set of outcomes. Each decision owns three bits: one for true, one for false, and
an empty one, so that a contradiction shows as two neighbouring bits. Zero means "always".
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache, reduce
from operator import and_, or_


def clashes(condition: int) -> bool:
    return bool(condition & (condition >> 1))


def implies(condition: int, other: int) -> bool:
    return condition & other == other


def opposite(outcome: int) -> int:
    return outcome << 1 if outcome.bit_length() % 3 == 1 else outcome >> 1


def outcomes(condition: int, most: int | None = None) -> list[int]:
    """The outcomes in the condition, or the newest of them; oldest first."""
    found: list[int] = []
    while condition and len(found) != most:
        found.append(1 << (condition.bit_length() - 1))
        condition ^= found[-1]
    return found[::-1]


def without(guard: int, condition: int, most: int | None = None) -> list[int]:
    """Exclusive conditions that together mean "guard, and not condition", or the newest of them."""
    if clashes(guard | condition):
        return [guard]
    rest = []
    for outcome in outcomes(condition & ~guard, most):
        rest.append(guard | opposite(outcome))
        guard |= outcome
    return rest


def add_alternative(alternatives: list[int], condition: int) -> None:
    """Keeps the list short: "a and b" together with "a and not b" is just "a"."""
    pending = [condition]
    while pending:
        condition, kept, weaker = pending.pop(), [], []
        for other in alternatives:
            both = other & condition
            theirs, own = other ^ both, condition ^ both
            if not theirs:
                break
            if not theirs & (theirs - 1) and (needless := own & (theirs << 1 | theirs >> 1)):
                pending.append(condition ^ needless)
                break
            if own and (own & (own - 1) or not theirs & (own << 1 | own >> 1)):
                kept.append(other)
            elif own:
                weaker.append(other)
        else:
            alternatives[:] = [*kept, condition]
            pending += weaker


def either(known: tuple[int, ...], more: tuple[int, ...]) -> tuple[int, ...]:
    """`known` with these alternatives. Only their differences count, which recur in each round of a loop."""
    shared = common(known + more)
    differing = reduce(or_, known + more) ^ shared
    shift = max((differing & -differing).bit_length() - 1, 0)
    parts = (tuple([(one ^ shared) >> shift for one in part]) for part in (known, more))
    return tuple([one << shift | shared for one in _either(*parts)])


@lru_cache(4096)
def _either(known: tuple[int, ...], more: tuple[int, ...]) -> tuple[int, ...]:
    alternatives = list(known)
    for condition in more:
        add_alternative(alternatives, condition)
    return tuple(alternatives)


def common(conditions: Iterable[int]) -> int:
    return max(reduce(and_, conditions, -1), 0)
