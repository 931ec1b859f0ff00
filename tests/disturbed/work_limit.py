"""Makes the analysis run out of work part of the way through a program."""

from contextlib import nullcontext

from tests.helpers.limit_values import limits_set

from .variant import Variant


def _lines(program):
    return program["main.py"].count("\n")


def cut_the_work_limit(program, rng):
    # Loops and calls are followed, so a whole run takes several statements for each line.
    return Variant(program, work_limit=round(_lines(program) * 2 ** rng.uniform(-1.5, 3)))


def limited(variant):
    """A context in which the analysis keeps to the variant's limit."""
    if variant.work_limit is None:
        return nullcontext()
    limits = dict.fromkeys(("SCRIPT_BUDGET", "TRAINING_BUDGET", "FORWARD_BUDGET"), variant.work_limit)
    return limits_set(BUDGET_PER_LINE=0, SCRIPT_EXTENSION=0, TRAINING_EXTENSION=0, **limits)
