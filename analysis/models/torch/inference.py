"""What is known of a tensor: that it is torch's and not numpy's, its dtype, and its rank."""

from __future__ import annotations

import ast

from ...engine.api import Engine
from ...record import dtypes
from ...record.dtypes import Dtype
from ...record.graph import Handle, Tensor, tensors_in
from ...record.values import (
    NONE,
    Args,
    Choice,
    Const,
    External,
    Plain,
    Seq,
    Value,
    is_none,
    is_number,
    options_of,
)
from .autograd import Bound, Operands
from .ops.schema import Op

# The methods of a tensor that an array has too.
NUMPY_METHODS = {
    "T", "all", "any", "argmax", "argmin", "argsort", "choose", "clip", "conj", "cumprod", "cumsum",
    "diagonal", "dot", "flatten", "imag", "item", "mT", "max", "mean", "min", "nonzero", "prod", "put",
    "ravel", "real", "repeat", "reshape", "resize", "round", "searchsorted", "sort", "squeeze", "std", "sum",
    "swapaxes", "take", "tolist", "trace", "transpose", "var", "view",
}  # fmt: skip


SHAPE_IN_ARGUMENTS = {
    "view", "reshape", "expand", "zeros", "ones", "empty", "rand", "randn", "new_zeros", "new_ones",
}  # fmt: skip
FROM_DATA = {"tensor", "as_tensor", "asarray"}
TO_ONE_NUMBER = {"argmax", "argmin", "sum", "max", "min", "count_nonzero"}


def mark_torch(m: Engine, value: Value) -> None:
    """The program would fail here if these were not torch's."""
    if isinstance(guard := m.run.parent and m.run.parent.node, ast.Try) and guard.handlers:
        return  # It may be trying them out.
    for condition, handle in tensors_in(value):
        tensor, both = handle.tensor, m.condition | condition
        if not any(both & own == own for own in tensor.torch_on):
            tensor.torch_on += (both,)


def mark_not_torch(m: Engine, tensor: Tensor) -> None:
    """It is used here as no tensor can be."""
    if m.condition not in tensor.not_torch_on:
        tensor.not_torch_on += (m.condition,)


def mark_by_method(m: Engine, receiver: Handle, name: str, args: Args) -> None:
    is_shape = name == "view" and (len(args.all()) > 1 or is_number(args.first()))
    by_keyword = "dim" in args.keywords or "keepdim" in args.keywords
    if name not in NUMPY_METHODS or is_shape or by_keyword:
        mark_torch(m, receiver)


def derive(m: Engine, result: Tensor, operands: list[Tensor]) -> None:
    """The result of a method or an operator belongs to torch if an operand does."""
    if operands and not any(m.condition & own == own for operand in operands for own in operand.torch_on):
        result.torch_on, result.kin = (), tuple(operands)
        if len(set(operands)) == 1:
            operands[0].kin += (result,)


def named_dtype(value: Value | None) -> Dtype:
    if isinstance(value, External) and value.name.startswith(("torch.", "builtins.")):
        return dtypes.coarse(dtypes.by_name(value.name)) or "other"
    return ""


def dtype_of(op: Op, bound: Bound, operands: Operands) -> Dtype:
    if "dtype" in bound and not is_none(bound["dtype"]):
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
        wider = [h for found in operands.values() for _, h in found if h.tensor.dtype in ("", "float")]
        return "low" if not wider else "float" if any(h.rank != 0 for h in wider) else "unseen"
    if len(kinds) == 1 and (kinds == {"float"} or op.name.startswith(("Bit", "Invert", "clone", "logical"))):
        return kinds.pop()
    return "float" if "float" in kinds else ""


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


def is_used_as_array(handle: Handle) -> bool:
    asked = (key[0] if isinstance(key, tuple) else key for key in handle.tensor.derived or ())
    return handle.tensor.array_like or not {"shape", "size", "dim", "ndim"}.isdisjoint(asked)
