"""Whether a tensor can be parted from its aliases without anyone noticing.

Every repair of a write puts a copy at some handle, the cut, so that the handles below it get new memory. That
keeps all values if and only if each later read is on the same side of the cut as each write before it.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from ..record import paths
from ..record.exposure import Reached
from ..record.gaps import Gap
from ..record.graph import Access, Handle, Write
from ..record.study import Study
from .obligations import Objection


class Cut:
    def __init__(self, study: Study, handle: Handle) -> None:
        self.study, self.record, self.handle = study, study.record, handle
        self.memory = handle.tensor.storage.memory
        self._sides: dict[Handle, bool] = {handle: True}

    def objections(self) -> Iterator[Objection]:
        for user in self._needs_same_tensor():
            yield self._relies(user)
        writes = [write for write in self.memory.writes if write.time > self.handle.time]
        reads: dict[bool, list[tuple[Handle, int, int]]] = {True: [], False: []}
        for read in self.memory.reads:
            if read[1] > self.handle.time:
                reads[self.is_below(read[0])].append(read)
        for write in writes:
            for reader, time, path in reads[not self.is_below(write.handle)]:
                if time > write.time and self._meets(write, reader, path):
                    yield from self._seen(write, reader)
        for reached in self.study.exposure.of(self.memory):
            for write in writes:
                if self._could_read(reached, write):
                    yield Objection(f"{self.study.tell(reached.gap)}, and could read the write")
                    return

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
            kept = (reached.handle for reached in self.study.exposure.of(self.memory) if reached.kept)
            yield from filter(self.is_below, chain(later, kept))
        for use in self.memory.identity_uses:
            if self.is_below(use) and (cut.tensor.is_leaf or use.tensor.node is None):
                yield use
        for retained in self.memory.retained:
            writes = (w for w in retained.tensor.storage.writes if w.time > max(retained.time, cut.time))
            if any(self.is_below(write.handle) != self.is_below(retained) for write in writes):
                yield retained

    def _meets(self, write: Write, reader: Handle, path: int) -> bool:
        return _overlap(reader, write.handle) and self.record.possible(self.handle.path | write.path | path)

    def _relies(self, reader: Handle) -> Objection:
        return Objection(
            f"{self.study.code_at(reader.run, reader.site)} shares the tensor and relies on the write", True
        )

    def _seen(self, write: Write, reader: Handle) -> Iterator[Objection]:
        calls = self._calls_between(write.handle, reader)
        if not calls:
            yield self._relies(reader)
        elif not self._is_parted(write, reader, calls):
            later = self.study.code_at(reader.run, reader.site)
            yield Objection(f"{self.study.tell(calls[0])}, and may return its input, which {later} reads")

    def _could_read(self, reached: Reached, write: Write) -> bool:
        reader, gap, kept, store = reached
        if self.is_below(reader) == self.is_below(write.handle) or not (kept or gap.time > write.time):
            return False
        if not self._meets(write, reader, reader.path | (store.path if store else 0)):
            return False
        if store and self._is_replaced(store, write):
            return False
        calls = self._calls_between(write.handle, reader)
        # By convention only a statement in sight can show that a write was meant for a callee's input.
        return not calls

    def _is_replaced(self, store: Access, write: Write) -> bool:
        changes = self.study.history.changes(store.holder, store.key)
        later = (change for change in changes if store.time < change.time < write.run.end)
        return any(paths.implies(write.path | store.path, change.path) for change in later)

    def _calls_between(self, written: Handle, reader: Handle) -> list[Gap]:
        """The calls out of sight that must return their input for the two to share memory."""
        if written.tensor.storage is reader.tensor.storage:
            return []
        apart = set(written.lineage()) ^ set(reader.lineage())
        return sorted(filter(None, map(self.study.trust.call_of, apart)), key=lambda gap: gap.time)

    def _is_parted(self, write: Write, reader: Handle, calls: list[Gap]) -> bool:
        """Whether a convention says that the two do not share memory."""
        if any(self.study.trust.is_network(call.weights) for call in calls):
            return True
        # A second call of the entry is only the driver's idea.
        if self.record.is_open and reader.run.stack()[0] is not write.run.stack()[0]:
            return True
        before_write = (call for call in calls if call.result in list(write.handle.lineage()))
        rounds = {handle.run for handle in reader.lineage()}
        return any(
            run.node is call.run.node and run is not call.run for call in before_write for run in rounds
        )


def _overlap(one: Handle, other: Handle) -> bool:
    if one.piece and other.piece and one.piece[0] is other.piece[0]:
        return one.piece[1] == other.piece[1] or min(one.piece[1], other.piece[1]) < 0
    return True
