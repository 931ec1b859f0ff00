"""What is kept of a call. Handles and conditions in it are those of the call that was followed."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from ...findings import LineRange
from ...record.dtypes import Dtype
from ...record.gaps import Gap
from ...record.graph import Effect, Handle, NetworkCall, Node, Tensor
from ...record.values import Value
from .condensing import Part
from .premises import Premises


class Shown(NamedTuple):
    """What the call has shown of a tensor that it was given."""

    array_like: bool
    is_torch: bool
    dtype: Dtype


class SummarisedGap(NamedTuple):
    gap: Gap
    # What it could reach of the arguments, the result and older things. None stands for all of the first two.
    values: tuple[Value, ...] | None


@dataclass(eq=False)
class Summary:
    start: int
    end: int
    condition: int
    premises: Premises
    inputs: list[Handle]
    shown: list[Shown]
    # The arguments of which it has asked more than a signature tells, by their position.
    pinned: dict[int, Hashable]
    # A copy, since the caller may change the original.
    result: Value
    # The tensors that were returned, each with its condition, and with its handle in that copy.
    originals: list[tuple[int, Handle]]
    frozen: dict[Handle, Handle]
    parts: list[Part] = field(default_factory=list)
    tops: dict[Node, Part] = field(default_factory=dict)
    gaps: list[SummarisedGap] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    network_calls: list[NetworkCall] = field(default_factory=list)
    # Its uses of older tensors.
    uses: dict[Tensor, Handle] = field(default_factory=dict)
    functions: frozenset[LineRange] = frozenset()
    # A write inside has spoiled a save.
    is_faulty: bool = False
    is_used: bool = False
