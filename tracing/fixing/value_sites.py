"""Where the program's text makes, stores and uses an old value."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from ...analysis.project.source import last_name
from ..recording import OldValue, Stack, StackFrame, TracedFault
from ..report.syntax import File, Files
from ..report.user_code import UserCode
from .cuts import spelled

# Code that other networks and other passes run too.
_SHARED = ("forward", "__call__")
_STORES = re.compile(r"append|add|push|put|store|insert|remember|record|save|enqueue")


class ValueSites:
    def __init__(self, faults: Sequence[TracedFault], files: Files, user_code: UserCode) -> None:
        self.files, self._user_code = files, user_code
        self.backwards = {frame for fault in faults for frame in fault.backward}

    def own(self, stack: Stack) -> list[tuple[File, StackFrame]]:
        return [(self.files[frame.path], frame) for frame in stack if self._user_code.owns(frame.path)]

    def maker(self, value: OldValue) -> tuple[File, StackFrame] | None:
        """The call of a network, rather than a line inside it."""
        frames = self.own(value.made)
        return next((one for one in frames if one[1].function not in _SHARED), frames[-1] if frames else None)

    def mentions(self, value: OldValue) -> Iterator[tuple[File, ast.expr]]:
        """The expressions for the old tensor in the running calls, from the innermost outwards."""
        for file, frame in self.own(value.used.stack):
            paths = {spelled(one) for found in value.used.holders_in(frame) for one in found}
            for node in (node for running in file.nodes(frame)[-1:] for node in ast.walk(running)):
                is_read = isinstance(getattr(node, "ctx", None), ast.Load)
                if isinstance(node, ast.expr) and is_read and ast.unparse(node) in paths:
                    yield file, node

    def start_of_round(self, file: File, frame: StackFrame) -> ast.stmt | None:
        """What leads to the use, in the body of the function or of the loop round the backward."""
        node = None if frame.function in ("<lambda>", "<genexpr>") else file.statement(frame)
        lines = [one.line for one in self.backwards if one.path == frame.path]
        for outer in file.ancestors(node) if node else ():
            if isinstance(outer, ast.For | ast.While):
                pauses = any(isinstance(one, ast.Yield) for one in ast.walk(outer))
                if pauses or any(outer.lineno <= line <= (outer.end_lineno or 0) for line in lines):
                    return node
            elif isinstance(outer, ast.FunctionDef):
                return node
            node = outer if isinstance(outer, ast.stmt) else node
        return None

    def stores(self, value: OldValue) -> list[tuple[File, ast.expr]]:
        """The operands by which it goes into a container, in the first function on its way out with any."""
        position = None  # In the tuple that the function before has returned.
        for file, frame in self.own(value.made):
            made = [node for node in file.nodes(frame)[-1:] if isinstance(node, ast.expr)]
            carriers = [*made, *(_reads_of_result(file, made[0], position) if made else ())]
            if stored := [(file, node) for node in carriers if _is_stored(file, node)]:
                return stored
            position = next((at for node in carriers for at in _returned_at(file, node)), None)
        return []


def first_statement(block: Sequence[ast.stmt]) -> ast.stmt:
    """Below a docstring and the declarations of names."""
    return next(
        one
        for one in block
        if not isinstance(one, ast.Global | ast.Nonlocal)
        and not (isinstance(one, ast.Expr) and isinstance(one.value, ast.Constant))
    )


def binding(file: File, use: ast.expr) -> ast.Name | None:
    """The last target above that gives a variable its value."""
    names = file.names(file.scope_of(use)).get(ast.unparse(use), ())
    targets = (one for one in names if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store))
    return max((one for one in targets if one.lineno < use.lineno), key=lambda one: one.lineno, default=None)


def iterable_of(file: File, target: ast.Name) -> ast.expr | None:
    """What a loop takes this target from, through `zip` and `enumerate`."""
    loop = next(one for one in file.ancestors(target) if isinstance(one, ast.stmt))
    if not isinstance(loop, ast.For):
        return None
    targets, items = loop.target, loop.iter
    while isinstance(targets, ast.Tuple) and isinstance(items, ast.Call):
        at = next((at for at, one in enumerate(targets.elts) if target in ast.walk(one)), 0)
        sources = {"zip": items.args, "enumerate": [items, *items.args]}.get(last_name(items.func), [])
        if not sources[at:]:
            break
        targets, items = targets.elts[at], sources[at]
    return items


def _is_stored(file: File, node: ast.AST) -> bool:
    """Whether it, or a record of which it is a part, is handed to a container."""
    outer = file.parent(node)
    if isinstance(outer, ast.Assign):
        return node is outer.value and all(isinstance(one, ast.Subscript) for one in outer.targets)
    if isinstance(outer, ast.Call) and node is not outer.func:
        name = last_name(outer.func)
        if _STORES.search(name) and isinstance(file.parent(outer), ast.Expr):
            return True
        return (name[:1].isupper() or name == "dict") and _is_stored(file, outer)
    return isinstance(outer, ast.Tuple | ast.List | ast.Dict | ast.keyword) and _is_stored(file, outer)


def _reads_of_result(file: File, made: ast.expr, position: int | None) -> list[ast.Name]:
    """Those of the variable that it is assigned to, up to the next assignment."""
    statement = file.parent(made)
    if isinstance(statement, ast.Tuple):
        position, statement = statement.elts.index(made), file.parent(statement)
    if not isinstance(statement, ast.Assign):
        return []
    target = statement.targets[0]
    if isinstance(target, ast.Tuple) and position is not None and position < len(target.elts):
        target = target.elts[position]
    if not isinstance(target, ast.Name):
        return []
    scope = file.scope_of(statement)
    names = (one for one in file.names(scope)[target.id] if isinstance(one, ast.Name))
    later = [one for one in names if one.lineno > (statement.end_lineno or 0) and file.scope_of(one) is scope]
    end = min((one.lineno for one in later if not isinstance(one.ctx, ast.Load)), default=len(file.lines))
    return [one for one in later if isinstance(one.ctx, ast.Load) and one.lineno <= end]


def _returned_at(file: File, node: ast.expr) -> Iterator[int]:
    outer = file.parent(node)
    if isinstance(outer, ast.Tuple) and isinstance(file.parent(outer), ast.Return):
        yield outer.elts.index(node)
