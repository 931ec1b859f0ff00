"""Which files are run as scripts: those whose top-level code may get to a backward or a write."""

from __future__ import annotations

import ast
import os
import re
from typing import NamedTuple

from ..conventions import STARTS_TRAINING
from ..findings import Line
from ..project.call_graph import CallGraph, Effect, Reachable, has_backward
from ..project.imports import imports_text
from ..project.project import Project
from ..project.source import Definition, Source, inner_statements, is_main_guard
from .entries import writing_routines
from .write_scan import write_scan

# A line at the top level that is no definition, import or comment.
MAY_ACT = re.compile(r"\n(?!def |class |import |from |async |__all__)[a-zA-Z_(\[]")
USES_TORCH = re.compile(r"\b(torch|nn|F|th|T)\.\w+\(|__main__")
MENTIONS_TORCH = re.compile(r"\b(torch|nn|F|th|T)\.\w|def forward\(")
STARTING_CALL = re.compile(rf"\n[\w.]*(?: = )?[\w.]*(?:{STARTS_TRAINING.pattern})\w*\(")
DECLARATIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)


class Script(NamedTuple):
    is_entry: bool
    # The files and folders whose code it may run although it is no entry. A repair there must not harm it.
    may_run: tuple[str, ...] = ()
    # The functions with a write that it may run. It is run after all for one that no training gets to.
    writers: tuple[Line, ...] = ()


def looks_like_script(project: Project, path: str) -> bool:
    """From the text alone. This decides only the order: every file is asked `as_script` in the end."""
    text = "\n" + project.texts[path]
    if not project.is_in_package(path) or "__main__" in text or has_backward(text):
        return bool(MAY_ACT.search(text))
    return bool(STARTING_CALL.search(text))


def as_script(project: Project, path: str) -> Script:
    source = project.parse(path)
    work = [statement for statement in source.tree.body if not isinstance(statement, DECLARATIONS)]
    in_package = project.is_in_package(path)
    writing = [statement for statement in work if write_scan(source).in_statement(statement, source.tree)]
    if writing and not in_package:
        return Script(True)
    may_train = has_backward(source.text) and any(map(_calls_something, work))
    may_write = bool(writing) and any(USES_TORCH.search(source.whole_lines(statement)) for statement in work)
    if not (may_train or may_write):
        acts = any(_acts(statement, in_package) for statement in work)
        if not (acts and (writing_routines(source) or imports_text(project, path, has_backward))):
            return Script(False)
    # Training scripts often find their classes in ways that only a run can follow.
    if STARTS_TRAINING.search(os.path.basename(path)) or (may_train and not in_package):
        return Script(True)
    return _by_reach(project, source, work, _outermost_package(project, path))


def _by_reach(project: Project, script: Source, work: list[ast.stmt], package: str | None) -> Script:
    """The top level of a module in a `package` is mostly a demonstration or a tool.

    It counts for a backward, and for the writes of its own file. The rest has entries of its own.
    """
    reachable = Reachable(CallGraph(project))
    for statement in work:
        reachable.add(script.path, statement)
    may_run, writers = {script.path}, set[Line]()
    writes = uses_torch = False
    for path, code, used in reachable:
        may_run.add(path)
        if Effect.BACKWARD in used.effects or (Effect.LOOKUP in used.effects and not package):
            return Script(True)
        if Effect.LOOKUP in used.effects and package:
            may_run.add(os.path.join(package, ""))
        if path == script.path and isinstance(code, ast.stmt) and not isinstance(code, ast.ClassDef):
            own = _may_write(script, code)
            writes |= own
            is_about_tensors = own or code in work or getattr(code, "name", "") == "forward"
            uses_torch |= is_about_tensors and bool(MENTIONS_TORCH.search(script.whole_lines(code)))
            if writes and (uses_torch or not package):
                return Script(True)
        elif not package and isinstance(code, Definition) and _may_write(project.parse(path), code):
            writers.add((path, code.lineno))
    return Script(False, tuple(sorted(may_run)), tuple(sorted(writers)))


def _may_write(source: Source, node: ast.stmt) -> bool:
    scan = write_scan(source)
    return scan.in_function(node) if isinstance(node, Definition) else scan.in_statement(node, source.tree)


def acts(project: Project, path: str) -> bool:
    """Whether its top level does more than define and register things."""
    in_package = project.is_in_package(path)
    work = (
        statement for statement in project.parse(path).tree.body if not isinstance(statement, DECLARATIONS)
    )
    return any(_acts(statement, in_package) for statement in work)


def _outermost_package(project: Project, path: str) -> str | None:
    package = None
    while project.is_in_package(path) and os.path.dirname(path) != path:
        package = path = os.path.dirname(path)
    return package


def _calls_something(statement: ast.stmt) -> bool:
    return isinstance(getattr(statement, "value", None), ast.Call) or bool(inner_statements(statement))


def _acts(statement: ast.stmt, in_package: bool) -> bool:
    """Modules of a package call things at the top level too, but to register them."""
    if isinstance(statement, ast.Expr | ast.Assign) and isinstance(call := statement.value, ast.Call):
        name = getattr(call.func, "attr", getattr(call.func, "id", ""))
        return bool(STARTS_TRAINING.search(name)) or (isinstance(statement, ast.Expr) and not in_package)
    if is_main_guard(statement) or (isinstance(statement, ast.For | ast.While | ast.With) and not in_package):
        return True
    inner = [] if isinstance(statement, DECLARATIONS) else inner_statements(statement)
    return any(_acts(nested, in_package) for nested in inner)
