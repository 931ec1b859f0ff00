"""Compares the measurements of two runs, up to rounding."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..recording import Fingerprint, Recording, Steps

# A rewrite may change the order of a sum. Rounding then grows from one update to the next.
_ROUNDINGS = 16
_SINGLE_PRECISION = 2.0**-23
# A statement that moves may cross the point at which a run is stopped, so the last few moments are compared.
LAST_MOMENTS = 4


def different_values(reference: Recording, trial: Recording, *, readouts: bool = True) -> str | None:
    """What differs in the losses, gradients, draws and values read out, as far as the reference got."""
    old, new = reference.measured, trial.measured
    is_cut_short = reference.ending in ("fault", "crashed")
    if len(new.passes) < len(old.passes) or (not is_cut_short and len(new.passes) > len(old.passes)):
        return f"it ran {len(new.passes)} backward passes instead of {len(old.passes)}"
    for number, (expected, found) in enumerate(zip(old.passes, new.passes, strict=False), 1):
        if not all_match(expected.losses, found.losses, number):
            return f"the loss of backward pass {number} changed"
        if not all_match(expected.gradients, found.gradients, number):
            return f"the gradients of backward pass {number} changed"
    if unequal := unequal_steps(old.steps, new.steps):
        return f"the gradients of optimizer step {min(number for _, number in unequal)} changed"
    # A run that ends in an error stops short of its last readouts.
    end = -1 if is_cut_short else None
    if any(one != other for one, other in zip(old.draws[:end], new.draws, strict=False)):
        return "it drew other random numbers"
    complete = old.readout_totals[:end] if readouts else []
    for number, (expected_sum, found_sum) in enumerate(zip(complete, new.readout_totals, strict=False), 1):
        if not all_match([expected_sum], [found_sum], number):
            return "values that the program prints or keeps changed"
    return None


def same_draws(reference: Recording, trial: Recording) -> bool:
    last = 1 if reference.ending == trial.ending == "finished" else LAST_MOMENTS
    return not set(reference.measured.draws[-last:]).isdisjoint(trial.measured.draws[-last:])


def optimizer_name(optimizer: int | str) -> str:
    return f"optimizer {optimizer + 1}" if isinstance(optimizer, int) else "a weight that is updated by hand"


def is_informative(gradients: Sequence[Fingerprint]) -> bool:
    """Gradients that are all zero or NaN would equal those of any repair."""
    return any(one.sums[0] > 0 for one in gradients) and not any(one.sums[3] for one in gradients)


def learning(steps: Sequence[Sequence[Fingerprint]]) -> set[int]:
    """The parameters that have a gradient other than zero at any of one optimizer's steps."""
    return {index for step in steps for index, one in enumerate(step) if one.sums[0] > 0 or one.sums[3]}


def unequal_steps(reference: Steps, trial: Steps, *, any_scale: bool = False) -> set[tuple[int | str, int]]:
    """The optimizer and the number of each step, of those that both runs took, whose gradients differ."""
    return {
        (optimizer, number)
        for optimizer, steps in reference.items()
        for number, (old, new) in enumerate(zip(steps, trial.get(optimizer, ()), strict=False), 1)
        if not _match_in_order(old, _scaled_like(new, old) if any_scale else new, number)
    }


def all_match(expected: list[Fingerprint], found: list[Fingerprint], number: int = 1) -> bool:
    """A rewrite may change the order in which a graph reaches its leaves."""
    if len(expected) != len(found):
        return False
    largest, unmatched = _largest(expected), list(found)
    for one in expected:
        twin = next((other for other in unmatched if _is_close(one, other, number, largest)), None)
        if twin is None:
            return False
        unmatched.remove(twin)
    return True


def _match_in_order(expected: list[Fingerprint], found: list[Fingerprint], number: int) -> bool:
    largest = _largest(expected)
    pairs = zip(expected, found, strict=False)
    return len(expected) == len(found) and all(_is_close(*pair, number, largest) for pair in pairs)


def _scaled_like(found: list[Fingerprint], expected: list[Fingerprint]) -> list[Fingerprint]:
    factor = _largest(expected) / _largest(found) if _largest(found) else 1.0
    return [
        one._replace(sums=(one.sums[0] * factor**2, one.sums[1] * factor, one.sums[2] * factor, one.sums[3]))
        for one in found
    ]


def _largest(fingerprints: list[Fingerprint]) -> float:
    return max((math.sqrt(one.sums[0]) for one in fingerprints), default=0.0)


def _is_close(one: Fingerprint, other: Fingerprint, number: int, largest: float) -> bool:
    unit = max(one.precision, _SINGLE_PRECISION) * number
    # What should be zero, as the gradient of a bias before a batch norm, is the noise of larger ones.
    tolerance = min(unit * _ROUNDINGS, 0.01) * math.sqrt(one.sums[0]) + _SINGLE_PRECISION * largest * number
    first, second = ((math.sqrt(sums[0]), sums[1], sums[2]) for sums in (one.sums, other.sums))
    alike = one.shape == other.shape and one.precision == other.precision and one.sums[3] == other.sums[3]
    return alike and all(abs(a - b) <= tolerance for a, b in zip(first, second, strict=True))
