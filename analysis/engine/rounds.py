"""Leaves out the later rounds of a loop where they would show nothing new.

A sampled loop runs two or three rounds, so that one round can meet the next. Nested loops would multiply
these, although a meeting that was seen in the outer loop's first round is the same in its second.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator

from ..project.source import inner_statements
from ..record.history import between
from ..record.values import Seq
from .machine import Machine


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
        if later is None or len(m.last_run_at) > self.statements_known or not m.is_long:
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
