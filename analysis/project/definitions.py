"""Which definitions a name may mean, through imports and base classes. Nothing is run for that."""

from __future__ import annotations

import ast
import os
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from .project import Project
from .source import STAR, Definition, Source, dotted, inner_statements


class Defined(NamedTuple):
    """A function, a class or an assignment; without a node, the module at `path`, which may be a folder."""

    path: str
    node: ast.stmt | None = None


class _Import(NamedTuple):
    module: str
    level: int = 0
    member: str | None = None


class Definitions:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._meanings: dict[tuple[str, str], list[Defined]] = {}
        self._lineages: dict[Defined, list[Defined]] = {}

    def named(self, path: str, name: str) -> list[Defined]:
        """A dotted name, as the file at `path` uses it."""
        first, *rest = name.split(".")
        found = self._global(path, first)
        for part in rest:
            found = [member for owner in found for member in self.members(owner, part)]
        return found

    def members(self, owner: Defined, name: str) -> list[Defined]:
        """Of a module, or of a class and its bases, the nearest first."""
        if owner.node:
            return [
                Defined(cls.path, statement)
                for cls in self.lineage(owner)
                for statement in getattr(cls.node, "body", ())
                if getattr(statement, "name", None) == name
            ]
        found = self._global(owner.path, name)
        if not found and (owner.path.endswith("__init__.py") or not owner.path.endswith(".py")):
            folder = owner.path.removesuffix(os.sep + "__init__.py")
            found = _module(self._project.module_at(os.path.join(folder, name)))
        return found

    def lineage(self, cls: Defined) -> list[Defined]:
        """The class and its ancestors in the project."""
        if cls not in self._lineages and isinstance(cls.node, ast.ClassDef):
            self._lineages[cls] = [cls]
            names = (
                dotted(base.value if isinstance(base, ast.Subscript) else base) for base in cls.node.bases
            )
            bases = [base for name in names if name for base in self.named(cls.path, name)]
            self._lineages[cls] = list(
                dict.fromkeys([cls, *(a for base in bases for a in self.lineage(base))])
            )
        return self._lineages.get(cls, [])

    def imported_files(self, path: str) -> set[str]:
        """The files that `path` imports itself, and those that they hand on names from."""
        source = self._project.source(path)
        files: set[str] = set()
        for name, bound in global_names(source).items() if source else ():
            for one in (one for one in bound if isinstance(one, _Import)):
                files.update(module.path for module in self._imported(path, one._replace(member=None)))
                files.update(meant.path for meant in self._global(path, name))
        return {file for file in files if file.endswith(".py")}

    def _global(self, path: str, name: str) -> list[Defined]:
        if (path, name) not in self._meanings:
            self._meanings[path, name] = []  # Imports may go round in a circle.
            source = self._project.source(path)
            self._meanings[path, name] = list(self._meanings_in(source, name)) if source else []
        return self._meanings[path, name]

    def _meanings_in(self, source: Source, name: str) -> Iterator[Defined]:
        names = global_names(source)
        for bound in names.get(name) or names.get(STAR) or []:
            if not isinstance(bound, _Import):
                yield Defined(source.path, bound)
            else:
                yield from self._imported(
                    source.path, bound._replace(member=name) if bound.member == STAR else bound
                )

    def _imported(self, importer: str, bound: _Import) -> list[Defined]:
        if not bound.level and bound.module.partition(".")[0] == "torch":
            return []
        modules = _module(self._project.find_module(bound.module, importer, bound.level))
        if bound.member is None:
            return modules
        return [member for module in modules for member in self.members(module, bound.member)]


def _module(path: str | None) -> list[Defined]:
    return [Defined(path)] if path else []


def global_names(source: Source) -> dict[str, list[ast.stmt | _Import]]:
    """What binds each name at the top level. An import counts wherever it stands."""
    if "global names" not in source.memo:
        names: dict[str, list[ast.stmt | _Import]] = {}
        for name, bound in _bindings(source):
            names.setdefault(name, []).append(bound)
        source.memo["global names"] = names
    found: dict[str, list[ast.stmt | _Import]] = source.memo["global names"]
    return found


def external_names(source: Source, name: str) -> Iterator[str]:
    """A dotted name as the file's imports spell it in full, as `Linear` may be `torch.nn.Linear`."""
    first, dot, rest = name.partition(".")
    names = global_names(source)
    if first not in names:
        yield name  # Pasted code may lack its imports.
    for bound in names.get(first) or (names.get(STAR, []) if first[0].isupper() else []):
        if isinstance(bound, _Import):
            member = first if bound.member == STAR else bound.member
            yield ".".join(filter(None, (bound.module, member))) + dot + rest


def _bindings(source: Source) -> Iterator[tuple[str, ast.stmt | _Import]]:
    # No recursion: a long chain of `elif`s is deep.
    pending = deque((statement, True) for statement in source.tree.body)
    while pending:
        statement, is_top = pending.popleft()
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                module = alias.name if alias.asname else alias.name.partition(".")[0]
                yield alias.asname or module, _Import(module)
        elif isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                yield alias.asname or alias.name, _Import(statement.module or "", statement.level, alias.name)
        elif isinstance(statement, Definition | ast.ClassDef):
            if is_top:
                yield statement.name, statement
            if "import " in "".join(source.lines[statement.lineno : statement.end_lineno]):
                pending += ((inner, False) for inner in statement.body)
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            for target in targets if is_top else ():
                while isinstance(target, ast.Subscript):
                    target = target.value
                if isinstance(target, ast.Name):
                    yield target.id, statement
        else:
            pending += ((inner, is_top) for inner in inner_statements(statement))
