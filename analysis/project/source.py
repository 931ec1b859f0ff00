"""One parsed file, and questions about its text."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, Concatenate, ParamSpec, TypeVar

from ..edits import Span
from ..findings import Claim, ClaimKind, ClaimPlace, Place
from . import parsing

Definition = ast.FunctionDef | ast.AsyncFunctionDef
P = ParamSpec("P")
Result = TypeVar("Result")
Bindings = dict[str, list[ast.stmt]]
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
LEAVES = {ast.Name, ast.Constant}
STAR = "*"
# In place of a path.
FRAMEWORK = "<framework>"
# Calls that may follow `.detach()` and still give a tensor to keep.
KEEPS_TENSOR = {"to", "cuda", "cpu", "clone", "contiguous", "float", "double", "half", "requires_grad_"}
REPAIR_MARKS = re.compile(r"\.(clone|detach)\(\)|,? ?retain_graph ?= ?True|\bnew_|[\s()'\"]")
# What is left of a backward's keywords. Its loss stays, also where that is an argument.
BACKWARD_OPTIONS = re.compile(r"(backward.*?),?(?:(?:inputs|retain_graph)=.*)?$")


class Source:
    is_framework = False

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text
        self.tree = parsing.parse(text, path)
        self._bindings: dict[ast.AST, Bindings] = {}
        self._parents: dict[ast.AST, ast.AST] = {}
        # What later stages work out about this file.
        self.memo: dict[Hashable, Any] = {}
        self._texts: dict[ast.AST, str] = {}
        self._fingerprints: dict[ast.AST, str] = {}
        self._spans: dict[ast.AST, Span] = {}

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def _column(self, line: int, offset: int) -> int:
        text = self.lines[line - 1]
        return offset if text.isascii() else len(text.encode()[:offset].decode(errors="ignore"))

    def span(self, node: ast.AST) -> Span:
        if node not in self._spans:
            self._spans[node] = self._span(node)
        return self._spans[node]

    def _span(self, node: ast.AST) -> Span:
        assert isinstance(node, ast.stmt | ast.expr | ast.arg | ast.keyword)
        assert node.end_lineno and node.end_col_offset is not None
        start, end = (
            self._column(node.lineno, node.col_offset),
            self._column(node.end_lineno, node.end_col_offset),
        )
        return Span(node.lineno, start, node.end_lineno, end)

    def place(self, node: ast.AST) -> Place:
        span = self.span(node)
        return Place(self.path, span.line, span.column + 1, span.end_line, span.end_column + 1)

    def claim(self, kind: ClaimKind, at: ClaimPlace, node: ast.AST) -> Claim:
        return Claim(kind, at, self.path, self.span(node))

    def code(self, node: ast.AST) -> str:
        """The node as the user wrote it, if that is one line."""
        if node not in self._texts:
            span = self.span(node)
            one_line = span.line == span.end_line
            self._texts[node] = (
                self.lines[span.line - 1][span.column : span.end_column] if one_line else ast.unparse(node)
            )
        return self._texts[node]

    def whole_lines(self, node: ast.stmt | ast.expr) -> str:
        """Those that the node stands on, with its decorators."""
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        return "\n".join(self.lines[first - 1 : node.end_lineno])

    def fingerprint(self, node: ast.AST) -> str:
        """Names the code without its position or the parts that repairs add and remove."""
        if node not in self._fingerprints:
            self._fingerprints[node] = BACKWARD_OPTIONS.sub(r"\1", REPAIR_MARKS.sub("", self.code(node)))
        return self._fingerprints[node]

    def occurrence(self, node: ast.AST) -> int:
        """How many earlier statements of its scope have the same fingerprint."""
        key = "occurrences", self.scope_of(node), type(node).__name__
        if key not in self.memo:
            self.memo[key] = {}
            alike = (other for other in _all_statements(key[1]) if type(other) is type(node))
            for other in alike:
                self.memo[key].setdefault(self.fingerprint(other), []).append(other.lineno)
        lines = self.memo[key].get(self.fingerprint(node), ())
        return bisect_left(lines, getattr(node, "lineno", 0))

    def parent(self, node: ast.AST) -> ast.AST | None:
        if node not in self._parents and node is not self.tree:
            # Only the definitions and top-level statements near the node are mapped, since files can be long.
            self._map_near(node, self.tree)
        return self._parents.get(node)

    def _map_near(self, node: ast.AST, scope: ast.Module | ast.ClassDef) -> None:
        first = bisect_left(scope.body, getattr(node, "lineno", 0), key=lambda top: top.end_lineno or 0)
        for top in scope.body[first:]:
            if top not in self._parents:
                self._parents[top] = scope
                is_class = isinstance(top, ast.ClassDef)
                for child in ast.iter_child_nodes(top):
                    if not (is_class and isinstance(child, ast.stmt)):
                        self._map(child, top)
            if isinstance(top, ast.ClassDef) and node not in self._parents:
                self._map_near(node, top)
            if node in self._parents:
                return

    def _map(self, node: ast.AST, parent: ast.AST) -> None:
        self._parents[node] = parent
        for outer in walk(node):
            for child in children(outer):
                self._parents[child] = outer

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while (parent := self.parent(node)) is not None:
            yield (node := parent)

    def scope_of(self, node: ast.AST) -> ast.AST:
        return next((parent for parent in self.ancestors(node) if isinstance(parent, SCOPES)), self.tree)

    def block_of(self, statement: ast.AST) -> list[ast.stmt]:
        parent = self.parent(statement)
        blocks = (getattr(parent, field, None) for field in ("body", "orelse", "finalbody"))
        return next((block for block in blocks if isinstance(block, list) and statement in block), [])

    def before(self, statement: ast.AST) -> list[ast.stmt]:
        """The statements of its block that come first."""
        block = self.block_of(statement)
        return block[: block.index(statement)] if isinstance(statement, ast.stmt) and block else []

    def after(self, statement: ast.AST) -> list[ast.stmt]:
        return self.block_of(statement)[len(self.before(statement)) + 1 :]

    def fresh_name(self, wanted: str, near: ast.AST) -> str:
        """A name that the code around `near` neither reads nor binds."""
        outermost = [self.tree, *(a for a in self.ancestors(near) if isinstance(a, Definition))][-1]
        names, top = self.names(outermost), self.bindings(self.tree)
        name, number = wanted, 1
        while name in names or name in top:
            number += 1
            name = f"{wanted}{number}"
        return name

    def names(self, scope: ast.AST) -> dict[str, list[ast.Name | ast.arg]]:
        """Each variable and parameter that is mentioned in the scope or below it, with its mentions."""
        key = "names", scope
        if key not in self.memo:
            self.memo[key] = {}
            for node in walk(scope):
                if isinstance(node, ast.Name | ast.arg):
                    name = node.id if isinstance(node, ast.Name) else node.arg
                    self.memo[key].setdefault(name, []).append(node)
        found: dict[str, list[ast.Name | ast.arg]] = self.memo[key]
        return found

    def bound_names(self, scope: ast.AST) -> set[str]:
        """The parameters, and the variables that are assigned or deleted, in the scope or below it."""
        key = "bound names", scope
        if key not in self.memo:
            self.memo[key] = {
                name
                for name, mentions in self.names(scope).items()
                if any(isinstance(node, ast.arg) or not isinstance(node.ctx, ast.Load) for node in mentions)
            }
        found: set[str] = self.memo[key]
        return found

    def reads(self, scope: ast.AST, name: str) -> list[ast.Name]:
        """Where the variable is read in the scope or below it. `name += 1` reads it too."""
        mentions = (node for node in self.names(scope).get(name, ()) if isinstance(node, ast.Name))
        return [
            node
            for node in mentions
            if isinstance(node.ctx, ast.Load) or isinstance(self.parent(node), ast.AugAssign)
        ]

    def bindings(self, scope: ast.Module | ast.ClassDef | Definition) -> Bindings:
        """For each name, the statements of the scope's body that bind it or fill it."""
        if scope not in self._bindings:
            found: Bindings = {}
            for statement in scope.body:
                for name in dict.fromkeys(_bound_by(statement)):
                    found.setdefault(name, []).append(statement)
            self._bindings[scope] = found
        return self._bindings[scope]


