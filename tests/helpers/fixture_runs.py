"""Runs a small program in this process, and records what it computed under torch."""

import contextlib
import io
import random
import re
import runpy
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy
import torch
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.optim.optimizer import register_optimizer_step_pre_hook

from tests.helpers.sample_programs import lay_out

NUMBER = r"-?\d+\.?\d*(?:e[-+]?\d+)?"


@dataclass
class Run:
    """Parameters go by the order in which they were made, so two programs must make them alike."""

    # For each parameter, its gradient at each step of an optimizer.
    stepped_on: dict = field(default_factory=lambda: defaultdict(list))
    # For each backward, the loss and then the gradient of every parameter.
    backwards: list = field(default_factory=list)
    # Parameters and the script's own leaf tensors, as the program left them.
    weights: dict = field(default_factory=dict)
    gradients: dict = field(default_factory=dict)
    printed: list = field(default_factory=list)
    # The layers that should have learnt, but never had a gradient other than zero.
    starved: list = field(default_factory=list)


def gradient(tensor):
    return torch.zeros_like(tensor) if tensor.grad is None else tensor.grad.detach().clone()


class Recorder:
    def __init__(self):
        self.run = Run()
        self.names = {}
        self.layers = {}
        self.real_backward = torch.autograd.backward

    def made(self, module, name, parameter):
        if parameter is not None and parameter not in self.names:
            self.names[parameter] = f"{len(self.names)} {type(module).__name__}.{name}"
            self.layers.setdefault(module, []).append(parameter)

    def stepping(self, optimizer, args, kwargs):
        for parameter in (p for group in optimizer.param_groups for p in group["params"] if p.requires_grad):
            # A bare tensor counts as a layer of its own.
            self.made(parameter, "tensor", parameter)
            self.run.stepped_on[self.names[parameter]].append(gradient(parameter))

    def backward(self, loss, *args, **kwargs):
        value = [tensor.detach().clone() for tensor in ([loss] if torch.is_tensor(loss) else loss)]
        self.real_backward(loss, *args, **kwargs)
        self.run.backwards.append((value, {name: gradient(p) for p, name in self.names.items()}))

    def finish(self, variables, output):
        run = self.run
        tensors = {name: value for name, value in variables.items() if type(value) is torch.Tensor}
        # Under its first name only, since a disturbed program has aliases that its reference lacks.
        first_names = {t: name for name, t in reversed(tensors.items()) if t.requires_grad and t.is_leaf}
        leaves = {name: t for t, name in first_names.items()}
        for name, tensor in (leaves | {name: p for p, name in self.names.items()}).items():
            run.weights[name], run.gradients[name] = tensor.detach(), gradient(tensor)
        run.printed = [float(number) for number in re.findall(NUMBER, output)]

        # What an optimizer holds should learn; in a program with none, every trainable layer should.
        received = run.stepped_on or {
            name: [gradients[name] for _, gradients in run.backwards if name in gradients]
            for p, name in self.names.items()
            if p.requires_grad
        }
        for parameters in self.layers.values():
            names = [self.names[p] for p in parameters if self.names[p] in received]
            if names and not any(one.any() for name in names for one in received[name]):
                run.starved += names
        return run


@contextlib.contextmanager
def installed(program, argv=()):
    """Yields the path of main.py, and afterwards forgets the modules that it imported."""
    with tempfile.TemporaryDirectory() as root:
        lay_out({Path(root, name): text for name, text in program.items()})
        main = str(Path(root, "main.py"))
        known = set(sys.modules)
        own = {Path(name).parts[0].removesuffix(".py") for name in program}
        own |= {Path(name).stem for name in program} | {Path(name).parent.name for name in program}
        try:
            with mock.patch.multiple(sys, path=[root, *sys.path], argv=[main, *argv]):
                yield main
        finally:
            for name in set(sys.modules) - known:
                if name.partition(".")[0] in own:
                    del sys.modules[name]


def run_program(program, argv=()):
    recorder = Recorder()
    for seed in (torch.manual_seed, numpy.random.seed, random.seed):
        seed(0)
    with (
        installed(program, argv) as main,
        register_module_parameter_registration_hook(recorder.made),
        register_optimizer_step_pre_hook(recorder.stepping),
        mock.patch.object(torch.autograd, "backward", recorder.backward),
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        variables = runpy.run_path(main, run_name="__main__")
    return recorder.finish(variables, output.getvalue())


def reference_run(program):
    """Every saved tensor is a copy, so no write can reach it and each gradient is the true one."""
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda tensor: tensor):
        return run_program(program)


def assert_same_training(actual, expected):
    """Two loops may order their backwards differently, and leave other gradients that no step uses."""
    _assert_close(
        actual, expected, ("stepped_on" if actual.stepped_on else "gradients", "weights", "printed")
    )


def assert_same_values(actual, expected):
    _assert_close(actual, expected, ("backwards", "stepped_on", "weights", "gradients", "printed"))


def _assert_close(actual, expected, parts):
    actual, expected = ({part: getattr(run, part) for part in parts} for run in (actual, expected))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-6)
