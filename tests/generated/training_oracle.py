"""Holds a repaired training program to three tests, by running it.

1. What worked stays. Each step made before the error gets the same gradient, and a program that worked gives
   the same results.
2. Nothing stale is left. No step is taken on a gradient that came through a node from before that
   optimizer's last step.
3. No learning is lost. If every step is undone at once, a stale value equals one that is computed again, so
   all repairs that keep every term give the same gradients, whatever their form.

Tests 1 and 3 also accept the gradients of the program without the terms that its conventions name.
"""

import os
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from unittest import mock

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils._pytree import tree_leaves

from .programs import InvalidProgram, close, require_sound, run
from .training_terms import OLD_SIDE
from .verdicts import Verdict

ROUNDING, BFLOAT16_ROUNDING = 1e-4, 3e-2
# Rates of plain descent, which can stand in for a program's own steps.
UNDONE, SMALL = 0.0, 0.05


@dataclass
class Step:
    gradients: list
    stale: bool


def _parameters(optimizer):
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _uses_of_leaves(losses):
    """Each leaf with the number of a node that takes it. No node on a path is older than that one."""
    pending = [loss.grad_fn for loss in tree_leaves(losses) if loss.grad_fn]
    seen = set(pending)
    while pending:
        node = pending.pop()
        for source, _ in node.next_functions:
            if hasattr(source, "variable"):
                yield source.variable, node._sequence_nr()
            elif source is not None and source not in seen:
                seen.add(source)
                pending.append(source)


class Recording:
    """One run and its steps. Optimizers go by order of creation.

    `lenient` clones what is saved and keeps every graph, so that a faulty program runs to its end.
    With a `rate`, each step is replaced by one of plain descent.
    """

    def __init__(self, program, files, *, rate=None, lenient=False):
        self.steps, self.optimizers = defaultdict(list), []
        self._rate, self._lenient = rate, lenient
        self._last_step, self._oldest_node, self._weights = {}, {}, []
        beside = {name: text for name, text in files.items() if name != "main.py"}
        with mock.patch.dict(os.environ, program.environment):
            self.run = run(
                files["main.py"], argv=program.argv, files=beside, cloned=lenient, watch=self._watching
            )

    @property
    def results(self):
        return [
            *self.run.printed,
            *self.run.parameters,
            *(p for o in self.optimizers for p in _parameters(o)),
        ]

    @contextmanager
    def _watching(self, parameters):
        create, backward = Optimizer.__init__, torch.autograd.backward

        def created(optimizer, *arguments, **keywords):
            self.optimizers.append(optimizer)
            create(optimizer, *arguments, **keywords)

        def watched(losses, gradient=None, retain_graph=None, create_graph=False, inputs=None):
            inputs = inputs if inputs is None or torch.is_tensor(inputs) else list(inputs)
            self._before_backward(losses, inputs)
            backward(losses, gradient, self._lenient or retain_graph, create_graph, inputs=inputs)

        with (
            mock.patch.object(Optimizer, "__init__", created),
            mock.patch.object(torch.autograd, "backward", watched),
            register_optimizer_step_pre_hook(self._before_step),
            register_optimizer_step_post_hook(self._after_step),
        ):
            yield

    def _before_backward(self, losses, inputs):
        oldest = {leaf: number for leaf, number in self._oldest_node.items() if leaf.grad is not None}
        wanted = None if inputs is None else set(tree_leaves(inputs))
        for leaf, number in _uses_of_leaves(losses):
            if wanted is None or leaf in wanted:
                oldest[leaf] = min(number, oldest.get(leaf, number))
        self._oldest_node = oldest

    def _before_step(self, optimizer, *hook_arguments):
        parameters, last = _parameters(optimizer), self._last_step.get(optimizer, 0)
        stale = any(self._oldest_node.get(p, last) < last for p in parameters if p.grad is not None)
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad.detach().clone() for p in parameters]
        self.steps[self.optimizers.index(optimizer)].append(Step(gradients, stale))
        self._weights = []
        if self._rate is not None:
            self._weights = [(p, p.data - self._rate * g) for p, g in zip(parameters, gradients, strict=True)]

    def _after_step(self, optimizer, *hook_arguments):
        self._last_step[optimizer] = torch.autograd._get_sequence_nr()
        for parameter, value in self._weights:
            parameter.data.copy_(value)

    def counts(self):
        return {optimizer: len(steps) for optimizer, steps in self.steps.items() if steps}

    def departure(self, other, counts, tolerance):
        """Names the first of `counts` steps of an optimizer that is not as in the other run."""
        for optimizer, count in counts.items():
            for index in range(count):
                name = f"step {index + 1} of optimizer {optimizer + 1}"
                if index >= min(len(self.steps[optimizer]), len(other.steps[optimizer])):
                    return f"{name} is not made in both runs"
                mine, theirs = (one.steps[optimizer][index].gradients for one in (self, other))
                if len(mine) != len(theirs):
                    return f"{name} has other parameters"
                for number, (got, wanted) in enumerate(zip(mine, theirs, strict=True)):
                    if not close(got, wanted, tolerance):
                        sizes = f"norm {got.norm():.4g}, not {wanted.norm():.4g}"
                        return f"{name} gives parameter {number + 1} another gradient ({sizes})"
        return None


