"""In-place writes: what they mark, how they change the graph, and which of them torch refuses on the spot."""

from __future__ import annotations

import ast

from ...engine import api
from ...engine.api import Engine
from ...project.source import detached_operand
from ...record.graph import Discard, Edge, Handle, Node, Refusal, RefusalKind, Write, WriteKind, tensors_in
from ...record.history import during
from ...record.values import (
    NONE,
    Choice,
    Const,
    Dict,
    Origin,
    Plain,
    Seq,
    Value,
    in_forward,
    is_number,
    options_of,
)
from . import autograd, inference
from .autograd import Bound
from .ops import table
from .ops.schema import Op, Saved

OVERWRITE = Op("out=", ("input", "other"), mutates="input", result="view")
INDEX_PUT = Op(
    "index_put", ("input", "index", "value"), (Saved("index"),), constants=("index",), mutates="input"
)


def mark(
    m: Engine, kind: WriteKind, target: Handle, site: ast.AST, guard: int = 0, node: Node | None = None
) -> Write:
    tensor = target.tensor
    on_leaf = tensor.is_leaf and bool(tensor.node and tensor.node.leaf)
    write = Write(
        kind, target, site, m.run, m.tick(), m.condition | guard, tensor.grad, on_leaf, m.modes.grad
    )
    write.autocast, write.certain = bool(m.modes.autocast), not target.may_be_copy
    write.refusal = _refusal(m, target, node)
    tensor.storage.writes.append(write)
    tensor.storage.memory.writes.append(write)
    m.record.writes.append(write)
    return write


def mutate(m: Engine, op: Op, bound: Bound, site: ast.AST, kind: WriteKind) -> Value:
    assert op.mutates
    name = op.mutates
    flag = bound.pop("inplace", None)

    def write_to(target: Value) -> Value:
        if not isinstance(target, Handle):
            return target
        # A flag or a function has no expression of its own for the target, so give it a handle.
        target = m.handle(target.tensor, target)
        others = {key: value for key, value in bound.items() if key != name}
        for value in (target, *others.values()):
            m.read(value)
        operands = autograd.gather_operands(m, {name: target, **others})
        node = autograd.record(m, op, operands, site) if op.outputs != "i" else None
        saves_result = any(
            s.what == "result" and autograd.is_saved(s.when, operands) is not False for s in op.saves
        )
        write = mark(m, kind, target, site, node=node)
        write.operands = [value for key, value in others.items() if key != "index"]
        write.index, write.twin = others.get("index"), op.twin
        write.flag = flag if isinstance(flag, Const) else None
        write.recorded &= op.outputs != "i" or kind != "function"
        if m.frame.source.is_framework and kind != "flag":
            target.refusal = None  # No edit gets past this write, so those after it do not matter.
        tensor = target.tensor
        tensor.array_like |= kind in ("method", "function", "flag")
        if kind == "augmented":
            tensor.kin += tuple(handle.tensor for value in write.operands for _, handle in tensors_in(value))
        if node and not (write.on_leaf and tensor.grad):
            if tensor.node and m.condition:
                # In other branches the tensor still has its old history.
                joined = m.node("either", None)
                joined.takes_data = node.takes_data
                joined.edges = [Edge(0, None, tensor.node), Edge(m.condition, None, node)]
                joined.needs_grad, joined.may_need_grad = node.needs_grad, node.may_need_grad
                joined.condition = tensor.node.condition & m.condition
                tensor.node = joined if m.condition & ~tensor.node.condition else node
            else:
                tensor.node = node
            tensor.grad = node.needs_grad or None
            tensor.is_leaf = False
        if node and saves_result:
            autograd.save(m, node, target, "output")
        if op.rank != "same" and op is not INDEX_PUT and op is not OVERWRITE:
            for alias in target.back_to_op():
                alias.rank = object()
        return target

    return m.fork(bound.get(name, NONE), write_to)


def indexed(m: Engine, owner: Handle, index: Value, value: Value, target: ast.Subscript) -> None:
    parts = getattr(target.slice, "elts", ())
    owner.tensor.array_like |= owner.tensor.from_network and any(isinstance(p, ast.Slice) for p in parts)
    if not owner.tensor.array_like:
        plain_value = not any(True for _ in m.tensors_in(value)) and not is_number(value)
        data = isinstance(value, Handle | Choice | Const | Plain) and not plain_value
        computed = owner.tensor.node or owner.tensor.from_network
        if not (data and computed):
            m.gap("outside", target, value)  # More likely a container than a tensor.
            m.effect("output")
            return
    mutate(m, INDEX_PUT, {"input": owner, "index": index, "value": value}, target, "indexed")


