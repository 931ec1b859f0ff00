"""Calls that can have no part in training: parsers, data sets, metrics, environments, progress bars.

They hold most of a project's statements. Such a call can reach no tensor, network or optimizer, and no code
that it could run makes one. It is followed for a while, since a short one is cheaper than a guess at its
result. After that it is a call out of sight, and whatever it could change is no longer known.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from .. import limits
from ..findings import LineRange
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
from . import mentions
from .machine import Machine

SET_ATTRIBUTE = re.compile(r"\.(\w+) *(?:[-+*/]?=(?!=)|,[^\n(]*=)")


class Reach:
    """What a call could get at."""

    def __init__(self, function: Function, holders: list[Holder], code: frozenset[LineRange]) -> None:
        self.function, self.holders, self.code = function, holders, code


def reach_of(m: Machine, function: Function, args: Args, since: int) -> Reach | None:
    """None if it may take part in training. The call has run since that time."""
    starts: list[mentions.Code] = [(function.scope.source, function.node)]
    if mentions.harmless_reach(m, starts) is None:
        return None
    if any(
        m.outside.is_of_training(c.network, called=True)
        for c in between(m.record.network_calls, since, m.time + 1)
    ):
        return None
    seen: dict[Value, None] = dict.fromkeys((function, *args.all()))
    pending = list(seen)
    while pending:
        value = pending.pop()
        if (
            limits.BYSTANDER_VALUES.is_exceeded(len(seen))
            or isinstance(value, Generator)
            or m.outside.is_of_training(value, since=since)
        ):
            return None
        if isinstance(value, Function):
            starts.append((value.scope.source, value.node))
        elif isinstance(value, Class) and value.body and value.node:
            starts.append((value.body.source, value.node))
        fresh = [part for part in _parts(value) if part and part not in seen]
        seen.update(dict.fromkeys(fresh))
        pending += fresh
    code = mentions.harmless_reach(m, starts)
    return (
        None
        if code is None or m.watches(code)
        else Reach(function, [value for value in seen if isinstance(value, Holder)], code)
    )


def _parts(value: Value) -> Iterator[Value | None]:
    if isinstance(value, Holder):
        yield from (held for options in value.slots.values() for _, held in options)
    if isinstance(value, Seq | Choice):
        yield from (item for _, item in (value.entries if isinstance(value, Seq) else value.options))
    elif isinstance(value, Instance):
        yield from (value.cls, value.content)
    elif isinstance(value, Handle):
        yield value.tensor.members
    elif isinstance(value, Class):
        yield from value.ancestors
    elif isinstance(value, Partial):
        yield from (value.callee, *value.args.all())
    elif isinstance(value, Method | Super):
        yield value.receiver
    elif isinstance(value, Function):
        yield from (value.wrapper, *_variables_named(value))


def _variables_named(function: Function) -> Iterator[Value]:
    """Those of the scopes around it. What a module defines and has not yet run is judged by its text."""
    words = set(re.findall(r"\w+", mentions.text_of(function.scope.source, function.node)))
    frame: Frame | None = function.scope
    while frame:
        yield from (value for name, options in frame.slots.items() if name in words for _, value in options)
        frame = frame.outer


def forget(m: Machine, reach: Reach, site: ast.AST) -> None:
    """The rest of the call may fill any list that it can reach, and set any attribute that its code names."""
    for holder in reach.holders:
        if isinstance(holder, Seq | Dict) and getattr(holder, "kind", "") != "tuple":
            holder.vague = True
            m.changed(holder)
        elif isinstance(holder, Instance):
            for name in _attributes_set(m, reach, holder):
                values = [value for _, value in m.live(holder.slots[name])]
                if any(isinstance(value, Const | Plain) for value in values):
                    m.store(
                        holder,
                        name,
                        Plain("number") if all(map(is_number, values)) else m.unknown(name),
                        site,
                    )


def _attributes_set(m: Machine, reach: Reach, instance: Instance) -> list[str]:
    code: list[mentions.Code] = [(reach.function.scope.source, reach.function.node)]
    for cls in (instance.cls, *instance.cls.ancestors) if instance.cls else ():
        if cls.body and cls.node:
            code += [
                (cls.body.source, s) for s in cls.node.body if getattr(s, "name", "__init__") != "__init__"
            ]
    names: set[str] = set()
    for source, node in code:
        if ("sets", node) not in source.memo:
            source.memo["sets", node] = set(SET_ATTRIBUTE.findall(mentions.text_of(source, node)))
        names |= source.memo["sets", node]
    return [name for name in instance.slots if isinstance(name, str) and name in names]
