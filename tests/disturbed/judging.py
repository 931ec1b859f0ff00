"""Decides whether a variant is valid, and what its repair is worth."""

import os
import re
from dataclasses import replace
from unittest import mock

import numpy
import torch

from tests.generated.programs import InvalidProgram, close, difference, require_sound
from tests.generated.verdicts import Verdict

from .observing import observe


def _without_words(run):
    """A program may print its own identifiers."""
    printed = [re.sub(r"[A-Za-z_]", "", item) if isinstance(item, str) else item for item in run.printed]
    return replace(run, printed=printed)


class VariantOracle:
    """Raises InvalidProgram unless the variant, not yet repaired, does what its subject does."""

    def __init__(self, subject, variant):
        self.subject, self.variant = subject, variant
        self.program = variant.runnable(variant.shown)
        self.readings = []
        if self.program == subject.program:
            return
        lenient = subject.observe_leniently(self.program)
        if subject.lenient.run.error or difference(*map(_without_words, (lenient.run, subject.lenient.run))):
            raise InvalidProgram("it computes something else")
        plain = observe(self.program, subject.argv)
        if (plain.run.kind, plain.backwards) != (subject.plain.run.kind, subject.plain.backwards):
            raise InvalidProgram("it ends in another way")
        self.readings = lenient.readings
        values = [reading.value for reading in self.readings]
        if variant.has_readers and not any(isinstance(v, (torch.Tensor, numpy.ndarray)) for v in values):
            raise InvalidProgram("no tensor or array is read")
        if not all(close(value, value) for value in values):
            raise InvalidProgram("a reading holds a NaN")
        if subject.forced and any(map(torch.is_tensor, values)):
            raise InvalidProgram("nothing says whether an alias should see a write that torch refuses")

    def judge(self, shown):
        if shown == self.variant.shown:
            return Verdict("untouched" if self.subject.works else "withheld")
        program = self.variant.runnable(shown)
        verdict = self.subject.judge(program, self.variant.old_names)
        if verdict.name != "wrong" and (reason := self._misread(program) or self._harm_elsewhere(program)):
            return replace(verdict, name="wrong", reason=reason)
        return verdict

    def _misread(self, program):
        if not self.readings:
            return None
        subject = self.subject
        actual, expected = (
            [r.value for r in each] for each in (subject.observe_leniently(program).readings, self.readings)
        )
        if subject.trains and not subject.works:
            # Two right repairs of a stale graph train differently, and may order their updates differently.
            # Only what the first backward used is settled. Any other tensor may be computed again.
            # So may the first loss itself, where it is the one that fails in its second round.
            attempts = subject.plain.attempts
            settled = self.readings[0].in_first_loss and attempts[:1] != attempts[-1:]
            if settled and not any(close(value, expected[0]) for value in actual):
                return f"what the first loss used is no longer read: {expected[0]}"
            actual, expected = (
                [v for v in each if isinstance(v, numpy.ndarray)] for each in (actual, expected)
            )
        if len(actual) != len(expected):
            return f"{len(actual)} values are read, not {len(expected)}"
        for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
            if not close(got, wanted):
                return f"reading {index} is {got}, not {wanted}"
        return None

    def _harm_elsewhere(self, program):
        for setting in self.variant.other_settings:
            argv = (*self.subject.argv, *setting.argv)
            with mock.patch.dict(os.environ, setting.environment):
                try:
                    require_sound(observe(self.program, argv).run)
                except InvalidProgram:
                    continue
                if reason := self.subject.departure(program, self.program, argv):
                    return f"it worked with {setting}, where now: {reason}"
        return None