def update_item(m: Engine, node: ast.AugAssign, owner: Value, index: Value) -> None:
    """`t[i] += x` writes to `t`, and keeps for itself the part of `t` that it needs."""
    assert isinstance(node.target, ast.Subscript)
    operand = api.evaluate(m, node.value)
    op = table.operator(f"{type(node.op).__name__}=")
    if op:
        saves = tuple(saved for saved in op.saves if saved.what != "result")
        op = op._replace(saves=(*saves, Saved("index")), constants=("index",), mutates="left", rank="same")
    written = len(m.record.writes)

    def write_to(option: Value) -> Value:
        if op and isinstance(option, Handle) and (option.tensor.array_like or option.tensor.node):
            return mutate(m, op, {"left": option, "index": index, "right": operand}, node.target, "indexed")
        m.read(operand)
        return NONE

    m.fork(owner, write_to)
    if len(m.record.writes) > written:
        api.follow_root(m, node.target.value, owner)


def _is_text(value: Value) -> bool:
    return isinstance(value, Const) and isinstance(value.value, str | bytes)


def _follow_bare_call(m: Engine) -> None:
    own = [
        write
        for write in during(m.record.writes, m.run)
        if write.run is m.run and write.kind in ("method", "function")
    ]
    if own and isinstance(call := own[-1].site, ast.Call):
        target = call.args[0] if own[-1].kind == "function" and call.args else call
        last = [(write.condition, write.handle) for write in own if write.site is call]
        api.follow_root(m, target, m.merge(list(last)))


def update(m: Engine, node: ast.AugAssign, old: Handle, operand: Value) -> Value | None:
    tensor = old.tensor
    extends = any(isinstance(o, Seq | Dict) or _is_text(o) for _, o in options_of(operand))
    if extends and not tensor.array_like:
        m.record.not_tensors.add(node)
        m.gap("outside", node, operand)
        m.effect("output")
        return old
    operands = [handle.tensor for _, handle in m.tensors_in(operand)]
    if not (tensor.array_like or tensor.node or operands):
        m.record.unknown_updates.add(node)
        return m.unknown(tensor.label)  # A count, or an array.
    by_tensor = isinstance(node.op, ast.Pow) and any(other.array_like for other in operands)
    op = table.operator(f"{type(node.op).__name__}={'.tensor' * by_tensor}")
    if not (op and op.mutates):
        return None
    # Lists are added too, so a sum of two unknown results shows nothing.
    may_join = (
        isinstance(node.op, ast.Add) and bool(operands) and not any(other.array_like for other in operands)
    )
    tensor.array_like |= tensor.from_network and (inference.is_used_as_array(old) or not may_join)
    target = m.handle(tensor, old, node.target)
    return mutate(m, op, {op.mutates: target, op.params[1]: operand}, node, "augmented")


def discarded(m: Engine, statement: ast.Expr, value: Value, wrote: bool) -> None:
    if wrote:
        _follow_bare_call(m)
    elif (operand := detached_operand(statement.value)) is not None:
        for _, result in m.tensors_in(value):
            detached = [handle for handle in result.lineage() if handle.site is operand]
            m.record.discards.extend(Discard(handle, m.run) for handle in detached[:1])
        api.follow(m, operand, value)


def protected(
    m: Engine, source: Handle, kind: RefusalKind, cause: Origin | None = None, certain: bool = True
) -> Handle:
    """A view of the tensor whose history torch cannot rewrite, and so will not let be written."""
    view = m.handle(source.tensor, source)
    view.refusal = Refusal(kind, certain, view, cause)
    return view


def _refusal(m: Engine, target: Handle, node: Node | None) -> Refusal | None:
    """For a write to the target, whose own node in the graph this would be."""
    tensor = target.tensor
    if not m.modes.grad:
        return None
    if tensor.grad and tensor.is_leaf and tensor.node and tensor.node.leaf:
        return Refusal("leaf", not (tensor.maybe_frozen or target.may_be_copy))
    refusal = target.refusal
    if not (refusal and refusal.view and refusal.view.tensor is tensor):
        return None
    # A value that needs a gradient brings the view into the graph.
    if tensor.grad or (node and node.needs_grad and tensor.is_torch(m.condition)):
        return refusal._replace(certain=refusal.certain and not (tensor.maybe_frozen or target.may_be_copy))
    may_need_grad = tensor.grad is None and tensor.node and tensor.node.weighted and in_forward(m.run)
    return refusal._replace(certain=False) if may_need_grad or refusal.kind == "hook" else None
