"""Puts the proposals for one statement that writes to a tensor in order, best first."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ...edits import Insert
from ...record import wording
from ...record.faults import Fault, is_forbidden
from ...record.graph import Handle, Write
from ...record.study import Study
from ...safety import gate
from ...safety.obligations import Evidence, Proposal
from ..rule_parts import rewrites
from ..saved_copies import copying_saves
from .describing import describe, written_variable
from .write_site import clone_expression, parting, together


class Planner:
    def __init__(self, study: Study, evidence: Evidence, writes: list[Write], faults: list[Fault]) -> None:
        """`writes` are all executions of the statement."""
        self.study, self.record, self.evidence = study, study.record, evidence
        self.writes, self.faults = writes, faults
        self.forbidden = list(filter(is_forbidden, writes))
        self.site = describe(self.record, writes, [*(fault.write for fault in faults), *self.forbidden])

    def proposals(self) -> Iterator[Proposal]:
        borrowed = [write for write in self.writes if write.is_borrowed]
        if borrowed and not (self.faults or self.forbidden):
            return
        # State on an object is best left where it is.
        on_object = any(isinstance(written_variable(write), ast.Attribute) for write in borrowed)
        for group in (self._at_the_saves, self._at_the_write)[:: 1 if on_object else -1]:
            yield from group()
        if self.faults and not self.forbidden and all(fault.save.certain for fault in self.faults):
            yield from copying_saves(self.record, self.faults)

    def _at_the_write(self) -> Iterator[Proposal]:
        site = self.site
        is_weights = site.kind in ("weights", "lookup") or any(
            w.handle.tensor.is_parameter for w in self.writes
        )
        if site.kind == "flag" or not is_weights:
            yield from rewrites(site)

    def _at_the_saves(self) -> Iterator[Proposal]:
        """A clone between each save and the write; every alias that the write must reach is kept."""
        routes = [_route(fault.save.handle, fault.write) for fault in self.faults]
        routes += [[handle for handle in _route(None, write) if handle.piece] for write in self.forbidden]
        clones = [self._first_clone(route) for route in routes]
        if clones and all(clones):
            chosen = dict(filter(None, clones))
            names = " and ".join(dict.fromkeys(wording.quote(handle.run, handle.site) for handle in chosen))
            yield together(chosen.values(), f"clone {names}, so that the write misses what was saved.")

    def clone_on_the_way(self, write: Write, summary: str) -> Iterator[Proposal]:
        if found := self._first_clone(_route(None, write)[::-1]):
            yield found[1]._replace(summary=summary)

    def _first_clone(self, route: list[Handle]) -> tuple[Handle, Proposal] | None:
        """The first that the gate would pass, or failing that the first that it would not refuse."""
        doubted = None
        for handle in route:
            for clone, is_safe in self._judged_clone(handle):
                if is_safe:
                    return handle, clone
                doubted = doubted or (handle, clone)
        return doubted

    def _judged_clone(self, handle: Handle) -> list[tuple[Proposal, bool]]:
        """Empty where the gate refuses it. The executions and the writes that meet at a place share this."""
        key = "clone", handle.site, handle.run.node
        if key not in self.study.memo:
            clone = self._clone_at(handle)
            repairs = gate.judge([clone], self.evidence).repairs if clone else ()
            self.study.memo[key] = [(clone, repair.safe) for repair in repairs]
        judged: list[tuple[Proposal, bool]] = self.study.memo[key]
        return judged

    def _clone_at(self, handle: Handle) -> Proposal | None:
        site, source, statement = handle.site, handle.run.frame.source, handle.run.node
        if site is None or isinstance(site, ast.Starred) or source.path not in self.record.project.texts:
            return None
        if isinstance(site, ast.arg):
            if not isinstance(statement, ast.FunctionDef):
                return None
            first = statement.body[bool(ast.get_docstring(statement)) and len(statement.body) > 1]
            edit = Insert(source.path, source.span(first), (f"{site.arg} = {site.arg}.clone()",))
        elif isinstance(getattr(site, "ctx", None), ast.Store):
            in_comprehension = any(isinstance(outer, ast.comprehension) for outer in source.ancestors(site))
            if not (isinstance(site, ast.Name) and isinstance(statement, ast.Assign)) or in_comprehension:
                return None
            edit = Insert(
                source.path, source.span(statement), (f"{site.id} = {site.id}.clone()",), after=True
            )
        else:
            return clone_expression(source, site)
        return Proposal("", (edit,), parting(source, "expression", site))


def _route(saved: Handle | None, write: Write) -> list[Handle]:
    """The handles between a save and a write, nearest the save first."""
    up: list[Handle] = []
    down: list[Handle] = []
    written: Handle | None = write.handle
    # A parent is older than its child, so the later of the two steps back until they meet.
    while saved or written:
        if saved and (not written or saved.time > written.time):
            up.append(saved)
            saved = saved.parent
        elif written:
            shares_version = written.tensor.storage is write.handle.tensor.storage
            if shares_version and written is saved:
                break
            down += [written] * shares_version
            written = written.parent
    # A clone of the write's own target would throw the write away.
    return up + [handle for handle in down[::-1] if handle.run is not write.run or write.kind == "flag"]
