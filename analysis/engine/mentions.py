"""The code that a definition may run, judged by the names in its text and without running any of it."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ..memory import Question
from ..project import Project
from ..record.gaps import Stretch
from ..record.values import Module
from ..source import SCOPES, STAR, Source, inner_statements
from . import scopes
from .machine import Machine

DOTTED_NAME = re.compile(r"(?<![\w.])[A-Za-z_][\w.]*")

Code = tuple[Source, ast.stmt | ast.expr]


def text_of(source: Source, node: ast.stmt | ast.expr) -> str:
    """With its decorators."""
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    return "\n".join(source.lines[first - 1 : node.end_lineno])


class _Mentions(NamedTuple):
    # None if the code itself may train.
    code: frozenset[Stretch] | None
    questions: set[Question]


# The runs of one analysis ask about the same helpers. No tree is kept, so that those can be freed.
_known: WeakKeyDictionary[Project, dict[Stretch, _Mentions]] = WeakKeyDictionary()


def harmless_reach(m: Machine, starts: list[Code]) -> frozenset[Stretch] | None:
    """All that these may run; None if any of it may have a part in training."""
    known = _known.setdefault(m.project, {})
    nodes = {Stretch.of(source.path, node): node for source, node in starts}
    found, pending = set(nodes), list(nodes)
    while pending:
        stretch = pending.pop()
        if stretch not in known:
            with m.project.watching() as questions:
                code = _mentioned_at(m, stretch, nodes.get(stretch))
            known[stretch] = _Mentions(code, questions)
        code, questions = known[stretch]
        m.project.rests_on(questions)
        if code is None:
            return None
        pending += sorted(code - found)
        found |= code
    return frozenset(found)


def _mentioned_at(
    m: Machine, stretch: Stretch, node: ast.stmt | ast.expr | None
) -> frozenset[Stretch] | None:
    source = m.project.parse(stretch.path)
    found: set[Code] = set()
    for part in [node] if node else [s for s in source.tree.body if stretch.holds(source.path, s.lineno)]:
        if (code := _mentioned_by(m, source, part)) is None:
            return None
        found |= code
    return frozenset(Stretch.of(file.path, statement) for file, statement in found)


def _mentioned_by(m: Machine, source: Source, node: ast.stmt | ast.expr) -> set[Code] | None:
    text = text_of(source, node)
    if m.outside.may_train(text):
        return None
    inner = list(_imports_in(node)) if isinstance(node, ast.stmt) and "import " in text else []
    found: set[Code] = set()
    bindings = source.bindings(source.tree)
    for name in sorted(set(DOTTED_NAME.findall(text))):
        names = name.rstrip(".").split(".")
        if not (inner or names[0] in bindings or STAR in bindings):
            continue
        local = (code for statement in inner for code in _imported(m, source, statement, names, set()))
        for code in (*local, *_meanings(m, source, names, set())):
            if isinstance(code, str) and m.outside.may_train(code):
                return None
            if not isinstance(code, str):
                found.add(code)
    return found


def _meanings(
    m: Machine, source: Source, names: list[str], seen: set[tuple[str, str]]
) -> Iterator[Code | str]:
    """What a dotted name may stand for in a module: statements, or a qualified name from outside."""
    if (source.path, names[0]) in seen:
        return
    seen.add((source.path, names[0]))
    bindings = source.bindings(source.tree)
    for statement in bindings.get(names[0]) or bindings.get(STAR, []):
        if not isinstance(statement, ast.Import | ast.ImportFrom) and names[0] in bindings:
            yield source, statement
        for node in _imports_in(statement) if not isinstance(statement, SCOPES) else ():
            yield from _imported(m, source, node, names, seen)


def _imports_in(statement: ast.AST) -> Iterator[ast.Import | ast.ImportFrom]:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        yield statement
    for inner in inner_statements(statement):
        yield from _imports_in(inner)


def _imported(
    m: Machine,
    source: Source,
    statement: ast.Import | ast.ImportFrom,
    names: list[str],
    seen: set[tuple[str, str]],
) -> Iterator[Code | str]:
    for alias in statement.names:
        bound = alias.asname or alias.name.partition(".")[0]
        if bound not in (names[0], STAR):
            continue
        if isinstance(statement, ast.Import):
            module, rest = scopes.find(m, source, alias.name if alias.asname else bound), names[1:]
        else:
            module = scopes.imported_from(m, source, statement)
            rest = names if bound == STAR else [alias.name, *names[1:]]
        if isinstance(module, Module):
            yield from _members(m, module.path, rest, seen)
        elif bound != STAR or m.outside.exports(module.name, names[0]):
            yield ".".join([module.name, *rest])


def _members(m: Machine, path: str, names: list[str], seen: set[tuple[str, str]]) -> Iterator[Code | str]:
    source = m.project.source(path) if path.endswith(".py") else None
    if not names:
        # The module itself is handed on, so any of it may run.
        yield from ((source, statement) for statement in source.tree.body) if source else ()
        return
    yield from _meanings(m, source, names, seen) if source else ()
    if not source or path.endswith("__init__.py"):
        folder = path.removesuffix(os.sep + "__init__.py")
        if inner := m.project.module_at(os.path.join(folder, names[0])):
            yield from _members(m, inner, names[1:], seen)