class TrainingOracle:
    def __init__(self, program):
        self.program = program
        self.original = Recording(program, program.files())
        self.kind = self.original.run.kind
        self._reference = cache(self._run_reference)
        self._tolerance = BFLOAT16_ROUNDING if program.low_precision else ROUNDING
        if self.kind in ("working", "invalid"):
            require_sound(self.original.run)
        else:
            require_sound(self._reference(program.readings()[0], UNDONE).run)
        if self.kind == "working" and not self.original.counts():
            raise InvalidProgram("nothing is trained")

    def _run_reference(self, choices, rate):
        return Recording(self.program, self.program.intended(choices), rate=rate, lenient=True)

    def judge(self, files, reported=False):
        """`files` are all files of the program after the repair. `reported` says that findings are left."""
        unrepaired = "withheld" if reported else "missed"
        if files == self.program.files():
            if self.kind == "working":
                return Verdict("untouched")
            return Verdict(unrepaired, str(self.original.run.error))
        actual = Recording(self.program, files)
        error = actual.run.error
        if error is not None and (self.kind == "working" or actual.run.kind == "invalid"):
            return Verdict("wrong", f"raises {type(error).__name__}: {error}")
        if self.kind == "working":
            change = self._changed_result(actual)
            return Verdict("wrong", f"test 1: {change}") if change else Verdict("touched")
        breaches = [self._changed_step(actual), self._stale_step(actual), self._lost_term(actual, files)]
        if any(breaches):
            reasons = [f"test {number}: {why}" for number, why in enumerate(breaches, 1) if why]
            state = (
                f"it {'still fails' if error else 'runs'}, and {'a' if reported else 'no'} finding is left"
            )
            return Verdict("wrong", "\n".join([*reasons, state]))
        return Verdict("repaired") if error is None else Verdict(unrepaired, str(error))

    def _changed_result(self, actual):
        if change := actual.departure(self.original, self.original.counts() | actual.counts(), ROUNDING):
            return change
        got, wanted = actual.results, self.original.results
        return None if len(got) == len(wanted) and all(map(close, got, wanted)) else "the results differ"

    def _from_every_reading(self, recording, counts, rate, readings):
        """None if the run agrees with a reading of the program, or else how it departs from the first."""
        departures = []
        for choices in readings:
            departures.append(recording.departure(self._reference(choices, rate), counts, self._tolerance))
            if departures[-1] is None:
                return None
        return departures[0]

    def _changed_step(self, actual):
        counts = self.original.counts()
        change = actual.departure(self.original, counts, self._tolerance)
        dropping = [choices for choices in self.program.readings() if choices & self.program.conventions]
        if not (change and dropping) or not self._from_every_reading(actual, counts, None, dropping):
            return None if dropping else change
        # A reading also mends the other faults, which may have raised nothing and so must stay.
        for choices in (one for one in dropping if one <= self.program.conventions):
            alone = Recording(self.program, self.program.following(choices))
            if actual.departure(alone, counts, self._tolerance) is None:
                return None
        return change

    def _stale_step(self, actual):
        # A program that still fails is not blamed for the steps that it made before.
        excused = {} if actual.run.error is None else self.original.counts()
        for optimizer, steps in actual.steps.items():
            for index, step in enumerate(steps):
                if step.stale and index >= excused.get(optimizer, 0):
                    return f"step {index + 1} of optimizer {optimizer + 1} is on a graph from before its last"
        return None

    def _lost_term(self, actual, files):
        readings, counts = self.program.readings(), actual.counts()
        if actual.run.error is None and counts != self._reference(readings[0], UNDONE).counts():
            return "the optimizers take another number of steps"
        undone = Recording(self.program, files, rate=UNDONE)
        if loss := self._from_every_reading(undone, counts, UNDONE, readings):
            return loss
        # Undone steps hide an old probability that is computed again, which makes every ratio 1.
        # The program's own steps would not do, since Adam magnifies rounding.
        if OLD_SIDE in self.program.conventions:
            descending = Recording(self.program, files, rate=SMALL)
            return self._from_every_reading(descending, counts, SMALL, readings)
        return None
