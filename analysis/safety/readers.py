"""Whether a tensor can be parted from its aliases without anyone noticing.

Every repair of a write puts a copy at some handle, the cut, so that the handles below it get new memory. That
keeps all values if and only if each later read is on the same side of the cut as each write before it.
"""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, takewhile
from operator import itemgetter

from .. import messages
from ..project.source import Definition
from ..record import guards, wording
from ..record.escapes import Reached
from ..record.faults import is_refused_as, is_to_expansion
from ..record.gaps import Gap
from ..record.graph import Access, Handle, Memory, Write, tensors_in
from ..record.history import between, time_of
from ..record.study import Study
from .obligations import Objection
from .unseen_code import unseen_hook


class Cut:
    def __init__(self, study: Study, handle: Handle) -> None:
        self.study, self.record, self.handle = study, study.record, handle
        self.memory = handle.tensor.storage.memory
        self._sides: dict[Handle, bool] = {handle: True}

    def objections(self) -> Iterator[Objection]:
        for user in self._needs_same_tensor():
            yield self._relies(user)
        writes = between(self.memory.writes, self.handle.time, self.record.end + 1)
        if writes and self._may_part_them(writes):
            yield from self._parted_reads(self._possible(writes))
        if exposed := self.study.escapes.of(self.memory):
            yield from islice(self._unseen_reads(exposed, self._possible(writes)), 1)
        if (hook := unseen_hook(self.study, self.handle)) and any(self.is_below(w.handle) for w in writes):
            yield hook
        yield from self._unseen_writes(writes)
        yield from self._writes_to_other_arguments()

    def _possible(self, writes: Sequence[Write]) -> list[Write]:
        return [write for write in writes if self.record.possible(self.handle.condition | write.condition)]

    def _unseen_reads(self, exposed: list[Reached], writes: list[Write]) -> Iterator[Objection]:
        sides = {side: [w for w in writes if self.is_below(w.handle) == side] for side in (True, False)}
        for reached in exposed:
            if any(self._could_read(reached, write) for write in sides[not self.is_below(reached.handle)]):
                yield Objection(f"{self._holder(reached.gap)}, and may rely on the in-place change")

    def _holder(self, gap: Gap) -> str:
        if gap.kind == "outside" and isinstance(gap.site, Definition):
            return f"a caller of `{gap.site.name}` holds the tensor"
        return self.study.tell(gap)

    def _unseen_writes(self, writes: Sequence[Write]) -> Iterator[Objection]:
        """A callee out of sight may write to what it is given, as an in-place ReLU does."""
        for given, gap, _, _ in self.study.escapes.of(self.memory):
            if given.run is not gap.run or gap.time < self.handle.time or not _may_write(gap, given):
                continue
            for user, time, condition in chain(
                self.memory.reads, ((w.handle, w.time, w.condition) for w in writes)
            ):
                is_parted = time > gap.time and self.is_below(user) != self.is_below(given)
                if not (
                    is_parted and self.record.possible(gap.condition | condition | self.handle.condition)
                ):
                    continue
                calls = self._calls_between(given, user)
                if not (calls and self._is_parted(given, user, calls)):
                    later = self.study.code_at(user.run, user.site)
                    yield Objection(f"{self.study.tell(gap)}, and may write to what {later} reads")
                    return

    def _writes_to_other_arguments(self) -> Iterator[Objection]:
        """A caller out of sight may pass one tensor twice, and a copy would miss a write to the other."""
        arguments = self.study.once(_arguments)
        if self.memory not in arguments:
            return
        for write in between(self.record.writes, self.handle.time, self.record.end + 1):
            memory = write.handle.tensor.storage.memory
            is_other = memory is not self.memory and memory in arguments
            # By convention a write to a callee's result is not meant for its input.
            if is_other and not any(map(self.study.trust.call_of, write.handle.lineage())):
                later = between(self.record.handles, write.time, self.record.end + 1)
                if any(one.tensor.storage.memory is self.memory and self.is_below(one) for one in later):
                    yield Objection(f"{self.study.code_at(write.run)} may write to the same tensor")
                return

    def _may_part_them(self, writes: Sequence[Write]) -> bool:
        """Counting tells where all later uses are on one side, so many cuts need not each visit them all."""
        if self.memory not in self.study.memo:
            self.study.memo[self.memory] = _uses_below(self.memory)
        below: Uses = self.study.memo[self.memory].get(self.handle, Uses())
        reads = self.memory.reads
        later_reads = len(reads) - bisect_right(reads, self.handle.time, key=itemgetter(1))
        takes_all = (below.writes, below.reads) == (len(writes), later_reads)
        return not takes_all and (below.writes > 0 or below.last_read > writes[0].time)

    def _parted_reads(self, writes: Sequence[Write]) -> Iterator[Objection]:
        reads: dict[bool, list[tuple[Handle, int, int]]] = {True: [], False: []}
        for read in self.memory.reads:
            if read[1] > self.handle.time and not guards.clashes(read[2] | self.handle.condition):
                reads[self.is_below(read[0])].append(read)
        for write in writes:
            for reader, time, condition in reads[not self.is_below(write.handle)]:
                if time > write.time and self._meets(write, reader, condition):
                    yield from self._seen(write, reader)

    def is_below(self, handle: Handle) -> bool:
        trail: list[Handle] = []
        step: Handle | None = handle
        while step and step not in self._sides and step.time > self.handle.time:
            trail.append(step)
            step = step.parent
        side = bool(step and self._sides.get(step))
        self._sides.update(dict.fromkeys(trail, side))
        return side

    def _needs_same_tensor(self) -> Iterator[Handle]:
        cut = self.handle
        if not cut.run.grad and cut.tensor.node:
            # A copy made under no_grad has lost its graph.
            later = (h for h in self.record.handles if h.tensor is cut.tensor and h.run.grad)
            kept = (reached.handle for reached in self.study.escapes.of(self.memory) if reached.kept)
            yield from filter(self.is_below, chain(later, kept))
        for use in self.memory.identity_uses:
            if self.is_below(use) and (cut.tensor.is_leaf or use.tensor.node is None):
                yield use
        for retained in self.memory.retained:
            writes = (w for w in retained.tensor.storage.writes if w.time > max(retained.time, cut.time))
            if any(self.is_below(write.handle) != self.is_below(retained) for write in writes):
                yield retained

    def _meets(self, write: Write, reader: Handle, condition: int) -> bool:
        if write.refusal and self._is_not_meant(write, reader):
            return False
        is_possible = self.record.possible(self.handle.condition | write.condition | condition)
        return is_possible and _overlap(self.study, reader, write.handle)

    def _is_not_meant(self, write: Write, reader: Handle) -> bool:
        """A write that torch refuses has never reached a reader, and cannot have been meant for these."""
        if is_refused_as(write, "hook"):
            # A forward hook wants the value whose gradient the backward hook gets.
            return self._only_watches(reader, write)
        own = set(write.handle.lineage())
        shares_expansion = any(above.view == "expanded" and above in own for above in reader.lineage())
        return is_to_expansion(write) and not shares_expansion

    def _only_watches(self, reader: Handle, write: Write) -> bool:
        """The reader has the tensor from a forward hook, through which the write does not come."""
        return bool(self.record.watched.intersection(reader.lineage()).difference(write.handle.lineage()))

    def _relies(self, reader: Handle) -> Objection:
        name, place = wording.quote(reader.run, reader.site), wording.place(reader.run, reader.site)
        line = messages.line_of_file(place.path, place.line)
        return Objection(f"the write also changes {name}, which is read at {line}", True)

    def _stays(self, write: Write, reader: Handle) -> Objection:
        """The reader is the writing statement itself, when it runs again."""
        named = [one for one in write.handle.lineage() if isinstance(one.site, ast.Name | ast.Attribute)]
        tensor = wording.quote(named[-1].run, named[-1].site) if named else "the tensor"
        later = "rounds" if reader.run.frame is write.run.frame else "calls"
        return Objection(f"what is written stays in {tensor} for all later {later}", True)

    def _seen(self, write: Write, reader: Handle) -> Iterator[Objection]:
        calls = self._calls_between(write.handle, reader)
        if not calls:
            is_itself = reader.run.node is write.run.node and reader.run is not write.run
            yield self._stays(write, reader) if is_itself else self._relies(reader)
        elif not self._is_parted(write.handle, reader, calls):
            later = self.study.code_at(reader.run, reader.site)
            reason = f"{self.study.tell(calls[0])}, and may return its input; if so, {later} needs the write"
            yield Objection(reason, may_work=all(self._fails_unless_passed_on(c, write) for c in calls))

    def _fails_unless_passed_on(self, call: Gap, write: Write) -> bool:
        """A callee that hands its input back has saved nothing, unless it works in place as a ReLU may."""
        symptom = self.record.project.symptom
        is_written = call.result in list(write.handle.lineage())
        if is_written and not (symptom and symptom.message.is_of_new_tensor):
            return False
        return any(fault.node is call.node for fault in self.study.spoiled)

    def _could_read(self, reached: Reached, write: Write) -> bool:
        reader, gap, kept, store = reached
        if not (kept or gap.time > write.time):
            return False
        if not self._meets(write, reader, reader.condition | (store.condition if store else 0)):
            return False
        if gap.in_backward and not write.recorded and self._only_watches(reader, write):
            return False
        if store and self._is_replaced(store, write):
            return False
        calls = self._calls_between(write.handle, reader)
        # By convention only a statement in sight can show that a write was meant for a callee's input.
        return not calls

    def _is_replaced(self, store: Access, write: Write) -> bool:
        changes = self.study.history.changes(store.holder, store.key)
        later = (change for change in changes if store.time < change.time < write.run.end)
        return any(guards.implies(write.condition | store.condition, change.condition) for change in later)

    def _calls_between(self, written: Handle, reader: Handle) -> list[Gap]:
        """The calls out of sight that must return their input for the two to share memory."""
        if written.tensor.storage is reader.tensor.storage:
            return []
        apart = set(written.lineage()) ^ set(reader.lineage())
        return sorted(filter(None, map(self.study.trust.call_of, apart)), key=lambda gap: gap.time)

    def _is_parted(self, written: Handle, reader: Handle, calls: list[Gap]) -> bool:
        """Whether a convention says that the two do not share memory."""
        if any(self.study.trust.is_network(call.weights) for call in calls):
            return True
        # A second call of the entry is only the driver's idea.
        if self.record.is_open and reader.run.stack()[0] is not written.run.stack()[0]:
            return True
        before_write = [call for call in calls if call.result in list(written.lineage())]
        # They come from two rounds of one comprehension, or else of one loop.
        if any(c.site is own.site and c not in before_write for own in before_write for c in calls):
            return True
        rounds = {handle.run for handle in reader.lineage()}
        return any(
            run.node is call.run.node and run is not call.run for call in before_write for run in rounds
        )


