"""Progress bars, plots and experiment trackers. They show what they are given, and keep none of it."""

from __future__ import annotations

import ast

from ..engine.machine import Machine
from ..record.values import Args, External, Value
from . import unseen
from .registry import Library
from .stdlib import iterables


def report(m: Machine, qualified: str, args: Args, site: ast.AST) -> Value:
    """What it gives, such as a writer or a figure, is again something that reports."""
    unseen.only_reads(m, args)
    return m.unknown("settings") if qualified.endswith((".init", ".config")) else External(qualified)


def _call(m: Machine, qualified: str, args: Args, site: ast.AST) -> Value:
    if qualified.endswith(".trange"):
        return iterables.FUNCTIONS["range"](m, args, site)
    if qualified.startswith("tqdm") and qualified.endswith(("tqdm", "tqdm_notebook")):
        return args.get(0, "iterable") or m.unknown()
    return report(m, qualified, args, site)


LIBRARY = Library({"tqdm", "tensorboardX", "matplotlib", "seaborn", "wandb", "visdom"}, _call)
