"""The graphs that a call out of sight may train on, each with the weights that it could train."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..record.gaps import Gap
from ..record.graph import Backward, Edge, Node, Tensor, items_of, tensors_in
from ..record.study import Study
from ..record.values import Instance, Value
from ..record.weights import optimized_leaves


class UnseenUpdate(NamedTuple):
    root: Edge
    gap: Gap
    leaves: set[Tensor]


def unseen_updates(study: Study) -> list[UnseenUpdate]:
    """A call may step the optimizers that it is given, and may feed those that no backward in sight feeds."""
    held = {optimizer: set(optimized_leaves(optimizer)) for optimizer in study.record.optimizers}
    fed = {leaf for backward in study.passes.real for leaf in _stepped_on(study, backward)}
    unfed = {leaf for leaves in held.values() if fed.isdisjoint(leaves) for leaf in leaves}
    updates = []
    for gap in study.gaps_of("call"):
        given = [held[value] for value in _objects(gap.values) if value in held]
        leaves = set().union(*given, () if study.trust.only_computes(gap) else unfed)
        for _, handle in (found for value in gap.values for found in tensors_in(value)) if leaves else ():
            node = handle.tensor.node
            if node and node.edges and not _is_freed(study, node, gap):
                updates.append(UnseenUpdate(Edge(0, handle, node), gap, leaves))
    return updates


def _stepped_on(study: Study, backward: Backward) -> Iterator[Tensor]:
    return (leaf for leaves in study.passes.consumers(backward).values() for leaf in leaves)


def _objects(values: Sequence[Value]) -> Iterator[Instance]:
    """Also those in a list or a dictionary, or in the attributes of an object."""
    pending, seen = list(values), set(values)
    for value in pending:
        inner = [item for _, item in items_of(value)]
        if isinstance(value, Instance):
            yield value
            inner += [item for options in value.slots.values() for _, item in options]
        pending += [item for item in dict.fromkeys(inner) if item not in seen]
        seen.update(inner)


def _is_freed(study: Study, node: Node, gap: Gap) -> bool:
    runners = study.passes.runners.get(node, ())
    return any(backward.retains is False and backward.time < gap.time for backward in runners)
