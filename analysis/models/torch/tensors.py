"""Applies a row of the op table: makes the result, the graph node and the saves."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ...engine.machine import Machine
from ...record import guards
from ...record.graph import Edge, Handle, Node, Save, SavedAs, Tensor, WriteKind
from ...record.values import (
    FALSE,
    NONE,
    Args,
    Choice,
    Const,
    External,
    Plain,
    Seq,
    Value,
    constant,
    is_number,
    options_of,
)
from . import autocast, saving, tensorhood, variants, views, writes
from .ops import table
from .ops.releases import SAVED_EARLIER
from .ops.schema import Op

Bound = dict[str, Value]
Operands = dict[str, list[tuple[int, Handle]]]

SHAPE_IN_ARGUMENTS = {
    "view",
    "reshape",
    "expand",
    "zeros",
    "ones",
    "empty",
    "rand",
    "randn",
    "new_zeros",
    "new_ones",
}
FROM_DATA = {"tensor", "as_tensor", "asarray"}
TO_ONE_NUMBER = {"argmax", "argmin", "sum", "max", "min", "count_nonzero"}
DTYPES = {
    **dict.fromkeys(("float", "float32", "FloatTensor"), "float"),
    **dict.fromkeys(("long", "int", "int8", "int16", "int32", "int64", "uint8", "LongTensor"), "int"),
    **dict.fromkeys(("bool", "BoolTensor"), "bool"),
}


def bind(op: Op, args: Args) -> Bound:
    bound = dict(args.keywords)
    for position, (name, value) in enumerate(zip(op.params, args.positional, strict=False)):
        if name[0] == "*":
            bound[name[1:]] = Seq(0, "tuple", [(0, rest) for rest in args.positional[position:]], args.vague)
            break
        bound[name] = value
    return bound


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


def record(m: Machine, op: Op, operands: Operands, site: ast.AST) -> Node | None:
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
    if (earlier := SAVED_EARLIER.get(op.name)) and (release := saving.pinned_before(m, earlier.until)):
        for guard, handle in (found for name in earlier.saves for found in operands.get(name, ())):
            if all(known.handle is not handle for known in node.saves):
                save(
                    m,
                    node,
                    handle,
                    "weights" if handle.tensor.is_parameter else "input",
                    guard,
                    only_in=release,
                )
    return node


def is_saved(when: tuple[str, ...], operands: Operands) -> bool | None:
    return _needs_grad([found for name in when for found in operands.get(name, ())]) if when else True


def save(
    m: Machine,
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


def gather_operands(m: Machine, bound: Bound) -> Operands:
    operands = {name: found for name, value in bound.items() if (found := list(m.tensors_in(value)))}
    for found in operands.values():
        for _, handle in found:
            if handle.tensor.switches:
                settle(m, handle.tensor)
    return operands


def settle(m: Machine, leaf: Tensor) -> None:
    """Whether the leaf needs a gradient on the current path, where that has been switched."""
    answers = set()
    for condition, wanted in reversed(leaf.switches):
        if not guards.clashes(condition | m.condition):
            answers.add(wanted)
            if guards.implies(m.condition, condition):
                break
    if answers and leaf.is_leaf:
        leaf.grad = answers != {False}
        leaf.maybe_frozen |= len(answers) > 1 or None in answers


def apply(
    m: Machine, op: Op, bound: Bound, site: ast.AST, kind: WriteKind = "method", settings: Bound | None = None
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
        return m.fork(bound[first], lambda source: views.of(m, op, source, bound, site))
    operands = gather_operands(m, bound)
    for found in operands.values():
        for guard, handle in found:
            if handle.tensor.storage.memory.writes:
                m.read(Choice([(guard, handle)]))
    if op.result == "python":
        return Plain("array" if op.name == "numpy" else "other" if op.name == "tolist" else "number")
    result = _fresh_result(m, op, bound, operands, site, kind == "function")
    if destination is not None and constant(destination, "?") is not None:
        return writes.mutate(m, writes.OVERWRITE, {"input": destination, "other": result}, site, "function")
    return result


def _fresh_result(
    m: Machine, op: Op, bound: Bound, operands: Operands, site: ast.AST, of_torch: bool
) -> Value:
    node = record(m, op, operands, site) if "t" in op.outputs else None
    given = [handle for found in operands.values() for _, handle in found]
    dtype = _dtype(op, bound, operands)
    if "t" in op.outputs and "dtype" not in bound:
        dtype = autocast.result_dtype(m, op, given, dtype)
    rank = rank_of(op, bound, operands)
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
            tracked = node if mark == "t" else None
            handle = m.fresh(tracked, (tracked.needs_grad or None) if tracked else False)
            handle.tensor.dtype = dtype if mark == "t" or len(op.outputs) == 1 else "int"
            handle.rank = handle.rank if rank is None else rank
            handle.tensor.is_clone = op.name == "clone"
            handle.tensor.reordered, handle.tensor.from_gradient = reordered, from_gradient
            tensorhood.derive(m, handle.tensor, sources)
            flat.append(handle)
            parts.append(handle)
        return parts

    result = build(iter(op.outputs))[0]
    if isinstance(result, Seq):
        result.fields = op.fields
    for saved in op.saves if node else ():
        if (
            node
            and saved.what.startswith("result")
            and (certain := is_saved(saved.when, operands)) is not False
        ):
            position = saved.what.removeprefix("result")
            for handle in flat[int(position) : int(position) + 1] if position else flat:
                save(m, node, handle, "output", certain=bool(certain))
    sizes = bound.get("size")
    if (
        isinstance(result, Handle)
        and op.name in SHAPE_IN_ARGUMENTS
        and isinstance(sizes, Seq)
        and sizes.entries
    ):
        result.tensor.length = first if isinstance(first := constant(sizes.entries[0][1]), int) else 0
    if isinstance(result, Handle) and constant(wanted := bound.get("requires_grad", FALSE), True):
        make_leaf(m, result, parameter=False)
        if not isinstance(wanted, Const):
            switch(m, result.tensor, wanted)
    return (
        m.sequence([result, result], "tuple", vague=True) if op.result == "pieces" or op.several else result
    )


def named_dtype(value: Value | None) -> str | None:
    if isinstance(value, External) and value.name == "builtins.float":
        return "other"  # Python's float is float64.
    if isinstance(value, External) and value.name.startswith(("torch.", "builtins.")):
        return DTYPES.get(value.name.rpartition(".")[2], "other")
    return None


def _dtype(op: Op, bound: Bound, operands: Operands) -> str | None:
    if "dtype" in bound and constant(bound["dtype"], "?") is not None:
        return named_dtype(bound["dtype"]) or "other"
    if op.dtype != "same":
        return op.dtype
    if op.name in FROM_DATA and _may_be_double(bound.get(op.params[0], NONE)):
        return "other"
    kinds = {h.tensor.dtype for name, found in operands.items() if name not in op.constants for _, h in found}
    plain = [
        option for value in bound.values() for _, option in options_of(value) if isinstance(option, Plain)
    ]
    if "other" in kinds or any(value.kind == "array" for value in plain):
        return "other"
    if "unseen" in kinds:
        return "unseen"
    if "low" in kinds:
        # A tensor without axes promotes nothing.
        wider = [h for found in operands.values() for _, h in found if h.tensor.dtype in (None, "float")]
        return "low" if not wider else "float" if any(h.rank != 0 for h in wider) else "unseen"
    if len(kinds) == 1 and (kinds == {"float"} or op.name.startswith(("Bit", "Invert", "clone", "logical"))):
        return kinds.pop()
    return "float" if "float" in kinds else None


def _may_be_double(data: Value, inside: bool = False) -> bool:
    """Data from numpy or from a file keeps its 64 bits; Python's own floats become 32."""
    if isinstance(data, Seq | Choice):
        parts = data.entries if isinstance(data, Seq) else data.options
        return any(_may_be_double(part, inside or isinstance(data, Seq)) for _, part in parts)
    if isinstance(data, Plain):
        return inside or data.kind != "number"
    return isinstance(data, Handle) and not data.tensor.array_like


