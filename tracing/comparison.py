"""Whether a repaired program's run bears the repair out. Each function returns what is amiss, or None."""

from __future__ import annotations

import math

from .events import Fingerprint, Recording

# A rewrite may change the order of a sum. Rounding then grows from one update to the next.
_ROUNDINGS = 16
_SINGLE_PRECISION = 2.0**-23


def different_values(reference: Recording, trial: Recording, *, readouts: bool = True) -> str | None:
    """Compares losses, gradients and the values that the program reads out, as far as the reference got."""
    if len(trial.passes) < len(reference.passes) or (
        reference.ending != "fault" and len(trial.passes) > len(reference.passes)
    ):
        return f"it ran {len(trial.passes)} backward passes instead of {len(reference.passes)}"
    for number, (expected, found) in enumerate(zip(reference.passes, trial.passes, strict=False), 1):
        if not _all_match(expected.losses, found.losses, number):
            return f"the loss of backward pass {number} changed"
        if not _all_match(expected.gradients, found.gradients, number):
            return f"the gradients of backward pass {number} changed"
    # A run that ends in an error stops short of its last readouts.
    complete = reference.readouts[: -1 if reference.ending == "fault" else None] if readouts else []
    for number, (expected_sum, found_sum) in enumerate(zip(complete, trial.readouts, strict=False), 1):
        if not _all_match([expected_sum], [found_sum], number):
            return "values that the program prints or keeps changed"
    return None


def is_informative(reference: Recording) -> bool:
    """Gradients that are all zero or NaN would equal those of any repair."""
    gradients = [gradient for one in reference.passes for gradient in one.gradients]
    return any(gradient.sums[0] > 0 for gradient in gradients) and not any(one.sums[3] for one in gradients)


def lost_gradients(reference: Recording, trial: Recording, *, keeps_losses: bool) -> str | None:
    """A detach may rightly cut a parameter off from some steps, though not from all."""
    for optimizer, expected in sorted(reference.steps.items()):
        found = trial.steps.get(optimizer, [])
        if not found:
            return f"optimizer {optimizer + 1} no longer steps"
        lost = frozenset().union(*expected).difference(*found)
        if keeps_losses:
            lost |= expected[0] - found[0]
        if lost:
            return f"{len(lost)} of optimizer {optimizer + 1}'s parameters no longer get a gradient"
    return None


def _all_match(expected: list[Fingerprint], found: list[Fingerprint], number: int) -> bool:
    """A rewrite may change the order in which a graph reaches its leaves."""
    if len(expected) != len(found):
        return False
    largest = max((math.sqrt(one.sums[0]) for one in expected), default=0.0)
    unmatched = list(found)
    for one in expected:
        unit = max(one.precision, _SINGLE_PRECISION) * number
        # What should be zero, as the gradient of a bias before a batch norm, is the noise of larger ones.
        tolerance = min(unit * _ROUNDINGS, 0.01) * math.sqrt(one.sums[0]) + _SINGLE_PRECISION * largest
        twin = next((other for other in unmatched if _is_close(one, other, tolerance)), None)
        if twin is None:
            return False
        unmatched.remove(twin)
    return True


def _is_close(one: Fingerprint, other: Fingerprint, tolerance: float) -> bool:
    first, second = ((math.sqrt(sums[0]), sums[1], sums[2]) for sums in (one.sums, other.sums))
    alike = one.shape == other.shape and one.precision == other.precision and one.sums[3] == other.sums[3]
    return alike and all(abs(a - b) <= tolerance for a, b in zip(first, second, strict=True))
