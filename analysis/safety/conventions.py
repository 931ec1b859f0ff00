"""The closed list of conventions by which a repair may drop terms of a gradient, and how each shows.

A state and a sum show in how a graph gets from one update to the next, which their rules follow. The others
show in how a loss uses an old value. Being the second operand of a loss is none of them.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from ..findings import Convention
from ..project.source import last_name
from ..record import op_kinds as ops
from ..record.graph import Edge, Handle, Node, Storage
from ..record.history import during, grouped
from ..record.passes import reach
from ..record.stale_case import StaleCase
from ..record.values import Const, Seq
from .obligations import Objection, Obligation

CONVENTIONS: dict[Convention, str] = {
    "state": "a recurrent state",
    "ratio": "the old side of an importance ratio and an advantage",
    "target": "a target of the form `reward + discount * value`",
    "sum": "a sum or a list that is never reset",
    "stored": "an output that a replay buffer or a rollout stores as data",
    "constants": "a parameter that is set from constants",
}
# These values are fixed from the first update on. The other conventions drop only what is stale.
CUTS_FRESH_TERMS: set[Convention] = {"ratio", "target", "stored"}

# What a value may go through and still be the same kind of quantity.
_CARRIES = ops.KEEPS_VALUES | {"gather", "sum", "mean", "index_select", "where", "index_put", "USub", "neg"}
_LINEAR = _CARRIES | ops.SUMS | ops.PRODUCTS | ops.QUOTIENTS | ops.CLIPS

# An op of the new part of a graph, and its edge into the old part.
Meeting = tuple[Node, Edge]


@dataclass(eq=False, repr=False)
class NotMeant(Obligation):
    """The terms that a repair drops are those that these conventions name."""

    kind = "convention"
    conventions: Collection[Convention]

    def objection(self) -> Objection | None:
        return (
            None
            if self.conventions
            else Objection("no gradient would flow through this value, and you may want it to")
        )


class FixedValues:
    """Which convention, if any, says that the old operand of each meeting is a fixed number."""

    def __init__(self, case: StaleCase, fresh: set[Node], meetings: Iterable[Meeting]) -> None:
        self._case, self._fresh, self._meetings = case, fresh, list(meetings)

    def convention(self, user: Node, edge: Edge) -> Convention | None:
        if self._is_old_side(user, edge) or self._is_advantage(user, edge):
            return "ratio"
        if self.compares(user) and self._is_bootstrapped(edge.node):
            return "target"
        return "stored" if self._is_stored_data(user, edge) else None

    def old_sides(self) -> list[Meeting]:
        return [(user, edge) for user, edge in self._meetings if self._is_old_side(user, edge)]

    def fixed_partner(self, user: Node, edge: Edge) -> Convention | None:
        """For the operand that stays as it was stored, in a term whose other operand is computed again."""
        if not self.compares(user):
            return None
        if self._is_bootstrapped(edge.node):
            return "target"
        is_sum = any(map(self.adds_data, _behind([edge], _LINEAR)))
        return "stored" if is_sum and not self._rollout.isdisjoint(reach([edge])) else None

    def compares(self, user: Node) -> bool:
        """Whether it measures how far its operands are apart."""
        if user.op not in ops.DIFFERENCES:
            return user.op in ops.REGRESSIONS
        return any(
            node.op in ops.DISTANCES | ops.CLIPS
            or (node.op in ops.PRODUCTS and len(node.edges) > len({edge.node for edge in node.edges}))
            for node in self._next_users(user, ops.KEEPS_VALUES | ops.PRODUCTS)
        )

    def weighs_policy(self, user: Node) -> bool:
        """Whether it multiplies a fresh log-probability, or a ratio."""
        return user.op in ops.PRODUCTS and any(
            node.op in ops.LOG_PROBABILITIES - {"exp"} or _is_like_ratio(node)
            for node in _behind(self.fresh_side(user), _CARRIES | ops.CLIPS | ops.PRODUCTS)
        )

    def divides_probabilities(self, user: Node, edge: Edge) -> bool:
        """Whether it looks like an importance ratio, though it may not be shown to be one."""
        if not self._share_weights(edge, self.fresh_side(user)):
            return False
        return _is_like_ratio(user) or (
            user.op in ops.DIFFERENCES
            and any(node.op == "exp" for node in self._next_users(user, _CARRIES | ops.CLIPS))
        )

    def is_term(self, node: Node) -> bool:
        """Whether it is only scaled, summed and added to on its way to the loss."""
        onward = list(self._next_users(node, _LINEAR))
        scaled = (one for one in onward if one.op in ops.PRODUCTS | ops.QUOTIENTS)
        is_linear = all(one.op in _LINEAR - ops.CLIPS for one in onward)
        return is_linear and all(len(one.edges) == 1 for one in scaled)

    def fresh_side(self, node: Node) -> list[Edge]:
        return [edge for edge in node.edges if edge.node in self._fresh]

    def is_older_twin(self, user: Node, edge: Edge) -> bool:
        """Both sides come from the same weights on the same input, so a new forward would compare equals."""
        behind = self._case.passes.behind
        fresh = behind(*self.fresh_side(user)).keys() & self._fresh
        return not first_layers(behind(edge)).isdisjoint(first_layers(fresh))

    def is_older_weights(self, user: Node, edge: Edge) -> bool:
        """Both sides of a distance are made of the same weights alone, as in a proximal term."""
        others = [one for one in user.edges if one.param != edge.param]
        if not (others and self.compares(user)) or any(one.node.takes_data for one in user.edges):
            return False
        old, fresh = ({node.leaf for node in self._case.passes.behind(*side)} for side in ([edge], others))
        return any(old & fresh)

    def is_own_label(self, user: Node, edge: Edge) -> bool:
        """A batch of targets, picked from what the same network gave for the whole data."""
        is_picked = edge.param == "target" and edge.node.op == "indexing"
        return is_picked and self._share_weights(edge, self.fresh_side(user))

    def adds_data(self, node: Node) -> bool:
        """Whether it is a sum like `reward + value`, whose first part is no constant and has no graph."""
        if node.op not in ops.ADDITIONS or len(node.edges) != 1 or not node.edges[0].node.takes_data:
            return False
        addend = self._other_operand(node)
        if addend is None or self._is_constant(node, addend):
            return False
        # `x + dt * f(x)` is a step of a simulation, or a residual block.
        inputs = {storage for _, storage in first_layers(reach(node.edges))}
        return not any(handle.tensor.storage in inputs for handle in self._values_of(node, addend))

    @cached_property
    def _users(self) -> dict[Node, list[Node]]:
        return grouped((edge.node, node) for node in self._case.nodes for edge in node.edges)

    def _next_users(self, node: Node, through: set[str]) -> Iterator[Node]:
        return _walk(self._users.get(node, ()), through, lambda one: self._users.get(one, ()))

    @cached_property
    def _ratios(self) -> dict[Node, Edge]:
        """Each `exp(new - old)` and `new / old` of one network's probabilities, with its old side."""
        found = {}
        for user, edge in self._meetings:
            new = self.fresh_side(user)
            if edge.param not in ("right", "other") or not self._share_weights(edge, new):
                continue
            if user.op in ops.QUOTIENTS and _is_one_of(new, ops.PROBABILITIES):
                found[user] = edge
            elif user.op in ops.DIFFERENCES:
                for ratio in self._next_users(user, _CARRIES | ops.CLIPS):
                    if ratio.op == "exp" and (
                        self._is_weighed(ratio) or _is_one_of(new, ops.LOG_PROBABILITIES)
                    ):
                        found[ratio] = edge
        return found

    def _share_weights(self, old: Edge, new: list[Edge]) -> bool:
        """Weights that learn only through the old side belong to another network."""
        passes = self._case.passes
        learners = passes.learners(self._case.backward)
        own, others = ({node.leaf for node in passes.behind(*edges)} & learners for edges in ([old], new))
        return not own or not own.isdisjoint(others)

    def _is_weighed(self, ratio: Node) -> bool:
        """It is clipped, or multiplied by something other than a constant."""
        for user in self._next_users(ratio, ops.KEEPS_VALUES | {"USub", "neg"}):
            factor = self._other_operand(user)
            if user.op in ops.CLIPS or (user.op in ops.PRODUCTS and not self._is_constant(user, factor)):
                return True
        return False

    def _is_old_side(self, user: Node, edge: Edge) -> bool:
        return edge in self._ratios.values()

    def _is_advantage(self, user: Node, edge: Edge) -> bool:
        """A factor of a ratio, or `returns - value` as a factor of a log-probability."""
        if not (self.weighs_policy(user) and edge.node.takes_data):
            return False
        for ratio in filter(_is_like_ratio, _behind(self.fresh_side(user), _LINEAR)):
            if ratio in self._ratios or _is_one_of(ratio.edges, ops.PROBABILITIES, _LINEAR):
                return True
        return any(node.op in ops.DIFFERENCES for node in _behind([edge], _LINEAR))

    def _is_bootstrapped(self, target: Node) -> bool:
        """Returns over several steps, and advantages with their values added, hold the same form."""
        return any(
            self.adds_data(node) and _is_one_of(node.edges, ops.PRODUCTS)
            for node in _behind([Edge(0, None, target)], _LINEAR)
        )

    def _is_stored_data(self, user: Node, edge: Edge) -> bool:
        case = self._case
        if case.stale.isdisjoint(reach([edge], severed=self._comes_from_buffer, within=case.tainted)):
            return True
        # A ratio shows a rollout. Its actions, values and returns are of one piece with its probabilities.
        if not self._ratios:
            return False
        if user.op == "log_prob" and edge.param == "value":
            return True
        is_compared = user.op in ops.DIVERGENCES | ops.REGRESSIONS | ops.SUMS
        return (is_compared or case.is_in_container) and (
            self.is_older_twin(user, edge) or not self._rollout.isdisjoint(reach([edge]))
        )

    def _comes_from_buffer(self, edge: Edge) -> bool:
        handles = edge.back_to_op()
        lists = (store.holder for handle in handles for store in self._case.history.stores_of(handle))
        return any(isinstance(one, Seq) and (one.bounded or one.drawn_from) for one in lists)

    @cached_property
    def _rollout(self) -> set[Node]:
        fixed = (e for user, e in self._meetings if self._is_old_side(user, e) or self._is_advantage(user, e))
        return {node for node in reach(fixed) if node.takes_data}

    def _other_operand(self, node: Node) -> ast.expr | None:
        """Of an operator with one graph, the side that has none."""
        site = node.site
        if len(node.edges) != 1 or not isinstance(site, ast.BinOp | ast.AugAssign):
            return None
        sides = (site.left, site.right) if isinstance(site, ast.BinOp) else (site.target, site.value)
        return sides[node.edges[0].param in ("left", "input")]

    def _values_of(self, node: Node, operand: ast.expr) -> list[Handle]:
        return [handle for handle in self._case.handles_at.get(operand, ()) if handle.run is node.run]

    def _is_constant(self, node: Node, operand: ast.expr | None) -> bool:
        if operand is None or self._values_of(node, operand):
            return False
        known = {
            load.key for load in during(self._case.record.loads, node.run) if isinstance(load.value, Const)
        }
        name = last_name(operand)
        return name in known or not any(isinstance(part, ast.Name) for part in ast.walk(operand))


