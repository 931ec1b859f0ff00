"""Leaves out the later rounds of a loop where they would show nothing new.

A sampled loop runs two or three rounds, so that one round can meet the next. Nested loops would multiply
these, although a meeting that was seen in the outer loop's first round is the same in its second.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator

from .. import limits
from ..project.source import inner_statements
from ..record.graph import tensors_in
from ..record.history import between
from ..record.values import Dict, Instance, Seq
from .machine import Machine


class Rounds:
    """Follows one execution of a sampled loop."""

    def __init__(self, m: Machine, loop: ast.AST) -> None:
        self.m, self.loop = m, loop
        self.start = self.second = m.time
        self.statements_known = len(m.last_run_at)
        self.context = _context(m, loop)

    def first_is_enough(self) -> bool:
        """Asked after the first round: later ones were seen before, and did nothing that it has not."""
        m = self.m
        self.second = m.time
        if len(m.last_run_at) > self.statements_known or not m.is_long:
            return False
        trains = self._trains_since(self.start)
        anywhere = self.loop, m.modes.grad, trains
        # In a very long run, it is enough that they were seen under other calls.
        context = anywhere if limits.LONG_RUN.is_exceeded(m.statements_run) else (self.context, trains)
        later = m.loops_seen.get(context)
        return later is not None and later <= self._run_since(self.start) and not self._has_started_list()

    def finish(self, rounds_differ: bool = False) -> None:
        """After the later rounds. They differ if the body asked for the last, or indexed by its round."""
        m, trains = self.m, self._trains_since(self.second)
        later = None if rounds_differ else self._run_since(self.second)
        for key in ((self.context, trains), (self.loop, m.modes.grad, trains)):
            m.loops_seen[key] = None if m.loops_seen.get(key, ()) is None else later

    def _trains_since(self, time: int) -> tuple[bool, ...]:
        record = self.m.record
        return tuple(bool(events) and events[-1].time > time for events in (record.backwards, record.steps))

    def _run_since(self, time: int) -> set[ast.AST]:
        return {node for node in _statements_in(self.loop) if self.m.last_run_at.get(node, 0) >= time}

    def _has_started_list(self) -> bool:
        """A loop over a list with a single item would have no second round."""
        changed = (store.holder for store in between(self.m.record.stores, self.start, self.m.time + 1))
        started = (h for h in changed if isinstance(h, Seq) and h.born < self.start and len(h.entries) == 1)
        if limits.LONG_RUN.is_exceeded(self.m.statements_run):
            # It had two items the first time, and one without a graph ties no round to another.
            return any(handle.tensor.node for one in started for _, handle in tensors_in(one))
        return any(started)


class Builder:
    """Follows a constructor's loop over a range. If its rounds list large blocks, the first and last do."""

    def __init__(self, m: Machine) -> None:
        self.m, self.start, self.statements_before = m, m.time, m.statements_run
        self.is_enough = False

    def has_made_enough(self) -> bool:
        m = self.m
        is_large = limits.LARGE_BLOCK.is_exceeded(m.statements_run - self.statements_before)
        if is_large and m.is_long and not self.is_enough:
            changed = {s.holder for s in between(m.record.stores, self.start, m.time + 1)}
            older = [holder for holder in changed if holder.born < self.start]
            # Blocks that are kept by name may be asked for by name.
            if not any(isinstance(holder, Instance | Dict) for holder in older):
                self.is_enough, m.sampling_since = True, m.time
                for holder in older:
                    if isinstance(holder, Seq):
                        holder.vague = True
                m.gap("shortened", None)
        return self.is_enough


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
