"""Lets the record tell which later reads a rebinding of a variable would reach."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from itertools import takewhile

from ..project.source import is_pure, root_of
from ..record.graph import Access, Handle
from ..record.values import NONE, Holder, Instance, Options, Seq, Value, constant, options_of
from . import expressions
from .machine import Machine


def follow_root(m: Machine, written: ast.expr, value: Value) -> None:
    follow(m, root_of(written), value)


def follow(m: Machine, root: ast.expr, value: Value) -> None:
    """Let later reads of a variable descend from this use of it, as they would after a rebinding."""
    used: Options = []
    for guard, option in options_of(value):
        lineage = option.lineage() if isinstance(option, Handle) else ()
        recent = takewhile(lambda handle: handle.time >= m.run.start, lineage)
        used += [(guard, handle) for handle in recent if handle.site is root and handle.run is m.run][:1]
    holder: Value = NONE
    key: Hashable = None
    if isinstance(root, ast.Name):
        holder, key = m.frame.shared.get(root.id, m.frame), root.id
    elif isinstance(root, ast.Attribute) and is_pure(root):
        holder, key = expressions.evaluate(m, root.value), root.attr
    elif isinstance(root, ast.Subscript) and is_pure(root):
        holder, key = expressions.evaluate(m, root.value), constant(expressions.evaluate(m, root.slice))
    if isinstance(holder, Handle) and holder.tensor.members:
        holder = holder.tensor.members
    if isinstance(holder, Instance) and holder.cls and holder.cls.frozen:
        holder = NONE
    if isinstance(holder, Holder) and key in holder.slots and len(used) == len(options_of(value)):
        m.put(holder, key, m.merge(used))
        m.record.rebindings.append(Access(m.tick(), holder, key, m.run, m.condition, m.merge(used), root))
        return
    for _, sequence in options_of(holder):
        if isinstance(sequence, Seq):
            for _, handle in used:
                assert isinstance(handle, Handle)
                sequence.entries = [(g, handle if v is handle.parent else v) for g, v in sequence.entries]
    m.record.not_rebindable.add(root)
