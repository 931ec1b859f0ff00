"""Path conditions, which keep exclusive branches from meeting.

A condition is an int, a set of outcomes. Each decision owns three bits: one for true, one for false, and
an empty one, so that a contradiction shows as two neighbouring bits. Zero means "always".
"""

from __future__ import annotations

from collections.abc import Iterable


def clashes(path: int) -> bool:
    return bool(path & (path >> 1))


def implies(path: int, other: int) -> bool:
    return path & other == other


def opposite(outcome: int) -> int:
    return outcome << 1 if outcome.bit_length() % 3 == 1 else outcome >> 1


def outcomes(path: int, most: int | None = None) -> list[int]:
    """The outcomes in the condition, or the newest of them; oldest first."""
    found: list[int] = []
    while path and len(found) != most:
        found.append(1 << (path.bit_length() - 1))
        path ^= found[-1]
    return found[::-1]


def without(guard: int, path: int, most: int | None = None) -> list[int]:
    """Exclusive conditions that together mean "guard, and not path", or the newest of them."""
    if clashes(guard | path):
        return [guard]
    rest = []
    for outcome in outcomes(path & ~guard, most):
        rest.append(guard | opposite(outcome))
        guard |= outcome
    return rest


def add_alternative(alternatives: list[int], path: int) -> None:
    """Keeps the list short: "a and b" together with "a and not b" is just "a"."""
    pending = [path]
    while pending:
        path, kept, weaker = pending.pop(), [], []
        for other in alternatives:
            theirs, own = other & ~path, path & ~other
            if not theirs:
                break
            if not theirs & (theirs - 1) and (needless := own & (theirs << 1 | theirs >> 1)):
                pending.append(path ^ needless)
                break
            if own and (own & (own - 1) or not theirs & (own << 1 | own >> 1)):
                kept.append(other)
            elif own:
                weaker.append(other)
        else:
            alternatives[:] = [*kept, path]
            pending += weaker


def common(paths: Iterable[int]) -> int:
    shared = -1
    for path in paths:
        shared &= path
    return max(shared, 0)
