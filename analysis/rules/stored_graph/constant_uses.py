"""Outputs that were kept with their graphs, though a later loss uses them only as numbers."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from ... import conventions
from ...record.graph import Edge, Handle, Node, Site, Storage
from ...record.history import signature
from ...record.passes import Severed, Through, leading_to, reach
from ...record.stale_case import StaleCase
from ...record.values import Seq
from ...safety.gradients import CutsOnlyStaleTerms
from ...safety.obligations import Proposal
from ...safety.settings import KeepsWorkingRuns, first_change
from ..graphs.detaches import detach_at, detach_claims, detachable, quoted, severed_at

LOG_PROBABILITIES = {"log_prob", "log_softmax", "LogSoftmax", "log", "exp", "cross_entropy", "nll_loss"}
PROBABILITIES = LOG_PROBABILITIES | {"softmax", "Softmax", "probs"}
REGRESSIONS = {
    "mse_loss",
    "smooth_l1_loss",
    "huber_loss",
    "l1_loss",
    "MSELoss",
    "SmoothL1Loss",
    "HuberLoss",
    "L1Loss",
}
DIVERGENCES = {"kl_div", "KLDivLoss", "kl_divergence"}
DISTANCES = {"Pow", "pow", "square", "abs", "norm"}
CLIPS = {"clamp", "clip"}
PRODUCTS = {"Mult", "mul", "Mult=", "dot"}
DIFFERENCES = {"Sub", "sub", "Sub="}
SUMS = DIFFERENCES | {"Add", "Add=", "add", "add_", "either"}
KEEPS_VALUES = {
    "stack",
    "cat",
    "clone",
    "either",
    "indexing",
    "reshape",
    "contiguous",
    "flatten",
    "float",
    "to",
}
JOINS = {"cat", "stack", "hstack", "concat"}
NEARBY = 5


class Uses:
    """The places where the old part of a graph meets a part that was computed with the current weights."""

    def __init__(self, case: StaleCase) -> None:
        self.case = case
        moment = case.updates[0].time
        current = {n for n in case.nodes if n.time > moment and any(edge.node.leaf for edge in n.edges)}
        self.fresh = leading_to(case.nodes, current - case.stale)
        self.meetings = [
            (user, edge)
            for user, edge in case.tainted_edges()
            if (user is None or user in self.fresh) and edge.node not in self.fresh
        ]
        self._heeds_names = False
        self._shown = [edge for user, edge in self.meetings if user and self._is_constant(user, edge)]
        self._heeds_names = True
        self.constant = [edge for user, edge in self.meetings if user and self._is_constant(user, edge)]
        self.others = [(user, edge) for user, edge in self.meetings if edge not in self.constant]

    @cached_property
    def _users(self) -> dict[Node, list[Node]]:
        found: dict[Node, list[Node]] = {}
        for node in self.case.nodes:
            for edge in node.edges:
                found.setdefault(edge.node, []).append(node)
        return found

    def _is_named(self, pattern: re.Pattern[str], names: str) -> bool:
        return self._heeds_names and bool(pattern.search(names))

    def _may_be_target(self, edge: Edge, other: list[Edge]) -> bool:
        """Of the two sides of a distance. A prediction is a network's output; a target is built from one."""
        if not self._heeds_names:
            return _is_built(edge.node) and not any(_is_built(side.node) for side in other)
        aims_at_fresh = any(self._is_named(conventions.TARGET_NAME, _names(side)) for side in other)
        return not aims_at_fresh or self._is_named(conventions.TARGET_NAME, _names(edge))

    def _followed_by(self, node: Node, ops: set[str], depth: int = 2) -> bool:
        users = self._users.get(node, [])
        squared = (
            any(u.op in PRODUCTS and sum(e.node is node for e in u.edges) == 2 for u in users)
            and "Pow" in ops
        )
        return squared or any(u.op in ops or (depth and self._followed_by(u, ops, depth - 1)) for u in users)

    def _made_by(self, edges: Iterable[Edge], ops: set[str], depth: int = NEARBY) -> bool:
        for edge in edges:
            if edge.node.op in ops or (
                edge.node.unseen
                and self._is_named(conventions.LOG_PROBABILITY_NAME, _names(edge) + edge.node.op)
            ):
                return True
            is_layer = any(inner.node.leaf for inner in edge.node.edges)
            if depth and not is_layer and self._made_by(self._fresh_side(edge.node), ops, depth - 1):
                return True
        return False

    def _fresh_side(self, node: Node) -> list[Edge]:
        return [edge for edge in node.edges if edge.node in self.fresh]

    def _is_constant(self, user: Node, edge: Edge) -> bool:
        other = self._fresh_side(user)
        if user.op not in JOINS | SUMS and self._is_older_twin(edge, other):
            return True
        if user.op in PRODUCTS:
            if not edge.node.takes_data:
                return False  # A factor made of weights alone is learned, and is no advantage.
            return self._made_by(other, LOG_PROBABILITIES) or any(self._is_ratio(e.node) for e in other)
        if user.op in ("Div", "div"):
            return edge.param in ("right", "other") and self._made_by(other, PROBABILITIES)
        if user.op in DIVERGENCES or (user.op == "log_prob" and edge.param == "value"):
            return True
        if user.op in REGRESSIONS:
            return edge.param == "target" or self._may_be_target(edge, other)
        if user.op in DIFFERENCES:
            is_ratio = self._followed_by(user, {"exp"}, 1) or all(
                _is_log_probability(side.node) for side in (edge, *other)
            )
            is_distance = self._followed_by(user, DISTANCES, 0) and self._may_be_target(edge, other)
            return is_ratio or is_distance or self._followed_by(user, CLIPS, 0)
        if user.op == "Add" and any(e.node.op in CLIPS for e in other):
            return True  # The old value that a new one is kept close to.
        return self._is_replayed_input(user, edge)

    def _is_older_twin(self, stale: Edge, fresh: list[Edge]) -> bool:
        """Both come from the same weights on the same input, so computing it again would compare equals."""
        return not first_layers(reach([stale])).isdisjoint(first_layers(reach(fresh).keys() & self.fresh))

    def _is_ratio(self, node: Node, depth: int = 2) -> bool:
        if node.op in ("Div", "div") and self._made_by(self._fresh_side(node), PROBABILITIES):
            return True
        return bool(depth) and any(self._is_ratio(edge.node, depth - 1) for edge in self._fresh_side(node))

    def _is_replayed_input(self, user: Node, edge: Edge) -> bool:
        """A stored action or observation that is fed to a network again."""
        case = self.case
        if not case.is_in_container or not (user.op in JOINS or any(inner.node.leaf for inner in user.edges)):
            return False
        lists = (store.holder for store in case.appended.values())
        if any(isinstance(holder, Seq) and (holder.bounded or holder.drawn_from) for holder in lists):
            return True
        return self._is_named(conventions.ACTION_NAME, _names(edge))

    def _severs_constants(self) -> Severed | None:
        """The same uses in every round."""
        handles: list[Handle] = []
        for edge in self.constant:
            site = self._nearest_site(edge)
            if site is None:
                return None
            handles += self.case.handles_at[site]
        return Through(handles)

    def is_only_stale(self, handle: Handle) -> bool:
        """A detach here would spare the fresh forward, which a shared helper may compute too."""
        values = detachable(self.case, handle.site)
        fresh = (value for value in values if value.tensor.node in self.fresh)
        return bool(values) and all(signature(value.run) == signature(handle.run) for value in fresh)

    def _nearest_site(self, edge: Edge) -> Site | None:
        """The operand as it is written, or failing that the outermost argument that it was passed as."""
        journey = list(edge.handle.journey()) if edge.handle else []
        usable = [handle for handle in journey if self.is_only_stale(handle)]
        exclusive = (
            handle
            for handle in usable
            if handle.site and len({signature(h.run) for h in self.case.handles_at[handle.site]}) == 1
        )
        found = next(exclusive, usable[0] if usable else None)
        if not any(handle.site for handle in journey) and len(edge.node.edges) == 1:
            return self._nearest_site(edge.node.edges[0])  # It is inside a distribution.
        return found.site if found else None

    def would_starve(self) -> bool:
        """The stale side is all that some network learns from, so it is no constant."""
        severed = self._severs_constants() if self.constant and not self.others else None
        return severed is not None and self.case.starves(severed)

    def detaches(self) -> Iterator[Proposal]:
        severed = self._severs_constants()
        if severed is None or not self.constant:
            return
        case = self.case
        found = self._at_source(severed) or {self._nearest_site(edge) for edge in self.constant}
        sites = sorted(filter(None, found), key=lambda site: case.handles_at[site][0].time)
        severed = severed_at(case, sites)
        summary = (
            f"detach {quoted(case, sites)}: the loss uses it as a fixed number, "
            "and trains through the fresh forward alone."
        )
        is_shown = all(edge in self._shown for edge in self.constant)
        guess = "" if is_shown else "only its name suggests that it is not meant to learn"
        changed = first_change(case, severed)
        owed = (
            CutsOnlyStaleTerms(case, severed, guess),
            KeepsWorkingRuns(case, changed, keeps_gradients=changed is None),
        )
        edits = tuple(detach_at(case, site) for site in sites)
        yield Proposal(summary, edits, (*detach_claims(case, sites), *owed), keeps_losses=False)

    def _at_source(self, at_uses: Severed) -> set[Site | None]:
        """Fewer detaches, where the tensors are kept, if that cuts just the same paths."""
        sites: set[Site | None] = set()
        for crossing in self.case.crossings:
            if crossing.edge.node not in self.case.executed_without(at_uses):
                journey = crossing.held.journey() if crossing.held else ()
                kept = (h.site for h in journey if detachable(self.case, h.site) and _is_kept_here(h))
                sites.add(next(kept, None))
        if None in sites or not sites:
            return set()
        at_source = Through(handle for site in sites if site for handle in self.case.handles_at[site])
        for backward in self.case.record.backwards:
            if _uses_of_weights(self.case.passes.without(backward, at_source)) != _uses_of_weights(
                self.case.passes.without(backward, at_uses)
            ):
                return set()
        return sites


