"""Expressions."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from .. import limits
from ..record import guards
from ..record.graph import Handle, Site
from ..record.record import Seen
from ..record.values import (
    NONE,
    Args,
    Choice,
    Const,
    Dict,
    Frame,
    Function,
    Instance,
    Options,
    Plain,
    Seq,
    Slice,
    Text,
    Value,
    constant,
    ends_of,
    is_number,
    options_of,
)
from . import attributes, calls, containers, dicts, loops, scalars, scopes, statements, subscripts, unfollowed
from .machine import Machine

OPERATOR_NAMES: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.MatMult: "matmul",
}
# A template for `%`, up to the end of its last field.
LAST_FIELD = re.compile(r".*%(\([^)]*\))?[^a-zA-Z]*.?", re.DOTALL)
# A named tuple's own constructor takes twice as long.
_seen: Callable[[tuple[object, ...]], Seen] = partial(tuple.__new__, Seen)


def evaluate(m: Machine, node: ast.expr) -> Value:
    # The three commonest kinds are spared a call.
    if type(node) is ast.Name:
        value = scopes.look_up(m, node.id)
    elif type(node) is ast.Attribute:
        value = attributes.get(m, evaluate(m, node.value), node.attr, node)
    elif type(node) is ast.Call:
        value = calls.evaluate_call(m, node)
    else:
        handler = HANDLERS.get(type(node))
        value = handler(m, node) if handler else m.unknown()
    if type(value) is Handle:
        value = m.handle(value.tensor, value, node)
    elif type(value) is Choice:
        value = at_site(m, value, node)
    else:
        m.record.not_tensors.add(node)
    if m.keeps_values:
        if m.observer and m.project.observed:
            m.observer.evaluated(m, node, value)
        m.record.values.setdefault(node, []).append(_seen((value, m.run, m.time, m.condition)))
    return value


def at_site(m: Machine, value: Value, node: Site) -> Value:
    """Note that the value passed through this expression."""
    if isinstance(value, Handle):
        return m.handle(value.tensor, value, node)
    if isinstance(value, Choice):
        for _, option in value.options:
            if isinstance(option, Handle | Choice):
                return m.fork(value, lambda option: at_site(m, option, node))
        value = m.merge(m.live(value.options))
    m.record.not_tensors.add(node)
    return value


def _constant(m: Machine, node: ast.Constant) -> Value:
    return Const(node.value, (m.frame.source, node) if node.value is True else None)


def _display(m: Machine, node: ast.Tuple | ast.List | ast.Set) -> Value:
    found: Options = []
    vague = False
    for item in node.elts:
        if isinstance(item, ast.Starred):
            more, sampled = loops.collect(m, evaluate(m, item.value))
            found += more
            vague |= sampled
        else:
            found.append((0, evaluate(m, item)))
    display = Seq(m.tick(), "tuple" if isinstance(node, ast.Tuple) else "list", found, vague)
    if len(found) > len(node.elts):
        return containers.shorten(m, display, node)
    return containers.flatten_if_large(m, display, node)


def _dict(m: Machine, node: ast.Dict) -> Value:
    mapping = Dict(m.tick())
    mapping.may_be_registry = m.frame.importing and not node.keys
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            dicts.update(m, mapping, Args([evaluate(m, value)]))
        else:
            dicts.set_key(m, mapping, evaluate(m, key), evaluate(m, value))
    return mapping


def _comprehension(m: Machine, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> Value:
    result = Dict(m.tick()) if isinstance(node, ast.DictComp) else m.sequence([])

    def emit() -> bool:
        m.budget.left -= 1
        if isinstance(node, ast.DictComp):
            assert isinstance(result, Dict)
            dicts.set_key(m, result, evaluate(m, node.key), evaluate(m, node.value))
        else:
            assert isinstance(result, Seq)
            containers.append(m, result, [(0, evaluate(m, node.elt))], None)
        return m.budget.left > 0

    def clause(depth: int) -> bool:
        if depth == len(node.generators):
            return emit()
        generator = node.generators[depth]

        def body(item: Value) -> bool:
            statements.assign(m, generator.target, item)
            outer = m.condition
            for test in generator.ifs:
                answer = scalars.truth(m, evaluate(m, test))
                if answer is False:
                    break
                m.condition |= 0 if answer is True else answer
            else:
                clause(depth + 1)
            m.condition = outer
            return True

        iterable = evaluate(m, generator.iter)
        alive = loops.each(m, iterable, body, [], generator)
        if isinstance(result, Seq) and len(node.generators) == 1 and not generator.ifs:
            result.is_long = loops.is_long(iterable)
        return alive

    outer_frame = m.frame
    m.frame = Frame(m.time, outer_frame.source, outer_frame, None)
    m.frame.function, m.frame.receiver = outer_frame.function, outer_frame.receiver
    m.frame.depth, m.frame.importing = outer_frame.depth, outer_frame.importing
    clause(0)
    if not (result.slots if isinstance(result, Dict) else result.entries):
        unfollowed.skip(m, "branch", [node.value if isinstance(node, ast.DictComp) else node.elt])
    m.frame = outer_frame
    return result


def binary(m: Machine, op: type[ast.AST], left: Value, right: Value, site: ast.AST) -> Value:
    if type(left) is Const and type(right) is Const:
        return scalars.arithmetic(op, left, right)
    sides = [option for side in (left, right) for _, option in options_of(side)]
    if any(isinstance(side, Seq | Instance) for side in sides):
        return m.fork(left, lambda one: m.fork(right, lambda other: _on_objects(m, op, one, other, site)))
    handles = [side for side in sides if isinstance(side, Handle)]
    if any(h.tensor.array_like or (h.tensor.node and op not in (ast.Mod, ast.FloorDiv)) for h in handles):
        return m.outside.operate(m, op.__name__, [left, right], site)
    if op in (ast.Add, ast.Mod) and (text := _built_text(op, left, right)):
        m.read(left)
        m.read(right)
        return text
    if any(isinstance(side, Const) and isinstance(side.value, str) for side in sides) and handles:
        return Plain()
    if limits.OPERANDS.is_exceeded(len(sides)):
        return m.unknown() if handles else Plain("number" if is_number(left) else "other")
    if handles and not _counts(op, left, right):
        m.read(left)
        m.read(right)
        return m.unknown()
    left, right = scalars.as_number(left), scalars.as_number(right)
    return m.fork(left, lambda one: m.fork(right, lambda other: scalars.arithmetic(op, one, other)))


def _built_text(op: type[ast.AST], left: Value, right: Value) -> Text | None:
    if isinstance(left, Choice) or isinstance(right, Choice):
        return None
    if op is ast.Mod:
        return _formatted(left)
    first, last = ends_of(left), ends_of(right)
    return Text(first[0] if first else "", last[1] if last else "") if first or last else None


def _formatted(template: Value) -> Text | None:
    text = constant(template)
    return Text(text.partition("%")[0], LAST_FIELD.sub("", text)) if isinstance(text, str) else None


def _counts(op: type[ast.AST], left: Value, right: Value) -> bool:
    """Whether arithmetic on unknown values is the kind that is done on counts."""
    by_one = op in (ast.Add, ast.Sub) and isinstance(right, Const) and type(right.value) is int
    return op in (ast.Mod, ast.FloorDiv) or (by_one and isinstance(left, Handle) and bool(left.tensor.label))


def _on_objects(m: Machine, op: type[ast.AST], left: Value, right: Value, site: ast.AST) -> Value:
    for own, other, prefix in ((left, right, ""), (right, left, "r")):
        if method := attributes.special(m, own, f"__{prefix}{OPERATOR_NAMES.get(op)}__"):
            return calls.call(m, method, Args([other]), site)
    if isinstance(left, Seq) or isinstance(right, Seq):
        if op is ast.Add:
            return containers.concatenate(m, left, right)
        if op is ast.Mult:
            sequence, times = (left, right) if isinstance(left, Seq) else (right, left)
            assert isinstance(sequence, Seq)
            return containers.repeat(m, sequence, times)
    elif not isinstance(left, Instance) and not isinstance(right, Instance):
        return binary(m, op, left, right, site)
    m.read(left)
    m.read(right)
    return (_formatted(left) or Plain()) if isinstance(left, Const) else m.unknown()


def _binary(m: Machine, node: ast.BinOp) -> Value:
    left, right, start = evaluate(m, node.left), evaluate(m, node.right), m.time
    value = binary(m, type(node.op), left, right, node)
    if m.observer:
        return m.observer.operated(m, type(node.op).__name__, [left, right], value, node, start)
    return value


def _subscript(m: Machine, node: ast.Subscript) -> Value:
    owner, index, start = evaluate(m, node.value), evaluate(m, node.slice), m.time
    value = subscripts.get(m, owner, index, node)
    return m.observer.operated(m, "Index", [owner, index], value, node, start) if m.observer else value


def _unary(m: Machine, node: ast.UnaryOp) -> Value:
    operand, start = evaluate(m, node.operand), m.time
    if isinstance(node.op, ast.Not):
        return scalars.as_value(scalars.truth(m, operand), negate=True)
    value = _signed(m, node, operand)
    if m.observer:
        return m.observer.operated(m, type(node.op).__name__, [operand], value, node, start)
    return value


def _signed(m: Machine, node: ast.UnaryOp, operand: Value) -> Value:
    if any(isinstance(option, Handle) for _, option in options_of(operand)):
        return m.outside.operate(m, type(node.op).__name__, [operand], node)
    if isinstance(operand, Const) and is_number(operand) and type(node.op) in scalars.FOLD:
        return Const(scalars.FOLD[type(node.op)](operand.value))
    return Plain(operand.kind if isinstance(operand, Plain) else "number")


def _compare(m: Machine, node: ast.Compare) -> Value:
    operands = [evaluate(m, side) for side in (node.left, *node.comparators)]
    if not m.observer or len(operands) > 2:
        return _compared(m, node, operands)
    start, value = m.time, _compared(m, node, [*operands])
    return m.observer.operated(m, type(node.ops[0]).__name__, operands, value, node, start)


def _compared(m: Machine, node: ast.Compare, operands: list[Value]) -> Value:
    elementwise = not isinstance(node.ops[0], ast.Is | ast.IsNot | ast.In | ast.NotIn)
    if elementwise and not any(isinstance(side, Const) and not is_number(side) for side in operands):
        handles = [
            option for side in operands for _, option in options_of(side) if isinstance(option, Handle)
        ]
        if any(handle.tensor.array_like or handle.tensor.from_network for handle in handles):
            return m.outside.compare(m, operands)
        for handle in handles:
            m.read(handle)
        operands[1:] = [scalars.as_number(side) for side in operands[1:]]
    if isinstance(node.ops[0], ast.Is | ast.IsNot) and not any(isinstance(o, Const) for o in operands):
        m.read(m.sequence(operands, "tuple"))  # A copy would no longer be the same object.
    if len(node.ops) > 1:
        return Plain("number")
    return scalars.compare(m, type(node.ops[0]), *operands)


def _boolean(m: Machine, node: ast.BoolOp) -> Value:
    outer = m.condition
    results: Options = []
    stops_on = isinstance(node.op, ast.Or)
    for position, operand in enumerate(node.values[:-1]):
        value = evaluate(m, operand)
        answer = scalars.truth(m, value)
        if answer is stops_on:
            unfollowed.skip(m, "branch", node.values[position + 1 :])
            break
        if not isinstance(answer, bool):
            stop = answer if stops_on else guards.opposite(answer)
            results.append(
                (
                    m.condition & ~outer | stop,
                    value if stops_on and isinstance(value, Handle) else Const(stops_on),
                )
            )
            m.condition |= guards.opposite(stop)
    else:
        value = evaluate(m, node.values[-1])
    results.append((m.condition & ~outer, value))
    m.condition = outer
    return m.merge(results)


def test(m: Machine, node: ast.expr) -> scalars.Truth:
    answer = scalars.truth(m, evaluate(m, node))
    return m.config.explorer(node, answer) if m.config.explorer and isinstance(answer, bool) else answer


def _conditional(m: Machine, node: ast.IfExp) -> Value:
    answer = test(m, node.test)
    if isinstance(answer, bool):
        unfollowed.skip(m, "branch", [node.orelse if answer else node.body])
        return evaluate(m, node.body if answer else node.orelse)
    outer = m.condition
    results: Options = []
    for outcome, arm in ((answer, node.body), (guards.opposite(answer), node.orelse)):
        m.condition = outer | outcome
        results.append((outcome, evaluate(m, arm)))
    m.condition = outer
    return m.merge(results)


def _text(m: Machine, node: ast.JoinedStr) -> Value:
    parts = [evaluate(m, p.value if isinstance(p, ast.FormattedValue) else p) for p in node.values]
    for part in parts:
        m.read(part)
    plain = all(not isinstance(part, ast.FormattedValue) or not part.format_spec for part in node.values)
    known = [part.value for part in parts if isinstance(part, Const)]
    if plain and len(known) == len(parts):
        return scalars.folded("".join(map(str, known)))
    start, end = (constant(parts[at]) if isinstance(node.values[at], ast.Constant) else "" for at in (0, -1))
    return Text(start, end)


def _named(m: Machine, node: ast.NamedExpr) -> Value:
    value = evaluate(m, node.value)
    statements.assign(m, node.target, value)
    return value


def _yield(m: Machine, node: ast.Yield | ast.YieldFrom) -> Value:
    value = evaluate(m, node.value) if node.value else NONE
    if give := m.frame.on_yield:
        if isinstance(node, ast.Yield):
            give(value)
        else:
            loops.each(m, value, lambda item: give(item) is None, [])
    return m.unknown()


def _slice(m: Machine, node: ast.Slice) -> Value:
    lower, upper, step = (evaluate(m, part) if part else NONE for part in (node.lower, node.upper, node.step))
    return Slice((lower, upper, step))


HANDLERS: dict[type[ast.AST], Callable[[Machine, Any], Value]] = {
    ast.Constant: _constant,
    ast.Subscript: _subscript,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.Compare: _compare,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.Tuple: _display,
    ast.List: _display,
    ast.Set: _display,
    ast.Dict: _dict,
    ast.ListComp: _comprehension,
    ast.SetComp: _comprehension,
    ast.GeneratorExp: _comprehension,
    ast.DictComp: _comprehension,
    ast.Lambda: lambda m, node: Function(node, m.frame),
    ast.JoinedStr: _text,
    ast.NamedExpr: _named,
    ast.Await: lambda m, node: evaluate(m, node.value),
    ast.Starred: lambda m, node: evaluate(m, node.value),
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
    ast.Slice: _slice,
}
