"""What decorators do: to a function, and to the registries that they fill.

One that is out of sight makes each call a gap. An imported module's statements run only when their name is
asked for, and a registered class is asked for by its key instead. So a key that a module's dict lacks is
looked for among the decorators of the project.
"""

from __future__ import annotations

import ast
import re
from weakref import WeakKeyDictionary

from ..project.project import EVERY_FILE, Project
from ..project.source import Definition, dotted
from ..record.values import Args, Class, Context, Dict, Function, Value, constant
from . import calls, expressions, scopes
from .machine import Machine

CACHES = {"cache", "lru_cache", "cached_property", "lazy_property", "memoize", "cached"}
# These are known by name, wherever they come from.
MODELLED = CACHES | {"property", "staticmethod", "classmethod", "contextmanager", "wraps"}


def _name(decorator: ast.expr) -> str:
    return (dotted(decorator.func if isinstance(decorator, ast.Call) else decorator) or "").rpartition(".")[2]


def define(m: Machine, node: Definition) -> Value | None:
    names = frozenset(map(_name, node.decorator_list))
    if names & {"overload", "deleter", "register"} and node.name in m.frame.slots:
        return None
    if "setter" in names:
        m.put(m.frame, f"{node.name}.setter", Function(node, m.frame))
        return None
    function = Function(node, m.frame, None, names)
    wrapped: Value = function
    for decorator in reversed(node.decorator_list):
        if context := _context(m, decorator):
            function.contexts = context, *function.contexts
        elif _name(decorator) not in MODELLED:
            applied = _apply(m, decorator, wrapped)
            function.has_unseen_decorator |= applied is None
            wrapped = applied or wrapped
    if wrapped is function:
        return function
    # It keeps its name, its class and its way of binding; a call goes to the wrapper.
    return Function(node, m.frame, None, names, wrapper=wrapped, inner=function)


def _context(m: Machine, decorator: ast.expr) -> Context | None:
    if _name(decorator) == "autocast":  # Its arguments say what it does.
        return made if isinstance(made := expressions.evaluate(m, decorator), Context) else None
    return m.outside.decorator_context(_name(decorator))


def _apply(m: Machine, decorator: ast.expr, function: Value) -> Value | None:
    if not isinstance(expressions.evaluate(m, getattr(decorator, "func", decorator)), calls.OWN_CALLABLES):
        return None
    result = calls.call(m, expressions.evaluate(m, decorator), Args([function]), decorator)
    return result if isinstance(result, calls.OWN_CALLABLES) else None


def decorate_class(m: Machine, node: ast.ClassDef, cls: Class) -> Class:
    """The project's own decorators are run for what they do, such as to register the class."""
    for decorator in reversed(node.decorator_list):
        if isinstance(decorated := _apply(m, decorator, cls), Class):
            cls = decorated
    return cls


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
