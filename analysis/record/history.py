"""Questions about what a run's variables held, and what they could be called, at a given moment."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from operator import attrgetter
from typing import Protocol, TypeVar

from .. import limits
from ..project.source import names_in
from . import guards
from .graph import HOLDS_HANDLES, ITEMS, Access, Handle, Site, items_of
from .record import Record
from .values import (
    Choice,
    Const,
    Counter,
    Dict,
    Frame,
    Holder,
    Instance,
    Seq,
    StatementRun,
    Value,
    options_of,
)

Slot = tuple[Holder, Hashable]
# A variable, then attribute names and subscripts, each as it is written: ("self", ".nets", "[0]").
Route = tuple[str, ...]
NAMED_INDEX = re.compile(r"\[[^\W\d]\w*\]")


class Timed(Protocol):
    @property
    def time(self) -> int: ...


Event = TypeVar("Event", bound=Timed)
Key = TypeVar("Key")
Item = TypeVar("Item")
time_of = attrgetter("time")


def grouped(pairs: Iterable[tuple[Key, Item]]) -> dict[Key, list[Item]]:
    found: dict[Key, list[Item]] = {}
    for key, item in pairs:
        found.setdefault(key, []).append(item)
    return found


def between(events: Sequence[Event], start: int, end: int) -> Sequence[Event]:
    return events[bisect_right(events, start, key=time_of) : bisect_left(events, end, key=time_of)]


def during(events: Sequence[Event], run: StatementRun) -> Sequence[Event]:
    return between(events, run.start, run.end)


def signature(run: StatementRun) -> tuple[ast.AST, ...]:
    """The same for each execution of a statement that is reached through the same calls."""
    return tuple(outer.node for outer in run.stack())


def is_compound(node: ast.AST) -> bool:
    return hasattr(node, "body") or isinstance(node, ast.Match)


def is_constructing(run: StatementRun) -> bool:
    return any(outer.frame.function and outer.frame.function.name == "__init__" for outer in run.stack())


def whole_update(run: StatementRun, backward_time: int) -> StatementRun:
    """The statement with the loop over parameters, or the `no_grad`, that it stands in."""
    while (outer := run.parent) and outer.frame is run.frame and isinstance(outer.node, ast.For | ast.With):
        if outer.covers(backward_time):
            break
        run = outer
    return run


def frames_of(run: StatementRun) -> list[Frame]:
    """Innermost first. No edit can go into a framework's loop, and one around it would miss its rounds."""
    frames = dict.fromkeys(outer.frame for outer in run.stack()[::-1])
    return list(takewhile(lambda frame: not frame.source.is_framework, frames))


def shared_frames(runs: Sequence[StatementRun]) -> list[Frame]:
    return [frame for frame in frames_of(runs[0]) if all(run.within(frame) for run in runs[1:])]


def _by_slot(accesses: list[Access]) -> dict[Slot, list[Access]]:
    return grouped(((access.holder, access.key), access) for access in accesses)


