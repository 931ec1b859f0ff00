"""Puts the proposals for one statement that writes to a tensor in order, best first."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain

from ... import limits, messages
from ...edits import CloneBeforeWrite
from ...record.faults import Fault, is_forbidden
from ...record.graph import Handle, Node, Write
from ...record.study import Study
from ...safety import gate
from ...safety.obligations import Evidence, Objection, Proposal
from .clones import ClonePoint, clone_at, clone_points, clone_points_below_view, comment_on
from .saved_copies import copying_saves
from .write_site import WriteSite, combined, describe, written_variable

# Other forms of a writing statement.
Rewrites = Callable[[WriteSite], Iterable[Proposal]]


def _writers(study: Study) -> dict[Node, dict[ast.AST, int]]:
    """Numbers the writes that spoil the saves of each node from one, in the order in which they first run."""
    found: dict[Node, dict[ast.AST, int]] = {}
    for fault in sorted(study.spoiled, key=lambda fault: fault.write.time):
        own = found.setdefault(fault.node, {})
        own.setdefault(fault.write.site, len(own) + 1)
    return found


class Planner:
    def __init__(
        self, study: Study, evidence: Evidence, writes: list[Write], faults: list[Fault], rewrites: Rewrites
    ) -> None:
        """`writes` are all executions of the statement."""
        self.study, self.record, self.evidence = study, study.record, evidence
        self.writes, self.faults, self.rewrites = writes, faults, rewrites
        self.forbidden = list(filter(is_forbidden, writes))
        self.forbidden.sort(key=lambda write: not (write.refusal and write.refusal.certain))
        # One clone may serve many writes to a save. If not, the later ones wait for the next analysis.
        writers, is_many = study.once(_writers), limits.PLANNED_WRITES.is_exceeded
        self.is_one_of_many = any(is_many(len(writers[fault.node])) for fault in faults)
        self.waits = bool(faults) and all(is_many(writers[f.node][f.write.site]) for f in faults)

    @cached_property
    def site(self) -> WriteSite:
        return describe(self.record, self.writes, [*(fault.write for fault in self.faults), *self.forbidden])

    def proposals(self) -> Iterator[Proposal]:
        borrowed = [write for write in self.writes if write.is_borrowed]
        if borrowed and not (self.faults or self.forbidden):
            return
        # State on an object is better left where it is than cloned, but an out-of-place op needs no clone.
        on_object = any(isinstance(written_variable(write), ast.Attribute) for write in borrowed)
        later = []
        for proposal in self._at_the_write():
            if self.is_one_of_many or (on_object and isinstance(proposal.edits[0], CloneBeforeWrite)):
                later.append(proposal)
            else:
                yield proposal
        yield from chain(self._at_the_saves(), later)
        if self.faults and not self.forbidden and all(fault.save.certain for fault in self.faults):
            yield from copying_saves(self.record, self.faults)

    def plainest(self) -> tuple[Proposal, Objection | None] | None:
        """What an owner would try first, and the reader that speaks against it."""
        proposal = next(self._at_the_write(), None)
        if proposal is None:
            return None
        unread = (self.evidence.objection(claim) for claim in proposal.claims if claim.kind == "unread")
        return proposal, next(filter(None, unread), None)

    def _at_the_write(self) -> Iterator[Proposal]:
        kind, tensors = self.site.kind, (write.handle.tensor for write in self.writes)
        is_weights = kind in ("weights", "lookup") or any(tensor.is_parameter for tensor in tensors)
        if kind == "flag" or not is_weights:
            yield from self.rewrites(self.site)

    def _at_the_saves(self) -> Iterator[Proposal]:
        """A clone between each save and the write; every alias that the write must reach is kept."""
        routes = [clone_points(fault.save.handle, fault.write) for fault in self.faults]
        routes += map(clone_points_below_view, self.forbidden)
        clones = [self._first_clone(own) for own in routes]
        if clones and all(clones):
            distinct = {clone: handle for handle, clone in filter(None, clones)}
            names = messages.listed(
                dict.fromkeys(self.study.code_at(one.run, one.site) for one in distinct.values())
            )
            aim = "leaves the saved tensor alone" if self.faults else "goes to a tensor of its own"
            together = combined(distinct, f"clone {names}, so that the write {aim}.")
            comments = (comment_on(handle, self.writes[0]) for handle in distinct.values())
            yield together._replace(edits=(*dict.fromkeys(filter(None, comments)), *together.edits))

    def clone_on_the_way(self, write: Write, summary: str) -> Iterator[Proposal]:
        if found := self._first_clone(clone_points_below_view(write)):
            yield found[1]._replace(summary=summary)

    def _first_clone(self, candidates: Iterable[ClonePoint]) -> tuple[Handle, Proposal] | None:
        """The first that the gate would pass, or failing that the first that it would not refuse."""
        doubted = None
        for point in candidates:
            for clone, is_safe in self._judged_clone(point):
                if is_safe:
                    return point.handle, clone
                doubted = doubted or (point.handle, clone)
        return doubted

    def _judged_clone(self, point: ClonePoint) -> list[tuple[Proposal, bool]]:
        """Empty where the gate refuses it. The executions and the writes that meet at a place share this."""
        run = point.handle.run
        key = "clone", point.handle.site, run.node, point.rebinds
        if key not in self.study.memo:
            clone = clone_at(point) if run.frame.source.path in self.record.project.texts else None
            repairs = gate.judge([clone], self.evidence).repairs if clone else ()
            self.study.memo[key] = [(clone, repair.safe) for repair in repairs]
        judged: list[tuple[Proposal, bool]] = self.study.memo[key]
        return judged
