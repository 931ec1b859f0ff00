"""The file's own name for torch."""

from __future__ import annotations

import ast
import re

from ..edits import Edit, ImportTorch, Span
from ..source import Definition, Source, names_in


def torch_name(source: Source, near: ast.AST) -> tuple[str, tuple[Edit, ...]] | None:
    """A name for torch that holds at this node, with the import that it needs, if any."""
    scopes = [scope for scope in source.ancestors(near) if isinstance(scope, Definition | ast.Lambda)]
    shadowed = {arg.arg for scope in scopes for arg in ast.walk(scope.args) if isinstance(arg, ast.arg)}
    shadowed |= names_in(scopes, ast.Store)
    top = source.bindings(source.tree)
    shadowed |= {
        name for name, found in top.items() if any(isinstance(s, ast.Assign | ast.For) for s in found)
    }
    for scope in (*scopes, source.tree):
        for statement in scope.body if isinstance(scope.body, list) else ():
            early = (scope is source.tree and scopes) or statement.lineno < getattr(near, "lineno", 0)
            for alias in statement.names if isinstance(statement, ast.Import) and early else ():
                imports_torch = alias.name == "torch" or (
                    alias.name.startswith("torch.") and not alias.asname
                )
                if imports_torch and (name := alias.asname or "torch") not in shadowed:
                    return name, ()
    for name in ("torch", "T", "th"):
        # A fragment, or a star import, may use the name without importing it.
        if name not in shadowed and name not in top and re.search(rf"(?<![\w.]){name}\.\w+\(", source.text):
            return name, ()
    return None if "torch" in shadowed else ("torch", (ImportTorch(source.path, Span(1, 0, 1, 0)),))
