"""The faults that only a limit's gap makes possible. They are no findings, and the gap is named instead.

A call that was not followed may have detached what it was given, and may have replaced whatever it could
reach. The record goes on as if it had done neither, since that is the worst case for a repair.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise

from . import guards
from .gaps import Gap
from .graph import Edge, Handle, Save, Write, items_of
from .history import between
from .record import Record
from .values import Choice, Class, Frame, Function, Holder, Instance, Method, Partial, Seq, Super, Value

SHARED_NAMES = re.compile(r"\b(?:global|nonlocal) +([\w, ]+)")


class Doubts:
    def __init__(self, record: Record) -> None:
        self._record = record
        self.calls = [gap for gap in record.gaps if gap.for_want_of_work]
        self._tests = {_decision(gap.uncompared[0]): gap for gap in record.gaps if gap.uncompared}
        self._nodes = {gap.node for gap in self.calls}
        self._replaceable: dict[ast.AST, set[Handle]] = {}
        # The gaps of tests that have taken a fault away. The others hide nothing.
        self.used: set[Gap] = set()

    def is_possible(self, conditions: Iterable[int]) -> bool:
        """Whether one of them can hold, with no two tests in it that were never compared."""
        doubted = None
        for condition in filter(self._record.possible, conditions):
            if not (doubted := self._uncompared_in(condition)):
                return True
        if doubted:
            self.used.add(doubted)
        return False

    def _uncompared_in(self, condition: int) -> Gap | None:
        """Two tests that both fail rarely exclude each other, and two equalities do only if both hold."""
        decisions = map(_decision, guards.outcomes(condition) if self._tests else ())
        for gap in filter(None, map(self._tests.get, decisions)):
            assert gap.uncompared
            own, others, is_equality = gap.uncompared
            either_way = condition if is_equality else condition | condition >> 1
            if (condition & own and either_way & others) or (condition & others and either_way & own):
                return gap
        return None

    def may_be_cut(self, edge: Edge) -> bool:
        """Whether the graph may end here."""
        if edge.node in self._nodes:
            return True
        handle = edge.handle
        return bool(handle and not handle.tensor.is_leaf and any(self._replacements(handle.back_to_op())))

    def may_miss(self, write: Write, save: Save) -> bool:
        """Whether the write may go to another tensor than the one that was saved."""
        if not self.calls or save.handle.tensor.is_parameter:
            return False
        return set(self._replacements(write.handle.lineage())) != set(
            self._replacements(save.handle.lineage())
        )

    def _replacements(self, lineage: Iterable[Handle]) -> Iterator[Gap]:
        """The calls that could have replaced the value while it waited to be loaded."""
        for loaded, held in pairwise(lineage):
            for gap in between(self.calls, held.time, loaded.time):
                if held in self._held_within_reach(gap):
                    yield gap

    def _held_within_reach(self, gap: Gap) -> set[Handle]:
        """The executions of one call count together."""
        place = gap.site or gap.run.node
        if place not in self._replaceable:
            alike = (other for other in self.calls if (other.site or other.run.node) is place)
            found = self._walk([value for other in alike for value in other.values])
            self._replaceable[place] = found | self._in_shared_variables
        return self._replaceable[place]

    def _walk(self, given: list[Value]) -> set[Handle]:
        found: set[Handle] = set()
        # With whether it lies in something that can be changed.
        pending = [(value, False) for value in given]
        seen = set(pending)
        for value, is_held in pending:
            if isinstance(value, Handle) and (is_held or self._may_detach_in_place):
                found.update(value.lineage() if self._may_detach_in_place else [value])
            is_mutable = isinstance(value, Holder) and not (isinstance(value, Seq) and value.kind == "tuple")
            fresh = {(part, is_held or is_mutable) for part in self._parts(value) if part} - seen
            seen |= fresh
            pending += fresh
        return found

    def _parts(self, value: Value) -> Iterator[Value | None]:
        if isinstance(value, Seq | Choice):
            yield from (item for _, item in items_of(value))
        if isinstance(value, Holder):
            yield from self._ever_held.get(value, ())
            yield from (held for options in value.slots.values() for _, held in options)
        if isinstance(value, Instance):
            yield from (value.cls, value.content, value.hidden)
        elif isinstance(value, Handle):
            yield value.tensor.members
        elif isinstance(value, Class):
            yield from (value.body, *value.ancestors)
        elif isinstance(value, Partial):
            yield from (value.callee, *value.args.all())
        elif isinstance(value, Method | Super):
            yield value.receiver
        elif isinstance(value, Function):
            yield from _objects_around(value)

    @cached_property
    def _ever_held(self) -> dict[Value, list[Value]]:
        found: dict[Value, list[Value]] = {}
        for access in (*self._record.stores, *self._record.loads):
            found.setdefault(access.holder, []).append(access.value)
        return found

    @cached_property
    def _may_detach_in_place(self) -> bool:
        return any("detach_(" in source.text for source in self._record.sources)

    @cached_property
    def _in_shared_variables(self) -> set[Handle]:
        """What any function could replace, since it is declared `global` or `nonlocal`."""
        declared = (names for source in self._record.sources for names in SHARED_NAMES.findall(source.text))
        names = set(re.findall(r"\w+", " ".join(declared)))
        stores = (s for s in self._record.stores if isinstance(s.holder, Frame) and s.key in names)
        return self._walk([Seq(0, "list", [(0, store.value) for store in stores])])


def _decision(outcome: int) -> int:
    return (outcome.bit_length() - 1) // 3


def _objects_around(function: Function) -> Iterator[Value]:
    """What it names in the scopes around it. It cannot replace a tensor that a variable there holds."""
    names = function.scope.source.names(function.node)
    frame: Frame | None = function.scope
    while frame:
        named = (value for name in names for _, value in frame.slots.get(name, ()))
        yield from (value for value in named if not isinstance(value, Handle))
        frame = frame.outer
