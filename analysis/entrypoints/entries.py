"""Where to start: scripts, then training code that no script reaches, then the other functions that write.

`scripts.py` and `trainers.py` choose the first two kinds.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ..conventions import SETS_UP
from ..project.call_graph import has_backward
from ..project.frameworks import TRAINING_METHODS
from ..project.source import Definition, Source, inner_statements, is_main_guard
from .no_grad import only_called_under_no_grad
from .write_scan import write_scan

# The names of a function, as in an entry, and its line.
Start = tuple[tuple[str, ...], int]


class Entry(NamedTuple):
    path: str
    # Empty for a script; otherwise a function, or a class and one of its methods.
    names: tuple[str, ...] = ()
    trains: bool = True
    # It follows the frames of a traceback through calls that reading cannot follow.
    is_steered: bool = False
    # Only `migrate` runs it, to get to the sites of the legacy rules.
    is_legacy: bool = False


class Routine(NamedTuple):
    names: tuple[str, ...]
    node: Definition
    owner: ast.ClassDef | None = None

    @property
    def start(self) -> Start:
        return self.names, self.node.lineno


def routines(source: Source) -> Iterator[Routine]:
    return _routines_in(source.tree.body, (), None)


def _routines_in(
    block: list[ast.stmt], outer: tuple[str, ...], owner: ast.ClassDef | None
) -> Iterator[Routine]:
    for statement in block:
        if isinstance(statement, Definition):
            yield Routine((*outer, statement.name), statement, owner)
        elif isinstance(statement, ast.ClassDef):
            yield from _routines_in(statement.body, (*outer, statement.name), statement)
        elif not is_main_guard(statement):
            yield from _routines_in(inner_statements(statement), outer, owner)


def body_text(source: Source, node: Definition) -> str:
    """Without its docstring, which may name any call."""
    first = node.body[0]
    documented = isinstance(first, ast.Expr) and isinstance(first.value, ast.Constant)
    start = first.end_lineno if documented else node.lineno - 1
    return "\n".join(source.lines[start : node.end_lineno])


def trains(source: Source, node: Definition) -> bool:
    return node.name in TRAINING_METHODS or has_backward(body_text(source, node))


def writing_routines(source: Source) -> list[Routine]:
    """A module's forward comes first where it may lead to the write, since it gives the real arguments."""
    every = list(routines(source)) if write_scan(source).lines else []
    writing = [routine for routine in every if write_scan(source).in_function(routine.node)]
    if writing:
        unrecorded = only_called_under_no_grad(source, [routine.node for routine in every])
        writing = [routine for routine in writing if routine.node.name not in unrecorded]
    classes = {r.names[:-1] for r in writing if len(r.names) > 1 and not SETS_UP.search(r.node.name)}
    forwards = [
        routine for routine in every if routine.node.name == "forward" and routine.names[:-1] in classes
    ]
    return forwards + [routine for routine in writing if routine not in forwards]
