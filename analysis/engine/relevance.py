"""Finds the calls that can have no part in training: parsers, data sets, metrics, environments, logs.

They hold most of a project's statements. Such a call can reach no graph, network or optimizer, and no code
that it could run makes one.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from .. import limits
from ..findings import LineRange
from ..project.call_graph import Code, Effect, Reachable, Uses, uses
from ..project.source import Definition
from ..record.graph import Handle
from ..record.history import between
from ..record.values import (
    Args,
    Choice,
    Class,
    Const,
    Dict,
    Frame,
    Function,
    Generator,
    Holder,
    Instance,
    Method,
    Partial,
    Plain,
    Seq,
    Super,
    Value,
    is_number,
)
from .machine import Machine


class Footprint(NamedTuple):
    """All that a call could get at."""

    receiver: Value
    # Its arguments, with an object replaced by those attributes that are used.
    given: Args
    values: Collection[Value]
    code: frozenset[LineRange]
    assigned_attributes: Collection[str]


class _Closure(NamedTuple):
    code: frozenset[LineRange]
    assigned_attributes: frozenset[str]
    # The variables of modules that it names, each with its file.
    variables: list[tuple[str, str]]


def footprint_if_irrelevant(m: Machine, function: Function, args: Args, since: int) -> Footprint | None:
    """None if the call may take part in training. It has run since that time."""
    if m.call_graph.may(Effect.TRAINING, function.scope.source.path, function.node):
        return None
    called = between(m.record.network_calls, since, m.time + 1)
    if any(m.outside.is_of_training(call.network, called=True) for call in called):
        return None
    # Each with its file, and whether it stands for an object that exists already.
    starts: dict[tuple[str, Code, bool], None] = {}
    receiver, given = args.first(), args
    if isinstance(receiver, Instance) and (parts := _parts_used(m, function, receiver)) is not None:
        given = Args([*args.positional[1:], *parts], args.keywords)
        starts.update(dict.fromkeys(_code_of(receiver)))
    seen: set[Value] = set()
    pending = [function, *given.all()]
    while True:
        while pending:
            if (value := pending.pop()) in seen:
                continue
            seen.add(value)
            if (
                limits.FOOTPRINT_VALUES.is_exceeded(len(seen))
                or isinstance(value, Generator)
                or m.outside.is_of_training(value, since=since)
            ):
                return None
            starts.update(dict.fromkeys(_code_of(value)))
            pending += filter(None, _parts(value))
        if (closure := _closure(m, starts)) is None or m.watches(closure.code):
            return None
        if not (pending := [value for value in _variables(m, closure) if value not in seen]):
            return Footprint(receiver, given, {receiver, *seen}, closure.code, closure.assigned_attributes)


def _parts_used(m: Machine, function: Function, receiver: Instance) -> list[Value] | None:
    """What the attributes hold that a method takes from its object; None if it may use all of the object."""
    methods = _methods(receiver)
    if receiver.native or receiver.content or methods.keys() & {"__getattr__", "__setattr__"}:
        return None
    is_closed = receiver.cls and not receiver.cls.foreign
    names: set[str] = set()
    pending = [uses(function.scope.source, function.node)]
    for used in pending:
        if used.own_attributes is None or not (is_closed or "super" not in used.names):
            return None
        for name in sorted(used.own_attributes - names):
            if not (is_closed or name in methods or name in receiver.slots):
                return None  # It may be a method of a library's class.
            names.add(name)
            pending += methods.get(name, ())
    held = [value for name, options in receiver.slots.items() if name in names for _, value in options]
    return [*held, receiver.hidden] if receiver.hidden else held


def _methods(instance: Instance) -> dict[str, list[Uses]]:
    found: dict[str, list[Uses]] = {}
    for cls in (instance.cls, *instance.cls.ancestors) if instance.cls else ():
        for node in cls.node.body if cls.node else ():
            if cls.body and isinstance(node, Definition):
                found.setdefault(node.name, []).append(uses(cls.body.source, node))
    return found


def _code_of(value: Value) -> Iterator[tuple[str, Code, bool]]:
    if isinstance(value, Function):
        yield value.scope.source.path, value.node, False
    elif isinstance(cls := value.cls if isinstance(value, Instance) else value, Class):
        for one in (cls, *cls.ancestors):
            if one.body and one.node:
                yield one.body.source.path, one.node, cls is not value


def _closure(m: Machine, starts: Collection[tuple[str, Code, bool]]) -> _Closure | None:
    """All the code that these may run; None if any of it may have a part in training."""
    key = "closure", frozenset(starts)
    if key not in m.memo:
        reachable, nodes = Reachable(m.call_graph), []
        for path, code, is_object in starts:
            if is_object and isinstance(code, ast.ClassDef):
                reachable.add_object(path, code)
            else:
                reachable.add(path, code)
        m.memo[key] = None
        for node in reachable:
            if node.uses.effects & Effect.TRAINING:
                return None
            nodes.append(node)
        m.memo[key] = _Closure(
            frozenset(LineRange.of(n.path, n.code) for n in nodes if not isinstance(n.code, ast.ClassDef)),
            frozenset().union(*(node.uses.assigned_attributes for node in nodes)),
            list(dict.fromkeys((n.path, name.partition(".")[0]) for n in nodes for name in n.uses.names)),
        )
    found: _Closure | None = m.memo[key]
    return found


def _variables(m: Machine, closure: _Closure) -> Iterator[Value]:
    for path, name in closure.variables:
        for _, value in m.modules[path].slots.get(name, ()) if path in m.modules else ():
            # The call graph has the definitions that go by their own names.
            if not (isinstance(value, Function | Class) and value.name == name):
                yield value


def _parts(value: Value) -> Iterator[Value | None]:
    if isinstance(value, Holder):
        yield from (held for options in value.slots.values() for _, held in options)
    if isinstance(value, Seq | Choice):
        yield from (item for _, item in (value.entries if isinstance(value, Seq) else value.options))
    elif isinstance(value, Instance):
        yield value.content
    elif isinstance(value, Handle):
        yield value.tensor.members
    elif isinstance(value, Partial):
        yield from (value.callee, *value.args.all())
    elif isinstance(value, Method | Super):
        yield value.receiver
    elif isinstance(value, Function):
        yield value.wrapper
        names = [name.partition(".")[0] for name in uses(value.scope.source, value.node).names]
        frame: Frame = value.scope
        while frame.outer:
            yield from (held for name in names for _, held in frame.slots.get(name, ()))
            frame = frame.outer


def forget(m: Machine, values: Iterable[Value], attributes: Collection[str], site: ast.AST) -> None:
    """A call that is not followed may fill any of these lists, and set these attributes of the objects."""
    holders = sorted((value for value in values if isinstance(value, Holder)), key=lambda one: one.born)
    for holder in holders:
        if isinstance(holder, Seq | Dict) and getattr(holder, "kind", "") != "tuple":
            holder.vague = True
            m.changed(holder)
        elif isinstance(holder, Instance):
            for name in [name for name in holder.slots if isinstance(name, str) and name in attributes]:
                held = [value for _, value in m.live(holder.slots[name])]
                if any(isinstance(value, Const | Plain) for value in held):
                    unknown = Plain("number") if all(map(is_number, held)) else m.unknown(name)
                    m.store(holder, name, unknown, site)


def lists_of(instance: Instance) -> set[str]:
    """The attributes that its methods set to an empty list."""
    return {name for alike in _methods(instance).values() for used in alike for name in used.list_attributes}


def assigned_by_methods(function: Function, instance: Instance) -> set[str]:
    """The attributes that the function may set, itself or through its object's methods."""
    methods = (one for name, alike in _methods(instance).items() if name != "__init__" for one in alike)
    own = uses(function.scope.source, function.node)
    return {name for used in (own, *methods) for name in used.assigned_attributes}
