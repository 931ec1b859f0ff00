"""Graphs that outlive an update of their own weights, although torch raises nothing.

`log_std.exp()` saves no weights. Kept past a step, it goes on giving the old value and the old gradient.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from . import avoidance, guards
from .faults import Fault, Freed, until_crowded
from .graph import Backward, Node, Save, Tensor, Write, tensors_in
from .history import between, signature
from .study import Study
from .values import in_forward

Faults = dict[Backward, list[Fault | Freed]]


class Outdated(Fault):
    """Its save only stands for the node's use of the weights."""


def stale_graphs(study: Study) -> Faults:
    """The faults of the training loop with the outdated nodes, by the backward that meets them."""
    if not study.record.trains:
        return {}
    found = {backward: list(faults) for backward, faults in study.failing.items()}
    raising: dict[object, set[int]] = {}
    for backward in found:
        raising.setdefault(signature(backward.run), set()).add(backward.condition)

    def gets_by(backward: Backward) -> bool:
        """A round that raises tells more than an earlier one that does not, unless a setting parts them."""
        others = raising.get(signature(backward.run))
        return not others or avoidance.setting_that_avoids(study, others, [backward.condition]) is not None

    backwards = [backward for backward in study.passes.real if backward in found or gets_by(backward)]
    for fault in until_crowded(study.passes, backwards, lambda _, b: study.once(outdated_nodes, b)):
        found.setdefault(fault.backward, []).append(fault)
    return found


def always_raises(fault: Fault | Freed) -> bool:
    return isinstance(fault, Freed) or (fault.raises is True and fault.save.on_every_device)


def feeds_stale_step(study: Study, fault: Fault | Freed) -> bool:
    """Whether the overwritten weights themselves learn through the old node."""
    if not isinstance(fault, Fault):
        return False
    leaf, backward = fault.write.handle.tensor, fault.backward
    return leaf in study.passes.learners(backward) and not _is_cleared_first(study, leaf, backward)


def _is_cleared_first(study: Study, leaf: Tensor, backward: Backward) -> bool:
    """Weights that are updated by hand, and whose gradient is always cleared before that."""
    clears = study.passes.steps_of([leaf])
    if study.passes.is_stepped(leaf) or not clears:
        return False
    write = next(iter(between(leaf.storage.memory.writes, backward.time, study.record.end)), None)
    return write is None or any(
        guards.implies(write.condition | backward.condition, clear.condition)
        for clear in between(clears, backward.time, write.time)
    )


def outdated_nodes(study: Study, backward: Backward) -> list[Outdated]:
    return list(_outdated_nodes(study, backward))


def _outdated_nodes(study: Study, backward: Backward) -> Iterator[Outdated]:
    passes, trust = study.passes, study.trust
    if not backward.accumulates:
        return
    # Under another setting, the weights of these may be written unnoticed.
    faulty = {fault.node for fault in study.failing.get(backward, ())}
    for node, conditions in passes.sure_nodes(backward).items():
        for edge in node.edges:
            leaf = edge.node.leaf
            if not (leaf and edge.handle) or node.unseen or node.saves_copies:
                continue
            writes = between(leaf.storage.memory.writes, node.time, backward.time)
            if not writes:
                continue
            if any(save.handle.tensor is leaf for save in node.saves):
                # torch's own check sees all but those through `.data`.
                writes = [write for write in writes if write.handle.tensor.storage is not leaf.storage]
            use = Save(
                edge.handle, "weights", node.time, node.condition | edge.guard, certain=True, checked=False
            )
            for write in (write for write in writes if _is_update(study, write, leaf)):
                # With an update by hand, a freed graph is no fault of another kind.
                raises = not write.step and _is_freed(study, node, backward)
                update = replace(write, handle=edge.handle, kind="weights", counted=raises or write.counted)
                fault = Outdated(node, use._replace(checked=raises), update, backward)
                if (
                    (node in faulty or feeds_stale_step(study, fault))
                    and any(
                        study.record.possible(condition | use.condition | write.condition)
                        for condition in conditions
                    )
                    and node in trust.credible(backward)
                ):
                    yield fault
                    break


def _is_freed(study: Study, node: Node, backward: Backward) -> bool:
    return any(shared.later is backward and node in shared.nodes for shared in study.shared)


def _is_update(study: Study, write: Write, leaf: Tensor) -> bool:
    """As against an initialisation, a clip, or a step that passes these weights over."""
    if write.step:
        return not study.passes.has_no_gradient(write.step, leaf)
    if write.time < study.passes.real[0].time or in_forward(write.run):
        return False
    if write.handle.tensor.storage is leaf.storage:
        return write.kind == "weights" or not write.recorded
    operands = (handle.tensor for value in write.operands for _, handle in tensors_in(value))
    in_optimizer = any(run.frame.receiver in study.record.optimizers for run in write.run.stack())
    return in_optimizer or any(tensor.from_gradient for tensor in operands)


def essential(study: Study, executions: list[list[Fault | Freed]]) -> list[list[Fault | Freed]]:
    """Of one backward's faults, those at nodes that raise or that feed a stale step, if there are any.

    A gradient that only passes through other weights, which changed unnoticed, may be in a step that works.
    """
    kept = []
    for faults in executions:
        nodes = {f.node for f in faults if isinstance(f, Freed) or f.raises or feeds_stale_step(study, f)}
        kept.append([fault for fault in faults if fault.node in nodes])
    return kept if any(kept) else executions
