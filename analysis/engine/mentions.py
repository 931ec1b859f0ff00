"""The code that a definition may run, judged by the names in its text and without running any of it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ..findings import LineRange
from ..project.cache import Question
from ..project.definitions import Defined, Definitions
from ..project.project import Project
from ..project.source import STAR, Source
from .machine import Machine

DOTTED_NAME = re.compile(r"(?<![\w.])[A-Za-z_][\w.]*")

Code = tuple[Source, ast.stmt | ast.expr]


def text_of(source: Source, node: ast.stmt | ast.expr) -> str:
    """With its decorators."""
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    return "\n".join(source.lines[first - 1 : node.end_lineno])


class _Mentions(NamedTuple):
    # None if the code itself may train.
    code: frozenset[LineRange] | None
    questions: set[Question]


# The runs of one analysis ask about the same helpers. No tree is kept, so that those can be freed.
_known: WeakKeyDictionary[Project, dict[LineRange, _Mentions]] = WeakKeyDictionary()


def harmless_reach(m: Machine, starts: list[Code]) -> frozenset[LineRange] | None:
    """All that these may run; None if any of it may have a part in training."""
    known = _known.setdefault(m.project, {})
    nodes = {LineRange.of(source.path, node): node for source, node in starts}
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
    m: Machine, stretch: LineRange, node: ast.stmt | ast.expr | None
) -> frozenset[LineRange] | None:
    source = m.project.parse(stretch.path)
    text = text_of(source, node) if node else "\n".join(source.lines[stretch.first - 1 : stretch.last])
    names = {name.rstrip(".") for name in DOTTED_NAME.findall(text)}
    if m.outside.may_train(text) or any(map(m.outside.may_train, _qualified(m, source, names))):
        return None
    definitions = Definitions(m.project)
    meant = {one for name in sorted(names) for one in _outermost(definitions, source.path, name)}
    return frozenset(filter(None, (_stretch_of(m, one) for one in meant)))


def _outermost(definitions: Definitions, path: str, name: str) -> Iterator[Defined]:
    """The first thing in a dotted name that is no module: a class stands for all its methods."""
    first, *rest = name.split(".")
    found = definitions.named(path, first)
    for part in rest:
        yield from (one for one in found if one.node)
        found = [member for one in found if not one.node for member in definitions.members(one, part)]
    yield from found


def _stretch_of(m: Machine, one: Defined) -> LineRange | None:
    """A module that is handed on as a whole may have any of its code run."""
    if one.node:
        return LineRange.of(one.path, one.node)
    source = m.project.source(one.path) if one.path.endswith(".py") else None
    return LineRange(one.path, 1, len(source.lines)) if source else None


def _qualified(m: Machine, source: Source, names: set[str]) -> Iterator[str]:
    """The names that the file's imports bind, in full, as `Linear` may be `torch.nn.Linear`."""
    bindings = source.bindings(source.tree)
    for first, dot, rest in (name.partition(".") for name in names):
        for statement in bindings.get(first) or bindings.get(STAR, []):
            module = getattr(statement, "module", None) or ""
            for alias in statement.names if isinstance(statement, ast.Import | ast.ImportFrom) else ():
                if (alias.asname or alias.name) == first:
                    yield f"{module}.{alias.name}{dot}{rest}"
                elif alias.name == STAR and m.outside.exports(module, first):
                    yield f"{module}.{first}"
