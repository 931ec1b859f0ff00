"""The shape of a row in the op table."""

from __future__ import annotations

from typing import Literal, NamedTuple

# fresh: new storage.  view: always shares the first operand's storage, or is that operand.
# maybe-view: does so unless it has to copy (reshape, contiguous, to, float).
# pieces: several views that may not be written (split, chunk, unbind).
# python: no tensor at all (item, size, tolist, numel).
Result = Literal["fresh", "view", "maybe-view", "pieces", "python"]

# same: follows the operands.  float: the default float type.  other: float64, float16, complex and such.
ResultDtype = Literal["same", "bool", "int", "float", "other"]

# same: the first operand's.  broadcast: the highest among the operands.  unknown: depends on arguments.
Rank = Literal["same", "broadcast", "unknown"]


class Saved(NamedTuple):
    # A parameter's name, "result" for every output, or "result0", "result1"... in flattened order.
    what: str
    # Saved only if one of these parameters needs a gradient. Empty: if any does.
    when: tuple[str, ...] = ()


class Op(NamedTuple):
    name: str
    # In positional order, a method's receiver first. "*name" takes the remaining positional arguments.
    # An argument may be a list or tuple of tensors; the row then speaks of each of them.
    params: tuple[str, ...]
    # Only what a later write would spoil: a copy that the op makes for itself is not listed.
    saves: tuple[Saved, ...] = ()
    result: Result = "fresh"
    # "t" is a differentiable tensor and "i" one that is not: "t", "i", "(ti)", "(t(tt))".
    outputs: str = "t"
    # The names of a tuple's items, as in ("values", "indices").
    fields: tuple[str, ...] = ()
    # Parameters that no gradient flows to: masks, indices, the `other` of view_as.
    constants: tuple[str, ...] = ()
    # The parameter that is written in place and returned.
    mutates: str | None = None
    # The out-of-place op, under the same prefix, that takes the same arguments and gives the same values.
    twin: str | None = None
    # Uses the random generator.
    draws: bool = False
    dtype: ResultDtype = "same"
    rank: Rank = "unknown"
    # The parameter whose storage a view shares, where that is not the first: `scale` for Normal's stddev.
    shares: str | None = None
    # Returns a tuple of such results, whose length depends on the arguments. "pieces" implies it.
    several: bool = False


class Condition(NamedTuple):
    """A test of one argument; `special_cases.py` explains the relations."""

    param: str
    relation: str
    values: tuple[object, ...]


class Layer(NamedTuple):
    """A class in torch.nn, a loss included."""

    # The constructor's parameters, in positional order.
    init: tuple[str, ...]
    # Its trainable tensors. Those of a composite layer are named as one, "weight".
    weights: tuple[str, ...]
    # Its params are those of forward(). Its saves may also name the weights and buffers.
    forward: Op
    # What forward() does under inplace=True.
    inplace: Op | None = None
    # Its tensors that need no gradient: those that the constructor is given, and running statistics.
    buffers: tuple[str, ...] = ()

    @property
    def statistics(self) -> bool:
        """Whether a forward in training mode moves running statistics."""
        return "running_mean" in self.buffers


class Distribution(NamedTuple):
    """A class in torch.distributions."""

    # Its params are the constructor's; its saves are what the constructor itself saves.
    init: Op
    # By method or property name. Params are the method's own; saves may also name the constructor's.
    members: dict[str, Op]
