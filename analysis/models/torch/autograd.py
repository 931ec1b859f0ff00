"""Builds torch's graph: leaves, the node of an op, and what that node saves."""

from __future__ import annotations

import ast
import os

from ...engine import api
from ...engine.api import Engine
from ...record import guards
from ...record.graph import Edge, Handle, Node, Save, SavedAs, Tensor, tensors_in
from ...record.values import FALSE, Args, Const, Context, Function, Value, constant
from . import autocast
from .ops.releases import FIRST, SAVED_EARLIER
from .ops.schema import Op

Bound = dict[str, Value]
Operands = dict[str, list[tuple[int, Handle]]]
COPIES = Context(lambda outer: outer._replace(copies_saves=True))
# Any hook switches the version check off, so one that keeps the tensor itself lets a write through.
KEEPS = Context(lambda outer: outer._replace(copies_saves=False, checks_saves=False))


def gather_operands(m: Engine, bound: Bound) -> Operands:
    operands = {name: found for name, value in bound.items() if (found := list(m.tensors_in(value)))}
    for found in operands.values():
        for _, handle in found:
            if handle.tensor.switches:
                settle(m, handle.tensor)
    return operands


def record(m: Engine, op: Op, operands: Operands, site: ast.AST) -> Node | None:
    """The graph node for an op, with its inputs saved; None where autograd records nothing."""
    if not m.modes.grad:
        return None
    edges = [
        Edge(guard, handle, handle.tensor.node, name)
        for name, found in operands.items()
        if name not in op.constants
        for guard, handle in found
        if handle.tensor.node and handle.tensor.grad is not False
    ]
    if not edges:
        return None
    node = m.node(op.name, site)
    node.edges = edges
    given = (handle.tensor for found in operands.values() for _, handle in found)
    node.takes_data = any(
        not t.is_leaf and (not t.node or t.node.takes_data or not t.node.edges) for t in given
    )
    node.needs_grad = any(edge.handle and edge.handle.tensor.grad for edge in edges)
    node.may_need_grad = any(edge.node.may_need_grad for edge in edges)
    node.weighted = any(edge.node.leaf or edge.node.weighted for edge in edges)
    for saved in op.saves:
        if saved.what in operands and (certain := is_saved(saved.when, operands)) is not False:
            for guard, handle in operands[saved.what]:
                is_weight = handle.tensor.is_parameter or (saved.what == "weight" and handle.tensor.is_leaf)
                copied = autocast.copies(m, op, saved.what, handle.tensor)
                # The copy of an activation is out of reach. That of a weight still grows stale with a step.
                kept = m.fresh(None, False) if copied and not is_weight else handle
                save(m, node, kept, "weights" if is_weight else "input", guard, bool(certain), copied=copied)
    if (earlier := SAVED_EARLIER.get(op.name)) and (release := _pinned_before(m, earlier.until)):
        for guard, handle in (found for name in earlier.saves for found in operands.get(name, ())):
            if all(known.handle is not handle for known in node.saves):
                what: SavedAs = "weights" if handle.tensor.is_parameter else "input"
                save(m, node, handle, what, guard, only_in=release)
    return node


def is_saved(when: tuple[str, ...], operands: Operands) -> bool | None:
    return _needs_grad([found for name in when for found in operands.get(name, ())]) if when else True


def _needs_grad(found: list[tuple[int, Handle]]) -> bool | None:
    """Whether some of these need a gradient. A mere unknown, like a setting, is taken not to."""
    answer: bool | None = False
    for _, handle in found:
        tensor = handle.tensor
        if tensor.grad:
            return True
        if (
            tensor.grad is None
            and tensor.node
            and tensor.node.may_need_grad
            and (tensor.array_like or tensor.node.op != "input")
        ):
            answer = None
    return answer


def save(
    m: Engine,
    node: Node,
    handle: Handle,
    what: SavedAs,
    guard: int = 0,
    certain: bool = True,
    only_in: str = "",
    copied: bool | None = False,
) -> None:
    if m.modes.copies_saves:
        return
    if node.unseen and m.modes.autocast and what != "output":
        copied = None
    checked = m.modes.checks_saves and (None if copied is None else not copied)
    handle.tensor.storage.is_saved = True
    made = Save(
        handle, what, m.tick(), m.condition | guard, certain, checked, only_in=only_in, is_copy=bool(copied)
    )
    node.saves.append(made)


def result_of(
    m: Engine, node: Node | None, array_like: bool = True, alias_of: Handle | None = None
) -> Handle:
    """A new tensor that this node computes."""
    return m.fresh(node, (node.needs_grad or None) if node else False, array_like, alias_of)


def make_leaf(m: Engine, handle: Handle, parameter: bool) -> Handle:
    tensor = handle.tensor
    tensor.node = m.node("leaf", None)
    tensor.node.leaf, tensor.node.needs_grad, tensor.node.may_need_grad = tensor, True, True
    tensor.grad = tensor.is_leaf = tensor.array_like = True
    tensor.is_parameter, tensor.torch_on = parameter, (0,)
    m.record.leaves.append(tensor)
    return handle


def switch(m: Engine, leaf: Tensor, wanted: Value) -> None:
    earlier = leaf.switches or ((0, bool(leaf.grad)),)
    kept = tuple(change for change in earlier if not guards.implies(change[0], m.condition))
    leaf.switches = (*kept, (m.condition, bool(wanted.value) if isinstance(wanted, Const) else None))
    settle(m, leaf)


def settle(m: Engine, leaf: Tensor) -> None:
    """Whether the leaf needs a gradient under the current condition, where that has been switched."""
    answers = set()
    for condition, wanted in reversed(leaf.switches):
        if not guards.clashes(condition | m.condition):
            answers.add(wanted)
            if guards.implies(m.condition, condition):
                break
    if answers and leaf.is_leaf:
        leaf.grad = answers != {False}
        leaf.maybe_frozen |= len(answers) > 1 or None in answers


def save_on_cpu(m: Engine, args: Args) -> Context:
    """`save_on_cpu` copies only what is on another device, or is to be pinned."""
    may_pin = constant(args.get(0, "pin_memory") or FALSE, True)
    return COPIES if may_pin or "uses-devices" in m.record.traits else KEEPS


def saved_tensors_hooks(m: Engine, args: Args, site: ast.AST) -> Context:
    """`saved_tensors_hooks` is taken to copy, unless its first hook is seen to give back what it is given."""
    pack = args.get(0, "pack_hook")
    if not isinstance(pack, Function):
        return COPIES
    saved = m.fresh(None, False)
    packed = tensors_in(api.call(m, pack, Args([saved]), site))
    keeps = any(not guard and handle.tensor.storage is saved.tensor.storage for guard, handle in packed)
    return KEEPS if keeps and "uses-devices" not in m.record.traits else COPIES


def _pinned_before(m: Engine, release: tuple[int, int]) -> str:
    """Names the releases, if the project asks for one of torch 2 that is earlier than this."""
    key = "pinned before", release, m.frame.source.path
    if key not in m.memo:
        from ...project.pins import torch_before

        project, path = m.record.project, m.frame.source.path
        pin = torch_before(project, release, path)
        is_pinned = pin and not torch_before(project, FIRST, path)
        named = f"torch before {release[0]}.{release[1]}, which {os.path.basename(pin or '')} asks for"
        m.memo[key] = named if is_pinned else ""
    return str(m.memo[key])
