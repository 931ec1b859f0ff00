"""Turns the record of one run into findings, each with its repairs."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from . import wording
from .findings import Finding, Place, Related, Severity
from .record.faults import Fault, freed_nodes, in_forward, is_forbidden, spoiled_saves
from .record.graph import Write
from .record.passes import Passes
from .record.record import Record
from .source import root_of

RULE_OF_KIND = {
    "augmented": "augmented-assignment",
    "indexed": "indexed-write",
    "method": "inplace-method",
    "function": "inplace-method",
    "flag": "inplace-flag",
    "weights": "buffer-write",
    "lookup": "buffer-write",
}


class Diagnosis:
    def __init__(self, record: Record, notes: bool) -> None:
        self.record = record
        self.passes = Passes(record)
        self.note_places: set[Place] = set()
        spoiled = spoiled_saves(self.passes)
        self.findings = list(
            self._tensor_findings([fault for fault in spoiled if not fault.hits_weights], notes)
        )
        stale, freed = [fault for fault in spoiled if fault.hits_weights], freed_nodes(self.passes)
        if not record.trains:
            stale, freed = (
                [],
                [],
            )  # Those are for the entries that train, which keep the record to explain them.
        if stale or freed or record.discards or any(backward.retains for backward in self.passes.real):
            from .repairs.stale_graphs import graph_findings

            self.findings += graph_findings(self.passes, stale, freed)
        self.note_places |= {finding.place for finding in self.findings if finding.severity == "note"}

    def _tensor_findings(self, faults: list[Fault], notes: bool) -> Iterator[Finding]:
        by_write: dict[Write, list[Fault]] = {}
        for fault in faults:
            by_write.setdefault(fault.write, []).append(fault)
        groups: dict[ast.AST, list[Write]] = {}
        for write in self.record.writes:
            if write in by_write or write.kind not in ("weights", "lookup"):
                origin = write.flag.origin if write.flag else None
                groups.setdefault(origin[1] if origin else write.site, []).append(write)
        planner = None
        for writes in groups.values():
            own = [fault for write in writes for fault in by_write.get(write, ())]
            forbidden = [write for write in writes if is_forbidden(write)]
            if not own and not forbidden:
                if not any(map(_is_in_graph, writes)):
                    continue
                self.note_places.add(_place(writes[0]))
                if not notes:
                    continue
            from .repairs.tensor_writes import Planner

            planner = planner or Planner(self.record)
            repairs, advice = planner.plan(writes, own, forbidden)
            own.sort(key=lambda fault: not fault.certain)
            write = forbidden[0] if forbidden else own[0].write if own else writes[0]
            rule = self._rule(write, own, planner.is_mask(write))
            severity: Severity = (
                "error" if forbidden or (own and own[0].certain) else "warning" if own else "note"
            )
            story, related = self._story(write, own[0] if own and not forbidden else None)
            keys = frozenset({_key(write)} if severity != "note" else {"note " + _key(write)})
            yield Finding(_place(write), rule, severity, story, related, repairs, advice, keys)

    def _rule(self, write: Write, faults: list[Fault], is_mask: bool) -> str:
        if is_forbidden(write) and write.on_leaf:
            return "leaf-write"
        if (
            faults
            and write.kind != "flag"
            and faults[0].save.handle.tensor.node is None
            and not write.target_grad
        ):
            return "buffer-write"
        return "masked-write" if is_mask else RULE_OF_KIND[write.kind]

    def _story(self, write: Write, fault: Fault | None) -> tuple[str, tuple[Related, ...]]:
        written = wording.related("written", write.run, write.site)
        if fault:
            story = wording.spoiled_tensor(
                self.record, fault.node, fault.save, write, fault.backward, _place(write)
            )
            related = [wording.related("saved", fault.node.run, fault.node.site), written]
            if fault.backward.real:
                related.append(wording.related("backward", fault.backward.run, fault.backward.site))
            return story, tuple(related)
        actor = wording.quote(write.run, write.run.node if write.kind == "indexed" else write.site)
        if not is_forbidden(write):
            return (
                f"{actor} writes in place to a tensor in a graph; no backward in sight needs the old value.",
                (),
            )
        target = (
            "a leaf tensor that requires grad" if write.on_leaf else "an output of split, chunk or unbind"
        )
        return f"{actor} writes in place to {target}, which autograd refuses.", (written,)


def _is_in_graph(write: Write) -> bool:
    node = write.handle.tensor.node
    if not (write.recorded and node and write.handle.tensor.array_like):
        return False
    if write.handle.tensor.is_clone:
        return False  # That is the repair, and is no more worth a note than any out-of-place op.
    return node.needs_grad or node.weighted or in_forward(write.run) or write.handle.tensor.from_network


def _place(write: Write) -> Place:
    if write.flag and write.flag.origin:
        source, literal = write.flag.origin
        return source.place(literal)
    return wording.place(write.run, write.site)


def _key(write: Write) -> str:
    if write.flag and write.flag.origin:
        source, literal = write.flag.origin
        return f"{source.path} flag {getattr(source.scope_of(literal), 'name', '')}"
    target = write.site.target if isinstance(write.site, ast.AugAssign) else write.site
    root = root_of(target) if isinstance(target, ast.expr) else write.run.node
    name = write.run.frame.source.fingerprint(wording.located(write.run, root))
    return f"{wording.scope_name(write.run)} {write.kind} {name}"
