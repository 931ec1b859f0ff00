"""How much speaks for a spoiled save of a tensor, where the gradient or the save itself was not seen."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from enum import Enum, auto

from .. import conventions
from ..findings import Unexamined
from ..record import wording
from ..record.faults import Fault
from ..record.graph import Backward, Edge, Handle, Node, Tensor, Write, tensors_in
from ..record.history import is_constructing
from ..record.op_kinds import LOSS_OP
from ..record.passes import leading_to, reach
from ..record.study import Study
from ..record.values import in_forward

# Code that only samples computes these too.
LIKELIHOOD_OP = re.compile(r"log_prob")
# The result of these has as many elements as the largest operand.
ARITHMETIC = re.compile(r"(Add|Sub|Mult|Div|USub)=?|either")
NETWORKS = conventions.NETWORK_WORDS | conventions.UNTRAINED_WORDS


class Certainty(Enum):
    SHOWN = auto()
    # The save and the write are certain, and a caller may want the gradient.
    PRESUMED = auto()
    # It rests on what a call out of sight is unlikely to do, and stands only if a traceback bears it out.
    UNLIKELY = auto()
    # The same, where only a name makes it unlikely.
    NAMED_HARMLESS = auto()
    NONE = auto()


def certainty_of(study: Study, fault: Fault) -> Certainty:
    if fault.hits_weights or _shares_only_by_guess(study, fault):
        return Certainty.NONE
    node, is_real = fault.node, fault.backward.real
    if not (is_real or study.trust.is_tensor(fault.write.handle)):
        return Certainty.UNLIKELY if fault.write.handle.tensor.from_network else Certainty.NONE
    if not (is_real or node.needs_grad or in_forward(node.run) or _leads_to(study, fault, LOSS_OP)):
        if _leads_to(study, fault, LIKELIHOOD_OP):
            return Certainty.UNLIKELY if node.unseen or _is_data(study, fault) else Certainty.SHOWN
        is_certain = fault.save.certain and fault.write.certain and fault.raises
        is_presumed = is_certain and node.may_need_grad and study.record.is_open
        if is_presumed:
            return Certainty.PRESUMED
        return Certainty.UNLIKELY if node.unseen or node.may_need_grad else Certainty.NONE
    if _may_set_list_item(study, fault.write) or (node.unseen and study.once(_has_unbuilt_layers)):
        return Certainty.UNLIKELY
    if node.unseen and fault.save.what == "output":
        if _is_scalar_loss(fault) or _takes_nothing(node):
            return Certainty.UNLIKELY
        if _harmless_name(study, fault):
            return Certainty.NAMED_HARMLESS
    return Certainty.UNLIKELY if _is_data(study, fault) else Certainty.SHOWN


def _may_set_list_item(study: Study, write: Write) -> bool:
    """`x[i] = ...`, where a test that was not understood decides whether `x` is a list or a tensor."""
    is_item = isinstance(write.site, ast.Subscript) and isinstance(write.site.slice, ast.Name)
    return is_item and bool(write.condition) and write.site in study.record.not_tensors


def _has_unbuilt_layers(study: Study) -> bool:
    """A layer may then seem to be out of sight only because the work ran out in a constructor."""
    short_of_work = (gap for gap in study.passes.doubts.calls if gap.limit and gap.limit.is_work)
    return any(is_constructing(gap.run) for gap in short_of_work)


def _shares_only_by_guess(study: Study, fault: Fault) -> bool:
    """The two are one tensor only if two keys are equal, or if what may be a list is a tensor."""
    guessed = study.record.guessed
    if not guessed:
        return False
    saved, written = set(fault.save.handle.lineage()), set(fault.write.handle.lineage())
    one, other = ({guessed[h] for h in side if h in guessed} for side in (saved - written, written - saved))
    if any(guess.whole and not guess.whole.array_like for guess in one | other):
        return True
    one, other = ({guess for guess in side if not guess.whole} for side in (one, other))
    return one != other and (bool(one and other) or not all(guess.is_likely for guess in one | other))


def _leads_to(study: Study, fault: Fault, op: re.Pattern[str]) -> bool:
    nodes = study.passes.nodes(fault.backward)
    return any(op.search(node.op) for node in leading_to(nodes, {fault.node}) if not node.unseen)


def _takes_nothing(node: Node) -> bool:
    """A method without arguments converts or fetches, where a network would be given something."""
    return isinstance(node.site, ast.Call) and not (node.site.args or node.site.keywords)


def _is_scalar_loss(fault: Fault) -> bool:
    """A backward starts from one number, so the callee gave one. No loss of torch's saves its output."""
    backward = fault.backward
    if not backward.real or _is_given_gradient(backward):
        return False
    return fault.node in reach(
        backward.roots,
        severed=lambda edge: edge.node is not fault.node and not ARITHMETIC.fullmatch(edge.node.op),
    )


