"""Which nodes a backward runs, and whose gradient each optimizer steps on."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import cached_property

from . import paths
from .graph import Backward, Edge, Node, Step, Tensor
from .record import Record
from .weights import related_weights

# For each node that is reached, the conditions under which it is.
Reach = dict[Node, list[int]]
Severed = Callable[[Edge], bool]
MOST_CONDITIONS = 4


def reach(roots: Iterable[Edge], path: int = 0, severed: Severed | None = None) -> Reach:
    found: Reach = {}
    pending = [(edge, path) for edge in roots]
    while pending:
        edge, condition = pending.pop()
        condition |= edge.guard | edge.node.path
        if paths.clashes(condition) or (severed and severed(edge)):
            continue
        known = found.setdefault(edge.node, [])
        if len(known) < MOST_CONDITIONS and not any(condition & other == other for other in known):
            known.append(condition)
            pending += [(inner, condition) for inner in edge.node.edges]
    return found


def leading_to(nodes: Iterable[Node], targets: set[Node], severed: Severed | None = None) -> set[Node]:
    """The targets among the nodes, and those from which an edge or several lead to one."""
    found: set[Node] = set()
    for node in sorted(nodes, key=lambda node: node.time):
        if node in targets or any(e.node in found and not (severed and severed(e)) for e in node.edges):
            found.add(node)
    return found


def leaf_nodes(leaves: Iterable[Tensor]) -> set[Node]:
    return {related.node for leaf in leaves for related in related_weights(leaf) if related.node}


def executed(backward: Backward, severed: Severed | None = None) -> Reach:
    found = reach(backward.roots, backward.path, severed)
    if backward.inputs is None:
        return found
    wanted = {edge.node for edge in backward.inputs}
    wanted |= leaf_nodes(node.leaf for node in wanted if node.leaf)
    needed = leading_to(found, wanted, severed)
    # The gradient of an intermediate result is taken as it arrives; its own node does not run.
    return {
        n: c for n, c in found.items() if n in needed and (n.leaf or any(e.node in needed for e in n.edges))
    }


def fed_by_data(nodes: Iterable[Node]) -> set[Tensor]:
    """The leaves that these nodes use for more than a penalty that is added to the loss."""
    meetings = (
        edge
        for node in nodes
        for edge in node.edges
        if node.takes_data and not edge.node.takes_data and (edge.node.leaf or node.saves)
    )
    return {node.leaf for node in reach(meetings) if node.leaf}


class Passes:
    """The backwards of one run."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.real = [backward for backward in record.backwards if backward.real]
        self._executed: dict[Backward, Reach] = {}
        self._consumers: dict[Backward, dict[Step, list[Tensor]]] = {}

    def nodes(self, backward: Backward) -> Reach:
        if backward not in self._executed:
            self._executed[backward] = executed(backward)
        return self._executed[backward]

    @cached_property
    def runners(self) -> dict[Node, list[Backward]]:
        found: dict[Node, list[Backward]] = {}
        for backward in self.real:
            for node in self.nodes(backward):
                found.setdefault(node, []).append(backward)
        return found

    @cached_property
    def _steps_by_leaf(self) -> dict[Tensor, list[Step]]:
        found: dict[Tensor, list[Step]] = {}
        for step in self.record.steps:
            for leaf in step.leaves:
                found.setdefault(leaf, []).append(step)
        return found

    def is_stepped(self, leaf: Tensor) -> bool:
        return any(not step.clears for step in self._steps_by_leaf.get(leaf, ()))

    def consumers(self, backward: Backward) -> dict[Step, list[Tensor]]:
        """The steps that use what this backward leaves in `.grad`, each with the leaves concerned."""
        if backward not in self._consumers:
            found = self._consumers[backward] = {}
            for node in self.nodes(backward) if backward.accumulates else ():
                if node.leaf:
                    for step in self._steps_before_clear(backward, node.leaf):
                        found.setdefault(step, []).append(node.leaf)
        return self._consumers[backward]

    def _steps_before_clear(self, backward: Backward, leaf: Tensor) -> list[Step]:
        steps: list[Step] = []
        clears: list[int] = []
        own = self._steps_by_leaf.get(leaf, [])
        for position in range(bisect_right(own, backward.time, key=lambda step: step.time), len(own)):
            step = own[position]
            both = step.path | backward.path
            if not self.record.possible(both):
                continue
            if step.clears:
                if paths.implies(backward.path, step.path):
                    break
                clears.append(step.path)
            elif not any(paths.implies(both, clear) for clear in clears):
                steps.append(step)
        return steps

    def learners(self, backward: Backward) -> set[Tensor]:
        """The leaves whose gradient from this backward matters: stepped on, read, or seen by callers."""
        found = {leaf for leaves in self.consumers(backward).values() for leaf in leaves}
        for node in self.nodes(backward):
            leaf = node.leaf
            if leaf and not self.is_stepped(leaf) and (self.is_trained(leaf) or not backward.accumulates):
                found.add(leaf)
        # With no optimizer in sight, any weights that are not just a copy may be the ones that learn.
        return found or {
            node.leaf for node in self.nodes(backward) if node.leaf and not node.leaf.storage.writes
        }

    def cut_off(self, backward: Backward, severed: Severed) -> set[Node]:
        """The nodes whose gradient from this backward would change without these edges."""
        nodes = self.nodes(backward)
        edges = (*backward.roots, *(edge for node in nodes for edge in node.edges))
        return reach(filter(severed, edges), backward.path).keys() & nodes

    def loses_gradient(self, backward: Backward, severed: Severed) -> bool:
        """Whether a term of a gradient that is used passes through these edges."""
        if not (cut := self.cut_off(backward, severed)):
            return False
        if not backward.real or not executed(backward, severed):
            return True
        return not self.learners(backward).isdisjoint(node.leaf for node in cut)

    def is_trained(self, leaf: Tensor) -> bool:
        """Stepped by an optimizer or by hand, as against refreshed by a copy."""
        return self.is_stepped(leaf) or bool(leaf.storage.memory.identity_uses) or leaf.exposed

    @cached_property
    def _fed(self) -> dict[Step, set[Tensor]]:
        found: dict[Step, set[Tensor]] = {}
        for backward in self.real:
            for step, leaves in self.consumers(backward).items():
                found.setdefault(step, set()).update(leaves)
        return found

    def has_no_gradient(self, step: Step, leaf: Tensor) -> bool:
        """An optimizer leaves alone the weights that have no gradient."""
        hidden = (
            leaf.owner
            or leaf.exposed
            or leaf.storage.memory.identity_uses
            or "keeps-zero-gradients" in self.record.traits
        )
        return not hidden and step in self._fed and leaf not in self._fed[step]

    def flows(self) -> set[tuple[str, str]]:
        """Which weights learn from which loss, in terms that outlast an edit."""
        numbers = {
            leaf: str(n) for n, leaf in enumerate(leaf for leaf in self.record.leaves if not leaf.owner)
        }
        return {
            (numbers.get(leaf, leaf.label), _loss_name(backward))
            for backward in self.real
            for leaf in self.learners(backward)
        }


def _loss_name(backward: Backward) -> str:
    runs = [run for run in backward.run.stack() if not hasattr(run.node, "body")][-2:]
    return " ".join(run.frame.source.fingerprint(run.node) for run in runs)