def _may_write(gap: Gap, given: Handle) -> bool:
    """Not where its library's model says what a recorded call at that place does with the tensor."""
    if gap.kind != "call" or gap.in_backward:
        return False
    return any(save.handle.tensor is given.tensor for save in gap.node.saves) if gap.node else gap.run.grad


def _arguments(study: Study) -> set[Memory]:
    """What callers out of sight have passed in."""
    gaps = (
        gap for gap in study.gaps_of("outside") if isinstance(gap.site, Definition) and not gap.values[1:]
    )
    return {handle.tensor.storage.memory for gap in gaps for _, handle in tensors_in(gap.values[0])}


class Uses:
    """The writes and reads of one memory through a handle and all below it."""

    writes = reads = last_read = 0


def _uses_below(memory: Memory) -> dict[Handle, Uses]:
    found: defaultdict[Handle, Uses] = defaultdict(Uses)
    for write in memory.writes:
        found[write.handle].writes += 1
    for handle, time, _ in memory.reads:
        found[handle].reads += time > handle.time
        found[handle].last_read = max(found[handle].last_read, time)
    for handle in list(found):
        for above in takewhile(lambda above: above not in found, islice(handle.lineage(), 1, None)):
            found[above] = Uses()
    for handle in sorted(found, key=time_of, reverse=True):
        if handle.parent:
            own, outer = found[handle], found[handle.parent]
            outer.writes, outer.reads = outer.writes + own.writes, outer.reads + own.reads
            outer.last_read = max(outer.last_read, own.last_read)
    return found