class History:
    def __init__(self, record: Record) -> None:
        self.record = record
        self._stores_of: dict[Handle, list[Access]] = {}
        self._known_steps: dict[tuple[StatementRun, int], dict[Value, list[tuple[str, Value]]]] = {}

    @cached_property
    def stores(self) -> dict[Slot, list[Access]]:
        return _by_slot(self.record.stores)

    @cached_property
    def loads(self) -> dict[Slot, list[Access]]:
        return _by_slot(self.record.loads)

    @cached_property
    def loads_by(self) -> dict[StatementRun, list[Access]]:
        """What each statement reads itself, without those that it holds or calls."""
        return grouped((load.run, load) for load in self.record.loads)

    @cached_property
    def runs_of(self) -> dict[ast.AST, list[StatementRun]]:
        return grouped((run.node, run) for run in self.record.runs)

    @cached_property
    def returns(self) -> dict[StatementRun, list[StatementRun]]:
        """For each statement, the `return`s of the functions that it called."""
        returns = (run for run in self.record.runs if isinstance(run.node, ast.Return))
        return grouped((run.frame.caller, run) for run in returns if run.frame.caller)

    @cached_property
    def handles_at(self) -> dict[Site, list[Handle]]:
        return grouped((handle.site, handle) for handle in self.record.handles if handle.site)

    @cached_property
    def _holding(self) -> tuple[dict[Value, list[Access]], dict[Value, list[Value]]]:
        """The stores of each value, and the stored containers in which each lies."""
        stores: dict[Value, list[Access]] = {}
        for access in self.record.stores:
            if isinstance(access.value, HOLDS_HANDLES):
                stores.setdefault(access.value, []).append(access)
        containers: dict[Value, list[Value]] = {}
        pending = [value for value in stores if type(value) is not Handle]
        seen = set(pending)
        for container in pending:
            for _, item in items_of(container):
                if isinstance(item, HOLDS_HANDLES):
                    containers.setdefault(item, []).append(container)
                    if type(item) is not Handle and item not in seen:
                        seen.add(item)
                        pending.append(item)
        return stores, containers

    def stores_of(self, handle: Handle) -> list[Access]:
        """Where the handle was put, on its own or inside a tuple or the like."""
        if handle not in self._stores_of:
            self._stores_of[handle] = self._find_stores(handle)
        return self._stores_of[handle]

    def _find_stores(self, handle: Handle) -> list[Access]:
        stores, containers = self._holding
        holding: set[Value] = {handle}
        level = set(holding)
        while level:
            level = {outer for value in level for outer in containers.get(value, ())} - holding
            holding |= level
        found = (store for value in holding for store in stores.get(value, ()) if store.time > handle.time)
        return sorted(found, key=time_of)

    @cached_property
    def _rebindings(self) -> dict[Slot, list[Access]]:
        return _by_slot(self.record.rebindings)

    def changes(self, holder: Holder, key: Hashable) -> list[Access]:
        """The stores to a slot, and those that a rebinding would add, in no order."""
        return [*self.stores.get((holder, key), ()), *self._rebindings.get((holder, key), ())]

    def definitions(self, slot: Slot, time: int, condition: int) -> list[Access]:
        """The stores whose value the slot may hold at that moment, latest first."""
        stores = self.stores.get(slot, [])
        found = []
        for position in range(bisect_left(stores, time, key=time_of) - 1, -1, -1):
            store = stores[position]
            if not guards.clashes(store.condition | condition):
                found.append(store)
                if guards.implies(condition, store.condition) and slot[1] != ITEMS:
                    break
        return found

    def values(self, slot: Slot, time: int, condition: int) -> list[Value]:
        holder, key = slot
        if slot not in self.stores:
            return [value for _, value in holder.slots.get(key, ())]
        stored = (store.value for store in self.definitions(slot, time, condition))
        return list(dict.fromkeys(option for value in stored for _, option in options_of(value)))

    def _steps(
        self, holder: Value, run: StatementRun, time: int, wanted: str = ""
    ) -> Iterator[tuple[str, Value]]:
        """What can be written after an expression for the holder, and the one value that gives.

        Where an attribute is `wanted`, the others are passed over.
        """
        if isinstance(holder, Choice):
            each = [dict(self._steps(option, run, time, wanted)) for _, option in holder.options]
            for step in (step for step in each[0] if all(step in steps for steps in each)):
                yield from ((step, value) for value in _as_one([steps[step] for steps in each]))
        if isinstance(holder, Handle) and holder.tensor.members:
            holder = holder.tensor.members
        if isinstance(holder, Instance):
            for inner in (holder.content, holder.hidden):
                yield from self._steps(inner, run, time, wanted) if inner else ()
        items: dict[Hashable, tuple[str | None, Value]] = {}
        if isinstance(holder, Seq):
            if not any(guard & ~run.condition for guard, _ in holder.entries):
                for position, (_, item) in enumerate(holder.entries):
                    step = f".{holder.fields[position]}" if holder.fields else f"[{position}]"
                    items[position] = None if holder.vague else step, item
        elif isinstance(holder, Holder):
            for key in holder.slots.keys() & {wanted[1:]} if wanted.startswith(".") else list(holder.slots):
                if len(found := self.values((holder, key), time, run.condition)) == 1:
                    items[key] = suffix(holder, key), found[0]
        for name, key in self._loop_keys(run, time) if isinstance(holder, Seq | Dict) else ():
            if key in items:
                yield f"[{name}]", items[key][1]
        yield from ((step, value) for step, value in items.values() if step)

    def _loop_keys(self, run: StatementRun, time: int) -> Iterator[tuple[str, Hashable]]:
        """The variables of the loops around the statement that are a position or a key."""
        loops = (r.node for r in run.stack() if r.frame is run.frame and isinstance(r.node, ast.For))
        for name in sorted(names_in([loop.target for loop in loops])):
            for value in self.values((run.frame, name), time, run.condition)[:1]:
                if isinstance(value, Counter | Const):
                    yield name, value.sample if isinstance(value, Counter) else value.value

    def variables(self, run: StatementRun, time: int) -> dict[str, Value]:
        found: dict[str, Value] = {}
        frame: Frame | None = run.frame
        while frame:
            for name in list(frame.slots):
                values = _as_one(self.values((frame, name), time, run.condition))
                if isinstance(name, str) and name.isidentifier() and values:
                    found.setdefault(name, values[0])
            frame = frame.outer
        return found

    def routes(self, run: StatementRun, time: int, wanted: Callable[[Value], bool]) -> Iterator[Route]:
        """The ways to write such a value in this statement's place: from its own variables, then globals."""
        variables = self.variables(run, time)
        for is_own in (True, False):
            starts = {name: v for name, v in variables.items() if (name in run.frame.slots) == is_own}
            yield from self._routes_from(starts, run, time, wanted)

    def _routes_from(
        self, starts: dict[str, Value], run: StatementRun, time: int, wanted: Callable[[Value], bool]
    ) -> Iterator[Route]:
        """Shortest first."""
        pending: deque[tuple[Route, Value]] = deque(((name,), value) for name, value in starts.items())
        steps = self._known_steps.setdefault((run, time), {})
        visits: dict[Value, int] = {}
        while pending:
            route, value = pending.popleft()
            visits[value] = visits.get(value, 0) + 1
            if wanted(value):
                yield route
            elif not limits.ROUTES.is_exceeded(visits[value]):
                if value not in steps:
                    steps[value] = list(self._steps(value, run, time))
                pending += [((*route, step), inner) for step, inner in steps[value]]

    def follow(self, route: Route, run: StatementRun, time: int) -> Value | None:
        value = self._variable(route[0], run, time)
        for step in route[1:]:
            value = dict(self._steps(value, run, time, step)).get(step) if value else None
        return value

    def _variable(self, name: str, run: StatementRun, time: int) -> Value | None:
        frame: Frame | None = run.frame
        while frame:
            if name in frame.slots and (values := _as_one(self.values((frame, name), time, run.condition))):
                return values[0]
            frame = frame.outer
        return None

    def code(self, route: Route, run: StatementRun, time: int, unwraps_last: bool = True) -> str | None:
        """The route as it must be written, given that a network on it may be inside a wrapper such as DDP."""
        code = ""
        for end, step in enumerate(route, 1):
            code += step
            value = self.follow(route[:end], run, time)
            is_bare = (end == 1 and value is run.frame.receiver) or (end == len(route) and not unwraps_last)
            if isinstance(value, Instance) and value.may_be_wrapped and not is_bare:
                if self.follow((*route[:end], ".module"), run, time) is not value:
                    return None  # It has a part of that name.
                code = f'getattr({code}, "module", {code})'
        return code

    def slot_name(self, slot: Slot, run: StatementRun, assigning: bool) -> str | None:
        """How the slot is written just after this statement."""
        holder, key = slot
        if isinstance(holder, Frame):
            own = holder is run.frame or run.frame.shared.get(str(key)) is holder
            return str(key) if own or (not assigning and self._variable(str(key), run, run.end)) else None
        step = "" if key == ITEMS else suffix(holder, key)
        if step is None:
            return None

        def is_holder(value: Value) -> bool:
            hidden = value.hidden if isinstance(value, Instance) else value
            return value is holder or (isinstance(hidden, Handle) and hidden.tensor.members is holder)

        for route in self.routes(run, run.end, is_holder):
            # A loop's variable may only happen to be a valid index.
            indexed = ("".join(route[:end]) for end, one in enumerate(route, 1) if NAMED_INDEX.fullmatch(one))
            if not all(code in run.frame.source.text for code in indexed):
                continue
            # The statement may run for several agents; the name must not be that of one of them.
            kind = type(self.follow(route, run, run.end))
            others = (self.follow(route, other, other.end) for other in self.runs_of.get(run.node, ()))
            if all(type(found) is kind for found in others) and (code := self.code(route, run, run.end)):
                return code + step
        return None


