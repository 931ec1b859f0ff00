"""What the trusted conventions add to the evidence of one run."""

from __future__ import annotations

from functools import cached_property

from .gaps import Gap
from .graph import Backward, Edge, Handle, Node, Tensor
from .passes import Passes, Reach, executed, leading_to, reach


class Trust:
    def __init__(self, passes: Passes) -> None:
        self.passes, self.record = passes, passes.record
        self._graphs: dict[Node, bool] = {}
        self._credible: dict[Backward, Reach] = {}

    @cached_property
    def _calls(self) -> dict[Node | Handle, Gap]:
        calls = (gap for gap in self.record.gaps if gap.kind in ("call", "library", "op"))
        return {key: gap for gap in calls for key in (gap.node, gap.result) if isinstance(key, Node | Handle)}

    def call_of(self, made: Node | Handle) -> Gap | None:
        """The call out of sight that has this node or this result."""
        return self._calls.get(made)

    def is_network(self, weights: Tensor | None) -> bool:
        """Whether these weights exist: they are in sight, or something steps or loads them."""
        return weights is not None and (not weights.owner or bool(weights.storage.writes))

    def is_guess(self, node: Node) -> bool:
        """It stands for an unknown callee that nothing shows to be a network or an op."""
        gap = self.call_of(node)
        return gap is not None and gap.kind != "op" and not self.is_network(gap.weights)

    def has_graph(self, node: Node) -> bool:
        if node not in self._graphs:
            self._graphs[node] = any(self.is_network(inner.leaf) for inner in reach([Edge(0, None, node)]))
        return self._graphs[node]

    def credible(self, backward: Backward) -> Reach:
        """An unknown callee may detach what it is given, unless a network learns from nothing else."""
        if backward not in self._credible:
            nodes = self.passes.nodes(backward)
            guesses = [node for node in nodes if node.unseen and self.is_guess(node)]
            if guesses:
                learners = filter(self.is_network, self.passes.learners(backward))
                needed = leading_to(nodes, {leaf.node for leaf in learners if leaf.node})
                doubted = {edge for node in guesses for edge in node.edges if edge.node not in needed}
                nodes = executed(backward, doubted.__contains__)
            self._credible[backward] = nodes
        return self._credible[backward]

    @cached_property
    def _in_losses(self) -> set[Node]:
        return {node for backward in self.record.backwards for node in self.passes.nodes(backward)}

    def only_computes(self, gap: Gap) -> bool:
        """Whether the callee is a network or a layer, and so keeps nothing that it is given."""
        if gap.kind != "call" or not isinstance(gap.result, Handle):
            return gap.kind == "op"
        tensor = gap.result.tensor
        in_loss = gap.node in self._in_losses and not tensor.members
        return self.is_network(gap.weights) or tensor.array_like or in_loss

    @cached_property
    def _tensors(self) -> set[Tensor]:
        """The results of networks, and what torch's own ops carry into a backward."""
        results = (gap.result for gap in self._calls.values() if self.is_network(gap.weights))
        found = {result.tensor for result in results if isinstance(result, Handle)}
        unseen_edges = {
            edge for node in self._in_losses if node.unseen and self.is_guess(node) for edge in node.edges
        }
        for backward in self.passes.real:
            for node in reach(backward.roots, backward.condition, unseen_edges.__contains__):
                found.update(
                    e.handle.tensor
                    for e in node.edges
                    if e.handle and e.handle.tensor.from_network and e not in unseen_edges
                )
        return found

    def is_tensor(self, handle: Handle) -> bool:
        tensor = handle.tensor
        return tensor.array_like and (
            tensor.is_torch(handle.condition) or tensor.is_torch(handle.condition, self._tensors)
        )
