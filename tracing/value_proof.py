"""The proof of a repair that must keep every value: that of a write to a tensor."""

from __future__ import annotations

from .comparison import different_values, is_informative
from .trials import NOT_REPEATABLE, Texts, Trials, Verdict, counted


def obstacle(trials: Trials, before: Texts) -> Verdict | None:
    """Why no trial could be proved against this version of the program."""
    reference = trials.run(before, trials.fullest_help(before))
    gradients = [gradient for one in reference.measured.passes for gradient in one.gradients]
    if trials.repeatable is False:
        return NOT_REPEATABLE
    if reference.ending == "fault":  # Perhaps before a repaired line had any effect.
        return Verdict("open", "the program cannot get past its error, so there is no complete reference")
    if not reference.measured.passes:
        return Verdict("open", "no backward pass was traced")
    return None if is_informative(gradients) else Verdict("open", "the gradients are zero or not finite")


def prove_values(trials: Trials, before: Texts, after: Texts) -> Verdict:
    help = trials.fullest_help(before, after)
    reference = trials.run(before, help)
    if different := different_values(reference, trials.run(after, help)):
        return trials.refutes(different, before, help)
    whose = "those of the run before that repair" if before else "the first run's"
    if help == "views":
        whose = "those of a run that is helped past the error"
    passes = counted(len(reference.measured.passes), "backward pass")
    compared = f"over {passes}, the losses, gradients, random draws and values read out equal {whose}"
    return obstacle(trials, before) or Verdict("proved", compared)
