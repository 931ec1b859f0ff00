"""A write that looks local, as in `where = self.grid` and `where += offset`, but piles up from call to call.

A repair that keeps every value would let a program run on with what may be a second mistake.
"""

from __future__ import annotations

import ast
import re

from ...project.source import Definition, Source, dotted, last_name, walk
from ...safety.obligations import Owed, Unmet

# They return the tensor itself where they have nothing to do, and are often taken to copy.
MAY_COPY = {"to", "cuda", "cpu", "float", "type", "type_as", "contiguous", "reshape", "flatten"}


def piling_up(source: Source, statement: ast.AST | None) -> Owed:
    """What a repair owes if it keeps the effect of this statement."""
    function = source.scope_of(statement) if statement else None
    if not (isinstance(statement, ast.Assign | ast.AugAssign) and isinstance(function, Definition)):
        return ()
    target = statement.target if isinstance(statement, ast.AugAssign) else statement.targets[0]
    variable = target.value if isinstance(target, ast.Subscript) else target
    if not isinstance(variable, ast.Name) or (variable is target and isinstance(statement, ast.Assign)):
        return ()
    mentions = source.names(function)[variable.id]
    bindings = [source.parent(one) for one in mentions if not isinstance(getattr(one, "ctx", None), ast.Load)]
    match [one for one in bindings if one is not statement]:
        case [ast.Assign([ast.Name()], value)]:
            held = _without_conversions(value)
        case _:
            return ()
    name = dotted(held) or ""
    is_lasting = name.startswith("self.") or (name and name.split(".")[0] not in source.bound_names(function))
    is_used = any(one.lineno > (statement.end_lineno or 0) for one in mentions)
    # An index into a plain alias is the usual way to fill a cache or a memory bank.
    looks_local = variable is target or held is not value
    if not (is_lasting and is_used and looks_local) or _is_state(source, held):
        return ()
    return (Unmet(f"what is written would stay in `{name}` for all later calls, which may not be meant"),)


def _without_conversions(value: ast.expr) -> ast.expr:
    while (
        isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute) and value.func.attr in MAY_COPY
    ):
        value = value.func.value
    return value


def _is_state(source: Source, held: ast.expr) -> bool:
    """The file also changes it under its own name, as a reset does."""
    name = last_name(held)
    alike = (node for node in walk(source.tree) if type(node) is type(held) and last_name(node) == name)
    stores = sum(_is_stored(source, node) for node in alike)
    return stores > 1 or bool(re.search(rf"\b{name}\.(zero|fill|copy)_\(", source.text))


def _is_stored(source: Source, node: ast.AST) -> bool:
    outer = source.parent(node)
    indexed = outer if isinstance(outer, ast.Subscript) and outer.value is node else node
    return isinstance(getattr(indexed, "ctx", None), ast.Store)
