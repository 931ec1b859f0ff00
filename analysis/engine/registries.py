"""Finds what a decorator registers under a literal name.

An imported module's statements run only when their name is asked for. A registered class is asked for by its
key instead, so a key that a module's dict lacks is looked for among the decorators of the project.
"""

from __future__ import annotations

import ast
import re
from weakref import WeakKeyDictionary

from ..project.project import EVERY_FILE, Project
from ..project.source import Definition
from ..record.values import Dict, Value, constant
from . import scopes
from .machine import Machine

Places = dict[str, list[tuple[str, int]]]

# With its arguments, which may go on in indented lines, and the name that follows.
DECORATOR = re.compile(r"\n@(.*(?:\n[ \t)].*)*)(?=(?:\n@.*)*\n(?:class|def) (\w+))")
LITERAL = re.compile(r"""["']([^"'\n]+)["']""")

_known: WeakKeyDictionary[Project, Places] = WeakKeyDictionary()


def fill(m: Machine, mapping: Dict, key: Value) -> None:
    name = constant(key)
    if not (mapping.may_be_registry and isinstance(name, str) and name):
        return
    if name in mapping.slots or name in m.keys_sought:
        return
    m.keys_sought.add(name)
    for path, line in _decorators(m.project).get(name, ()):
        source = m.project.source(path)
        for node in source.tree.body if source else ():
            is_marked = any(decorator.lineno == line for decorator in getattr(node, "decorator_list", ()))
            if source and is_marked and isinstance(node, ast.ClassDef | Definition):
                scopes.own_name(m, scopes.module_frame(m, source), node.name)


def _decorators(project: Project) -> Places:
    """For each word that a top-level decorator is given, or that it decorates: its file and its line."""
    project.rests_on({EVERY_FILE})
    if project not in _known:
        found = _known[project] = {}
        for path, text in project.texts.items():
            line, counted = 1, 0
            for match in DECORATOR.finditer(text):
                line, counted = line + text.count("\n", counted, match.start() + 1), match.start() + 1
                for word in (*LITERAL.findall(match[1]), match[2]):
                    found.setdefault(word, []).append((path, line))
    return _known[project]
