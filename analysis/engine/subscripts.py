"""Reading, setting and deleting by index."""

from __future__ import annotations

import ast
from contextlib import suppress

from ..record.graph import Handle, identity
from ..record.record import Guess
from ..record.values import (
    NONE,
    Args,
    Choice,
    Const,
    Counter,
    Dict,
    External,
    Instance,
    Plain,
    Seq,
    Slice,
    Value,
    constant,
)
from . import attributes, calls, containers, dicts, expressions, guesses, rebinding
from .machine import Machine


def get(m: Machine, owner: Value, index: Value, site: ast.AST) -> Value:
    if isinstance(owner, Choice):
        present = Choice([option for option in owner.options if constant(option[1], "?") is not None])
        return m.fork(present, lambda option: get(m, option, index, site))
    if isinstance(owner, Handle):
        return m.outside.item(m, owner, index, site)
    if isinstance(owner, Seq) and owner.kind == "pieces" and not isinstance(index, Slice):
        return m.outside.row(m, owner, constant(index, -1))
    if isinstance(owner, Seq):
        return m.fork(index, lambda at: _item(m, owner, at))
    if isinstance(owner, Dict):
        return m.fork(index, lambda key: dicts.get_key(m, owner, key, site))
    if isinstance(owner, Instance):
        if (method := attributes.special(m, owner, "__getitem__")) is not None:
            return calls.call(m, method, Args([index]), site)
        if owner.content is None:
            return get(m, attributes.hidden_part(m, owner), index, site)
        found = get(m, owner.content, index, site)
        if isinstance(index, Slice) and isinstance(found, Seq):
            part = Instance(m.tick(), None, m.run, owner.native)
            part.is_module, part.content = owner.is_module, found
            return part
        return found
    if isinstance(owner, External) and owner.name in ("numpy.s_", "numpy.index_exp"):
        return index
    if isinstance(owner, Plain):
        kind = "other" if isinstance(index, Slice) and owner.kind != "array" else owner.kind
        return owner.derived.setdefault(("item", identity(index)), Plain(kind))
    return _of_constant(owner, index) if isinstance(owner, Const) else m.unknown()


def _of_constant(owner: Const, index: Value) -> Value:
    """A string may list the layers of a block, as `"CBR"[:-1]` does."""
    parts = index.bounds if isinstance(index, Slice) else (index,)
    if isinstance(owner.value, str) and all(isinstance(part, Const) for part in parts):
        bounds = [constant(part) for part in parts]
        with suppress(IndexError, TypeError, ValueError):
            return Const(owner.value[slice(*bounds) if isinstance(index, Slice) else bounds[0]])
    return Plain()


def _item(m: Machine, sequence: Seq, index: Value) -> Value:
    found = containers.item(m, sequence, index)
    is_any = isinstance(found, Choice) and not isinstance(index, Const | Counter) and not sequence.vague
    return guesses.guessed(m, found, Guess(identity(index), is_likely=True)) if is_any else found


def assign(m: Machine, target: ast.Subscript, value: Value) -> None:
    owner = expressions.evaluate(m, target.value)
    index, start = expressions.evaluate(m, target.slice), m.time
    put(m, owner, index, value, target)
    if m.observer:
        m.observer.operated(m, "Index=", [owner, index, value], NONE, target, start)


def put(m: Machine, container: Value, index: Value, value: Value, target: ast.Subscript) -> None:
    def into(owner: Value) -> Value:
        if isinstance(owner, Instance):
            if (method := attributes.special(m, owner, "__setitem__")) is not None:
                return calls.call(m, method, Args([index, value]), target)
            owner = owner.content or attributes.hidden_part(m, owner)
        if not isinstance(owner, Handle) and owner is not NONE:
            m.record.not_tensors.add(target)
        if isinstance(owner, Seq):
            containers.set_item(m, owner, index, value, target)
        elif isinstance(owner, Dict):
            m.for_each(index, lambda key: dicts.set_key(m, owner, key, value, target))
        elif isinstance(owner, Handle):
            m.outside.set_item(m, owner, index, value, target)
        else:
            m.read(value)
            if not (isinstance(owner, Plain) and owner.kind == "array"):
                m.gap("library", target, value)
            m.effect("output", owner)
        return NONE

    written = len(m.record.writes)
    m.fork(container, into)
    if len(m.record.writes) > written:
        rebinding.follow_root(m, target.value, container)


def delete(m: Machine, target: ast.Subscript) -> None:
    owner, index = expressions.evaluate(m, target.value), expressions.evaluate(m, target.slice)

    def remove(option: Value) -> Value:
        if isinstance(option, Seq):
            containers.remove_at(m, option, index)
        elif isinstance(option, Dict):
            dicts.remove_key(m, option, index)
        return NONE

    m.fork(owner, remove)