class FrameworkSource(Source):
    """Code that a model has written for a framework. It cannot be edited, and has no lines of its own."""

    is_framework = True

    def __init__(self, text: str, remark: str, source: Source, stands_at: ast.AST) -> None:
        super().__init__(FRAMEWORK, text)
        self.remark = remark
        # Tells it from the same code elsewhere, in terms that outlast an edit.
        self.label = f"{source.path} {getattr(stands_at, 'name', None) or source.code(stands_at)}"
        at = source.place(stands_at)
        self._place = Place(at.path, at.line, at.column, at.line, len(source.lines[at.line - 1]) + 1)

    def place(self, node: ast.AST) -> Place:
        return self._place


class Spread(ast.expr):
    """The item that `**mapping` passes under one key. It has no expression of its own in the text."""

    def __init__(self, keyword: ast.keyword, key: str) -> None:
        ast.copy_location(self, keyword.value)
        self.col_offset, self.lineno = keyword.col_offset, keyword.lineno
        self.mapping, self.key = keyword.value, key


def per_source(
    work_out: Callable[Concatenate[Source, P], Result],
) -> Callable[Concatenate[Source, P], Result]:
    """As `functools.cache`, but the results are kept in the file, and go when it does."""

    def cached(source: Source, /, *args: P.args, **keywords: P.kwargs) -> Result:
        key = work_out, args, *keywords.items()
        if key not in source.memo:
            source.memo[key] = work_out(source, *args, **keywords)
        result: Result = source.memo[key]
        return result

    return cached


