"""The undisturbed programs, each with the oracle that knows what it should compute.

A disturbance keeps what a program does, so the same oracle judges the repair of every variant.
"""

import io
import re
import warnings
from contextlib import contextmanager, redirect_stderr, suppress
from dataclasses import replace
from functools import cache, cached_property

from tests.generated import loop_programs, tensor_programs
from tests.generated.loop_oracle import LoopOracle
from tests.generated.programs import InvalidProgram, Program, Run, chance, difference
from tests.generated.tensor_oracle import TensorOracle
from tests.generated.verdicts import Verdict
from tests.helpers.fixture_cases import read_cases
from tests.helpers.fixture_runs import assert_same_training, assert_same_values, reference_run, run_program

from .observing import observe, seeded, spent_graphs_cut

VERDICTS = {"repaired": "right", "touched": "same-result", "missed": "withheld", "wrong": "wrong"}
SEVERAL_REPAIRS = "step-before-backward"
STALE_RULES = (SEVERAL_REPAIRS, "carried-state", "stored-graph", "discarded-detach")


class Subject:
    """A subclass adds `judge(program, old_names)`, which gives the verdict on a repair, and
    `departure(program, original, argv)`, which says how a program departs from one that works.

    In a subject that `trains`, a gradient that no step uses is no result.
    """

    def __init__(self, name, program, *, trains, argv=()):
        self.name, self.program, self.trains, self.argv = name, program, trains, argv
        self.plain = observe(program, argv)
        self.works = self.plain.run.error is None
        # Copies of saved tensors do not get a write to a leaf past torch.
        self.lenient = observe(program, argv, lenient=True)
        self.forced = self.lenient.run.error is not None
        if self.forced:
            self.lenient = self.observe_leniently(program)

    def observe_leniently(self, program):
        return observe(program, self.argv, lenient=True, forced=self.forced)


class Generated(Subject):
    def __init__(self, name, oracle):
        self.oracle = oracle
        trains = isinstance(oracle, LoopOracle)
        argv = () if trains else min(oracle.fails_with, default=())
        super().__init__(name, {"main.py": oracle.program.source}, trains=trains, argv=argv)

    def judge(self, program, old_names):
        if self.trains and self.works:
            reason = self.departure(program, self.program, ())
            return Verdict("wrong", reason) if reason else Verdict("same-result")
        with seeded(program) as source:
            verdict = self.oracle.judge(source)
        return replace(verdict, name=VERDICTS[verdict.name])

    def departure(self, program, original, argv):
        runs = [observe(each, argv).run for each in (program, original)]
        if self.trains:
            runs = [Run(run.error, run.printed + run.parameters) for run in runs]
        return difference(*runs)


@contextmanager
def _quietly():
    with warnings.catch_warnings(), redirect_stderr(io.StringIO()):
        warnings.simplefilter("ignore")
        yield


def _mismatch(compare, actual, expected):
    try:
        compare(actual, expected)
    except AssertionError as error:
        return str(error)
    return None


def _under_old_names(run, old_names):
    def restored(by_name):
        return {
            re.sub(r"\w+", lambda word: old_names.get(word[0], word[0]), k): v for k, v in by_name.items()
        }

    return replace(
        run,
        backwards=[(loss, restored(gradients)) for loss, gradients in run.backwards],
        **{part: restored(getattr(run, part)) for part in ("stepped_on", "weights", "gradients")},
    )


def _step_counts(run):
    return {name: len(gradients) for name, gradients in run.stepped_on.items()}


class Fixture(Subject):
    def __init__(self, case):
        self.case = case
        super().__init__(case.name, case.before, trains=case.rule in STALE_RULES)

    @cached_property
    def references(self):
        """Runs that are known to be right."""
        if self.works:
            return [run_program(self.program)]
        known = [run_program(self.case.correct)] if self.case.correct else []
        # On the old weights, which is also what `inputs=` with a deferred step, or an idle detach, gives.
        if self.case.rule == SEVERAL_REPAIRS or not (known or self.trains):
            with suppress(RuntimeError):
                known.append(reference_run(self.program))
        # A sum that is never reset may also be detached, which keeps the values that the program prints.
        if self.case.rule == "stored-graph" and known:
            with spent_graphs_cut():
                known.append(reference_run(self.program))
        return known

    @cached_property
    def loop_oracle(self):
        """None where it cannot follow the program, as with dropout or weights outside a module."""
        with suppress(InvalidProgram), seeded(self.program) as source:
            oracle = LoopOracle(Program.of([source]))
            return oracle if self.case.correct and self._explains(oracle, self.case.correct) else None
        return None

    @staticmethod
    def _explains(oracle, program):
        # Replaying a network that holds state, or takes keywords, can raise anything.
        with suppress(Exception), seeded(program) as source:
            return oracle.judge(source).name == "repaired"
        return False

    @_quietly()
    def judge(self, program, old_names):
        plain = observe(program).run
        if plain.kind == "invalid" or (plain.error and self.works):
            return Verdict("wrong", difference(plain, self.plain.run))
        if plain.error:
            return Verdict("withheld", str(plain.error))
        actual = _under_old_names(run_program(program), old_names)
        if self.case.rule == SEVERAL_REPAIRS:
            return self._judge_reordering(program, actual)
        if not self.references:
            return Verdict("undecided", "the fixture has no reference")
        compare = assert_same_training if self.trains or self.case.correct else assert_same_values
        reasons = [_mismatch(compare, actual, reference) for reference in self.references]
        if None not in reasons:
            return Verdict("wrong", reasons[0])
        return Verdict("same-result" if self.works else "right")

    def _judge_reordering(self, program, actual):
        """A loss that is computed again may be printed with either value, so only the training counts."""
        actual, *references = (replace(run, printed=[]) for run in (actual, *self.references))
        reasons = [_mismatch(assert_same_training, actual, reference) for reference in references]
        if None in reasons or (self.loop_oracle and self._explains(self.loop_oracle, program)):
            return Verdict("right")
        if actual.starved:
            return Verdict("wrong", f"these never learn: {actual.starved}")
        if any(_step_counts(actual) != _step_counts(reference) for reference in references):
            return Verdict("wrong", "the optimizers take another number of steps")
        if self.loop_oracle:
            return Verdict("wrong", f"no reading of the losses gives these steps\n{reasons[0]}")
        return Verdict("undecided", "it matches no reference, but they do not cover every right repair")

    @_quietly()
    def departure(self, program, original, argv):
        expected = run_program(original, argv)
        try:
            actual = run_program(program, argv)
        except Exception as error:
            return f"raises {type(error).__name__}: {error}"
        if self.trains:
            return _mismatch(
                assert_same_training, *(replace(run, gradients={}) for run in (actual, expected))
            )
        return _mismatch(assert_same_values, actual, expected)


@cache
def cases():
    # A silent write runs with a wrong gradient, so keeping and changing its results are both defensible.
    return {case.name: case for case in read_cases() if case.rule != "silent-write"}


@cache
def fixture(name):
    return Fixture(cases()[name])


def draw_subject(rng):
    kind = rng.choice(["fixture"] * 4 + ["tensors", "loops"] * 3)
    if kind == "fixture":
        return fixture(rng.choice(list(cases())))
    programs, make_oracle = (
        (loop_programs, LoopOracle) if kind == "loops" else (tensor_programs, TensorOracle)
    )
    while True:
        with suppress(InvalidProgram):
            oracle = make_oracle(programs.generate(rng))
            # Half of them work, and those seldom tempt the tool.
            if oracle.kind != "working" or chance(rng, 25):
                return Generated(kind, oracle)
