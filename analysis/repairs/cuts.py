"""Whether a tensor can be parted from its aliases without anyone noticing.

Every repair of a write puts a copy at some handle, so that the handles below it get new memory. That keeps
all values if and only if each later read is on the same side of the cut as each write before it.
"""

from __future__ import annotations

import ast
from functools import cached_property

from ..edits import Span
from ..findings import Cut, CutKind
from ..record.graph import Handle, Write
from ..record.record import Record
from ..record.values import Const
from ..source import Source


class Cuts:
    def __init__(self, record: Record) -> None:
        self.record = record
        # The latest read that stood in the way, for the message.
        self.obstacle: Handle | None = None
        self._verdicts: dict[tuple[Cut, bool], Handle | bool] = {}

    @cached_property
    def _handles_by_line(self) -> dict[int, list[Handle]]:
        found: dict[int, list[Handle]] = {}
        for handle in self.record.handles:
            if handle.site:
                found.setdefault(handle.site.lineno, []).append(handle)
        return found

    @cached_property
    def _writes_by_line(self) -> dict[int, list[Write]]:
        found: dict[int, list[Write]] = {}
        for write in self.record.writes:
            found.setdefault(getattr(write.site, "lineno", 0), []).append(write)
        return found

    def handles(self, cut: Cut) -> list[Handle]:
        def is_at(source: Source, node: ast.AST | None) -> bool:
            return source.path == cut.path and node is not None and source.span(node) == cut.span

        if cut.at == "expression":
            return [
                h for h in self._handles_by_line.get(cut.span.line, ()) if is_at(h.run.frame.source, h.site)
            ]
        if cut.at == "write":
            near = self._writes_by_line.get(cut.span.line, ())
            return [write.handle for write in near if is_at(write.run.frame.source, write.site)]
        flagged = (
            (w, (w.flag and w.flag.origin, w.flag_argument)) for w in self.record.writes if w.kind == "flag"
        )
        return [write.handle for write, origins in flagged if any(o and is_at(*o) for o in origins)]

    def holds(self, cut: Cut, trust_unknown: bool = False) -> bool:
        """With `trust_unknown`, a callee out of sight is taken not to return its input."""
        if (cut, trust_unknown) not in self._verdicts:
            obstacles = (self._obstacle(handle, trust_unknown) for handle in self.handles(cut))
            self._verdicts[cut, trust_unknown] = next((found for found in obstacles if found), True)
        verdict = self._verdicts[cut, trust_unknown]
        if isinstance(verdict, Handle):
            self.obstacle = verdict
        return verdict is True

    def _obstacle(self, cut: Handle, trust_unknown: bool) -> Handle | None:
        record, memory = self.record, cut.tensor.storage.memory
        sides: dict[Handle, bool] = {cut: True}

        def is_below(handle: Handle) -> bool:
            trail: list[Handle] = []
            step: Handle | None = handle
            while step and step not in sides and step.time > cut.time:
                trail.append(step)
                step = step.parent
            side = bool(step and sides.get(step))
            sides.update(dict.fromkeys(trail, side))
            return side

        if not cut.run.grad and cut.tensor.node:
            # A copy made under no_grad has lost its graph.
            for later in record.handles:
                if later.tensor is cut.tensor and later.run.grad and is_below(later):
                    return later
            if any(is_below(kept) for kept in memory.escapes):
                return cut
        for use in memory.identity_uses:
            if is_below(use) and (cut.tensor.is_leaf or use.tensor.node is None):
                return use
        for kept in memory.retained:
            later_writes = (w for w in kept.tensor.storage.writes if w.time > max(kept.time, cut.time))
            if any(is_below(write.handle) != is_below(kept) for write in later_writes):
                return kept
        reads: dict[bool, list[tuple[Handle, int, int]]] = {True: [], False: []}
        for read in memory.reads:
            if read[1] > cut.time:
                reads[is_below(read[0])].append(read)
        for write in memory.writes:
            if write.time < cut.time:
                continue
            side, written = is_below(write.handle), write.handle
            unseen = [
                (h, write.time + 1, h.path)
                for h in memory.escapes
                if h.tensor.storage is written.tensor.storage
            ]
            for reader, time, path in reads[not side] + [
                read for read in unseen if is_below(read[0]) != side
            ]:
                if (
                    time > write.time
                    and _overlap(reader, written)
                    and record.possible(cut.path | write.path | path)
                ):
                    # A second call is only the driver's idea, so it does not count as a read in sight.
                    unseen_read = trust_unknown or (
                        record.is_open and reader.run.stack()[0] is not write.run.stack()[0]
                    )
                    if not (unseen_read and _is_behind_unknown(written, reader)):
                        return reader
        return None


def _overlap(one: Handle, other: Handle) -> bool:
    if one.piece and other.piece and one.piece[0] is other.piece[0]:
        return one.piece[1] == other.piece[1] or min(one.piece[1], other.piece[1]) < 0
    return True


def _is_behind_unknown(written: Handle, reader: Handle) -> bool:
    storages = {handle.tensor.storage for handle in reader.lineage()}
    between = [handle for handle in written.lineage() if handle.tensor.storage not in storages]
    mine = {handle.tensor.storage for handle in written.lineage()}
    between += [handle for handle in reader.lineage() if handle.tensor.storage not in mine]
    return any(handle.tensor.from_network for handle in between)


def cut_at(at: CutKind, source: Source, node: ast.AST) -> Cut:
    return Cut(at, source.path, source.span(node))


def flag_is_only_a_flag(record: Record, flag: Const) -> bool:
    """The literal must not also choose a branch."""
    return not any(other.tested for other, _ in [(flag, None), *record.flags] if other.origin == flag.origin)


def joined(first: Span, last: Span) -> Span:
    return Span(first.line, first.column, last.end_line, last.end_column)
