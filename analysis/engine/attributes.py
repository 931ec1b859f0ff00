"""Reading and setting attributes."""

from __future__ import annotations

import ast

from ..record.graph import Handle
from ..record.values import (
    Args,
    Choice,
    Class,
    Const,
    Context,
    Dict,
    External,
    Function,
    Holder,
    Instance,
    Method,
    Module,
    Partial,
    Plain,
    Seq,
    Super,
    Value,
    constant,
)
from . import calls, classes, containers, dicts, scopes
from .machine import Machine

PROPERTIES = {"property", "cached_property", "lazy_property"}
DICT_METHODS = frozenset(dir(dict))


def get(m: Machine, owner: Value, name: str, site: ast.AST) -> Value:
    if isinstance(owner, Instance):
        return _of_instance(m, owner, name, site)
    if isinstance(owner, External | Handle):
        value = m.outside.attribute(m, owner, name, site)
        return m.observer.got(m, owner, name, value, site) if m.observer else value
    if isinstance(owner, Choice):
        present = Choice([option for option in owner.options if constant(option[1], "?") is not None])
        return m.fork(present, lambda option: get(m, option, name, site))
    if isinstance(owner, Module):
        return scopes.module_member(m, owner, name) or m.unknown(name)
    if isinstance(owner, Super):
        cls = owner.receiver.cls if isinstance(owner.receiver, Instance) else owner.receiver
        found = classes.member(m, cls, name, owner.after) if isinstance(cls, Class) else None
        return _bound(m, found, owner.receiver, site) if found else Method(owner.receiver, name)
    if isinstance(owner, Class):
        return _of_class(m, owner, name)
    if isinstance(owner, Function) and name == "__get__":
        return Partial(External("types.MethodType"), Args([owner]))
    if isinstance(owner, Context) and name == "__enter__":
        return Partial(m.unknown(name), Args([owner]))
    if isinstance(owner, Partial) and name == "__self__" and owner.args.positional:
        return owner.args.positional[0]
    if isinstance(owner, Seq) and name in owner.fields:
        return containers.item(m, owner, Const(owner.fields.index(name)))
    if isinstance(owner, Seq) and owner.record and (found := classes.member(m, owner.record, name)):
        return _bound(m, found, owner, site)
    if isinstance(owner, Dict) and name not in DICT_METHODS:
        return dicts.get_key(m, owner, Const(name), site)
    if isinstance(owner, Const) and owner.value is None:
        return m.unknown(name)  # A placeholder, which code that has not run here must replace.
    if isinstance(owner, Seq | Dict | Const):
        return Method(owner, name)
    if isinstance(owner, Plain):
        shaped = owner.kind == "array" and name not in ("shape", "size", "ndim", "item")
        value = owner.derived.setdefault(name, Plain("array" if shaped else "other"))
        return m.observer.got(m, owner, name, value, site) if m.observer else value
    return m.unknown(name)


def _of_class(m: Machine, cls: Class, name: str) -> Value:
    found = classes.member(m, cls, name)
    if isinstance(found, Function) and "classmethod" in found.decorators:
        return Partial(found, Args([cls]))
    if name == "__name__":
        return Const(cls.name)
    if found is None and cls.foreign:
        return Method(cls, name)
    return found or m.unknown(name)


def _of_instance(m: Machine, instance: Instance, name: str, site: ast.AST) -> Value:
    if (value := m.load(instance, name)) is not None:
        return value
    if name == "__dict__":
        return slots_as_dict(instance)
    if instance.cls:
        if (found := classes.member(m, instance.cls, name)) is not None:
            return _bound(m, found, instance, site)
        if name == "__class__":
            return instance.cls
    if (native := m.outside.library_attribute(m, instance, name, site)) is not None:
        return native
    if (fallback := special(m, instance, "__getattr__")) is not None and not name.startswith("_"):
        return calls.call(m, fallback, Args([Const(name)]), site)
    if isinstance(instance.content, Dict) and (item := m.load(instance.content, name)) is not None:
        return item
    return m.outside.member(m, hidden_part(m, instance), name)


def slots_as_dict(holder: Holder) -> Dict:
    view = Dict(holder.born)
    view.slots, view.keys = holder.slots, {key: Const(key) for key in holder.slots}
    return view


def hidden_part(m: Machine, instance: Instance) -> Handle:
    if instance.hidden is None:
        instance.hidden = m.unknown("self")
        instance.hidden.tensor.part_of = instance
    return instance.hidden


def _bound(m: Machine, found: Value, receiver: Value, site: ast.AST) -> Value:
    if not isinstance(found, Function) or "staticmethod" in found.decorators:
        return found
    if found.decorators & PROPERTIES:
        value = calls.call(m, found, Args([receiver]), site)
        if isinstance(receiver, Instance) and "property" not in found.decorators:
            m.put(receiver, found.name, value)
        return value
    if "classmethod" in found.decorators and isinstance(receiver, Instance) and receiver.cls:
        receiver = receiver.cls
    return Partial(found, Args([receiver]))


def special(m: Machine, instance: Value, name: str) -> Value | None:
    """A method that the project itself defines for the object."""
    found = classes.member(m, instance.cls, name) if isinstance(instance, Instance) and instance.cls else None
    return Partial(found, Args([instance])) if isinstance(found, Function) else None


def assign(m: Machine, owner: Value, name: str, value: Value, site: ast.AST) -> None:
    if isinstance(owner, Choice):
        m.for_each(owner, lambda option: assign(m, option, name, value, site))
    elif isinstance(owner, Instance):
        found = classes.member(m, owner.cls, name) if owner.cls and name not in owner.slots else None
        setter = m.load(found.scope, f"{name}.setter") if isinstance(found, Function) else None
        if setter is not None:
            calls.call(m, setter, Args([owner, value]), site)
            return
        m.store(owner, name, value, site)
        if not owner.is_module and (
            owner.content or (owner.cls and classes.member(m, owner.cls, "__setattr__"))
        ):
            m.gap("outside", site, value)  # Such an object may keep it under a key as well.
        if isinstance(value, Handle) and not value.tensor.array_like and not value.tensor.node:
            value.tensor.label = value.tensor.label or name
        m.outside.assigned(m, owner, name, value)
    elif isinstance(owner, Handle):
        m.outside.set_attribute(m, owner, name, value, site)
        if m.observer:
            m.observer.put(m, owner, name, value, site)
    elif isinstance(owner, Dict):
        dicts.set_key(m, owner, Const(name), value, site)
    elif isinstance(owner, Class) and owner.body:
        m.store(owner.body, name, value, site)
    elif isinstance(owner, Module) and (source := m.project.source(owner.path)):
        m.store(scopes.module_frame(m, source), name, value, site)
    else:
        m.gap("outside", site, value)
