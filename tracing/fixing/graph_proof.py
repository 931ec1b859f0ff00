"""The proof of a repair of a stale graph, which gives each optimizer the gradient of the same loss.

Under the old weights, the traced run is the reference. Under the stepped weights the two programs part at
the first step, so both are run with their weights frozen, where they must agree in every round.
"""

from __future__ import annotations

from collections import Counter
from typing import Literal

from ...analysis.safety.conventions import CONVENTIONS, CUTS_FRESH_TERMS
from ..process import Mode
from ..recording import Fingerprint, Measurements, Readout, Recording, Steps
from .attempts import Attempt
from .comparison import (
    LAST_MOMENTS,
    all_match,
    different_values,
    is_informative,
    learning,
    optimizer_name,
    same_draws,
    unequal_steps,
)
from .trials import NO_BACKWARD, NO_REFERENCE, NOT_REPEATABLE, Texts, Trials, Verdict, counted

_SETTLED_SHARE = 0.9


def prove_graph(trials: Trials, before: Texts, after: Texts, attempt: Attempt) -> Verdict:
    mode = trials.furthest_mode(before, after)
    reference, trial = trials.run(before, mode), trials.run(after, mode)
    if not reference.measured.passes:
        return NO_BACKWARD
    if reference.ending == "fault" or trial.ending == "fault":
        return NO_REFERENCE
    if _keeps_old_gradients(reference, trial):
        return _nothing_to_compare(reference.measured.steps, reference.measured.steps) or Verdict(
            "proved",
            f"in {_extent(reference, trial)}, the gradients are those of the weights that each forward used",
        )
    gradients = [gradient for one in reference.measured.passes for gradient in one.gradients]
    if not reference.measured.steps and is_informative(gradients) and not different_values(reference, trial):
        passes = counted(len(reference.measured.passes), "backward pass")
        return Verdict(
            "proved", f"in {passes}, the gradients are those of the weights that each forward used"
        )
    if trials.repeatable is False:
        return NOT_REPEATABLE
    return _FrozenComparison(trials, before, after, reference.measured.steps, attempt).verdict()


def _keeps_old_gradients(reference: Recording, trial: Recording) -> bool:
    old, new = reference.measured, trial.measured
    same_steps = (
        bool(old.steps) and not _other_count(reference, trial) and not unequal_steps(old.steps, new.steps)
    )
    readouts = zip(old.readout_totals, new.readout_totals, strict=False)
    same_readouts = all(all_match([one], [other], number) for number, (one, other) in enumerate(readouts, 1))
    if not same_readouts and reference.ending == trial.ending == "finished":  # They may have moved.
        same_readouts = all_match([_total(old)], [_total(new)], len(old.readout_totals))
    return same_steps and same_readouts and same_draws(reference, trial)


def _total(run: Measurements) -> Fingerprint:
    squares, first, second, infinite = map(sum, zip(*(one.sums for one in run.readout_totals), strict=True))
    return Fingerprint(
        (sum(one.shape[0] for one in run.readout_totals),), 0.0, (squares, first, second, infinite)
    )


def _steps(run: Recording) -> Steps:
    """An update by hand from `autograd.grad` leaves no `.grad`, so the backward passes stand in for it."""
    measured = run.measured
    return measured.steps or measured.updates or {"": [one.gradients for one in measured.passes]}


def _other_count(reference: Recording, trial: Recording) -> str | None:
    slack = 0 if reference.ending == trial.ending == "finished" else 1
    for optimizer in {**_steps(reference), **_steps(trial)}:
        old, new = (len(_steps(run).get(optimizer, ())) for run in (reference, trial))
        if new < old - slack or (new > old + slack and reference.ending != "crashed"):
            return f"{optimizer_name(optimizer)} takes {counted(new, 'step')} instead of {old}"
    return None


def _same_buffers(reference: Recording, trial: Recording) -> bool:
    last = 1 if reference.ending == trial.ending == "finished" else LAST_MOMENTS
    old, new = reference.measured.buffers[-last:], trial.measured.buffers[-last:]
    return any(all_match([one], [other], reference.backwards) for one in old for other in new)


