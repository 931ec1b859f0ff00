"""What the gaps of a run could reach."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from .gaps import Gap
from .graph import ITEMS, Access, Handle, Memory
from .history import History, between
from .trust import Trust
from .values import Choice, Frame, Function, Generator, Holder, Instance, Method, Partial, Seq, Value
from .weights import modules


class Reached(NamedTuple):
    handle: Handle
    gap: Gap
    # Whether the gap could read it at any later time, and not only while it lasted.
    kept: bool
    # The store through which it was reached, which a later one may have replaced.
    store: Access | None


class Escapes:
    def __init__(self, history: History, trust: Trust) -> None:
        self._history = history
        self._by_memory: dict[Memory, list[Reached]] = {}
        # The lists, objects and scopes that some gap could keep.
        self.holders: dict[Value, Gap] = {}
        gaps = [gap for gap in history.record.gaps if gap.values]
        passing = {gap for gap in gaps if gap.kind in ("branch", "shown") or trust.only_computes(gap)}
        # A holder goes to the first gap that reaches it, so those that can do least come last.
        for gap in sorted(gaps, key=lambda gap: gap.in_backward):
            if gap not in passing:
                self._spread(gap, True, self.holders, gap.values)
        for gap in (gap for gap in gaps if _may_add_hooks(gap, history.record.handles)):
            networks = (value for value in gap.values if isinstance(value, Instance) and value.is_module)
            unused = (
                part
                for network in networks
                for part in modules(network)
                if part.seen_values and part.seen_values[0][0] > gap.time
            )
            self._spread(gap, True, self.holders, [value for part in unused for _, value in part.seen_values])
        # With those that a gap could read as it passes by. The latest sees all that the earlier ones did.
        self.readable = dict(self.holders)
        for gap in sorted(passing, key=lambda gap: -gap.time):
            self._spread(gap, False, self.readable, gap.values)

    def of(self, memory: Memory) -> list[Reached]:
        return self._by_memory.get(memory, [])

    def everything(self) -> Iterator[Reached]:
        return chain.from_iterable(self._by_memory.values())

    def _spread(self, gap: Gap, kept: bool, seen: dict[Value, Gap], values: Sequence[Value]) -> None:
        pending: list[tuple[Value, Access | None]] = [(value, None) for value in values]
        while pending:
            value, store = pending.pop()
            if isinstance(value, Handle):
                self._by_memory.setdefault(value.tensor.storage.memory, []).append(
                    Reached(value, gap, kept, store)
                )
                pending += [(value.tensor.members, None)] if value.tensor.members else []
            elif isinstance(value, Choice):
                pending += [(option, store) for _, option in value.options]
            elif isinstance(value, Holder | Function | Partial | Method | Generator) and value not in seen:
                seen[value] = gap
                pending += self._inside(value)

    def _inside(
        self, value: Holder | Function | Partial | Method | Generator
    ) -> Iterator[tuple[Value, Access | None]]:
        if isinstance(value, Holder):
            for key in (*value.slots, ITEMS):
                yield from self._held(value, key)
        if isinstance(value, Function):
            for name in _names_read(value):
                scope: Frame | None = value.scope
                while scope and name not in scope.slots:
                    scope = scope.outer
                yield from self._held(scope, name) if scope else ()
        yield from ((part, None) for part in _parts(value) if part)

    def _held(self, holder: Holder, key: Hashable) -> Iterator[tuple[Value, Access | None]]:
        changes = self._history.changes(holder, key)
        yield from ((store.value, store if key != ITEMS else None) for store in changes)
        if not changes:
            yield from ((value, None) for _, value in holder.slots.get(key, ()))


def _names_read(function: Function) -> list[str]:
    mentions = function.scope.source.names(function.node)
    return [
        name
        for name, nodes in mentions.items()
        if any(isinstance(getattr(n, "ctx", None), ast.Load) for n in nodes)
    ]


def _parts(value: Value) -> Sequence[Value | None]:
    if isinstance(value, Seq):
        return [item for _, item in value.entries]
    if isinstance(value, Instance):
        return value.content, value.hidden
    if isinstance(value, Partial):
        return value.callee, *value.args.all()
    if isinstance(value, Method):
        return [value.receiver]
    return [value.frame] if isinstance(value, Generator) else []


def _may_add_hooks(gap: Gap, handles: Sequence[Handle]) -> bool:
    """A call that is given a network before its first forward, and makes no wrapper or optimizer of it."""
    if gap.kind != "call" or not any(isinstance(one, Instance) and one.is_module for one in gap.values):
        return False
    # It may return several things, as in `model, optimizer = amp.initialize(model, optimizer)`.
    unpacked = (one for one in between(handles, gap.time, gap.run.end) if gap.result in list(one.lineage()))
    made = (one.tensor for one in (gap.result, *unpacked) if isinstance(one, Handle))
    return not any(one.weights or (one.members and "step" in one.members.slots) for one in made)
