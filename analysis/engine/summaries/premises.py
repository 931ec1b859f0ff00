"""What a call read besides its arguments. Its summary holds while all of that stays as it was."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable

from ...record.graph import ITEMS, Access, Handle, Tensor
from ...record.values import Choice, Dict, Frame, Holder, Instance, Options, Seq, Value, options_of
from ..machine import Machine


class Premises:
    def __init__(self, m: Machine, start: int, tests: int, given: Collection[Value]) -> None:
        """`tests` are the outcomes that the call has asked about; `given`, what its signature describes."""
        self._m, self._start, self._given = m, start, given
        self._tests, self._condition = tests, m.condition
        self._lists: dict[Seq, tuple[Options, bool]] = {}
        self._sizes: dict[Holder, int] = {}
        self._slots: dict[tuple[Holder, Hashable], Options] = {}
        self._tensors: dict[Tensor, Hashable] = {}
        self.loads: dict[tuple[Holder, Hashable], Value] = {}

    def add_loads(self, loads: Iterable[Access]) -> None:
        for load in loads:
            holder, key = slot = load.holder, load.key
            if holder.born >= self._start or slot in self.loads or holder in self._given:
                continue
            self.add(holder)
            self.add(load.value)
            if key != ITEMS:
                self._slots[slot] = self._seen(holder.slots.get(key, []))
            self.loads[slot] = load.value

    def add(self, value: Value) -> None:
        if isinstance(value, Handle):
            self._tensors[value.tensor] = _state(value.tensor)
        elif isinstance(value, Choice):
            for _, option in value.options:
                self.add(option)
        elif not isinstance(value, Holder) or isinstance(value, Frame) or value in self._given:
            return
        elif isinstance(value, Seq):
            if value not in self._lists:
                self._lists[value] = self._on_path(value.entries), value.vague
                for _, item in value.entries:
                    self.add(item)
        elif value not in self._sizes:
            self._sizes[value] = len(value.slots)
            if isinstance(value, Dict) or (isinstance(value, Instance) and value.native):
                # The models read a layer's settings and weights without a load.
                for key, options in value.slots.items():
                    self._slots[value, key] = self._seen(options)
                    if options and isinstance(held := options[-1][1], Handle):
                        self.add(held)

    def _on_path(self, options: Options) -> Options:
        condition = self._m.condition
        return [(guard & ~condition, value) for guard, value in self._m.live(options)]

    def _seen(self, options: Options) -> Options:
        """What a load gives, whatever the conditions under which it was stored."""
        live = self._on_path(options)
        return [(0, live[0][1])] if live and all(value is live[0][1] for _, value in live) else live

    def hold(self) -> bool:
        m = self._m
        if (m.condition ^ self._condition) & (self._tests | self._tests << 1 | self._tests >> 1):
            return False
        for (holder, key), seen in self._slots.items():
            options = holder.slots.get(key, [])
            if options != seen and self._seen(options) != seen:
                return False
        for items, (entries, vague) in self._lists.items():
            if items.vague != vague or self._on_path(items.entries) != entries:
                return False
        for tensor, state in self._tensors.items():
            if tensor.switches:
                m.outside.settle(m, tensor)
            if _state(tensor) != state:
                return False
        m.consulted |= self._tests
        return all(len(holder.slots) == size for holder, size in self._sizes.items())

    def held_tensors(self) -> list[Handle]:
        return [h for value in self.loads.values() for _, h in options_of(value) if isinstance(h, Handle)]


def _state(tensor: Tensor) -> Hashable:
    return tensor.node, tensor.grad, tensor.dtype
