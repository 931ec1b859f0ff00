"""What the legacy rules and the survey ask of the syntax of a file."""

from __future__ import annotations

import ast
import re
from typing import Any, TypeVar

from ..edits import Span
from ..project.source import Definition, Source, dotted, last_name, per_source, walk

Node = TypeVar("Node", bound=ast.AST)
PRIMARY = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)


@per_source
def nodes(source: Source) -> list[ast.AST]:
    return walk(source.tree)


@per_source
def _nodes_by_kind(source: Source) -> dict[type[ast.AST], list[Any]]:
    found: dict[type[ast.AST], list[ast.AST]] = {}
    for node in nodes(source):
        found.setdefault(type(node), []).append(node)
    return found


def nodes_of(source: Source, kind: type[Node]) -> list[Node]:
    return _nodes_by_kind(source).get(kind, [])


def called_name(node: ast.AST | None) -> str:
    return last_name(node.func) if isinstance(node, ast.Call) else ""


def owner_name(call: ast.Call) -> str:
    """`np` in `np.array(x)`."""
    return getattr(getattr(call.func, "value", None), "id", "")


def keyword(call: ast.AST, name: str) -> ast.expr | None:
    return next((one.value for one in getattr(call, "keywords", ()) if one.arg == name), None)


def calls_of(source: Source, *names: str) -> list[ast.Call]:
    return [call for call in nodes_of(source, ast.Call) if called_name(call) in names]


def argument(call: ast.Call, position: int, name: str) -> ast.expr | None:
    if any(isinstance(given, ast.Starred) for given in call.args[: position + 1]):
        return None
    return call.args[position] if position < len(call.args) else keyword(call, name)


def statement_of(source: Source, node: ast.AST) -> ast.stmt:
    return next(outer for outer in source.ancestors(node) if isinstance(outer, ast.stmt))


def as_primary(source: Source, node: ast.expr) -> tuple[str | Span, ...]:
    """The parts of a `Reword` that give the expression, in brackets if an attribute could not follow it."""
    return (source.span(node),) if isinstance(node, PRIMARY) else ("(", source.span(node), ")")


def quoted(source: Source, near: ast.AST, text: str) -> str:
    """In the quotes that the file prefers, unless an f-string around the place has taken them."""
    quote = "'" if source.text.count("'") > source.text.replace('"""', "").count('"') else '"'
    for outer in source.ancestors(near):
        if isinstance(outer, ast.JoinedStr):
            end = source.span(outer)
            quote = "'" if source.lines[end.end_line - 1][end.end_column - 1] == '"' else '"'
    return f"{quote}{text}{quote}"


def imported_as(source: Source, module: str) -> set[str]:
    """The names that stand for the module wherever the file uses them."""
    names = {
        alias.asname or alias.name
        for statement in nodes_of(source, ast.Import)
        for alias in statement.names
        if alias.name == module
    }
    return names - rebound(source)


def is_near(pattern: re.Pattern[str], source: Source, site: ast.expr) -> bool:
    """Whether the function around a site, or for top-level code its file, has such text."""
    return _has_text(source, source.scope_of(site), pattern)


@per_source
def _has_text(source: Source, scope: ast.AST, pattern: re.Pattern[str]) -> bool:
    lines = source.lines[scope.lineno - 1 : scope.end_lineno] if isinstance(scope, Definition) else None
    return bool(pattern.search("\n".join(lines) if lines else source.text))


@per_source
def rebound(source: Source) -> set[str]:
    """The names that the file assigns, defines or takes as parameters, in any scope."""
    names = {name.id for name in nodes_of(source, ast.Name) if not isinstance(name.ctx, ast.Load)}
    names |= {parameter.arg for parameter in nodes_of(source, ast.arg)}
    names |= {function.name for function in nodes_of(source, ast.FunctionDef)}
    return names | {cls.name for cls in nodes_of(source, ast.ClassDef)}


def qualified_name(source: Source, node: ast.AST) -> str:
    """What a name or a chain of attributes stands for, by the file's own imports; empty if by none."""
    first, dot, rest = (dotted(node) or "").partition(".")
    # `from helpers import *` may bring gym along.
    meant = _imported_names(source).get(first, "gym" if first == "gym" and dot else "")
    return f"{meant}{dot}{rest}" if meant else ""


@per_source
def _imported_names(source: Source) -> dict[str, str]:
    names = {}
    for one in nodes(source):
        if isinstance(one, ast.Import):
            for alias in one.names:
                top = alias.name.partition(".")[0]
                names[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(one, ast.ImportFrom) and not one.level:
            names |= {alias.asname or alias.name: f"{one.module}.{alias.name}" for alias in one.names}
    return names
