"""Where to start: scripts, then training code that no script reaches, then the other functions that write."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .conventions import SETS_UP, STARTS_TRAINING
from .may_write import write_scan
from .project import Project
from .source import Definition, Source, inner_statements, is_main_guard
from .unrecorded import only_called_under_no_grad

# A line at the top level that is no definition, import or comment.
MAY_ACT = re.compile(r"\n(?!def |class |import |from |async |__all__)[a-zA-Z_(\[]")
IMPORT = re.compile(r"^[ \t]*(?:from|import) +(\.*)([\w.]*)(.*)", re.M)
USES_TORCH = re.compile(r"\b(torch|nn|F|th|T)\.\w+\(|__main__")
DECLARATIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
# Too common to say that a caller elsewhere means this function.
COMMON_NAMES = {
    "step",
    "train",
    "update",
    "backward",
    "forward",
    "main",
    "run",
    "fit",
    "__init__",
    "__call__",
}
CALLER_LEVELS = 4


class Entry(NamedTuple):
    path: str
    # Empty for a script; otherwise a function, or a class and one of its methods.
    names: tuple[str, ...] = ()
    trains: bool = True


class Routine(NamedTuple):
    names: tuple[str, ...]
    node: Definition


def routines(source: Source) -> Iterator[Routine]:
    def inside(block: list[ast.stmt], outer: tuple[str, ...]) -> Iterator[Routine]:
        for statement in block:
            if isinstance(statement, Definition):
                yield Routine((*outer, statement.name), statement)
            elif isinstance(statement, ast.ClassDef):
                yield from inside(statement.body, (*outer, statement.name))
            elif not is_main_guard(statement):
                yield from inside(inner_statements(statement), outer)

    return inside(source.tree.body, ())


def body_text(source: Source, node: Definition) -> str:
    """Without its docstring, which may name any call."""
    first = node.body[0]
    documented = isinstance(first, ast.Expr) and isinstance(first.value, ast.Constant)
    start = first.end_lineno if documented else node.lineno - 1
    return "\n".join(source.lines[start : node.end_lineno])


def _text(source: Source, node: ast.stmt) -> str:
    return "\n".join(source.lines[node.lineno - 1 : node.end_lineno])


def has_backward(text: str) -> bool:
    return ".backward(" in text or (
        "grad(" in text and "autograd" in text and bool(re.search(r"\bgrad\(", text))
    )


def is_script(project: Project, source: Source, seen: set[str]) -> bool:
    """`seen` gathers the files that the answer depends on."""
    work = [statement for statement in source.tree.body if not isinstance(statement, DECLARATIONS)]
    in_package = project.text(os.path.join(os.path.dirname(source.path), "__init__.py")) is not None
    writing = [statement for statement in work if write_scan(source).in_statement(statement, source.tree)]
    if writing and (not in_package or any(USES_TORCH.search(_text(source, s)) for s in work)):
        return True
    if has_backward(source.text) and any(map(_calls_something, work)):
        return True
    if not any(_acts(statement, in_package) for statement in work):
        return False
    return bool(writing_routines(source)) or _imports_backward(project, source.path, seen)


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


def _imports_backward(project: Project, path: str, seen: set[str]) -> bool:
    pending = [path]
    while pending:
        text = project.text(importer := pending.pop()) or ""
        known = project.memo.get(importer)
        if known is None or known[0] != text:
            known = project.memo[importer] = (
                text,
                has_backward(text),
                _imported_files(project, importer, text),
            )
        if known[1]:
            return True
        pending += known[2] - seen
        seen |= known[2]
    return False


def _imported_files(project: Project, importer: str, text: str) -> set[str]:
    found = set()
    for dots, module, rest in IMPORT.findall(text):
        for name in (module, *(f"{module}.{word}".lstrip(".") for word in re.findall(r"\w+", rest)[1:12])):
            found.add(project.find_module(name, importer, len(dots)) if name else None)
    return {path for path in found if path and path.endswith(".py")}


def training_names(project: Project) -> dict[str, int]:
    """The functions that run a backward or call one that does, with their distance from it."""
    distances: dict[str, int] = {}
    paths = {path for path, text in project.texts.items() if has_backward(text)}
    found: set[str] = set()
    for level in range(CALLER_LEVELS):
        found = {
            routine.node.name
            for path in sorted(paths)
            if (source := project.source(path))
            for routine in routines(source)
            if routine.node.name not in distances
            and _is_at_level(body_text(source, routine.node), found, level)
        }
        distances.update(dict.fromkeys(found, level))
        rare = [f"{name}(" for name in found - COMMON_NAMES]
        paths |= {path for path, text in project.texts.items() if any(name in text for name in rare)}
    return distances


def calls_any(text: str, names: Iterable[str]) -> bool:
    for name in names:
        if f"{name}(" in text:
            before = r"(?:self\.|(?<![\w.])(?<!def ))" if name in COMMON_NAMES else r"(?<!def )\b"
            if re.search(rf"{before}{name}\(", text):
                return True
    return False


def _is_at_level(text: str, nearer: set[str], level: int) -> bool:
    return calls_any(text, nearer) if level else has_backward(text)


def training_routines(source: Source, distances: dict[str, int]) -> list[Routine]:
    """Callers come before what they call, so that the callee is seen with its real arguments."""
    texts = {
        routine: text
        for routine in routines(source)
        if has_backward(text := body_text(source, routine.node)) or calls_any(text, distances)
    }

    def is_called(routine: Routine) -> bool:
        return any(
            calls_any(text, [routine.node.name]) for other, text in texts.items() if other is not routine
        )

    return sorted(texts, key=lambda routine: (is_called(routine), -distances.get(routine.node.name, 0)))


def writing_routines(source: Source) -> list[Routine]:
    """A module's forward comes first where it may lead to the write, since it gives the real arguments."""
    every = list(routines(source)) if write_scan(source).lines else []
    writing = [routine for routine in every if write_scan(source).in_function(routine.node)]
    if writing and "no_grad" in source.text:
        unrecorded = only_called_under_no_grad(source, [routine.node for routine in every])
        writing = [routine for routine in writing if routine.node.name not in unrecorded]
    classes = {r.names[:-1] for r in writing if len(r.names) > 1 and not SETS_UP.search(r.node.name)}
    forwards = [
        routine for routine in every if routine.node.name == "forward" and routine.names[:-1] in classes
    ]
    return forwards + [routine for routine in writing if routine not in forwards]
