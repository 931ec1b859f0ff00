"""The proof of a repair that must keep every value, and the three tests that every repair must pass."""

from __future__ import annotations

from itertools import chain

from ...analysis.safety.conventions import CUTS_FRESH_TERMS
from ...analysis.safety.training import Breach
from ..recording import Recording, Steps
from .attempts import Attempt
from .comparison import different_values, is_informative, learning, optimizer_name, same_draws, unequal_steps
from .graph_proof import prove_graph
from .trials import NO_BACKWARD, NO_REFERENCE, NOT_REPEATABLE, Texts, Trials, Verdict, counted


def prove(trials: Trials, before: Texts, after: Texts, attempt: Attempt) -> Verdict:
    if breach := _breach(trials, before, after, attempt):
        return breach
    if attempt.keeps_values:
        return _prove_values(trials, before, after)
    return prove_graph(trials, before, after, attempt)


def obstacle(trials: Trials, before: Texts) -> Verdict | None:
    """Why no trial could be proved against this version of the program."""
    reference = trials.run(before, trials.furthest_mode(before))
    # A hook may step and clear a gradient before its backward ends.
    steps = (step for steps in reference.measured.steps.values() for step in steps)
    gradients = [*chain(*(one.gradients for one in reference.measured.passes), *steps)]
    if trials.repeatable is False:
        return NOT_REPEATABLE
    if reference.ending == "fault":  # Perhaps before a repaired line had any effect.
        return NO_REFERENCE
    if not reference.measured.passes:
        return NO_BACKWARD
    return None if is_informative(gradients) else Verdict("open", "the gradients are zero or not finite")


def _prove_values(trials: Trials, before: Texts, after: Texts) -> Verdict:
    mode = trials.furthest_mode(before, after)
    reference = trials.run(before, mode)
    if different := different_values(reference, trials.run(after, mode)):
        return trials.refutes(different, before, mode)
    passes = counted(len(reference.measured.passes), "backward pass")
    compared = f"in {passes}, the losses, the gradients and the printed values stay the same"
    return obstacle(trials, before) or Verdict("proved", compared)


def _breach(trials: Trials, before: Texts, after: Texts, attempt: Attempt) -> Verdict | None:
    """The three tests, which `analysis/safety/training.py` names, put to the runs."""
    old, new = trials.run(before), trials.run(after)
    if old.errors and not new.errors and new.measured.has_stale_step and not attempt.is_guess:
        return Verdict("refuted", Breach.NOTHING_STALE.value, is_incomplete=True)
    if attempt.keeps_values:
        return None  # Its proof compares every gradient.
    mode = trials.furthest_mode(before, after)
    reference, trial = trials.run(before, mode), trials.run(after, mode)
    if _silent_writes(trial) > _silent_writes(reference):
        return Verdict("refuted", "a backward then uses weights that were overwritten unnoticed")
    if "fault" in (reference.ending, trial.ending):
        return None
    if lost := _stops_learning(reference.measured.steps, trial):
        return trials.refutes(lost, before, mode)
    may_change = (
        attempt.is_guess or attempt.conventions & CUTS_FRESH_TERMS or not same_draws(reference, trial)
    )
    if not may_change and unequal_steps(old.measured.worked or {}, trial.measured.steps):
        return trials.refutes(Breach.WHAT_WORKED_STAYS.value, before, mode)
    return None


def _silent_writes(run: Recording) -> int:
    return sum(fault.kind == "silent" for fault in run.faults)


def _stops_learning(reference: Steps, trial: Recording) -> str | None:
    """A detach may rightly cut a parameter off from some steps, though not from all."""
    for optimizer, steps in reference.items():
        found = trial.measured.steps.get(optimizer, [])
        if not found and (trial.ending == "finished" or len(steps) > 1):
            return f"{optimizer_name(optimizer)} no longer steps"
        # After the first step the runs part, and a unit that comes alive in one may stay dead in the other.
        lost = learning(steps[:1]) - learning(found)
        if found and lost:
            return f"{len(lost)} of {optimizer_name(optimizer)}'s parameters no longer get a gradient"
    return None
