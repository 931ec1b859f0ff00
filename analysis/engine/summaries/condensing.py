"""Makes the graph of a call small, and keeps all that its caller's backwards and steps can tell.

Nodes are merged where the same results lead to them and they lead to the same inputs and optimizers. Each
result then reaches what it did, and each save is needed for the same gradients as before.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ...record.graph import Edge, Node, Save, Tensor


@dataclass(eq=False)
class Part:
    """Stands for one node or many. Its conditions are relative to the call."""

    model: Node
    # Its edges to other parts, and to nodes from before the call.
    inner: list[tuple[int, Part]] = field(default_factory=list)
    outer: list[Edge] = field(default_factory=list)
    saves: list[Save] = field(default_factory=list)


def condense(
    roots: Sequence[Node],
    start: int,
    condition: int,
    holders: Mapping[Tensor, Hashable],
    matters: Callable[[Save], bool],
) -> tuple[list[Part], dict[Node, Part]]:
    """The parts, each after those that it has edges to, and the part at which each node is entered.

    `holders` has the optimizers of each weight.
    `matters` tells the saves that a write has spoiled or may yet spoil.
    """
    nodes = _inner_nodes(roots, start)
    below = _bits_below(nodes, start, holders)
    above = dict.fromkeys(nodes, 0)
    # What must hold on every way from a result to the node.
    needs = {root: root.condition & ~condition for root in roots}
    for position, root in enumerate(roots):
        above[root] |= 1 << position
    for node in reversed(nodes):
        for edge in node.edges:
            if edge.node in above:
                above[edge.node] |= above[node]
                need = (needs[node] | edge.guard | edge.node.condition) & ~condition
                needs[edge.node] = needs.get(edge.node, need) & need

    groups: dict[Hashable, list[Node]] = {}
    order = sorted(nodes, key=lambda n: (-above[n].bit_count(), below[n].bit_count(), not _stands_alone(n)))
    for node in order:
        groups.setdefault((above[node], below[node], node if _stands_alone(node) else None), []).append(node)
    parts: list[Part] = []
    tops: dict[Node, Part] = {}
    for group in groups.values():
        parts += _parts(group, needs, condition, tops, start, matters)
        tops |= dict.fromkeys(group, parts[-1])
    return parts, tops


def _inner_nodes(roots: Sequence[Node], start: int) -> list[Node]:
    found, pending = set(roots), list(roots)
    while pending:
        for edge in pending.pop().edges:
            if edge.node.time > start and edge.node not in found:
                found.add(edge.node)
                pending.append(edge.node)
    return sorted(found, key=lambda node: node.time)


def _stands_alone(node: Node) -> bool:
    return node.unseen or not node.edges


def _bits_below(nodes: list[Node], start: int, holders: Mapping[Tensor, Hashable]) -> dict[Node, int]:
    """One bit for each thing that a node may lead to. They only grow upwards, so no merge makes a cycle."""
    bits: dict[Hashable, int] = {}

    def bit(thing: Hashable) -> int:
        return bits.setdefault(thing, 16 << len(bits))

    below: dict[Node, int] = {}
    for node in nodes:
        own = node.takes_data | node.needs_grad << 1 | node.may_need_grad << 2 | node.weighted << 3
        for edge in node.edges:
            target = edge.node
            if target.time > start:
                own |= below[target]
            else:
                own |= bit(holders.get(target.leaf, target) if target.leaf else target)
        below[node] = own | bit(node) if _stands_alone(node) else own
    return below


def _parts(
    group: list[Node],
    needs: Mapping[Node, int],
    condition: int,
    tops: Mapping[Node, Part],
    start: int,
    matters: Callable[[Save], bool],
) -> Iterator[Part]:
    """One part has the group's edges. Saves with a condition or a fault of their own get a part above it."""
    bottom = Part(group[-1])
    shared = -1
    for node in group:
        shared &= needs[node]
    inner: dict[tuple[int, Part], None] = {}
    savers: dict[tuple[int, object], Part] = {}
    for node in group:
        for edge in node.edges:
            guard = (needs[node] | edge.guard) & ~condition
            if edge.node.time <= start:
                bottom.outer.append(edge if guard == edge.guard else edge._replace(guard=guard))
            elif edge.node in tops:
                inner[guard | needs[edge.node], tops[edge.node]] = None
        for save in filter(matters, node.saves):
            # A message names the op that saved an input or an output.
            own = None if save.what == "weights" or _stands_alone(node) else (node.site, node.op)
            savers.setdefault((needs[node], own), Part(node)).saves.append(save)
    bottom.inner = list(inner)
    if not savers:
        # A second backward fails on any save at all.
        bottom.saves = [save for node in group for save in node.saves][:1]
    if len(savers) == 1 and next(iter(savers))[0] == shared:
        (only,) = savers.values()
        bottom.model, bottom.saves, savers = only.model, only.saves, {}
    yield bottom
    if savers:
        for saver in savers.values():
            saver.inner = [(0, bottom)]
            yield saver
        yield Part(group[-1], [(0, bottom), *((need, saver) for (need, _), saver in savers.items())])
