"""Copies the result of a call, so that each caller gets one of its own."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy

from ... import limits
from ...record import guards
from ...record.graph import Handle, Memory, Node, Storage, Tensor
from ...record.values import Choice, Const, Dict, Holder, Instance, Options, Plain, Seq, Text, Value
from ..machine import Machine


class Unfit(Exception):
    """The call cannot be summarised."""


class Copier:
    """What was made after `start`, under `path`, is made anew under the machine's path."""

    def __init__(self, m: Machine, start: int, condition: int, node_for: Callable[[Node], Node]) -> None:
        self.m, self.start, self.condition, self.node_for = m, start, condition, node_for
        self._made: dict[Value, Value] = {}
        self._tensors: dict[Tensor, Tensor] = {}
        self._storages: dict[Storage, Storage] = {}
        self._memories: dict[Memory, Memory] = {}
        # Each tensor that was met: its condition, the original and the copy.
        self.handles: list[tuple[int, Handle, Handle]] = []

    def of(self, value: Value, guard: int = 0) -> Value:
        if isinstance(value, Choice):
            return self._of_choice(value, guard)
        if value not in self._made:
            if limits.SUMMARY_VALUES.is_exceeded(len(self._made)):
                raise Unfit
            self._made[value] = self._new(value, guard)
        return self._made[value]

    def _new(self, value: Value, guard: int) -> Value:
        if isinstance(value, Handle):
            return self._of_handle(value, guard)
        if isinstance(value, Text):
            return Text(value.start, value.end)
        if isinstance(value, Plain):
            return Plain(value.kind)
        if isinstance(value, Seq | Dict | Instance) and value.born > self.start:
            return self._of_holder(value, guard)
        if isinstance(value, Const) or (isinstance(value, Holder) and not isinstance(value, Seq | Dict)):
            return value
        # An older list may be an argument, and a function or a generator keeps the call's variables alive.
        raise Unfit

    def _of_choice(self, value: Choice, guard: int) -> Value:
        options = [option for _, option in value.options]
        if all(isinstance(option, Const | Plain) for option in options):
            return self.of(Plain())  # Each call decides anew. It counts, as it will in every later copy.
        if len({(type(option), len(getattr(option, "entries", ()))) for option in options}) > 1:
            raise Unfit
        return Choice(self._of_options(value.options, guard))

    def _of_options(self, options: Options, guard: int) -> Options:
        return [(own & ~self.condition, self.of(value, guard | own)) for own, value in options]

    def _of_holder(self, value: Seq | Dict | Instance, guard: int) -> Value:
        if isinstance(value, Instance) and (value.is_module or value.hidden or value.content):
            raise Unfit
        if isinstance(value, Seq) and value.kind == "pieces":
            raise Unfit
        twin = self._made[value] = copy(value)
        twin.born = self.m.tick()
        twin.slots = {key: self._of_options(options, guard) for key, options in value.slots.items()}
        if isinstance(twin, Seq):
            twin.entries, twin.length = self._of_options(twin.entries, guard), None
        elif isinstance(twin, Dict):
            twin.keys = dict(twin.keys)
        else:
            twin.run = self.m.run
        return twin

    def _of_handle(self, handle: Handle, guard: int) -> Handle:
        m, old = self.m, handle.tensor
        if old not in self._tensors:
            self._tensors[old] = self._of_tensor(old, handle.condition | guard)
        made = Handle(self._tensors[old], None, None, m.run, m.tick(), m.condition)
        made.strided, made.view = handle.strided, handle.view
        made.rank = handle.rank if isinstance(handle.rank, int) else made.tensor
        if handle.piece or (handle.refusal and handle.refusal.view and handle.refusal.view.tensor is old):
            raise Unfit
        self.handles.append((guard, handle, made))
        return made

    def _of_tensor(self, old: Tensor, condition: int) -> Tensor:
        if old.storage not in self._storages:
            memory = self._memories.setdefault(old.storage.memory, Memory(self.m.time))
            self._storages[old.storage] = Storage(self.m.time, memory)
        tensor = Tensor(
            self._storages[old.storage], old.node and self.node_for(old.node), old.grad, old.array_like
        )
        tensor.torch_on = (0,) if old.is_torch(condition) else ()
        tensor.dtype, tensor.label, tensor.length = old.dtype, old.label, old.length
        tensor.is_clone, tensor.reordered = old.is_clone, old.reordered
        tensor.from_gradient, tensor.from_network = old.from_gradient, old.from_network
        return tensor

    def are_apart(self) -> bool:
        """Whether no two of the tensors that a caller gets together share memory."""
        sharers: dict[Memory, list[int]] = {}
        for guard, handle, _ in self.handles:
            conditions = sharers.setdefault(handle.tensor.storage.memory, [])
            if not all(guards.clashes(guard | other) for other in conditions):
                return False
            conditions.append(guard)
        return True
