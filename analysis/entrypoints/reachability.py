"""The code that a script may get to, judged by the names that it mentions.

A function counts once its name is mentioned, and a method once both its class and its name are.
"""

from __future__ import annotations

import ast
import os
import re

from ..project.call_graph import has_backward
from ..project.definitions import Defined, Definitions
from ..project.frameworks import TRAINING_METHODS
from ..project.project import Project
from ..project.source import Definition, Source
from .entries import body_text
from .write_scan import write_scan

NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
ATTRIBUTE = re.compile(r"\.([A-Za-z_]\w*)")
LOOKS_UP_NAMES = re.compile(
    r"import_module|__import__|__subclasses__|(?<!\.)\b(globals|eval|getattr)\(|(?i:registry)"
)
USES_TORCH = re.compile(r"\b(torch|nn|F|th|T)\.\w|def forward\(")


def idle_reach(
    project: Project, script: Source, work: list[ast.stmt], package: str | None
) -> set[str] | None:
    """The files and folders whose code `work` may run; None if it may get to a backward or a write.

    The top level of a module in a `package` is mostly a demonstration or a tool. It counts for a backward,
    and for the writes of its own file. The rest has entries of its own.
    """
    walk = _Walk(project)
    walk.add(*(Defined(script.path, statement) for statement in work))
    files, level = {script.path}, 0
    writes = uses_torch = looks_up = False
    while reached := walk.next_level():
        for path, node in reached:
            files.add(path)
            source = project.parse(path)
            text = _text(source, node)
            if has_backward(text) or (has_backward(source.text) and re.search(r"\bgrad\(", text)):
                return None
            looks_up = looks_up or bool(LOOKS_UP_NAMES.search(text))
            if package is None and (looks_up or _may_write(source, node)):
                return None
            if source is script:
                writes |= (own := _may_write(source, node))
                is_about_tensors = own or level <= 1 or getattr(node, "name", "") == "forward"
                uses_torch |= is_about_tensors and bool(USES_TORCH.search(text))
        if writes and uses_torch:
            return None
        for path, node in reached:
            walk.mention(path, _text(project.parse(path), node))
        level += 1
    return files | {os.path.join(package, "")} if package and looks_up else files


def _may_write(source: Source, node: ast.stmt) -> bool:
    scan = write_scan(source)
    return scan.in_function(node) if isinstance(node, Definition) else scan.in_statement(node, source.tree)


def _text(source: Source, node: ast.stmt) -> str:
    if not isinstance(node, Definition):
        return "\n".join(source.lines[node.lineno - 1 : node.end_lineno])
    first = min(part.lineno for part in (node, *node.decorator_list))
    return "\n".join([*source.lines[first - 1 : node.body[0].lineno - 1], body_text(source, node)])


class _Walk:
    def __init__(self, project: Project) -> None:
        self._definitions = Definitions(project)
        self._pending: list[tuple[str, ast.stmt]] = []
        self._seen: set[Defined] = set()
        self._attributes = {"forward", *TRAINING_METHODS}
        # Methods whose names have not been mentioned so far.
        self._waiting: dict[str, list[Defined]] = {}

    def next_level(self) -> list[tuple[str, ast.stmt]]:
        level, self._pending = self._pending, []
        return level

    def mention(self, path: str, text: str) -> None:
        attributes = sorted(set(ATTRIBUTE.findall(text)))
        self._attributes.update(attributes)
        for name in attributes:
            self.add(*self._waiting.pop(name, ()))
        meant = [
            one for name in sorted(set(NAME.findall(text))) for one in self._definitions.named(path, name)
        ]
        modules: set[Defined] = set()
        while meant:
            one = meant.pop()
            if one.node:
                self.add(one)
            elif one not in modules:
                modules.add(one)
                meant += [member for name in attributes for member in self._definitions.members(one, name)]

    def add(self, *found: Defined) -> None:
        for one in found:
            if one in self._seen or one.node is None:
                continue
            self._seen.add(one)
            if isinstance(one.node, ast.ClassDef):
                self._add_class(one, one.node)
            else:
                self._pending.append((one.path, one.node))

    def _add_class(self, cls: Defined, node: ast.ClassDef) -> None:
        self.add(*self._definitions.lineage(cls))
        for member in node.body:
            name = member.name if isinstance(member, Definition) else None
            if name and not (name in self._attributes or name.endswith("__")):
                self._waiting.setdefault(name, []).append(Defined(cls.path, member))
            elif not isinstance(member, ast.Expr):
                self.add(Defined(cls.path, member))
