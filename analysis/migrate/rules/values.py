"""What the rules about dtypes, ranks and layouts ask of a run and of the text."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from ...edits import Span
from ...findings import Advice, Finding
from ...project.migration import Release
from ...project.source import Definition, Source
from ...record.facts import Fact, Sight, verdict
from ...record.study import Study
from ..gym_names import nodes_of as every_node
from .parts import Answer, Fine, Unknown

Node = TypeVar("Node", bound=ast.AST)
PRIMARY = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)
# No code for torch 0.4 or later has a reason for these.
OLD_STYLE = re.compile(r"\bVariable\(|\.data\[0\]")


def nodes_of(source: Source, kind: type[Node]) -> list[Node]:
    if "nodes by kind" not in source.memo:
        by_kind: dict[type[ast.AST], list[ast.AST]] = source.memo.setdefault("nodes by kind", {})
        for node in every_node(source):
            by_kind.setdefault(type(node), []).append(node)
    found: list[Node] = source.memo["nodes by kind"].get(kind, [])
    return found


def called_name(call: ast.Call) -> str:
    return getattr(call.func, "attr", "") or getattr(call.func, "id", "")


def calls_of(source: Source, *names: str) -> list[ast.Call]:
    return [call for call in nodes_of(source, ast.Call) if called_name(call) in names]


def argument(call: ast.Call, position: int, name: str) -> ast.expr | None:
    if any(isinstance(given, ast.Starred) for given in call.args[: position + 1]):
        return None
    named = (keyword.value for keyword in call.keywords if keyword.arg == name)
    return call.args[position] if position < len(call.args) else next(named, None)


def is_near(pattern: re.Pattern[str]) -> Callable[[Source, ast.expr], bool]:
    """Whether the function around a site, or for top-level code its file, has such text."""

    def has(source: Source, site: ast.expr) -> bool:
        scope = source.scope_of(site)
        if (pattern, scope) not in source.memo:
            lines = (
                source.lines[scope.lineno - 1 : scope.end_lineno] if isinstance(scope, Definition) else None
            )
            source.memo[pattern, scope] = bool(pattern.search("\n".join(lines) if lines else source.text))
        return bool(source.memo[pattern, scope])

    return has


def sights_at(study: Study, site: ast.AST) -> list[Sight]:
    return study.once(_sights_by_site).get(site, [])


def _sights_by_site(study: Study) -> dict[ast.AST, list[Sight]]:
    by_site: dict[ast.AST, list[Sight]] = {}
    for sight in study.record.sights:
        by_site.setdefault(sight.site, []).append(sight)
    return by_site


def facts_at(study: Study, site: ast.AST, position: int, keyword: str = "") -> list[Fact]:
    return [fact for sight in sights_at(study, site) for fact in sight.operand(position, keyword)]


def uses_of(study: Study, origin: ast.AST) -> list[tuple[Sight, int]]:
    """Each operation on a value that has its dtype from there, and the position; -1 for a keyword."""
    return study.once(_uses_by_origin).get(origin, [])


def _uses_by_origin(study: Study) -> dict[ast.AST, list[tuple[Sight, int]]]:
    uses: dict[ast.AST, list[tuple[Sight, int]]] = {}
    for sight in study.record.sights:
        for position, facts in (*enumerate(sight.operands), *((-1, f) for f in sight.keywords.values())):
            for site in {site for fact in facts for site in fact.origins}:
                uses.setdefault(site, []).append((sight, position))
    return uses


def is_index(sight: Sight, position: int) -> bool:
    return sight.name in ("Index", "Index=") and position > 0 and (sight.name, position) != ("Index=", 2)


def may_predate(study: Study, release: Release) -> bool:
    """Code that gives no sign of its age may be for any old torch."""
    migration = study.record.project.migration
    return bool(migration and (not migration.reason or migration.torch < release))


def statement_of(source: Source, node: ast.AST) -> ast.stmt:
    return next(outer for outer in source.ancestors(node) if isinstance(outer, ast.stmt))


def tensor_of(*dtypes: str) -> Callable[[Fact], bool | None]:
    def holds(fact: Fact) -> bool | None:
        if fact.kind == "tensor":
            return fact.dtype in dtypes if fact.dtype else None
        return False if fact.kind else None

    return holds


def judged(
    facts: Iterable[Fact],
    holds: Callable[[Fact], bool | None],
    finding: Callable[[str], Finding],
    harm: str = "",
    unknown: str = "",
) -> Answer:
    """`finding` is given the doubt, if any. Without `harm`, the repair suits the other values too."""
    match verdict(facts, holds):
        case "always":
            return finding("")
        case "unless unknown":
            return finding(unknown)
        case "at times":
            found = finding(harm)
            return replace(found, repairs=(), advice=Advice(harm)) if harm else found
        case "never":
            return Fine(harm)
    return Unknown(unknown) if unknown else Fine()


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


def rebound(source: Source) -> set[str]:
    """The names that the file assigns, defines or takes as parameters, in any scope."""
    if "rebound" not in source.memo:
        names = {name.id for name in nodes_of(source, ast.Name) if not isinstance(name.ctx, ast.Load)}
        names |= {parameter.arg for parameter in nodes_of(source, ast.arg)}
        names |= {function.name for function in nodes_of(source, ast.FunctionDef)}
        names |= {cls.name for cls in nodes_of(source, ast.ClassDef)}
        source.memo["rebound"] = names
    found: set[str] = source.memo["rebound"]
    return found
