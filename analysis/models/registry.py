"""Finds the models of libraries.

A library is a file in this folder that defines `LIBRARY`, or a folder whose `library.py` does.

A framework may also name, each on one line above its first function, the methods that run a backward
(`BACKWARD_CALLS = ("manual_backward",)`) and those of the project's classes that its loop calls in order to
train (`TRAINING_METHODS = ("training_step",)`). Code that has either is then examined as training code.
Where those names are too common, `TRAINING_TEXTS` lists other text that shows such code.
`loops.py` lets it write that loop as Python.

`PASSED_IN`, on such a line, names the classes that `call` can make for a parameter with that annotation.
A model with a line `PACKAGES` is loaded only once a program uses one of them.
"""

from __future__ import annotations

import ast
import importlib
import os
import pkgutil
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache

from ..engine.machine import Machine
from ..project.frameworks import clues
from ..record.graph import Handle
from ..record.values import Args, Instance, Method, Value


@dataclass(frozen=True)
class Library:
    """A hook gives None, or False, for what is not its business. A call that none models is a gap."""

    # The top-level packages whose functions and classes `call` is asked about, by their qualified names.
    packages: Collection[str]
    call: Callable[[Machine, str, Args, ast.AST], Value | None]
    # For a class of the project with this base: marks the new object, as by setting its `native`.
    adopt: Callable[[Instance, str], bool] = lambda instance, base: False
    # The rest is for objects that `call` made or `adopt` marked.
    initialise: Callable[[Machine, Instance, Args, ast.AST], bool] = lambda m, instance, args, site: False
    attribute: Callable[[Machine, Instance, str, ast.AST], Value | None] = lambda m, instance, name, site: (
        None
    )
    # Runs what `attribute` gave as a `Method`.
    method: Callable[[Machine, Method, Args, ast.AST], Value | None] = lambda m, method, args, site: None
    items: Callable[[Machine, Instance], list[Value] | None] = lambda m, instance: None
    exports: Callable[[str, str], bool] = lambda module, name: False
    # Runs the framework's loop in place of this method of the object, which has no caller in sight.
    drive: Callable[[Machine, Instance, str, ast.AST], bool] = lambda m, instance, method, site: False
    # Asked first about each call of something unknown, which may be the library's by its name or its origin.
    unknown_call: Callable[[Machine, Handle, Args, ast.AST], Value | None] | None = None


_loaded: list[Library] = []


def _load(name: str) -> None:
    """A framework comes before torch, on which it builds."""
    global _loaded
    library = getattr(importlib.import_module(f".{name}", __package__), "LIBRARY", None)
    if library and not any(library is known for known in _loaded):
        _loaded = sorted([*_loaded, library], key=lambda library: "torch" in library.packages)


def libraries() -> list[Library]:
    """All that can have made a value so far."""
    for module in () if _loaded else pkgutil.iter_modules([os.path.dirname(__file__)]):
        if module.name not in clues().packages:
            _load(f"{module.name}.library" if module.ispkg else module.name)
    return _loaded


@cache
def owners(package: str) -> list[Library]:
    libraries()
    for name, packages in clues().packages.items():
        if package in packages:
            _load(name)
    return [library for library in libraries() if package in library.packages]
