"""Spares a run the work that would show nothing new.

A sampled loop runs two or three rounds, so that one round can meet the next. Nested loops would multiply
these, although a meeting that was seen in the outer loop's first round is the same in its second.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator
from itertools import chain

from .. import limits
from ..project.source import inner_statements, names_in
from ..record.history import between
from ..record.values import Const, Dict, Instance, Options, Plain, Range, Seq, Value
from .machine import Machine


def is_on(m: Machine) -> bool:
    return limits.FREE_STATEMENTS.is_exceeded(m.statements_run + 1)


class Rounds:
    """Follows one execution of a sampled loop."""

    def __init__(self, m: Machine, loop: ast.AST) -> None:
        self.m, self.loop = m, loop
        self.start = self.second = m.time
        self.statements_known = len(m.last_run_at)
        self.context = _context(m, loop)

    def first_is_enough(self) -> bool:
        """Asked after the first round: later ones were seen here before, and did nothing that it has not."""
        m = self.m
        self.second = m.time
        later = m.loops_seen.get((self.context, self._trains_since(self.start)))
        if later is None or len(m.last_run_at) > self.statements_known or not is_on(m):
            return False
        return later <= self._run_since(self.start) and not self._has_started_list()

    def finish(self, rounds_differ: bool = False) -> None:
        """After the later rounds. They differ if the body asked for the last, or indexed by its round."""
        m = self.m
        key = self.context, self._trains_since(self.second)
        m.loops_seen[key] = (
            None if rounds_differ or m.loops_seen.get(key, ()) is None else self._run_since(self.second)
        )

    def _trains_since(self, time: int) -> tuple[bool, ...]:
        record = self.m.record
        return tuple(bool(events) and events[-1].time > time for events in (record.backwards, record.steps))

    def _run_since(self, time: int) -> set[ast.AST]:
        return {node for node in _statements_in(self.loop) if self.m.last_run_at.get(node, 0) >= time}

    def _has_started_list(self) -> bool:
        """A loop over a list with a single item would have no second round."""
        changed = (store.holder for store in between(self.m.record.stores, self.start, self.m.time + 1))
        return any(isinstance(h, Seq) and h.born < self.start and len(h.entries) == 1 for h in changed)


def _statements_in(node: ast.AST) -> Iterator[ast.AST]:
    for inner in inner_statements(node):
        yield inner
        yield from _statements_in(inner)


def _context(m: Machine, loop: ast.AST) -> Hashable:
    """The loop with the calls that lead to it, and the objects whose methods they are."""
    parts: list[object] = [loop, m.modes.grad]
    frame = m.frame
    while frame.caller:
        parts += frame.caller.node, getattr(frame.receiver, "cls", None) and frame.receiver
        frame = frame.caller.frame
    return tuple(parts)


class Tail:
    """Follows a loop over many known items. Once its rounds only repeat themselves, it goes to the last."""

    def __init__(self, m: Machine, loop: ast.AST, iterable: Value, items: Options) -> None:
        self.m, self.loop, self.items = m, loop, items
        self.start = self.round_start = m.time
        self.statements_before, self.statements_known = m.statements_run, len(m.last_run_at)
        # A constructor's rounds over a range make layers of one kind.
        self.builds = isinstance(iterable, Range) and bool(
            m.frame.function and m.frame.function.name == "__init__"
        )
        self.is_skipping = self.is_needed = False

    def skips(self, position: int) -> bool:
        m = self.m
        if position == len(self.items) - 1:
            return False
        is_long = limits.LONG_LOOP.is_exceeded(m.statements_run - self.statements_before)
        if not (self.is_skipping or self.is_needed) and is_long and is_on(m) and self._repeats(position):
            self.is_skipping, m.sampling_since = True, m.time
            changed = {store.holder for store in between(m.record.stores, self.start, m.time + 1)}
            for holder in changed:
                if isinstance(holder, Seq | Dict) and holder.born < self.start:
                    holder.vague = True
            m.gap("shortened", None, *(item for _, item in self.items[position:-1]))
        self.round_start, self.statements_known = m.time, len(m.last_run_at)
        return self.is_skipping

    def _awaits_a_round(self) -> bool:
        """Whether a statement has not run yet, and its test asks about something that the loop sets."""
        statements = list(_statements_in(self.loop))
        unrun = {node for node in statements if node not in self.m.last_run_at}
        tests = [
            node.test
            for node in (statements if unrun else ())
            if isinstance(node, ast.If)
            and (isinstance(node.body[-1], ast.Continue) or not unrun.isdisjoint(inner_statements(node)))
        ]
        return bool(tests and names_in(tests, ast.Load) & names_in([self.loop], ast.Store))

    def _repeats(self, position: int) -> bool:
        m, record = self.m, self.m.record
        if len(m.last_run_at) > self.statements_known and not self.builds:
            return False
        if self._awaits_a_round():
            return False
        if not all(_is_plain(item) for _, item in self.items[position:]):
            return False
        if any(events and events[-1].time > self.start for events in (record.backwards, record.steps)):
            return False
        stores = between(record.stores, self.round_start, m.time + 1)
        kept = (store for store in stores if store.holder.born < self.start)
        if any(
            isinstance(store.holder, Instance) or (self.builds and isinstance(store.holder, Dict))
            for store in kept
        ):
            return False
        if self.builds:
            return True
        # One round that makes a layer or uses a graph shows that any later one may.
        handles = between(record.handles, self.start, m.time + 1)
        stored = (store.value for store in between(record.stores, self.start, m.time + 1))
        self.is_needed = any(map(m.outside.is_of_training, chain(handles, stored)))
        return not self.is_needed


def _is_plain(item: Value) -> bool:
    if isinstance(item, Seq):
        return all(_is_plain(part) for _, part in item.entries)
    return isinstance(item, Const | Plain)
