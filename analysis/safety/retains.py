"""When `retain_graph=True` may be dropped, and when it may be added."""

from __future__ import annotations

import ast
from collections.abc import Collection
from dataclasses import dataclass

from ..record.graph import Backward, Edge
from ..record.passes import reach
from ..record.record import Record
from ..record.stale_case import StaleCase
from ..record.study import Study
from .obligations import Objection, Obligation


def objection_to_dropping(study: Study, backward: Backward) -> Objection | None:
    return Objection("a later backward may need the graph", True) if _may_be_needed(study, backward) else None


def _may_be_needed(study: Study, backward: Backward) -> bool:
    record, passes = study.record, study.passes
    if record.spent or not backward.roots or any(root.node.op == "input" for root in backward.roots):
        return True
    for node in passes.nodes(backward):
        # An argument that torch's own ops take may bring a graph that the caller goes on using.
        if not node.unseen and any(
            e.node.op == "input" and e.handle and e.handle.tensor.array_like for e in node.edges
        ):
            return True
        if node.edges:
            later = (other for other in passes.runners[node] if other.time > backward.time)
            if any(record.possible(other.path | backward.path) for other in later):
                return True
            if any(not other.real and node in passes.nodes(other) for other in record.backwards):
                return True
    if _mentions_backward(record):
        return True
    kept = (
        reached.handle.tensor.node
        for reached in study.exposure.everything()
        if reached.kept and reached.gap.kind != "handler"
    )
    unseen_graphs = reach(Edge(0, None, node) for node in kept if node and node.edges)
    return any(node.edges for node in unseen_graphs.keys() & passes.nodes(backward))


def _mentions_backward(record: Record) -> bool:
    """In code that was not followed."""
    skipped = {statement for gap in record.gaps for statement in gap.block}
    nodes = (node for statement in skipped for node in ast.walk(statement))
    return any(isinstance(node, ast.Attribute) and node.attr in ("backward", "grad") for node in nodes)


@dataclass(frozen=True)
class SharesGraph(Obligation):
    """Two backwards are seen to share nodes, and the later one runs into no step."""

    kind = "shared"
    case: StaleCase
    earlier: Collection[Backward]

    def objection(self) -> Objection | None:
        case, passes = self.case, self.case.passes
        if case.spoiled or case.earlier_rounds:
            return Objection("the kept graph would be stale", True)
        for node in reach(Edge(0, None, stale) for stale in case.stale):
            if (gap := case.study.trust.call_of(node)) and case.study.trust.is_guess(node):
                return Objection(f"{case.study.tell(gap)}, and may run weights that have been stepped")
        if any(passes.consumers(b).keys() & passes.consumers(case.backward).keys() for b in self.earlier):
            return Objection(
                "the later step then also takes the earlier loss's gradient, which nothing clears"
            )
        return None
