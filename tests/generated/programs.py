"""What the generators make, and how a program is run."""

import io
import math
import sys
import warnings
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from textwrap import indent
from types import ModuleType
from unittest import mock

import numpy
import torch
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.utils._pytree import tree_leaves

torch.set_num_threads(1)

# Torch's refusals that the product sets out to repair.
REFUSALS = ("modified by an inplace operation", "leaf Variable that requires grad", "returns multiple views")
FREED_GRAPH = "through the graph a second time"


@dataclass(frozen=True)
class Line:
    """`intended` is what a correct program has here, where cloning saved tensors would not make it right.

    Lines that share a `choice` are one of several right repairs, or one that a convention allows.
    """

    code: str
    intended: str
    choice: str = ""

    def edited(self, edit):
        return replace(self, code=edit(self.code), intended=edit(self.intended))


def as_line(line):
    return line if isinstance(line, Line) else Line(line, line)


def indented(lines, levels=1):
    prefix = "    " * levels
    return [as_line(line).edited(lambda text: indent(text, prefix)) for line in lines]


@dataclass(frozen=True, repr=False)
class Program:
    lines: tuple

    @classmethod
    def of(cls, lines):
        return cls(tuple(map(as_line, lines)))

    @property
    def source(self):
        return "".join(f"{line.code}\n" for line in self.lines if line.code or not line.intended)

    @property
    def intended(self):
        return "".join(f"{line.intended}\n" for line in self.lines)

    def __repr__(self):
        return "\n" + self.source


def chance(rng, percent):
    """False for the smallest draw, towards which hypothesis shrinks."""
    return rng.randrange(100) >= 100 - percent


class InvalidProgram(Exception):
    """The program is at fault in a way that is no business of the product's, and proves nothing."""


@dataclass
class Run:
    error: Exception | None = None
    printed: list = field(default_factory=list)
    parameters: list = field(default_factory=list)

    @property
    def kind(self):
        if self.error is None:
            return "working"
        if any(refusal in str(self.error) for refusal in REFUSALS):
            return "failing"
        return "freed graph" if FREED_GRAPH in str(self.error) else "invalid"

    @property
    def results(self):
        return [*self.printed, *self.parameters, *(parameter.grad for parameter in self.parameters)]


@contextmanager
def saved_tensors_cloned():
    """Gives the reference gradient: backward sees each tensor as it was when it was saved."""
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda tensor: tensor):
        yield


def _execute(source, files):
    """Nothing is on disk. The modules among `files` are imported first, in their order."""
    given = {"open": lambda name: io.StringIO(files[name])}
    modules = {name.removesuffix(".py"): text for name, text in files.items() if name.endswith(".py")}
    try:
        for name, text in modules.items():
            sys.modules[name] = module = ModuleType(name)
            vars(module).update(given)
            exec(compile(text, f"{name}.py", "exec"), vars(module))
        exec(compile(source, "main.py", "exec"), {"__name__": "__main__", **given})
    finally:
        for name in modules:
            sys.modules.pop(name, None)


def run(source, *, argv=(), files=None, cloned=False, watch=None):
    """`files` lie beside the script. `watch` makes a context from the growing list of its parameters."""
    result = Run()

    def record(*values, file=None, **layout):
        if file is None:
            result.printed += [v.detach().clone() if torch.is_tensor(v) else v for v in tree_leaves(values)]

    with (
        register_module_parameter_registration_hook(lambda module, name, new: result.parameters.append(new)),
        mock.patch.object(sys, "argv", ["main.py", *argv]),
        mock.patch("builtins.print", record),
        warnings.catch_warnings(),
        torch.enable_grad(),
        saved_tensors_cloned() if cloned else nullcontext(),
        watch(result.parameters) if watch else nullcontext(),
    ):
        warnings.simplefilter("ignore")
        torch.default_generator.manual_seed(0)
        try:
            _execute(source, files or {})
        except Exception as error:
            result.error = error
    return result


def close(actual, expected, tolerance=1e-4):
    """Equal up to rounding, which goes by the size of the whole since sums cancel."""
    if type(actual) is type(expected) is float:
        return math.isclose(actual, expected, rel_tol=tolerance, abs_tol=1e-5)
    if type(actual) is type(expected) is numpy.ndarray:
        actual, expected = torch.tensor(actual), torch.tensor(expected)
    if not (torch.is_tensor(actual) and torch.is_tensor(expected)):
        return type(actual) is type(expected) and actual == expected
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    actual, expected = actual.detach().double(), expected.detach().double()
    return bool(((actual - expected).abs() <= 1e-5 + tolerance * expected.norm()).all())


def difference(actual, expected):
    """How one run departs from another that ended well, or None."""
    if actual.error is not None:
        return f"raises {type(actual.error).__name__}: {actual.error}"
    if len(actual.results) != len(expected.results):
        return "has another number of results"
    count = len(expected.parameters)
    names = [f"printed value {index}" for index in range(len(expected.printed))]
    names += [f"{what} {index}" for what in ("parameter", "gradient of parameter") for index in range(count)]
    for name, got, wanted in zip(names, actual.results, expected.results, strict=True):
        if not close(got, wanted):
            return f"{name} is {got}, not {wanted}"
    return None


def require_sound(reference):
    if reference.error is not None:
        raise InvalidProgram(str(reference.error))
    if not all((value.double().abs() < 1e6).all() for value in reference.results if torch.is_tensor(value)):
        raise InvalidProgram("a result overflows")
