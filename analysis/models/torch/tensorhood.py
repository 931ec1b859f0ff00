"""Evidence that a value belongs to torch. What numpy can do as well is none."""

from __future__ import annotations

import ast

from ...engine.machine import Machine
from ...record.graph import Handle, Tensor, tensors_in
from ...record.values import Args, Value, is_number

# The methods of a tensor that an array has too.
NUMPY_METHODS = {
    "T", "all", "any", "argmax", "argmin", "argsort", "choose", "clip", "conj", "cumprod", "cumsum",
    "diagonal", "dot", "flatten", "imag", "item", "mT", "max", "mean", "min", "nonzero", "prod", "put",
    "ravel", "real", "repeat", "reshape", "resize", "round", "searchsorted", "sort", "squeeze", "std", "sum",
    "swapaxes", "take", "tolist", "trace", "transpose", "var", "view",
}  # fmt: skip


def show(m: Machine, value: Value) -> None:
    """The program would fail here if these were not torch's."""
    if isinstance(guard := m.run.parent and m.run.parent.node, ast.Try) and guard.handlers:
        return  # It may be trying them out.
    for condition, handle in tensors_in(value):
        tensor, both = handle.tensor, m.condition | condition
        if not any(both & own == own for own in tensor.torch_on):
            tensor.torch_on += (both,)


def doubt(m: Machine, tensor: Tensor) -> None:
    """It is used here as no tensor can be."""
    if m.condition not in tensor.not_torch_on:
        tensor.not_torch_on += (m.condition,)


def show_by_method(m: Machine, receiver: Handle, name: str, args: Args) -> None:
    is_shape = name == "view" and (len(args.all()) > 1 or is_number(args.first()))
    by_keyword = "dim" in args.keywords or "keepdim" in args.keywords
    if name not in NUMPY_METHODS or is_shape or by_keyword:
        show(m, receiver)


def derive(m: Machine, result: Tensor, operands: list[Tensor]) -> None:
    """The result of a method or an operator belongs to torch if an operand does."""
    if operands and not any(m.condition & own == own for operand in operands for own in operand.torch_on):
        result.torch_on, result.kin = (), tuple(operands)
        if len(set(operands)) == 1:
            operands[0].kin += (result,)
