"""Augmented assignments."""

from __future__ import annotations

import ast

from ..record.graph import Handle
from ..record.values import NONE, Args, Dict, Instance, Plain, Seq, Value, is_key, is_number, options_of
from . import attributes, calls, containers, dicts, expressions, loops, scopes, statements, subscripts
from .machine import Machine


def execute(m: Machine, node: ast.AugAssign) -> None:
    target = node.target
    owner: Value = NONE
    index: Value = NONE
    if isinstance(target, ast.Name):
        current = scopes.look_up(m, target.id)
    elif isinstance(target, ast.Attribute):
        owner = expressions.evaluate(m, target.value)
        current = attributes.get(m, owner, target.attr, target)
    else:
        owner, index = expressions.evaluate(m, target.value), expressions.evaluate(m, target.slice)
        if not is_key(index) and any(isinstance(option, Handle) for _, option in options_of(owner)):
            m.outside.update_item(m, node, owner, index)
            return
        current = subscripts.get(m, owner, index, target)
        if m.observer:
            current = m.observer.operated(m, "Index", [owner, index], current, target, m.time)
    operand = expressions.evaluate(m, node.value)
    start, result = m.time, m.fork(current, lambda old: _combine(m, node, old, operand))
    if m.observer:
        result = m.observer.operated(m, f"{type(node.op).__name__}=", [current, operand], result, node, start)
    if isinstance(target, ast.Name):
        statements.assign(m, target, result)
    elif isinstance(target, ast.Attribute):
        attributes.assign(m, owner, target.attr, result, target)
    else:
        subscripts.put(m, owner, index, result, target)


def _combine(m: Machine, node: ast.AugAssign, old: Value, operand: Value) -> Value:
    kind = type(node.op)
    if not isinstance(old, Handle):
        m.record.not_tensors.add(node.target)
    if isinstance(old, Handle):
        if (updated := m.outside.update(m, node, old, operand)) is not None:
            return updated
    elif not is_number(old):
        m.record.not_tensors.add(node)
        if isinstance(old, Seq) and old.kind != "tuple" and kind is ast.Add:
            containers.extend(m, old, operand, node)
            return old
        if isinstance(old, Dict):
            dicts.update(m, old, Args([operand]))
            return old
        if isinstance(old, Instance) and isinstance(old.content, Seq):
            containers.extend(m, old.content, operand, node)
            return old
        if method := attributes.special(m, old, f"__i{expressions.OPERATOR_NAMES.get(kind)}__"):
            return calls.call(m, method, Args([operand]), node)
    result = expressions.binary(m, kind, old, operand, node)
    # A count after a few sampled rounds says nothing of the real one.
    return Plain("number") if is_number(result) and loops.outlasts_rounds(m, node.target) else result