def first_layers(nodes: Iterable[Node]) -> set[tuple[Node, Storage]]:
    """Each weight that is applied to data, with that data."""
    return {
        (edge.node, save.handle.tensor.storage)
        for node in nodes
        for edge in node.edges
        for save in node.saves
        if edge.node.leaf and save.what == "input" and not save.handle.tensor.grad
    }


def _is_like_ratio(node: Node) -> bool:
    if node.op in ops.QUOTIENTS:
        return _is_one_of([edge for edge in node.edges if edge.param in ("left", "input")], ops.PROBABILITIES)
    return node.op == "exp" and _is_one_of(node.edges, ops.DIFFERENCES, _CARRIES | ops.CLIPS)


def _is_one_of(edges: Iterable[Edge], wanted: set[str], through: set[str] = _CARRIES) -> bool:
    return any(node.op in wanted for node in _behind(edges, through))


def _behind(edges: Iterable[Edge], through: set[str]) -> Iterator[Node]:
    """The nodes at these edges, and those that they get their values from through such ops."""
    return _walk((edge.node for edge in edges), through, lambda node: [edge.node for edge in node.edges])


def _walk(
    start: Iterable[Node], through: set[str], onward: Callable[[Node], Iterable[Node]]
) -> Iterator[Node]:
    pending = list(dict.fromkeys(start))
    seen = set(pending)
    for node in pending:
        yield node
        further = [one for one in onward(node) if one not in seen] if node.op in through else []
        seen.update(further)
        pending += dict.fromkeys(further)
