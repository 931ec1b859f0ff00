"""Proposals that keep the one forward pass: a narrower backward, a later step, or an earlier update."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ...edits import Edit, Relocate, SetKeyword
from ...record import wording
from ...record.faults import Fault
from ...record.graph import Backward, Edge, Step, Tensor, identity
from ...record.history import between, during, shared_frames, signature, time_of
from ...record.passes import Reach, executed
from ...record.stale_case import StaleCase
from ...safety.code_motion import NothingSeesTheOrder
from ...safety.gradients import LeavesOutIdleWeights, TorchTakesInputs
from ...safety.obligations import Owed, Proposal
from ...safety.settings import KeepsWorkingRuns
from .inputs import weights_of
from .reordering import earlier_backward, exits_between, later_writes


def is_shared_helper(case: StaleCase) -> bool:
    """Whether the same `.backward()` serves several losses."""
    return len({signature(b.run) for b in case.passes.executions(case.backward)}) > 1


def has_long_inputs(case: StaleCase) -> bool:
    """Whether `inputs=` would take a comprehension, or several lists."""
    inputs = ast.parse(_inputs(case) or "[]", mode="eval").body
    return isinstance(inputs, ast.ListComp | ast.BinOp)


class _Narrowed(NamedTuple):
    """The backward with `inputs=`."""

    inputs: str
    nodes: Reach
    edits: tuple[Edit, ...]
    owed: Owed
    # The faults that it still meets.
    spoiled: list[Fault]


def _narrowed(case: StaleCase) -> _Narrowed | None:
    backward, source = case.backward, case.backward.run.frame.source
    if backward.inputs is not None or not backward.accumulates or not isinstance(backward.site, ast.Call):
        return None
    inputs = _inputs(case)
    if inputs is None:
        return None
    narrowed = replace(
        backward, inputs=[Edge(0, None, leaf.node) for leaf in _trained(case, backward) if leaf.node]
    )
    nodes = executed(narrowed)
    retains = [retaining(b) for b in _sharing(case, nodes) if b.time < backward.time and b.retains is False]
    if None in retains:
        return None
    if not nodes.keys().isdisjoint(case.stale) and case.earlier_rounds:
        return None  # Each round would go through the same old graph.
    edits = SetKeyword(source.path, source.span(backward.site), "inputs", inputs), *filter(None, retains)
    wanted = {one: _trained(case, one) for one in _executions(case)}
    owed = LeavesOutIdleWeights(case.study, wanted), TorchTakesInputs(case.study, source.path)
    return _Narrowed(inputs, nodes, edits, owed, [f for f in case.spoiled if f.node in nodes])


def _sharing(case: StaleCase, nodes: Reach) -> list[Backward]:
    """The other backwards that run some of these nodes."""
    found = {b for node in nodes if not node.leaf for b in case.passes.runners[node]}
    return sorted(found - {case.backward}, key=time_of)


def narrower_backward(case: StaleCase) -> Iterator[Proposal]:
    """`inputs=`; where the gradient must pass through the stepped weights, also a later step."""
    if (narrowed := _narrowed(case)) is None:
        return
    inputs, _, edits, owed, spoiled = narrowed
    if not spoiled:
        summary = f"pass `inputs={inputs}` to the backward, so that it skips the changed weights."
        yield Proposal(summary, edits, (*owed, KeepsWorkingRuns(case, keeps_gradients=True)))
    elif _are_steps_of_others(case, spoiled) and (deferral := later_writes(case, spoiled)):
        if deferral.edit.tests and earlier_backward(case, spoiled, _trained(case, case.backward)):
            return  # That repeats no test.
        summary = f"move the step below the backward, and pass `inputs={inputs}` to that backward."
        yield Proposal(summary, (*edits, deferral.edit), (*owed, *deferral.owed, KeepsWorkingRuns(case)))


def gradient_before_step(case: StaleCase) -> Iterator[Proposal]:
    """Where the step cannot wait, the backward goes above it. Each step stays where it is."""
    narrowed = _narrowed(case)
    if not (narrowed and narrowed.spoiled and _are_steps_of_others(case, narrowed.spoiled)):
        return
    backward = case.backward
    if (move := earlier_backward(case, narrowed.spoiled, _trained(case, backward))) is None:
        return
    overtaken = between(_sharing(case, narrowed.nodes), move.to, backward.time)
    retains = [retaining(backward)] if overtaken and backward.retains is False else []
    if None not in retains:
        summary = f"move the backward above the step, and pass it `inputs={narrowed.inputs}`."
        edits = (*narrowed.edits, *filter(None, retains), move.edit)
        yield Proposal(summary, edits, (*narrowed.owed, *move.owed, KeepsWorkingRuns(case)))


def _are_steps_of_others(case: StaleCase, spoiled: list[Fault]) -> bool:
    trained = _trained(case, case.backward)
    return all(fault.write.step and trained.isdisjoint(fault.write.step.leaves) for fault in spoiled)


def later_refresh(case: StaleCase) -> Iterator[Proposal]:
    """For weights that are loaded or copied, and that no optimizer steps."""
    writes = [fault.write for fault in case.spoiled]
    if len(writes) < len(case.faults) or any(case.passes.is_trained(write.handle.tensor) for write in writes):
        return
    since = min(write.run.end for write in writes)
    # What is copied must be the same after the backward.
    others = (write for write in between(case.record.writes, since, case.backward.time) if write.on_leaf)
    if any(write.run not in {own.run for own in writes} for write in others):
        return
    if deferral := later_writes(case, case.spoiled):
        summary = f"run {wording.quote(writes[0].run)} after the backward, which needs the old weights."
        yield Proposal(summary, (deferral.edit,), (*deferral.owed, KeepsWorkingRuns(case)))


def _optimizers(case: StaleCase, backward: Backward) -> list[Step]:
    steps = {identity(step.owner): step for step in case.passes.consumers(backward)}
    return list(steps.values())


def _trained(case: StaleCase, backward: Backward) -> set[Tensor]:
    return {leaf for step in _optimizers(case, backward) for leaf in step.leaves}


def _executions(case: StaleCase) -> list[Backward]:
    return [b for b in case.passes.executions(case.backward) if _optimizers(case, b)]


def _inputs(case: StaleCase) -> str | None:
    """Code for the weights of all optimizers that use this backward, right at each of its executions."""
    executions = _executions(case)
    if case.backward not in executions:
        return None
    parts = []
    for position in range(len(_optimizers(case, case.backward))):
        steps = [(b, _optimizers(case, b)[position:]) for b in executions]
        if any(len(rest) != len(steps[0][1]) for _, rest in steps):
            return None
        parts.append(weights_of(case, [(backward, rest[0]) for backward, rest in steps]))
    return None if None in parts else " + ".join(filter(None, parts))


def earlier_update(case: StaleCase) -> Iterator[Proposal]:
    """Where one call does a whole update, make it before the call that changes the weights it needs."""
    frames = shared_frames([case.backward.run, *(update.run for update in case.updates)])
    if not frames:
        return
    update, first = case.backward.run.within(frames[0]), case.updates[0].run.within(frames[0])
    assert update and first
    source = update.frame.source
    steps = [step for step in during(case.record.steps, update) if not step.clears]
    if not (steps and isinstance(update.node, ast.Expr) and during(case.record.backwards, first)):
        return
    if first.node not in source.before(update.node) or exits_between(source, first.node, update.node):
        return
    for load in during(case.record.loads, update):
        if load.holder.born < update.start and between(
            case.history.stores.get((load.holder, load.key), []), first.start, update.start
        ):
            return
    leaves = {leaf for step in steps for leaf in step.leaves}
    passed = between(case.passes.real, first.start, update.start)
    saves = (save for other in passed for node in case.passes.nodes(other) for save in node.saves)
    if any(save.handle.tensor in leaves for save in saves):
        return  # The other backward would then meet this step.
    owed = NothingSeesTheOrder(case.study, leaves, first.start, update.start), KeepsWorkingRuns(case)
    span = source.span(update.node)
    summary = f"move {case.study.code_at(update)} above {case.study.code_at(first)}."
    why = "First, since its backward needs weights that the next update changes."
    edit = Relocate(source.path, source.span(first.node), (span,), (span,), comment=why)
    yield Proposal(summary, (edit,), owed)


def retaining(backward: Backward) -> Edit | None:
    site, source = backward.site, backward.run.frame.source
    if not isinstance(site, ast.Call) or (len(site.args) > 1 and backward.accumulates):
        return None
    if any(k.arg == "retain_graph" and not isinstance(k.value, ast.Constant) for k in site.keywords):
        return None
    return SetKeyword(source.path, source.span(site), "retain_graph", "True")
