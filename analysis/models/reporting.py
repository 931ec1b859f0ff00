"""Progress bars."""

from __future__ import annotations

import ast

from ..engine.machine import Machine
from ..record.values import Args, Value
from .registry import Library
from .stdlib import iterables


def _call(m: Machine, qualified: str, args: Args, site: ast.AST) -> Value:
    if qualified.endswith(".trange"):
        return iterables.FUNCTIONS["range"](m, args, site)
    return args.get(0, "iterable") or m.unknown()


LIBRARY = Library({"tqdm"}, _call)
