"""What decorators do to a function. One that is out of sight makes each call a gap."""

from __future__ import annotations

import ast

from ..project.source import Definition, dotted
from ..record.values import Args, Class, Context, Function, Value
from . import calls, expressions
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
