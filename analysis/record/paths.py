"""Path conditions, which keep exclusive branches from meeting.

A condition is an int, a set of outcomes. Each decision owns three bits: one for true, one for false, and
an empty one, so that a contradiction shows as two neighbouring bits. Zero means "always".
"""

from __future__ import annotations

from collections.abc import Iterable

# Past this many open decisions, the oldest are taken as settled.
MOST_SPLITS = 6


def clashes(path: int) -> bool:
    return bool(path & (path >> 1))


def implies(path: int, other: int) -> bool:
    return path & other == other


def opposite(outcome: int) -> int:
    return outcome << 1 if outcome.bit_length() % 3 == 1 else outcome >> 1


def outcomes(path: int, most: int) -> list[int]:
    """The newest outcomes in the condition, oldest first."""
    found: list[int] = []
    while path and len(found) < most:
        found.append(1 << (path.bit_length() - 1))
        path ^= found[-1]
    return found[::-1]


def without(guard: int, path: int) -> list[int]:
    """Exclusive conditions that together mean "guard, and not path"."""
    if clashes(guard | path):
        return [guard]
    rest = []
    for outcome in outcomes(path & ~guard, MOST_SPLITS):
        rest.append(guard | opposite(outcome))
        guard |= outcome
    return rest


def common(paths: Iterable[int]) -> int:
    shared = -1
    for path in paths:
        shared &= path
    return max(shared, 0)
