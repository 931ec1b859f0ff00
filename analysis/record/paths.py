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
        path = pending.pop()
        if any(path & other == other for other in alternatives):
            continue
        if needless := next(filter(None, (_needless(path, other) for other in alternatives)), 0):
            pending.append(path ^ needless)
            continue
        changed = [other for other in alternatives if other & path == path or _needless(other, path)]
        alternatives[:] = [*(other for other in alternatives if other not in changed), path]
        pending += changed


def _needless(path: int, other: int) -> int:
    """The outcome in the path, if any, for whose opposite the other condition holds."""
    extra = other & ~path
    return path & opposite(extra) if extra.bit_count() == 1 else 0


def common(paths: Iterable[int]) -> int:
    shared = -1
    for path in paths:
        shared &= path
    return max(shared, 0)