def _as_one(values: list[Value]) -> list[Value]:
    """Objects of one class, of which a setting chooses one, still lead to what they share."""
    distinct = list(dict.fromkeys(option for value in values for _, option in options_of(value)))
    if len(distinct) < 2:
        return distinct
    classes = {value.cls if isinstance(value, Instance) else None for value in distinct}
    return [Choice([(0, value) for value in distinct])] if len(classes) == 1 and None not in classes else []


def suffix(holder: Holder, key: Hashable) -> str | None:
    if isinstance(holder, Dict):
        return f"[{_literal(key)}]" if isinstance(key, str | int) else None
    if isinstance(key, str) and key.startswith("["):
        return key
    return f".{key}" if isinstance(key, str) and key.isidentifier() else None


def _literal(key: str | int) -> str:
    return f'"{key}"' if isinstance(key, str) and key.isidentifier() else repr(key)


def loads_behind(history: History, ends: Sequence[StatementRun], since: int) -> list[Access]:
    """The reads of variables, from `since` on, whose values may have gone into these statements."""
    found: list[Access] = []
    pending, seen = list(ends), set(ends)
    while pending:
        run = pending.pop()
        loads = history.loads_by.get(run, [])
        found += loads
        sources = [
            store.run
            for load in loads
            for store in history.definitions((load.holder, load.key), load.time, load.condition)
            if store.time > since
        ]
        sources += history.returns.get(run, ())
        if isinstance(run.node, ast.FunctionDef | ast.Lambda) and run.parent:
            sources.append(run.parent)  # A parameter comes from the call.
        elif run.parent and is_compound(run.parent.node) and run.parent.start > since:
            sources.append(run.parent)  # A test or a loop's range decides whether it runs.
        pending += [source for source in dict.fromkeys(sources) if source not in seen]
        seen.update(sources)
    return found
