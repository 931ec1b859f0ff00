"""Outputs that were kept with their graphs, though a later loss uses them only as numbers."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from ... import conventions
from ...findings import Convention
from ...record import op_kinds as ops
from ...record.graph import Edge, Handle, Node, Site
from ...record.history import signature
from ...record.passes import Severed, leading_to
from ...record.stale_case import StaleCase
from ...safety.conventions import CONVENTIONS, FixedValues, NotMeant
from ...safety.gradients import CutsOnlyStaleTerms
from ...safety.obligations import Proposal
from ...safety.settings import KeepsWorkingRuns, first_change
from ..graphs.detaches import detach_at, detach_claims, detachable, quoted, severed_at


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
        met = [(user, edge) for user, edge in self.meetings if user]
        self.fixed = FixedValues(case, self.fresh, met)
        operands = [(user, edge) for user, edge in met if self._is_operand(user)]
        self.conventions = {
            edge: named for user, edge in operands if (named := self.fixed.convention(user, edge))
        }
        # With those that only look like constants, for which neither a detach nor a new forward is safe.
        self.constant = [
            edge for user, edge in operands if edge in self.conventions or self._may_be_constant(user, edge)
        ]
        if self.constant and not self.others and self._would_starve(self.constant):
            # An old probability beside them stays fixed, or every ratio would become 1.
            rest = [edge for edge in self.constant if not self._would_starve([edge])]
            self.constant = [] if self._would_starve(rest) else rest

    @property
    def others(self) -> list[tuple[Node | None, Edge]]:
        return [(user, edge) for user, edge in self.meetings if edge not in self.constant]

    def _is_operand(self, user: Node) -> bool:
        """As against a term that is added to the loss, or an item that is trained on beside fresh ones."""
        if user.op in ops.ADDITIONS | {"either"}:  # A new value may be kept close to an old one.
            return any(edge.node.op in ops.CLIPS and edge.node in self.fresh for edge in user.edges)
        return not (user.op in ops.DIFFERENCES | ops.JOINS and self.fixed.is_term(user))

    def _may_be_constant(self, user: Node, edge: Edge) -> bool:
        fixed = self.fixed
        if not edge.node.takes_data and user.op in ops.PRODUCTS:
            return False  # A factor made of weights alone is learned.
        if user.op not in ops.JOINS and all(other.param == edge.param for other in user.edges):
            return False  # The fresh tensor is only another item that this operand may be.
        if user.op == "log_prob" and edge.param == "value":
            return True
        if user.op not in ops.JOINS | ops.ADDITIONS and fixed.is_older_twin(user, edge):
            return True
        if (
            fixed.weighs_policy(user)
            or fixed.divides_probabilities(user, edge)
            or fixed.is_own_label(user, edge)
            or fixed.is_older_weights(user, edge)
        ):
            return True
        names = conventions.words(_names(edge))
        is_named = conventions.TARGET_NAME.search(" ".join(names)) or conventions.UNTRAINED_WORDS & set(names)
        if fixed.compares(user) or user.op in ops.DIVERGENCES:
            return bool(is_named) or fixed.adds_data(edge.node) or self.case.is_in_container
        if user.op in ops.DIFFERENCES | ops.QUOTIENTS | ops.PRODUCTS:
            return bool(is_named)
        return self.case.is_in_container and bool(conventions.ACTION_NAME.search(" ".join(names)))

    def _severs(self, edges: list[Edge]) -> Severed | None:
        """The same uses in every round."""
        sites = [self._nearest_site(edge) for edge in edges]
        return None if None in sites else severed_at(self.case, filter(None, sites))

    def is_only_stale(self, handle: Handle) -> bool:
        """A detach here would spare the fresh forward, which a shared helper may compute too."""
        values = detachable(self.case, handle.site)
        fresh = (value for value in values if value.tensor.node in self.fresh)
        return bool(values) and all(signature(value.run) == signature(handle.run) for value in fresh)

    def _nearest_site(self, edge: Edge) -> Site | None:
        """The operand as it is written, or failing that the outermost argument that it was passed as."""
        handles = list(edge.back_to_op())
        usable = [handle for handle in handles if self.is_only_stale(handle)]
        exclusive = (
            handle
            for handle in usable
            if handle.site and len({signature(h.run) for h in self.case.handles_at[handle.site]}) == 1
        )
        found = next(exclusive, usable[0] if usable else None)
        if not any(handle.site for handle in handles) and len(edge.node.edges) == 1:
            return self._nearest_site(edge.node.edges[0])  # It is inside a distribution.
        return found.site if found else None

    def _would_starve(self, edges: list[Edge]) -> bool:
        """These operands are all that some network learns from, so they are no constants."""
        severed = self._severs(edges)
        return severed is not None and self.case.starves(severed)

    def detaches(self, constant: list[Edge]) -> Iterator[Proposal]:
        severed = self._severs(constant)
        if severed is None or not constant:
            return
        case = self.case
        found = self._at_source(severed) or {self._nearest_site(edge) for edge in constant}
        sites = sorted(filter(None, found), key=lambda site: case.handles_at[site][0].time)
        severed = severed_at(case, sites)
        named = self.named(constant)
        role = ", and for ".join(CONVENTIONS[one] for one in named)
        taken = "them as constants" if sites[1:] else "it as a constant"
        summary = f"detach {quoted(case, sites)}, so that the loss takes {taken}."
        summary += f" That is usual for {role}." if role else ""
        changed = first_change(case, severed)
        owed = (
            *([NotMeant(named)] if changed else []),
            CutsOnlyStaleTerms(case, severed),
            KeepsWorkingRuns(case, changed, keeps_gradients=changed is None),
        )
        edits = tuple(detach_at(case, site) for site in sites)
        yield Proposal(summary, edits, (*detach_claims(case, sites), *owed), keeps_losses=changed is None)

    def named(self, constant: list[Edge]) -> list[Convention]:
        """None, unless each of these has one."""
        found = [self.conventions[edge] for edge in constant if edge in self.conventions]
        return list(dict.fromkeys(found)) if len(found) == len(constant) else []

    def _at_source(self, at_uses: Severed) -> set[Site | None]:
        """Fewer detaches, where the tensors are kept, if that cuts just the same paths."""
        sites: set[Site | None] = set()
        for crossing in self.case.crossings:
            if crossing.edge.node not in self.case.executed_without(at_uses):
                handles = crossing.held.back_to_op() if crossing.held else ()
                kept = (h.site for h in handles if detachable(self.case, h.site) and _is_kept_here(h))
                sites.add(next(kept, None))
        if None in sites or not sites:
            return set()
        at_source, without = severed_at(self.case, filter(None, sites)), self.case.passes.without
        for backward in self.case.record.backwards:
            if _uses_of_weights(without(backward, at_source)) != _uses_of_weights(without(backward, at_uses)):
                return set()
        return sites


def _is_kept_here(handle: Handle) -> bool:
    statement = handle.run.node
    return not isinstance(statement, ast.Return) and not (
        isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Tuple)
    )


def _uses_of_weights(nodes: Iterable[Node]) -> set[Node]:
    return {node for node in nodes if any(edge.node.leaf for edge in node.edges)}


def _names(edge: Edge) -> str:
    sites = (handle.site for handle in edge.back_to_op())
    return " ".join(site.id for site in sites if isinstance(site, ast.Name))