def rank_of(op: Op, bound: Bound, operands: Operands) -> object:
    ranks = [handle.rank for found in operands.values() for _, handle in found]
    if op.rank == "same" and ranks:
        return ranks[0]
    if op.rank == "broadcast" and ranks:
        numbers = [rank for rank in ranks if isinstance(rank, int)]
        if len(numbers) == len(ranks):
            return max(numbers)
        return ranks[0] if all(rank is ranks[0] for rank in ranks) else None
    if op.name in TO_ONE_NUMBER and len(bound) == 1:
        return 0
    if op.name in FROM_DATA and isinstance(bound.get(op.params[0]), Const):
        return 0
    if op.name in ("arange", "linspace", "randperm"):
        return 1
    sizes = bound.get("size") or bound.get("shape")
    if op.name in SHAPE_IN_ARGUMENTS and isinstance(sizes, Seq):
        if len(sizes.entries) == 1 and isinstance(sizes.entries[0][1], Seq):
            sizes = sizes.entries[0][1]
        several = len(sizes.entries) > 1
        if not sizes.vague and (several or all(isinstance(size, Const) for _, size in sizes.entries)):
            return len(sizes.entries)
    return None


def operate(m: Machine, name: str, operands: list[Value], site: ast.AST) -> Value:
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
    op = table.operator(name)
    assert op
    result = apply(m, op, dict(zip(op.params, operands, strict=False)), site)
    if isinstance(result, Handle) and op.result == "fresh":
        result.tensor.array_like = any(
            h.tensor.array_like for side in operands for _, h in m.tensors_in(side)
        )
    return result


def _are_handles(value: Value) -> bool:
    return all(isinstance(option, Handle) for _, option in options_of(value))


def comparison(m: Machine, operands: list[Value]) -> Value:
    op = table.operator("Eq")
    assert op
    return apply(m, op, dict(zip(op.params, operands, strict=False)), m.run.node)


def make_leaf(m: Machine, handle: Handle, parameter: bool) -> Handle:
    tensor = handle.tensor
    tensor.node = m.node("leaf", None)
    tensor.node.leaf, tensor.node.needs_grad, tensor.node.may_need_grad = tensor, True, True
    tensor.grad = tensor.is_leaf = tensor.array_like = True
    tensor.is_parameter, tensor.torch_on = parameter, (0,)
    m.record.leaves.append(tensor)
    return handle


def switch(m: Machine, leaf: Tensor, wanted: Value) -> None:
    earlier = leaf.switches or ((0, bool(leaf.grad)),)
    kept = tuple(change for change in earlier if not guards.implies(change[0], m.condition))
    leaf.switches = (*kept, (m.condition, bool(wanted.value) if isinstance(wanted, Const) else None))
    settle(m, leaf)