def _is_given_gradient(backward: Backward) -> bool:
    call = backward.site
    if not isinstance(call, ast.Call):
        return False
    receiver = getattr(call.func, "value", None)
    is_method = any(root.handle and root.handle.site is receiver for root in backward.roots)
    keywords = {keyword.arg for keyword in call.keywords}
    return (is_method and bool(call.args)) or bool(keywords & {"gradient", "grad_outputs", "grad_tensors"})


def _callee(study: Study, node: Node) -> Tensor | None:
    call = study.trust.call_of(node)
    return call.weights.owner if call and call.weights else None


def _harmless_name(study: Study, fault: Fault) -> str:
    """What the callee is taken for, if that saves no output."""
    node, callee = fault.node, _callee(study, fault.node)
    called = getattr(node.site, "func", None)
    names = [handle.site for handle in fault.write.handle.back_to_op() if isinstance(handle.site, ast.Name)]
    spelled = (getattr(name, "attr", None) or getattr(name, "id", "") for name in (called, *names))
    if any(map(conventions.CRITERION.search, spelled)):
        return "a loss"
    # Only for a whole class with no training in sight. Whoever pastes a fragment has met the error.
    is_layer = callee and not callee.owner and not study.record.trains
    return "a plain layer" if callee and is_layer and conventions.PLAIN_LAYER.search(callee.label) else ""


def _is_data(study: Study, fault: Fault) -> bool:
    """Its gradient would come only from unknown callees that nothing shows to be networks."""
    node, trust, backward = fault.node, study.trust, fault.backward
    if node.needs_grad or in_forward(node.run) or trust.has_graph(node):
        return False
    if backward.real and not any(trust.has_graph(root.node) for root in backward.roots):
        return False  # Then the backward itself shows that one of them is.
    below = reach([Edge(0, None, node)])
    calls = [inner for inner in below if inner.unseen and trust.is_guess(inner)]
    direct = reach([Edge(0, None, node)], severed=lambda edge: edge.node in calls)
    if not calls or any(inner.op == "input" and inner.may_need_grad for inner in direct):
        return False
    is_target = node not in reach(backward.roots, severed=lambda edge: edge.param == "target")
    return all(_gives_data(study, call, is_target) for call in calls)


def _gives_data(study: Study, node: Node, is_target: bool) -> bool:
    """A network takes tensors, stands beside other networks or is called whole, and seldom gives a target."""
    callee = _callee(study, node)
    if any(save.what == "input" and save.handle.tensor.array_like for save in node.saves):
        return False
    if callee is None:
        return is_target
    if not NETWORKS.isdisjoint(conventions.words(callee.label)):
        return False
    if callee.owner is None:
        return is_target
    beside = (leaf for leaf in study.record.leaves if leaf.owner and leaf.owner.owner is callee.owner)
    return callee.owner.label != "self" and not any(map(study.trust.is_network, beside))


def dismissed_by_name(study: Study, fault: Fault) -> Unexamined:
    call = wording.quote(fault.node.run, fault.node.site)
    kind = _harmless_name(study, fault)
    reason = f"{call} runs code that inplacefix cannot see; by its name it is {kind}, and saves no output."
    return Unexamined(wording.write_place(fault.write), "call", reason)


def writes_without_graph(study: Study) -> Iterator[Unexamined]:
    """Writes to what an unknown callee made of a graph, where its name alone says that it builds none."""
    first = {write.handle.tensor: write for write in reversed(study.record.writes) if write.recorded}
    for write in first.values():
        for call in filter(None, map(study.trust.call_of, _origins(write))):
            given = (handle.tensor for value in call.values for _, handle in tensors_in(value))
            if call.run.grad and not (call.node or call.weights) and any(map(_may_need_grad, given)):
                code = wording.quote(call.run, call.site)
                reason = f"{code} runs code that inplacefix cannot see; by its name it is no network."
                yield Unexamined(wording.write_place(write), "call", reason)


def _origins(write: Write) -> Iterator[Handle]:
    return (handle for handle in write.handle.lineage() if handle.parent is None)


def _may_need_grad(tensor: Tensor) -> bool:
    return bool(tensor.array_like and not tensor.is_leaf and tensor.node and tensor.node.may_need_grad)
