"""Applies a row of the op table: makes the result, the graph node and the saves."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ...engine.api import Engine
from ...record.graph import Handle, WriteKind
from ...record.values import (
    FALSE,
    Args,
    Choice,
    Const,
    Plain,
    Seq,
    Value,
    constant,
    is_none,
    is_number,
    options_of,
)
from . import autocast, autograd, inference, variants, views, writes
from .autograd import Bound, Operands
from .ops import table
from .ops.schema import Op


def bind(op: Op, args: Args) -> Bound:
    bound = dict(args.keywords)
    for position, (name, value) in enumerate(zip(op.params, args.positional, strict=False)):
        if name[0] == "*":
            bound[name[1:]] = Seq(0, "tuple", [(0, rest) for rest in args.positional[position:]], args.vague)
            break
        bound[name] = value
    return bound


def apply(
    m: Engine, op: Op, bound: Bound, site: ast.AST, kind: WriteKind = "method", settings: Bound | None = None
) -> Value:
    """`settings` are what a layer was built with."""
    op = variants.fitted(op, bound | settings if settings else bound)
    if op.draws:
        m.effect("draw")
    destination = bound.pop("out", None)
    if op.mutates:
        return writes.mutate(m, op, bound, site, kind)
    first = op.shares or (op.params[0].lstrip("*") if op.params else "")
    if op.result in ("view", "maybe-view", "pieces") and op.outputs != "i" and first in bound:
        return m.fork(bound[first], lambda source: _view(m, op, source, bound, site))
    operands = autograd.gather_operands(m, bound)
    for found in operands.values():
        for guard, handle in found:
            if handle.tensor.storage.memory.writes:
                m.read(Choice([(guard, handle)]))
                # The functions that take a list, such as `cat`, save nothing.
                if kind == "function" and op.saves:
                    handle.tensor.array_like |= handle.tensor.is_torch(m.condition)
    if op.result == "python":
        return Plain("array" if op.name == "numpy" else "other" if op.name == "tolist" else "number")
    if destination is not None and not any(is_none(option) for _, option in options_of(destination)):
        op = op._replace(saves=())  # Torch refuses `out=` if an operand needs a gradient.
    result = _fresh_result(m, op, bound, operands, site, kind == "function")
    if destination is not None and not is_none(destination):
        return writes.mutate(m, writes.OVERWRITE, {"input": destination, "other": result}, site, "function")
    return result


def _view(m: Engine, op: Op, source: Value, bound: Bound, site: ast.AST) -> Value:
    if isinstance(source, Handle):
        return views.of(m, op, source, bound, site)
    return apply(m, op._replace(result="fresh", outputs="i", draws=False), dict(bound), site)


def _fresh_result(
    m: Engine, op: Op, bound: Bound, operands: Operands, site: ast.AST, of_torch: bool
) -> Value:
    node = autograd.record(m, op, operands, site) if "t" in op.outputs else None
    given = [handle for found in operands.values() for _, handle in found]
    dtype = inference.dtype_of(op, bound, operands)
    if "t" in op.outputs and "dtype" not in bound:
        dtype = autocast.result_dtype(m, op, given, dtype)
    rank = inference.rank_of(op, bound, operands)
    sources = [] if of_torch else [handle.tensor for handle in given]
    reordered = op.rank in ("same", "broadcast") and any(h.strided or h.tensor.reordered for h in given)
    from_gradient = any(handle.tensor.from_gradient for handle in given)
    flat: list[Handle] = []

    def build(shape: Iterator[str]) -> list[Value]:
        parts: list[Value] = []
        for mark in shape:
            if mark == ")":
                break
            if mark == "(":
                parts.append(m.sequence(build(shape), "tuple"))
                continue
            handle = autograd.result_of(m, node if mark == "t" else None)
            handle.tensor.dtype = dtype if mark == "t" or len(op.outputs) == 1 else "int"
            handle.rank = handle.rank if rank is None else rank
            handle.tensor.is_clone = op.name == "clone"
            handle.tensor.reordered, handle.tensor.from_gradient = reordered, from_gradient
            inference.derive(m, handle.tensor, sources)
            flat.append(handle)
            parts.append(handle)
        return parts

    result = build(iter(op.outputs))[0]
    if isinstance(result, Seq):
        result.fields = op.fields
    for saved in op.saves if node else ():
        certain = saved.what.startswith("result") and autograd.is_saved(saved.when, operands)
        if node and certain is not False:
            position = saved.what.removeprefix("result")
            for handle in flat[int(position) : int(position) + 1] if position else flat:
                autograd.save(m, node, handle, "output", certain=bool(certain))
    sizes = bound.get("size") if op.name in inference.SHAPE_IN_ARGUMENTS else None
    if isinstance(result, Handle) and isinstance(sizes, Seq) and sizes.entries:
        result.tensor.length = first if isinstance(first := constant(sizes.entries[0][1]), int) else 0
    if isinstance(result, Handle) and constant(wanted := bound.get("requires_grad", FALSE), True):
        autograd.make_leaf(m, result, parameter=False)
        if not isinstance(wanted, Const):
            autograd.switch(m, result.tensor, wanted)
    return (
        m.sequence([result, result], "tuple", vague=True) if op.result == "pieces" or op.several else result
    )


def operate(m: Engine, name: str, operands: list[Value], site: ast.AST) -> Value:
    may_join = name == "Add" and all(
        isinstance(side, Handle) and not side.tensor.array_like for side in operands
    )
    for operand in () if may_join else operands:
        for _, option in options_of(operand):
            if isinstance(option, Handle) and option.tensor.from_network:
                option.tensor.array_like = True
    if name in ("Mult", "Div", "MatMult") and all(map(_are_handles, operands)):
        # No container can stand here, so what a forward was given is a tensor.
        for _, handle in (found for operand in operands for found in m.tensors_in(operand)):
            tensor = handle.tensor
            tensor.array_like |= bool(tensor.storage.writes) and tensor.is_torch(m.condition)
    if name == "Div" and is_number(operands[0]):
        name = "Div.number"
    elif name == "Pow" and not is_number(operands[1]):
        name = "Pow.tensor" if any(h.tensor.array_like for _, h in m.tensors_in(operands[1])) else name
    op = table.row(f"operator.{name}")
    result = apply(m, op, dict(zip(op.params, operands, strict=False)), site)
    if isinstance(result, Handle) and op.result == "fresh":
        result.tensor.array_like = any(
            h.tensor.array_like for side in operands for _, h in m.tensors_in(side)
        )
    return result


def _are_handles(value: Value) -> bool:
    return all(isinstance(option, Handle) for _, option in options_of(value))


def comparison(m: Engine, operands: list[Value]) -> Value:
    op = table.row("operator.Eq")
    return apply(m, op, dict(zip(op.params, operands, strict=False)), m.run.node)
