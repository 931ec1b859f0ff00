"""Finds the faults of a run: a save that is written before its backward, and a graph that is run twice."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple, TypeVar

from .. import limits
from . import guards
from .graph import Backward, Node, RefusalKind, Save, Step, Write
from .history import between, time_of
from .passes import Passes
from .values import in_forward


@dataclass(eq=False)
class Fault:
    node: Node
    save: Save
    write: Write
    backward: Backward

    @property
    def hits_weights(self) -> bool:
        """An update of the weights, as against a forward pass that writes to a tensor."""
        if not self.save.handle.tensor.is_leaf:
            return False
        if self.write.kind == "weights":
            return True
        return not self.write.recorded and self.write.kind != "lookup" and not in_forward(self.write.run)

    @property
    def certain(self) -> bool:
        in_graph = self.backward.real or self.node.needs_grad or in_forward(self.node.run)
        return self.save.certain and self.write.certain and in_graph and self.raises is True

    @property
    def raises(self) -> bool | None:
        """False where torch goes on with a wrong gradient; None where a setting decides."""
        return False if self.write.counted is False else self.save.checked and self.write.counted


@dataclass(eq=False)
class Freed:
    """A backward meets a part of the graph that an earlier one, before a step, has used up."""

    node: Node
    earlier: Backward
    step: Step
    backward: Backward


Found = TypeVar("Found", bound=Fault | Freed)
Saves = Callable[[Node], Iterable[Save]]


def spoiled_saves(passes: Passes, saves: Saves = attrgetter("saves")) -> list[Fault]:
    backwards = passes.record.backwards if passes.record.writes else ()
    return until_crowded(passes, backwards, partial(_spoiled_for, saves))


def until_crowded(
    passes: Passes, backwards: Iterable[Backward], find: Callable[[Passes, Backward], Iterable[Found]]
) -> list[Found]:
    """A program ends at its first error, so only the first calls that fail on one node are examined."""
    found: list[Found] = []
    failing: dict[Node, set[ast.AST]] = {}
    crowded: set[Node] = set()
    for backward in backwards:
        if crowded and not crowded.isdisjoint(passes.nodes(backward)):
            passes.leave_out(backward)
            continue
        for fault in find(passes, backward):
            found.append(fault)
            failing.setdefault(fault.node, set()).add(backward.site)
            if limits.FAILING_BACKWARDS.is_exceeded(len(failing[fault.node])):
                crowded.add(fault.node)
    return found


def _spoiled_for(saves: Saves, passes: Passes, backward: Backward) -> Iterator[Fault]:
    faulty: set[Write] = set()
    for node, conditions in passes.sure_nodes(backward).items():
        for save in saves(node) if node.may_need_grad or node.op != "indexing" else ():
            writes = save.handle.tensor.storage.writes
            if not writes or writes[-1].time <= save.time:
                continue
            count = 0
            for write in between(writes, save.time, backward.time + 1):
                if write in faulty and limits.WRITES_PER_SAVE.is_exceeded(count + 1):
                    continue
                target = write.handle.tensor
                if not (target.array_like or (target.from_network and write.kind == "augmented")) or (
                    write.step and passes.has_no_gradient(write.step, target)
                ):
                    continue
                if passes.doubts.is_possible(c | save.condition | write.condition for c in conditions):
                    fault = Fault(node, save, write, backward)
                    counts = backward.real if fault.hits_weights else not save.is_copy
                    if counts and not passes.doubts.may_miss(write, save):
                        count += 1
                        faulty.add(write)
                        yield fault


def freed_nodes(passes: Passes) -> list[Freed]:
    steps = [step for step in passes.record.steps if not step.clears]
    return until_crowded(passes, passes.real if steps else (), partial(_freed_for, steps))


def _freed_for(steps: list[Step], passes: Passes, later: Backward) -> Iterator[Freed]:
    for node in passes.nodes(later):
        runners = passes.runners[node]
        if runners[0] is later or not node.saves or not node.may_need_grad:
            continue
        earlier = runners[bisect_left(runners, later.time, key=time_of) - 1]
        if earlier.retains is not False:
            continue
        shared = list(passes.both_run(node, earlier, later))
        for step in between(steps, earlier.time, later.time):
            if passes.doubts.is_possible(condition | step.condition for condition in shared):
                yield Freed(node, earlier, step, later)
                break


def is_forbidden(write: Write) -> bool:
    """Whether torch refuses it on the spot."""
    return write.recorded and write.refusal is not None


def is_refused_as(write: Write, kind: RefusalKind) -> bool:
    return write.recorded and write.refusal is not None and write.refusal.kind == kind


def is_to_expansion(write: Write) -> bool:
    """All rows of an expanded leaf are the same bytes, so a write to them cannot be meant for the leaf."""
    earlier = (handle for handle in write.handle.lineage() if handle.run is not write.run)
    return is_refused_as(write, "leaf") and any(handle.view == "expanded" for handle in earlier)


Update = Write | Step


def update_of(fault: Fault | Freed) -> Update:
    return fault.write if isinstance(fault, Fault) else fault.step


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


def conditions_for_both(passes: Passes, node: Node, earlier: Backward, later: Backward) -> Iterator[int]:
    """Those under which both run the node."""
    return (one | other for one in passes.nodes(earlier)[node] for other in passes.nodes(later)[node])
