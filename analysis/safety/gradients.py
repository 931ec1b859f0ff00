"""Each parameter keeps every term of the gradient that its optimizer steps on."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass

from .. import conventions
from ..project.pins import torch_before
from ..record.gaps import Gap
from ..record.graph import Backward, Edge, Node, Tensor, identity
from ..record.history import between
from ..record.op_kinds import terms_of
from ..record.passes import Reach, Severed, leading_to, reach
from ..record.stale_case import StaleCase
from ..record.study import Study
from ..record.values import in_forward
from .obligations import Objection, Obligation
from .skipped_code import skipped_backward, skipped_step
from .unseen_code import unseen_updates

# Names that an error can hold only since torch 1.10.
NEWER_OPS = {"TBackward0", "AsStridedBackward0", "AddmmBackward0", "ConvolutionBackward0"}


def objection_to_cutting(study: Study, severed: Severed) -> Objection | None:
    """For a path along which nothing is to learn."""
    passes = study.passes
    if passes.would_lose_gradient(severed):
        return Objection("a network needs the gradient through this value", True)
    cut = (backward for backward in passes.through(severed) if backward.real)
    doubts = (_unseen_use(study, backward, passes.cut_off(backward, severed)) for backward in cut)
    return (
        next(filter(None, doubts), None)
        or _unseen_backward(study, severed)
        or skipped_backward(study, severed)
    )


def _unseen_use(study: Study, backward: Backward, lost: set[Node]) -> Objection | None:
    """Whether what this backward leaves in the `.grad` of these nodes could be used out of sight."""
    if not lost:
        return None
    record, passes = study.record, study.passes
    leaves = {node.leaf for node in lost if node.leaf}
    steps = passes.consumers(backward)
    may_hold_more = any(step.named is not None and not conventions.stem(step.named) for step in steps)
    if may_hold_more or any(leaf.exposed for step in steps for leaf in step.leaves):
        for node in sorted(lost, key=lambda node: node.time):
            if study.trust.is_guess(node) and (gap := study.trust.call_of(node)):
                return Objection(f"{study.tell(gap)}, and may run weights that learn from this loss")
    later = between(record.steps, backward.time, record.end)
    if any(step.named is not None and not conventions.stem(step.named) for step in later):
        for leaf in (
            leaf for leaf in leaves if leaf.owner and leaf.storage.writes and not passes.is_stepped(leaf)
        ):
            if conventions.UNTRAINED_WORDS.isdisjoint(conventions.words(leaf.label)):
                return Objection(f"an optimizer elsewhere may need the gradient of `{leaf.label}`")
    if may_hold_more and (term := _idle_term(study, backward, lost)):
        return Objection(
            f"{study.code_at(term.run, term.site)} would be a term of the loss that trains nothing"
        )
    if any(leaf.exposed for leaf in leaves):
        stepping = {step.owner for step in steps}
        for gap in between(record.gaps, 0, backward.time):
            if gap.kind == "call" and stepping.intersection(gap.values):
                return Objection(f"{study.tell(gap)}, and may give this optimizer more weights")
    for effect in between(record.effects, backward.time, max((step.time for step in steps), default=0)):
        # A forward that takes its weights' `.data` only wants their values or their type.
        is_value = in_forward(effect.run) and "grad" not in effect.run.frame.source.code(effect.run.node)
        if effect.kind == "weights" and effect.subject in leaves and not is_value:
            return Objection(f"{study.code_at(effect.run)} may use a gradient that would be lost")
    own = passes.steps_of(leaves)
    optimizers = {identity(step.owner) for step in own if not step.clears}
    cleared = next((step.time for step in own if step.clears and step.time > backward.time), record.end)
    for gap in between(record.gaps, backward.time, cleared):
        if gap.kind in ("call", "handler") and any(identity(value) in optimizers for value in gap.values):
            return Objection(f"{study.tell(gap)}, and may step on a gradient that would be lost")
    if skipped := skipped_step(study, leaves, backward.time, cleared):
        return Objection(f"{study.tell(skipped)}, and may step on a gradient that would be lost")
    return None


def _idle_term(study: Study, backward: Backward, lost: set[Node]) -> Node | None:
    """A whole term of the loss is there to train something, whatever the names of its networks suggest."""
    nodes, learners = study.passes.nodes(backward), study.passes.learners(backward)
    idle = leading_to(nodes, lost) - leading_to(nodes, {leaf.node for leaf in learners if leaf.node})
    return next((term for term in terms_of(backward) if term in idle), None)


def _unseen_backward(study: Study, severed: Severed) -> Objection | None:
    """A graph through the cut that is handed to code out of sight while a backward on it would still work."""
    for root, gap in study.once(_handed_over):
        saves = [save for inner in _beyond(root, severed) for save in inner.saves]
        if saves and not any(
            between(save.handle.tensor.storage.writes, save.time, gap.time) for save in saves
        ):
            return Objection(f"{study.tell(gap)}, and may run a backward through it")
    return _unseen_training(study, severed)


def _unseen_training(study: Study, severed: Severed) -> Objection | None:
    """A backward out of sight that fails today would run after the cut, and train less in silence."""
    for root, gap, leaves in study.once(unseen_updates):
        if any(node.leaf in leaves for node in _beyond(root, severed)):
            return Objection(f"{study.tell(gap)}, and may train weights through it")
    return None


def _beyond(root: Edge, severed: Severed) -> Reach:
    """The part of a graph that lies behind the cut."""
    return reach(filter(severed, (root, *(edge for inner in reach([root]) for edge in inner.edges))))


def _handed_over(study: Study) -> list[tuple[Edge, Gap]]:
    """The graphs, other than losses, that calls out of sight could keep."""
    losses = {edge.node for backward in study.passes.real for edge in backward.roots}
    found = (
        (Edge(0, handle, node), gap)
        for handle, gap, kept, _ in study.escapes.everything()
        if kept and gap.kind == "call" and gap.time >= handle.time
        if (node := handle.tensor.node) and node.edges and node not in losses
    )
    return list(dict.fromkeys(found))


@dataclass(eq=False, repr=False)
class CutsIdlePath(Obligation):
    kind = "gradient"
    a_run_can_show = True
    study: Study
    severed: Severed

    def objection(self) -> Objection | None:
        return objection_to_cutting(self.study, self.severed)


@dataclass(eq=False, repr=False)
class LeavesOutIdleWeights(Obligation):
    """For `inputs=`: each execution of the backward with the leaves that it is limited to."""

    kind = "gradient"
    a_run_can_show = True
    study: Study
    wanted: Mapping[Backward, set[Tensor]]

    def objection(self) -> Objection | None:
        passes = self.study.passes
        for backward, leaves in self.wanted.items():
            if passes.learners(backward) - leaves:
                return Objection("weights that learn from this loss would be left out", True)
            nodes = passes.nodes(backward)
            lost = nodes.keys() - leading_to(nodes, {leaf.node for leaf in leaves if leaf.node})
            if objection := _unseen_use(self.study, backward, lost):
                return objection
        return None


@dataclass(eq=False, repr=False)
class TorchTakesInputs(Obligation):
    """`backward` has had `inputs=` since torch 1.8."""

    kind = "release"
    a_run_can_show = True
    study: Study
    path: str

    def objection(self) -> Objection | None:
        project = self.study.record.project
        pin = torch_before(project, (1, 8), self.path)
        if symptom := project.symptom:
            if symptom.takes_inputs or NEWER_OPS & {symptom.message.op, symptom.message.failed_op}:
                return None
            if symptom.takes_inputs is False:
                return Objection("`inputs=` needs torch 1.8, and the traceback is from an older one")
        if not pin:
            return None
        # Before 1.5 no step raises, so whoever gets the error has left such a pin behind.
        is_outgrown = bool(torch_before(project, (1, 5), self.path))
        reason = f"`inputs=` needs torch 1.8, and {os.path.basename(pin)} asks for an older one"
        return Objection(reason, may_work=is_outgrown)


@dataclass(eq=False, repr=False)
class CutsOnlyStaleTerms(Obligation):
    """For a constant or a state: the terms that go were stale, and each network still learns from data."""

    kind = "gradient"
    a_run_can_show = True
    case: StaleCase
    severed: Severed

    def objection(self) -> Objection | None:
        if objection_to_cutting(self.case.study, self.severed) is None:
            return None
        if self.case.is_idle and self.case.passes.loses_gradient(self.case.backward, self.severed):
            return Objection("the loss would also lose a term that works today", True)
        if self.case.starves(self.severed):
            return Objection("a network would no longer learn from its data", True)
        return _unseen_backward(self.case.study, self.severed)
