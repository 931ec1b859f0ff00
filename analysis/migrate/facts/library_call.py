"""A library call, as the code that works out its result is given it."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import NamedTuple

from ...record import dtypes
from ...record.dtypes import Dtype
from ...record.facts import UNKNOWN, Fact
from ...record.values import Args, Const, External, Seq, Value, constant, options_of


def dtype_named(value: Value | None) -> Dtype:
    """It may be given as a string."""
    options = (option for _, option in (options_of(value) if value else ()))
    found = {dtypes.by_name(one.name if isinstance(one, External) else str(constant(one))) for one in options}
    return found.pop() if len(found) == 1 else ""


class LibraryCall(NamedTuple):
    name: str
    # A method's receiver comes first.
    args: Args
    # One of the things that the first argument may be.
    first: Fact
    site: ast.AST
    fact_of: Callable[[Value], Fact]

    def given(self, position: int | None, *names: str) -> Value | None:
        """None also for an argument that is None."""
        found = next(filter(None, (self.args.get(position, name) for name in names or [""])), None)
        return None if isinstance(found, Const) and found.value is None else found

    def fact(self, position: int | None, *names: str) -> Fact:
        value = self.given(position, *names)
        return UNKNOWN if value is None else self.first if position == 0 else self.fact_of(value)

    def facts(self) -> list[Fact]:
        return [self.first, *map(self.fact_of, self.args.positional[1:])]

    def dtype(self, default: Dtype, position: int | None = None) -> Dtype:
        wanted = self.given(position, "dtype")
        return (
            dtype_named(wanted) if wanted else "" if self.args.vague and not self.args.positional else default
        )

    def shaped(self, result: Fact, sizes: list[Value]) -> Fact:
        """With the rank of `zeros(2, 3)`, `zeros((2, 3))` or `zeros(x.shape)`."""
        if len(sizes) != 1 or self.args.vague:
            return result.of_rank(None if self.args.vague else len(sizes), True)
        size, fact = sizes[0], self.fact_of(sizes[0])
        if isinstance(size, Seq) and not size.vague and len({guard for guard, _ in size.entries}) < 2:
            return result.of_rank(len(size.entries))
        if fact.kind == "shape":
            return result.of_rank(fact.rank, fact.has_axes)
        return result.of_rank(1 if fact.rank == 0 else None)

    def permutation(self) -> tuple[int, ...]:
        axes = self.args.positional[1:] or list(self.args.keywords.values())
        if len(axes) == 1 and isinstance(axes[0], Seq):
            axes = [axis for _, axis in axes[0].entries]
        numbers = tuple(constant(axis) for axis in axes)
        return numbers if all(isinstance(number, int) for number in numbers) else ()

    def reordered(self, order: tuple[int, ...]) -> Fact:
        """Axes that are reordered twice may be back in order."""
        first = self.first.of_rank(len(order)) if order else self.first
        if first.order and len(first.order) == len(order):
            order = tuple(first.order[axis] for axis in order)
        elif first.layout:
            return first._replace(layout="", order=(), is_view=True)
        in_order = first.rank in (0, 1) or (bool(order) and list(order) == sorted(order))
        return first._replace(layout="" if in_order else "reordered", order=order, is_view=True)

    def reduced(self, result: Fact, axis: Value | None, keeps: Value | None) -> Fact:
        rank = self.first.rank
        if keeps is not None and constant(keeps) is not False:
            return result.of_rank(rank, self.first.has_axes) if constant(keeps) else result
        if axis is None:
            return result if self.args.vague else result.of_rank(0)
        return result.of_rank(rank - 1) if rank and self.fact_of(axis).rank == 0 else result
