"""A write to a leaf that requires grad: an update or initialisation, or else a step of the forward pass."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import islice, takewhile

from ...edits import Enclose, Span, joined
from ...findings import Advice
from ...project.source import Source
from ...project.torch_name import torch_name
from ...record import wording
from ...record.faults import is_refused_as
from ...record.graph import Write
from ...record.record import Record
from ...safety.leaf_writes import (
    WouldPileUp,
    is_differentiated,
    is_forward_step,
    may_be_meant_to_last,
    objection_to_dropping_graph,
    objection_to_no_grad,
)
from ...safety.obligations import Proposal
from ..registry import Plan, Rule, rewrites
from ..writes.planner import Planner
from ..writes.write_site import written_variable

UNCLEAR = "the write may be meant to update the leaf, or to be a step of the forward pass"


def under_no_grad(source: Source, statement: ast.AST, write: ast.AST, span: Span) -> Iterator[Proposal]:
    if named := torch_name(source, statement):
        enclose = Enclose(source.path, span, f"{named[0]}.no_grad()")
        owed = source.claim("no-forward", "write", write)
        yield Proposal("put the write under `with torch.no_grad():`.", (enclose, *named[1]), (owed,))


def _proposals(planner: Planner) -> Iterator[Proposal]:
    record, write, site = planner.record, planner.forbidden[0], planner.site
    if isinstance(site.statement, ast.Expr | ast.AugAssign) or site.is_whole_statement:
        span = _with_neighbours(record, write)
        for enclosed in under_no_grad(site.source, site.statement, write.site, span):
            objections = map(planner.evidence.objection, enclosed.claims)
            if not any(objection and objection.is_seen for objection in objections):
                yield enclosed
                return
    if not any(may_be_meant_to_last(record, refused) for refused in planner.forbidden):
        yield from rewrites(site)
        yield from planner.clone_on_the_way(write, "clone the leaf, and write to the clone.")
    elif is_forward_step(record, write) and isinstance(written_variable(write), ast.Name):
        # Only a local name is rebound, and the next call starts from the weights again.
        for proposal in islice(rewrites(site), 1):
            claims = (claim for claim in proposal.claims if claim.kind != "unread")
            yield proposal._replace(obligations=(WouldPileUp(record, planner.forbidden), *claims))


def _with_neighbours(record: Record, write: Write) -> Span:
    """The statement, and the writes to leaves that follow it at once."""
    source, statement = write.run.frame.source, write.run.node
    refused = (w for w in record.writes if is_refused_as(w, "leaf"))
    doubts = {w: objection_to_dropping_graph(record, w) for w in refused if not is_differentiated(w)}
    # A doubt that holds back this write may as well hold back its neighbours.
    is_doubted = objection_to_no_grad(record, write) is not None
    alike = {w.run.node for w, doubt in doubts.items() if not doubt or (is_doubted and not doubt.is_seen)}
    following = takewhile(lambda node: node in alike and not hasattr(node, "body"), source.after(statement))
    return joined(source.span(statement), source.span([statement, *following][-1]))


def _plan(planner: Planner) -> Plan:
    """Where the write is no update, the gate's own reason is the better advice."""
    is_unclear = any(may_be_meant_to_last(planner.record, write) for write in planner.forbidden)
    plainest = next(rewrites(planner.site), None)
    otherwise = plainest.summary if plainest else "write to a `.clone()`, and go on with that copy."
    remedy = (
        f"if {wording.writer(planner.forbidden[0])} is to change the tensor for good, put it under "
        f"`with torch.no_grad():`. If it is for this forward pass only, {otherwise}"
    )
    return _proposals(planner), Advice(UNCLEAR, remedy) if is_unclear else None


RULE = Rule("leaf-write", 10, lambda write, faults: is_refused_as(write, "leaf"), plan=_plan)