def _overlap(study: Study, one: Handle, other: Handle) -> bool:
    own, others = _pieces(study, one), _pieces(study, other)
    return all(
        own[split] == others[split] or min(own[split], others[split]) < 0 for split in own.keys() & others
    )


def _pieces(study: Study, handle: Handle) -> dict[object, int]:
    """Which output of each split it lies in. What may be a copy of a piece shares no more than the piece."""
    known: dict[Handle | None, dict[object, int]] = study.memo.setdefault(_pieces, {None: {}})
    for step in reversed(list(takewhile(lambda above: above not in known, handle.lineage()))):
        above = known[step.parent]
        known[step] = dict([step.piece]) | above if step.piece else above
    return known[handle]


class VariableCut(Cut):
    """For `x = x.clone()`: every later load of the variable is below the cut, not just the one at hand."""

    def __init__(self, study: Study, load: Handle) -> None:
        assert isinstance(load.site, ast.Name)
        run, source = load.run, load.run.frame.source
        reads = source.reads(source.scope_of(load.site), load.site.id)
        loads = [
            handle
            for site in reads
            for handle in study.history.handles_at.get(site, ())
            if handle.parent is load.parent and handle.run.frame is run.frame and handle.time > run.start
        ]
        super().__init__(study, min([load, *loads], key=lambda handle: handle.time))
        self._sides.update(dict.fromkeys(loads, True))

    def objections(self) -> Iterator[Objection]:
        # A load by another function counts as above the cut, which is safe only if no write is there.
        memory, time = self.memory, self.handle.time
        others = (
            write.handle for write in memory.writes if write.time > time and not self.is_below(write.handle)
        )
        for user in (*others, *memory.identity_uses, *memory.retained):
            yield self._relies(user)
        yield from super().objections()

    def _may_part_them(self, *_: object) -> bool:
        return True
