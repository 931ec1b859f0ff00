"""Progress bars, plots and experiment trackers. They show what they are given, and keep none of it."""

from __future__ import annotations

import ast

from ..engine.api import Engine
from ..record.values import Args, Value
from .registry import Library
from .stdlib import iterables
from .torch import unseen


def _call(m: Engine, qualified: str, args: Args, site: ast.AST) -> Value:
    if qualified.endswith(".trange"):
        return iterables.FUNCTIONS["range"](m, args, site)
    if qualified.startswith("tqdm") and qualified.endswith(("tqdm", "tqdm_notebook")):
        return args.get(0, "iterable") or m.unknown()
    return unseen.report(m, qualified, args, site)


LIBRARY = Library(_call)
