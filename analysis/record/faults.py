"""Finds the triples of a run: a save, a later write to it, and a backward that needs it."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise

from .graph import Backward, Node, Save, Step, Write
from .history import time_of
from .passes import Passes
from .refusal import RefusalKind
from .values import in_forward

# Writes past the first few to one save tell nothing new.
MOST_WRITES_PER_SAVE = 12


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
        return self.save.checked and self.write.counted


@dataclass(eq=False)
class Freed:
    """A backward meets a part of the graph that an earlier one, before a step, has used up."""

    node: Node
    earlier: Backward
    step: Step
    backward: Backward


def spoiled_saves(passes: Passes) -> list[Fault]:
    record = passes.record
    found: list[Fault] = []
    for backward in record.backwards if record.writes else ():
        for node, conditions in passes.nodes(backward).items():
            for save in node.saves if node.may_need_grad or node.op != "indexing" else ():
                writes = save.handle.tensor.storage.writes
                if not writes or writes[-1].time <= save.time:
                    continue
                first = bisect_right(writes, save.time, key=time_of)
                for write in writes[first : first + MOST_WRITES_PER_SAVE]:
                    if write.time > backward.time:
                        break
                    target = write.handle.tensor
                    if not (target.array_like or (target.from_network and write.kind == "augmented")) or (
                        write.step and passes.has_no_gradient(write.step, target)
                    ):
                        continue
                    if any(record.possible(c | save.path | write.path) for c in conditions):
                        fault = Fault(node, save, write, backward)
                        if backward.real or not fault.hits_weights:
                            found.append(fault)
    return found


def freed_nodes(passes: Passes) -> list[Freed]:
    record = passes.record
    steps = [step for step in record.steps if not step.clears]
    found: list[Freed] = []
    for node, runners in passes.runners.items():
        if len(runners) < 2 or not node.saves or not node.may_need_grad:
            continue
        for earlier, later in pairwise(runners):
            if earlier.retains is not False:
                continue
            shared = [
                one | other for one in passes.nodes(earlier)[node] for other in passes.nodes(later)[node]
            ]
            first = bisect_right(steps, earlier.time, key=time_of)
            for step in steps[first : first + MOST_WRITES_PER_SAVE]:
                if step.time < later.time and any(record.possible(path | step.path) for path in shared):
                    found.append(Freed(node, earlier, step, later))
                    break
    return found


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