def _is_built(node: Node) -> bool:
    """Whether it is a sum, such as `reward + gamma * value`."""
    if node.op in KEEPS_VALUES:
        return any(_is_built(edge.node) for edge in node.edges)
    return node.op in ("Add", "Add=", "add", "where") and not any(edge.node.leaf for edge in node.edges)


def _is_log_probability(node: Node) -> bool:
    if node.op in KEEPS_VALUES | {"gather", "sum"}:
        return any(_is_log_probability(edge.node) for edge in node.edges[:1])
    return node.op in ("log_prob", "log_softmax", "LogSoftmax", "log")


def first_layers(nodes: Iterable[Node]) -> set[tuple[Node, Storage]]:
    """Each weight that is applied to data, with that data."""
    return {
        (edge.node, save.handle.tensor.storage)
        for node in nodes
        for edge in node.edges
        for save in node.saves
        if edge.node.leaf and save.what == "input" and not save.handle.tensor.grad
    }


def _is_kept_here(handle: Handle) -> bool:
    statement = handle.run.node
    return not isinstance(statement, ast.Return) and not (
        isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Tuple)
    )


def _uses_of_weights(nodes: Iterable[Node]) -> set[Node]:
    return {node for node in nodes if any(edge.node.leaf for edge in node.edges)}


def _names(edge: Edge) -> str:
    sites = (handle.site for handle in (edge.handle.journey() if edge.handle else ()))
    return " ".join(site.id for site in sites if isinstance(site, ast.Name))