def _nothing_to_compare(real: Steps, compared: Steps) -> Verdict | None:
    for optimizer, steps in compared.items():
        if not is_informative([gradient for step in steps for gradient in step]):
            return Verdict("open", f"the gradients of {optimizer_name(optimizer)} are zero or not finite")
        if unseen := learning(real.get(optimizer, ())) - learning(steps):
            which = f"{len(unseen)} of {optimizer_name(optimizer)}'s parameters"
            return Verdict("open", f"with the weights frozen, {which} have no gradient to compare")
    return None


class _FrozenComparison:
    """Both programs with their weights frozen."""

    def __init__(self, trials: Trials, before: Texts, after: Texts, real: Steps, attempt: Attempt) -> None:
        self._trials, self._before, self._after, self._real = trials, before, after, real
        self._attempt, self._cuts = attempt, attempt.cuts
        self._use("frozen")

    def _use(self, mode: Mode) -> None:
        self._mode = mode
        self._old, self._new = self._trials.run(self._before, mode), self._trials.run(self._after, mode)

    def verdict(self) -> Verdict:
        if obstacle := self._obstacle():
            return obstacle
        if not same_draws(self._old, self._new):
            return self._with_other_draws()
        unequal = unequal_steps(_steps(self._old), _steps(self._new))
        if self._cuts and (unequal or not self._same_losses()):
            return self._as_cut(unequal)
        doubt = self._other_gradients() or self._other_meaning() or self._other_buffers()
        return doubt or self._proved(self._old, self._agreement())

    def _proved(self, compared: Recording, reason: str) -> Verdict:
        return _nothing_to_compare(self._real, _steps(compared)) or Verdict("proved", reason)

    def _agreement(self, frozen: str = "the weights") -> str:
        extent = _extent(self._old, self._new)
        return f"with {frozen} frozen, the repair leaves the gradients of {extent} as they were"

    def _obstacle(self) -> Verdict | None:
        real = (
            self._trials.run(texts, self._trials.furthest_mode(texts))
            for texts in (self._before, self._after)
        )
        for run, ordinary in zip((self._old, self._new), real, strict=True):
            if run.ending == "fault" or (run.broke_off and not ordinary.broke_off):
                return Verdict("open", "the program fails when its weights are frozen for a comparison")
            if not run.measured.stayed_frozen:
                return Verdict("open", "the weights could not be frozen for a comparison")
        return None

    def _with_other_draws(self) -> Verdict:
        redraws = "the repair draws other random numbers"
        if not self._cuts:
            self._use("frozen-draws")
        if self._cuts or self._obstacle() or not same_draws(self._old, self._new):
            return Verdict("open", f"{redraws}, so the gradients could not be compared")
        agreed = self._agreement("the weights and the random numbers").capitalize()
        return (
            self._other_gradients()
            or self._other_meaning()
            or Verdict("open", f"{redraws}. {agreed}", redraws=True)
        )

    def _other_gradients(self) -> Verdict | None:
        difference = _other_count(self._old, self._new)
        if unequal := unequal_steps(_steps(self._old), _steps(self._new)):
            optimizer, number = min(unequal, key=lambda step: (step[1], str(step[0])))
            other = f"{optimizer_name(optimizer)} gets another gradient at step {number}"
            difference = f"{other}, even with the weights frozen"
        if difference is None:
            return None
        # A forward may keep a state, as spectral norm does. A write by hand may not use `.grad` at all.
        if not self._old.measured.steps or not _same_buffers(self._old, self._new):
            return Verdict("suspect", difference)
        return self._trials.refutes(difference, self._before, self._mode)

    def _as_cut(self, unequal: set[tuple[int | str, int]]) -> Verdict:
        """Each step must have the whole gradient, or all of it that passes through no stale graph."""
        cut = self._trials.run(self._before, "frozen-cut")
        if cut.ending != self._old.ending or _other_count(cut, self._new):
            return Verdict(
                "open", "the program could not be run with its old graphs cut off, for a comparison"
            )
        # A mean over a list that is now emptied has fewer terms.
        drops_terms = not self._same_losses()
        if unequal := unequal & unequal_steps(_steps(cut), _steps(self._new), any_scale=drops_terms):
            optimizer, number = min(unequal, key=lambda step: (step[1], str(step[0])))
            return self._beyond_stale_terms(
                f"at step {number}, {optimizer_name(optimizer)} loses more of its gradient "
                "than came through old graphs",
                drops_terms,
            )
        scale = ", up to a factor" * bool(unequal_steps(_steps(cut), _steps(self._new)) and drops_terms)
        doubt = self._other_readouts(losses_too=not drops_terms) or self._other_buffers()
        gradients = f"the gradients of {_extent(self._old, self._new)}"
        return doubt or self._proved(
            self._new, f"with the weights frozen, {gradients} lose only what came through old graphs{scale}"
        )

    def _beyond_stale_terms(self, difference: str, drops_terms: bool) -> Verdict:
        """Only a convention may excuse that: a fixed value has no gradient even while its graph is fresh."""
        excusing = self._attempt.conventions & {*CUTS_FRESH_TERMS, *(["sum"] if drops_terms else [])}
        if excusing:
            named = " and ".join(words for one, words in CONVENTIONS.items() if one in excusing)
            return Verdict("open", f"{difference}. That is usual for {named}")
        if self._attempt.is_guess:
            return Verdict("open", f"{difference}. A run cannot show whether you want that")
        return self._trials.refutes(difference, self._before, self._mode)

    def _same_losses(self) -> bool:
        old, new = self._old.measured.losses, self._new.measured.losses
        is_whole = self._old.ending == self._new.ending == "finished"
        settled = old if is_whole else old[:-LAST_MOMENTS] or old[:1]
        return all(any(all_match(one.values, other.values) for other in new) for one in settled)

    def _other_meaning(self) -> Verdict | None:
        """A loss that took one version of some weights must not take two now, nor the other way round."""
        unmatched = list(self._new.measured.losses)
        for old in self._old.measured.losses:
            new = next((one for one in unmatched if all_match(old.values, one.values)), None)
            if new is None:
                continue
            unmatched.remove(new)
            counts = [Counter(group for group, _ in loss.versions) for loss in (old, new)]
            if any(counts[1][group] > 1 for group in counts[1] - counts[0]):
                return Verdict("suspect", "a loss then mixes values from before and after a step")
            if counts[0] - counts[1] and self._may_renew_old_copy():
                # Where the gate has called it safe, no other repair would do better.
                outcome: Literal["open", "suspect"] = "open" if self._attempt.is_safe else "suspect"
                return Verdict(
                    outcome, "the loss may have been meant to compare the old weights with the new"
                )
        if not self._same_losses():
            return Verdict("suspect", "a loss has another value, even with the weights frozen")
        return self._other_readouts(losses_too=True)

    def _may_renew_old_copy(self) -> bool:
        """An old value is no such copy unless the loss measures it against a fresh result of its weights."""
        values = self._trials.run(self._before, "old-values").old_values
        return not values or any(value.has_twin for value in values if not value.is_loss)

    def _other_readouts(self, *, losses_too: bool) -> Verdict | None:
        unmatched = list(self._new.measured.readouts)
        for old in self._settled_readouts():
            if old.is_loss and not losses_too:
                continue
            # After a reset, a value may enter a loss that an old one had taken the place of.
            twins = (
                one
                for one in unmatched
                if one.meaning == old.meaning
                or one.versions == old.versions
                or (one.is_loss and not losses_too)
            )
            twin = next((one for one in twins if all_match([old.value], [one.value])), None)
            if twin is None:
                return Verdict(
                    "suspect", "a value that the program prints or keeps then comes from other weights"
                )
            unmatched.remove(twin)
        return None

    def _settled_readouts(self) -> list[Readout]:
        """Where a run or its list was cut short, the last may have moved beyond that point."""
        readouts = self._old.measured.readouts
        is_whole = self._old.ending == self._new.ending == "finished" and self._old.measured.read_all
        return readouts if is_whole else readouts[: int(len(readouts) * _SETTLED_SHARE)]

    def _other_buffers(self) -> Verdict | None:
        if _same_buffers(self._old, self._new):
            return None
        moves = "the repair changes buffers, such as running statistics"
        return Verdict("open", f"{moves}. {self._agreement().capitalize()}")


def _extent(reference: Recording, trial: Recording) -> str:
    old, new, measured = _steps(reference), _steps(trial), reference.measured
    count = sum(min(len(steps), len(new.get(optimizer, ()))) for optimizer, steps in old.items())
    by_hand = "weight update" if measured.updates else "backward pass"
    return counted(count, "optimizer step" if measured.steps else by_hand)
