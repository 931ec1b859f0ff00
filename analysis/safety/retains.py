"""When `retain_graph=True` may be dropped, and when it may be added."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass

from .. import conventions
from ..project.source import dotted, walk
from ..record.faults import Freed, Shared
from ..record.graph import Backward, Edge, Node
from ..record.history import between, is_compound
from ..record.passes import reach
from ..record.stale_case import StaleCase
from ..record.study import Study
from .obligations import Objection, Obligation
from .skipped_code import skipped_step

SETS_DATA = re.compile(r"\.data *=(?!=)")


def may_be_needed_later(study: Study, backward: Backward) -> bool:
    record, passes = study.record, study.passes
    if record.spent or not backward.roots or any(root.node.op == "input" for root in backward.roots):
        return True
    for node in passes.nodes(backward):
        # An argument that torch's own ops take may bring a graph that the caller goes on using.
        # Any other, such as the caller's list, may hold a graph that was handed out of sight.
        given = [e.handle.tensor for e in node.edges if e.node.op == "input" and e.handle]
        if not node.unseen and any(tensor.array_like or study.once(_out_of_sight) for tensor in given):
            return True
        later = (other for other in passes.runners[node] if other.time > backward.time)
        if node.edges and any(record.possible(other.condition | backward.condition) for other in later):
            return True
    return study.once(_skips_a_backward) or not study.once(_out_of_sight).isdisjoint(passes.nodes(backward))


def _skips_a_backward(study: Study) -> bool:
    skipped = {statement for gap in study.record.gaps for statement in gap.block}
    nodes = (node for statement in skipped for node in walk(statement))
    return any(isinstance(node, ast.Attribute) and node.attr in ("backward", "grad") for node in nodes)


def _out_of_sight(study: Study) -> set[Node]:
    """The nodes that code out of sight could run."""
    kept = {
        reached.handle.tensor.node: None
        for reached in study.escapes.everything()
        if reached.kept and reached.gap.kind not in ("handler", "kept")
    }
    graphs = [reach(Edge(0, None, node) for node in kept if node and node.edges)]
    graphs += [study.passes.nodes(other) for other in study.record.backwards if not other.real]
    return {node for graph in graphs for node in graph if node.edges}


@dataclass(eq=False, repr=False)
class SharesGraph(Obligation):
    """Two backwards are seen to share nodes, and the later one runs into no step."""

    kind = "shared"
    case: StaleCase
    earlier: Collection[Backward]

    def objection(self) -> Objection | None:
        case, passes = self.case, self.case.passes
        if case.spoiled or case.earlier_rounds:
            return Objection("the retained graph would hold old weights", True)
        if gap := case.study.guessed_backward:
            return Objection(f"{case.study.tell(gap)}, and may not run a backward at all")
        for step in (fault.step for fault in case.faults if isinstance(fault, Freed)):
            if step.named is not None and not any(step in passes.consumers(b) for b in self.earlier):
                return Objection(f"nothing shows which weights {case.study.code_at(step.run)} overwrites")
        for node in reach(Edge(0, None, stale) for stale in case.stale):
            if (gap := case.study.trust.call_of(node)) and case.study.trust.is_guess(node):
                return Objection(f"{case.study.tell(gap)}, and may use weights that have changed")
        if any(passes.consumers(b).keys() & passes.consumers(case.backward).keys() for b in self.earlier):
            return Objection(
                "with no `zero_grad()` between, the later step would also apply the earlier loss's gradient"
            )
        return None


@dataclass(eq=False, repr=False)
class KeepsCurrentGraph(Obligation):
    """Nothing between two backwards can change the weights that the part they share has saved."""

    kind = "shared"
    study: Study
    shared: Shared

    def objection(self) -> Objection | None:
        study, (earlier, later, nodes) = self.study, self.shared
        graph = reach(Edge(0, None, node) for node in nodes)
        leaves = [node.leaf for node in graph if node.leaf]
        # A write through `.data` moves no counter, so torch would go on with a wrong gradient.
        if any(between(leaf.storage.memory.writes, earlier.time, later.time) for leaf in leaves):
            return Objection(
                "the weights change in between, so the retained graph would hold old weights", True
            )
        statements = (
            r for r in study.record.runs if earlier.time < r.start < later.time and not is_compound(r.node)
        )
        if any(SETS_DATA.search(run.frame.source.code(run.node)) for run in statements):
            return Objection(
                "weights are replaced in between, so the retained graph would hold old weights", True
            )
        for gap in between(study.record.gaps, earlier.time, later.time):
            is_call = gap.kind in ("call", "library", "steered") and not study.trust.only_computes(gap)
            if is_call and any(leaf.exposed or leaf.owner for leaf in leaves):
                # An optimizer's own kind of step, such as SAM's `first_step`, is not left to the user's word.
                callee = dotted(gap.site.func) or "" if isinstance(gap.site, ast.Call) else ""
                is_step = conventions.is_optimizer(callee) and "step" in conventions.words(callee)
                return Objection(f"{study.tell(gap)}, and may update the weights in between", is_step)
        if skipped := skipped_step(study, set(leaves), earlier.time, later.time):
            return Objection(f"{study.tell(skipped)}, and may update the weights in between")
        return None
