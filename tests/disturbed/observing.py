"""Runs a program past autograd's errors, to see all that it does and what its added readers read."""

import builtins
import random
import traceback
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from unittest import mock

import numpy
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.overrides import TorchFunctionMode

from tests.generated.programs import REFUSALS, Run, run
from tests.helpers.fixture_runs import installed


@dataclass(frozen=True)
class Reading:
    value: object
    in_first_loss: bool


@dataclass
class Observation:
    run: Run = None
    readings: list = field(default_factory=list)
    backwards: int = 0
    # For each backward that was begun, the lines of the program that led to it.
    attempts: list = field(default_factory=list)


class _ForcedWrites(TorchFunctionMode):
    """Makes the writes that torch refuses on the spot. The gradients then mean nothing."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        try:
            return function(*arguments, **keywords or {})
        except RuntimeError as error:
            if not any(refusal in str(error) for refusal in REFUSALS):
                raise
        with torch.no_grad():
            function(arguments[0].data, *arguments[1:], **keywords or {})
        return arguments[0]


def _edges(loss):
    """Each output of an op that a loss is computed from."""
    roots = [loss] if torch.is_tensor(loss) else loss
    found, pending = set(), [(root.grad_fn, root.output_nr) for root in roots]
    while pending:
        if (edge := pending.pop()) not in found and edge[0] is not None:
            found.add(edge)
            pending += edge[0].next_functions
    return found


@contextmanager
def spent_graphs_cut():
    """After a step, what the backwards before it went through is a constant, as if it had been detached."""
    real_backward, spent = torch.autograd.backward, set()

    def backward(loss, grad_tensors=None, retain_graph=None, *arguments, **keywords):
        spent.update(node for node, _ in _edges(loss) if node.next_functions)
        real_backward(loss, grad_tensors, True, *arguments, **keywords)

    def cut(*hook_arguments):
        while spent:
            spent.pop().register_prehook(lambda grads: tuple(g if g is None else g * 0 for g in grads))

    with mock.patch.object(torch.autograd, "backward", backward), register_optimizer_step_post_hook(cut):
        yield


@contextmanager
def seeded(program):
    numpy.random.seed(0)
    random.seed(0)
    with installed(program) if len(program) > 1 else nullcontext():
        yield program["main.py"]


def observe(program, argv=(), *, lenient=False, forced=False):
    """A lenient run keeps every graph, and a copy of every saved tensor."""
    seen, first_loss = Observation(), set()
    real_backward = torch.autograd.backward

    def backward(loss, grad_tensors=None, retain_graph=None, *arguments, **keywords):
        frames = traceback.walk_stack(None)
        seen.attempts.append([line for frame, line in frames if frame.f_code.co_filename == "main.py"])
        if not seen.backwards:
            first_loss.update(_edges(loss))
        real_backward(loss, grad_tensors, lenient or retain_graph, *arguments, **keywords)
        seen.backwards += 1

    def read(value):
        if torch.is_tensor(value):
            return Reading(value.detach().clone(), (value.grad_fn, value.output_nr) in first_loss)
        if callable(value):
            return Reading(type(value).__name__, False)  # Each run makes functions of its own.
        return Reading(value.copy() if isinstance(value, numpy.ndarray) else value, False)

    @contextmanager
    def watch(parameters):
        record = builtins.print

        def show(*values, file=None, **layout):
            seen.readings += map(read, values if file else ())
            record(*values, file=file)

        with (
            mock.patch("builtins.print", show),
            mock.patch.object(torch.autograd, "backward", backward),
            _ForcedWrites() if forced else nullcontext(),
        ):
            yield

    with seeded(program) as source:
        seen.run = run(source, argv=argv, cloned=lenient, watch=watch)
    return seen