def children(node: ast.AST) -> list[ast.AST]:
    """Several times faster than `ast.iter_child_nodes`, and without the `Load` and `Store` markers."""
    found: list[ast.AST] = []
    for field in node._fields:
        value = getattr(node, field, None)
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST)]
        elif field != "ctx" and isinstance(value, ast.AST):
            found.append(value)
    return found


def walk(node: ast.AST) -> list[ast.AST]:
    """The node and all below it, in the order of `ast.walk`."""
    nodes = [node]
    for outer in nodes:
        if type(outer) not in LEAVES:
            nodes += children(outer)
    return nodes


def _all_statements(outer: ast.AST) -> list[ast.stmt]:
    """In the order of their lines."""
    statements = [] if isinstance(outer, ast.Lambda) else inner_statements(outer)
    for statement in statements:
        statements += inner_statements(statement)
    return sorted(statements, key=lambda statement: statement.lineno)


def _bound_by(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield statement.name
    elif isinstance(statement, ast.Import | ast.ImportFrom):
        for alias in statement.names:
            yield alias.asname or alias.name.partition(".")[0]
    elif isinstance(statement, ast.Assign):
        for target in statement.targets:
            yield from _target_roots(target)
    elif isinstance(statement, ast.AugAssign) or (isinstance(statement, ast.AnnAssign) and statement.value):
        yield from _target_roots(statement.target)
    elif not is_main_guard(statement):
        for inner in inner_statements(statement):
            yield from _bound_by(inner)


def _target_roots(target: ast.expr) -> Iterator[str]:
    while isinstance(target, ast.Attribute | ast.Subscript | ast.Starred):
        target = target.value
    if isinstance(target, ast.Name):
        yield target.id
    elif isinstance(target, ast.Tuple | ast.List):
        for item in target.elts:
            yield from _target_roots(item)


def inner_statements(statement: ast.AST) -> list[ast.stmt]:
    inner = [s for field in ("body", "orelse", "finalbody") for s in getattr(statement, field, ())]
    for clause in (*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
        inner += clause.body
    return inner


def is_main_guard(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, ast.If)
        and isinstance(statement.test, ast.Compare)
        and isinstance(statement.test.left, ast.Name)
        and statement.test.left.id == "__name__"
    )


def last_name(node: ast.AST | None) -> str:
    """`b` for `b` and for `a.b`. Empty for anything else."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def dotted(node: ast.AST) -> str | None:
    """`a.b.c` for a chain of attributes on a name."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute) and (owner := dotted(node.value)):
        return f"{owner}.{node.attr}"
    return None


def detached_operand(node: ast.expr) -> ast.expr | None:
    """`hid` in `hid.detach().to(dev)`."""
    detached = False
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if node.func.attr == "detach" and not node.args:
            detached = True
        elif node.func.attr not in KEEPS_TENSOR:
            return None
        node = node.func.value
    return node if detached else None


def names_in(nodes: Sequence[ast.AST], context: type[ast.AST] = ast.expr_context) -> set[str]:
    return {
        inner.id
        for node in nodes
        for inner in walk(node)
        if isinstance(inner, ast.Name) and isinstance(inner.ctx, context)
    }


def is_pure(node: ast.AST) -> bool:
    """Whether evaluating it twice is the same as once."""
    impure = (ast.Call, ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom)
    return not any(isinstance(inner, impure) for inner in walk(node))


def root_of(node: ast.expr) -> ast.expr:
    """`y` in `y[0].view(-1).mul_(2)`: the variable or attribute that the chain starts from."""
    while not dotted(node) or (isinstance(node, ast.Attribute) and node.attr in ("data", "T")):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            node = node.func.value
        elif isinstance(node, ast.Subscript | ast.Attribute):
            node = node.value
        else:
            break
    return node
