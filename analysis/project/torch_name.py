"""The file's own name for torch."""

from __future__ import annotations

import ast
import re

from ..edits import Edit, ImportTorch, Span
from .source import Definition, Source, per_source

USUAL_NAMES = ("torch", "T", "th")


def torch_name(source: Source, near: ast.AST) -> tuple[str, tuple[Edit, ...]] | None:
    """A name for torch that holds at this node, with the import that it needs, if any."""
    scopes = [scope for scope in source.ancestors(near) if isinstance(scope, Definition | ast.Lambda)]
    top = source.bindings(source.tree)

    def is_shadowed(name: str) -> bool:
        if any(isinstance(statement, ast.Assign | ast.For) for statement in top.get(name, ())):
            return True
        return bool(scopes) and name in source.bound_names(scopes[-1])

    for scope in (*scopes, source.tree):
        for line, name in _imports(source, scope):
            early = (scope is source.tree and scopes) or line < getattr(near, "lineno", 0)
            if early and not is_shadowed(name):
                return name, ()
    for name in USUAL_NAMES:
        # A fragment, or a star import, may use the name without importing it.
        if not is_shadowed(name) and name not in top and re.search(rf"(?<![\w.]){name}\.\w+\(", source.text):
            return name, ()
    return None if is_shadowed("torch") else ("torch", (ImportTorch(source.path, Span(1, 0, 1, 0)),))


@per_source
def _imports(source: Source, scope: ast.Module | Definition | ast.Lambda) -> list[tuple[int, str]]:
    """The line and the name of each import of torch."""
    return [
        (statement.lineno, alias.asname or "torch")
        for statement in (scope.body if isinstance(scope.body, list) else ())
        if isinstance(statement, ast.Import)
        for alias in statement.names
        if alias.name == "torch" or (alias.name.startswith("torch.") and not alias.asname)
    ]
