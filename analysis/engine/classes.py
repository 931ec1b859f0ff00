"""The project's classes and their instances."""

from __future__ import annotations

import ast

from ..project.source import dotted
from ..record.values import Args, Class, External, Frame, Function, Instance, Seq, Value, options_of
from . import attributes, calls, expressions, scopes
from .machine import Machine

# Bases that add nothing that matters here.
INERT_BASES = {"object", "ABC", "Generic", "Protocol", "Dataset", "IterableDataset", "Exception"}


def define(m: Machine, node: ast.ClassDef) -> Class:
    body = Frame(m.tick(), m.frame.source, m.frame, None)
    body.pending, body.importing = body.source.bindings(node), True
    cls = Class(node.name, body, node=node)
    for base in node.bases:
        value = expressions.evaluate(m, base.value if isinstance(base, ast.Subscript) else base)
        value = options_of(value)[-1][1]
        if isinstance(value, Class):
            # Keeping each class's last place gives Python's order for the usual diamonds.
            line = [value, *value.ancestors]
            cls.ancestors = [known for known in cls.ancestors if known not in line] + line
            cls.foreign += value.foreign
            cls.frozen |= value.frozen
            if value.fields is not None:
                cls.fields = {**(cls.fields or {}), **value.fields}
        elif not isinstance(value, External):
            cls.foreign.append("?")
        elif value.name.rpartition(".")[2] not in INERT_BASES:
            cls.foreign.append(value.name)
    options = (keyword for d in node.decorator_list for keyword in getattr(d, "keywords", ()))
    cls.frozen |= any(option.arg == "frozen" for option in options)
    decorators = [dotted(d.func if isinstance(d, ast.Call) else d) or "" for d in node.decorator_list]
    if any(name.endswith("dataclass") for name in decorators) or "typing.NamedTuple" in cls.foreign:
        cls.fields = dict(cls.fields or {})
        for field in node.body:
            if isinstance(field, ast.AnnAssign) and isinstance(field.target, ast.Name):
                cls.fields[field.target.id] = (field.value, body) if field.value else None
    return cls


def member(m: Machine, cls: Class, name: str, after: Class | None = None) -> Value | None:
    order = [cls, *cls.ancestors]
    for owner in order[order.index(after) + 1 if after in order else 0 :]:
        body = owner.body
        if body and (name in body.slots or (body.pending and name in body.pending)):
            if name not in body.slots and body.pending:
                m.imported.difference_update(body.pending[name])
            value = scopes.own_name(m, body, name)
            if isinstance(value, Function) and value.scope is body:
                value.owner = owner
            if value is not None:
                return value
    return None


def instantiate(m: Machine, cls: Class, args: Args, site: ast.AST) -> Value:
    if "typing.NamedTuple" in cls.foreign:
        values = _field_values(m, cls, args, site)
        record = Seq(m.tick(), "tuple", [(0, value) for value in values.values()])
        record.fields, record.record = tuple(values), cls
        return record
    instance = Instance(m.tick(), cls, m.run)
    m.outside.adopt(instance, cls.foreign)
    constructor = attributes.special(m, instance, "__init__")
    if constructor is not None:
        calls.call(m, constructor, args, site)
    elif cls.fields is not None:
        for name, value in _field_values(m, cls, args, site).items():
            m.store(instance, name, value)
        if (finish := attributes.special(m, instance, "__post_init__")) is not None:
            calls.call(m, finish, Args(), site)
    else:
        m.outside.initialise(m, instance, args, site)
    return instance


def _field_values(m: Machine, cls: Class, args: Args, site: ast.AST) -> dict[str, Value]:
    values = {}
    for position, (name, default) in enumerate((cls.fields or {}).items()):
        value = args.get(position, name)
        if value is None and default and not args.vague:
            value = _field_default(m, *default, site)
        values[name] = value or m.unknown(name)
    return values


def _field_default(m: Machine, node: ast.expr, scope: Frame, site: ast.AST) -> Value | None:
    if not (isinstance(node, ast.Call) and (dotted(node.func) or "").endswith("field")):
        return calls.default_value(m, scope, node)
    for keyword in node.keywords:
        if keyword.arg in ("default", "default_factory"):
            value = calls.default_value(m, scope, keyword.value)
            return value if keyword.arg == "default" else calls.call(m, value, Args(), site)
    return None


def inherits(cls: Class, other: Class) -> bool:
    return cls is other or other in cls.ancestors
