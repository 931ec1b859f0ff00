"""numpy 1.24 and 2.0 removed `np.float`, `np.Inf` and many other second names."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ....edits import Span
from ....findings import Finding
from ....project.project import Project
from ....project.source import Source
from ... import syntax
from ..parts import LegacyRule, finding_at, propose, reword

NAME = "numpy-alias"
# Each was Python's own type. The second is what numpy makes of that, for a file that has rebound the name.
BUILTINS = {
    "float": ("float", "float64"), "int": ("int", "int_"), "object": ("object", "object_"),
    "str": ("str", "str_"), "complex": ("complex", "complex128"), "unicode": ("str", "str_"),
}  # fmt: skip
RENAMED = {
    "bool8": "bool_", "Inf": "inf", "Infinity": "inf", "infty": "inf", "PINF": "inf", "NaN": "nan",
    "NAN": "nan", "float_": "float64", "complex_": "complex128", "cfloat": "complex128",
    "longfloat": "longdouble", "string_": "bytes_", "unicode_": "str_", "int0": "intp", "uint0": "uintp",
    "object0": "object_", "product": "prod", "cumproduct": "cumprod", "alltrue": "all", "sometrue": "any",
    "round_": "round", "trapz": "trapezoid", "mat": "asmatrix",
    "VisibleDeprecationWarning": "exceptions.VisibleDeprecationWarning",
}  # fmt: skip
REMOVED = (*BUILTINS, *RENAMED, "NINF", "asscalar")
ASKS_WHICH_NUMPY = re.compile(r"hasattr|version|VERSION|NUMPY|_np_|numpy_")


def _is_guarded(source: Source, node: ast.AST) -> bool:
    """The program has thought of it: it tests for the version, or catches the error."""
    error = "ImportError" if isinstance(node, ast.ImportFrom) else "AttributeError"
    for outer in source.ancestors(node):
        if isinstance(outer, ast.If | ast.IfExp) and ASKS_WHICH_NUMPY.search(source.code(outer.test)):
            return True
        if isinstance(outer, ast.Try) and any(
            h.type and error in source.code(h.type) for h in outer.handlers
        ):
            return True
    return False


def _replacement(
    source: Source, node: ast.Attribute, numpy: str
) -> tuple[ast.expr, tuple[str | Span, ...]] | None:
    parent = source.parent(node)
    is_called = isinstance(parent, ast.Call) and parent.func is node
    if node.attr == "asscalar":
        if is_called and isinstance(parent, ast.Call) and (array := syntax.argument(parent, 0, "a")):
            return parent, (*syntax.as_primary(source, array), ".item()")
        return None
    if node.attr == "NINF":
        binds_tighter = isinstance(parent, ast.Attribute) or isinstance(getattr(parent, "op", None), ast.Pow)
        return node, (f"(-{numpy}.inf)" if binds_tighter else f"-{numpy}.inf",)
    if node.attr in RENAMED:
        return node, (f"{numpy}.{RENAMED[node.attr]}",)
    builtin, own = BUILTINS[node.attr]
    imports = (alias for statement in syntax.nodes_of(source, ast.ImportFrom) for alias in statement.names)
    is_taken = builtin in syntax.rebound(source) or any(builtin == (a.asname or a.name) for a in imports)
    return node, (f"{numpy}.{own}" if is_taken else builtin,)


def _new_import(statement: ast.ImportFrom) -> str | None:
    """The same names, bound to the same things."""
    by_module: dict[str, list[str]] = {}
    for alias in statement.names:
        module, name = "numpy", RENAMED.get(alias.name, alias.name)
        if alias.name in BUILTINS:
            module, name = "builtins", BUILTINS[alias.name][0]
        elif name in REMOVED or "." in name:
            return None
        bound = alias.asname or alias.name
        by_module.setdefault(module, []).append(name if name == bound else f"{name} as {bound}")
    return "; ".join(f"from {module} import {', '.join(names)}" for module, names in by_module.items())


def _imports(source: Source) -> Iterator[Finding]:
    for statement in syntax.nodes_of(source, ast.ImportFrom):
        gone = [alias.name for alias in statement.names if alias.name in REMOVED]
        if gone and statement.module == "numpy" and not (statement.level or _is_guarded(source, statement)):
            proposals = []
            if new := _new_import(statement):
                edit = reword(source, statement, new)
                proposals.append(propose(f"write `{new}`.", edit))
            story = f"numpy no longer has {' or '.join(f'`{name}`' for name in gone)}."
            yield finding_at(NAME, source, statement, story, proposals, advice="Write what it stood for.")


def _read(project: Project, source: Source) -> Iterator[Finding]:
    yield from _imports(source)
    names = syntax.imported_as(source, "numpy")
    uses = [
        node
        for node in syntax.nodes_of(source, ast.Attribute)
        if node.attr in REMOVED and getattr(node.value, "id", "") in names
    ]
    restored = {node.attr for node in uses if not isinstance(node.ctx, ast.Load)}
    for node in uses:
        if node.attr not in restored and not _is_guarded(source, node):
            proposals = []
            if found := _replacement(source, node, source.code(node.value)):
                new = "".join(part for part in found[1] if isinstance(part, str)).strip("()")
                edit = reword(source, found[0], *found[1])
                proposals.append(propose(f"use `{'.item()' if '.item' in new else new}`.", edit))
            story = f"numpy no longer has `{source.code(node)}`."
            yield finding_at(NAME, source, node, story, proposals, advice="Call `.item()` on the array.")


_USES = (f"{module}.{name}" for module in ("np", "numpy") for name in REMOVED)
RULE = LegacyRule(NAME, clues=("from numpy import", *_USES), read=_read)
