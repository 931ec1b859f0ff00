"""Backwards that run the same part of a graph with no step between them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from . import guards
from .graph import Backward, Node
from .history import between
from .passes import Passes


class Shared(NamedTuple):
    """The earlier backward frees these nodes, and the later one needs them."""

    earlier: Backward
    later: Backward
    nodes: list[Node]

    @property
    def is_carried(self) -> bool:
        """Each round of a loop goes back into the one before it."""
        loops = [run for run in self.later.run.stack() if isinstance(run.node, ast.For | ast.While)]
        is_same_call = self.earlier.site is self.later.site
        return is_same_call and (not loops or any(node.time > loops[-1].start for node in self.nodes))


def shared_graphs(passes: Passes) -> list[Shared]:
    """The first for each pair of calls."""
    record = passes.record
    found: dict[tuple[Backward, Backward], list[Node]] = {}
    for node, runners in passes.runners.items() if len(passes.real) > 1 else ():
        for earlier, later in pairwise(runners) if node.saves and node.may_need_grad else ():
            if earlier.retains is False and passes.doubts.is_possible(passes.both_run(node, earlier, later)):
                found.setdefault((earlier, later), []).append(node)
    first: dict[tuple[ast.AST, ast.AST], Shared] = {}
    for (earlier, later), nodes in sorted(found.items(), key=lambda pair: pair[0][1].time):
        steps = (step for step in between(record.steps, earlier.time, later.time) if not step.clears)
        if not any(
            not guards.clashes(step.condition | earlier.condition | later.condition) for step in steps
        ):
            first.setdefault((earlier.site, later.site), Shared(earlier, later, nodes))
    return list(first.values())


def conditions(passes: Passes, node: Node, earlier: Backward, later: Backward) -> Iterator[int]:
    """Those under which both run the node."""
    return (one | other for one in passes.nodes(earlier)[node] for other in passes.nodes(later)[node])
