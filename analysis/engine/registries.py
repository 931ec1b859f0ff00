"""Finds what a decorator registers under a literal name.

An imported module's statements run only when their name is asked for. A registered class is asked for by its
key instead, so a key that a module's dict lacks is looked for among the decorators of the project.
"""

from __future__ import annotations

import ast
import re

from ..record.values import Dict, Value, constant
from ..source import Definition
from . import scopes
from .machine import Machine


def fill(m: Machine, mapping: Dict, key: Value) -> None:
    name = constant(key)
    if not (mapping.may_be_registry and isinstance(name, str) and name):
        return
    if name in mapping.slots or name in m.keys_sought:
        return
    m.keys_sought.add(name)
    word = re.escape(name)
    # The key is given to the decorator, or else it is the name of what is decorated.
    marked = re.compile(rf"""^@(?:[^@\n]*\n[ \t]+)?.*["']{word}["']|^@.*\n(?:class|def) {word}\b""", re.M)
    for path, text in m.project.texts.items():
        lines = (
            [text.count("\n", 0, found.start()) + 1 for found in marked.finditer(text)]
            if name in text
            else []
        )
        source = m.project.source(path) if lines else None
        for node in source.tree.body if source else ():
            if (
                source
                and isinstance(node, ast.ClassDef | Definition)
                and any(d.lineno in lines for d in node.decorator_list)
            ):
                scopes.own_name(m, scopes.module_frame(m, source), node.name)
