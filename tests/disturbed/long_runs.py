"""Makes the analysis treat a small program as it treats a large one."""

from contextlib import nullcontext

from tests.helpers.limit_values import limits_set

from .variant import Variant


def spare_all_work(program, rng):
    return Variant(program, is_long_run=True)


def from_the_first_statement():
    """A context in which calls are summarised and loops shortened, however little that saves."""
    return limits_set(FREE_STATEMENTS=0, WORTH_A_SUMMARY=0, LARGE_BLOCK=0, LONG_RUN=0)


def as_long_run(variant):
    return from_the_first_statement() if variant.is_long_run else nullcontext()
