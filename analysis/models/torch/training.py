"""Backward passes, optimizers, and other writes to weights."""

from __future__ import annotations

import ast
import re

from ...engine import calls, containers, loops
from ...engine.machine import Machine
from ...record.graph import Backward, Edge, Handle, Step, Tensor
from ...record.values import NONE, Args, Const, Dict, Instance, Plain, Seq, Value, constant, options_of
from ...record.weights import related_weights
from .. import unseen
from . import networks, writes

OPTIMIZER = "Optimizer"
SCALER = "GradScaler"
SCHEDULER = "Scheduler"
OPTIMIZER_WORDS = {"opt", "optim", "optimizer", "optimiser", "optimizers", "optims", "solver", "adam", "sgd"}
FILLER_WORDS = {"self", "net", "network", "model", "forward", "module", "local", "eval", "online"}
UNTRAINED_WORDS = {"target", "targ", "tgt", "teacher", "old", "ref", "reference", "slow", "ema", "frozen"}


def _edges(m: Machine, value: Value) -> list[Edge]:
    found = m.tensors_in(value if not isinstance(value, Instance) else containers.copy_of(m, value))
    return [Edge(g, h, h.tensor.node) for g, h in found if h.tensor.node and h.tensor.grad is not False]


def backward(m: Machine, roots: Value, args: Args, site: ast.AST, accumulates: bool = True) -> None:
    """`args` are those of Tensor.backward."""
    m.read(roots)
    for _, root in m.tensors_in(roots):
        root.tensor.array_like = True
    keeps = args.get(1, "retain_graph") or args.keywords.get("retain_variables") or NONE
    if constant(keeps, "?") is None:
        keeps = args.get(2, "create_graph") or NONE
    event = Backward(_edges(m, roots), site, m.run, m.tick(), m.path, accumulates=accumulates)
    event.retains = bool(keeps.value) if isinstance(keeps, Const) else None
    inputs = args.get(3, "inputs")
    if inputs is not None and constant(inputs, "?") is not None:
        event.inputs = _edges(m, inputs)
        # A gradient that is differentiated again may as well be taken at an intermediate result.
        differentiated = not accumulates and constant(args.get(2)) is True
        for _, handle in () if differentiated else m.tensors_in(inputs):
            handle.tensor.storage.memory.identity_uses.append(handle)
    m.record.backwards.append(event)


def gradient(m: Machine, args: Args, site: ast.AST) -> Value:
    """torch.autograd.grad."""
    outputs, inputs = args.get(0, "outputs") or NONE, args.get(1, "inputs") or NONE
    creates = args.get(4, "create_graph") or NONE
    backward(m, outputs, Args([NONE, args.get(3, "retain_graph") or NONE, creates, inputs]), site, False)
    node = None
    if constant(creates, True) and m.modes.grad and (edges := _edges(m, outputs)):
        node = m.node("grad", site)
        node.may_need_grad = True
        node.edges, node.needs_grad = edges, any(edge.node.needs_grad for edge in edges)
    count = len(inputs.entries) if isinstance(inputs, Seq) else 1
    grads: list[Value] = [m.fresh(node, (node.needs_grad or None) if node else False) for _ in range(count)]
    return m.sequence(grads, "tuple", isinstance(inputs, Seq) and inputs.vague)


def new_optimizer(m: Machine, instance: Instance, args: Args) -> None:
    instance.content = m.sequence([])
    m.record.optimizers.append(instance)
    _add_parameters(m, instance, args.get(0, "params") or NONE)
    if constant(args.keywords.get("fused")):
        m.put(instance, "fused", Const(True))


def _add_parameters(m: Machine, optimizer: Instance, given: Value) -> None:
    assert isinstance(optimizer.content, Seq)
    for guard, option in options_of(given):
        if isinstance(option, Dict):
            _add_parameters(m, optimizer, containers.lookup(m, option, Const("params")) or NONE)
        elif isinstance(option, Handle):
            optimizer.content.entries.append((guard, option))
        elif not isinstance(option, Const | Plain):
            for filtered, item in loops.collect(m, option)[0]:
                if isinstance(item, Handle):
                    item.tensor.maybe_frozen |= bool(filtered & ~m.path)
                _add_parameters(m, optimizer, item)


def leaves_of(optimizer: Instance) -> list[Tensor]:
    assert isinstance(optimizer.content, Seq)
    given = (value.tensor for _, value in optimizer.content.entries if isinstance(value, Handle))
    return list(dict.fromkeys(leaf for t in given if t.is_leaf for leaf in related_weights(t)))


def optimizer_method(m: Machine, optimizer: Instance, name: str, args: Args, site: ast.AST) -> Value:
    leaves = leaves_of(optimizer)
    if name in ("step", "zero_grad") and not leaves:
        return _by_convention(m, optimizer, name, _receiver_text(m, site), site)
    if name == "step":
        closure = args.get(0, "closure")
        result = calls.call(m, closure, Args(), site) if closure and closure is not NONE else NONE
        step(m, optimizer, leaves, site)
        return result
    if name == "zero_grad":
        if constant(args.get(0, "set_to_none") or Const(True)) is not True:
            m.record.traits.add("keeps-zero-gradients")
        clear_gradients(m, optimizer, leaves, site)
    elif name == "add_param_group":
        _add_parameters(m, optimizer, args.first())
    return m.unknown()


def step(m: Machine, owner: Value, leaves: list[Tensor], site: ast.AST, certain: bool = True) -> None:
    event = Step(owner, leaves, site, m.run, m.tick(), m.path)
    m.record.steps.append(event)
    for leaf in leaves:
        if leaf.grad:
            write = writes.mark(m, "weights", m.handle(leaf), site)
            write.recorded, write.certain, write.step = False, certain and not leaf.maybe_frozen, event


def clear_gradients(m: Machine, owner: Value, leaves: list[Tensor], site: ast.AST) -> None:
    m.record.steps.append(Step(owner, leaves, site, m.run, m.tick(), m.path, clears=True))


def overwrite(m: Machine, leaves: list[Tensor], site: ast.AST) -> None:
    """load_state_dict."""
    for leaf in leaves:
        writes.mark(m, "weights", m.handle(leaf), site).recorded = False


def scaler_method(m: Machine, name: str, args: Args, site: ast.AST) -> Value:
    if name == "scale":
        return args.first()
    if name == "step":

        def step_one(optimizer: Value) -> Value:
            if isinstance(optimizer, Instance) and optimizer.native == OPTIMIZER:
                return optimizer_method(m, optimizer, "step", Args(), site)
            text = m.frame.source.code(site.args[0]) if isinstance(site, ast.Call) and site.args else ""
            return _by_convention(m, optimizer, "step", text, site)

        return m.fork(args.first(), step_one)
    m.effect("schedule")
    return Plain()


def unknown_method(m: Machine, receiver: Handle, name: str, args: Args, site: ast.AST) -> Value | None:
    """The training methods, on something whose construction is out of sight."""
    if name in ("parameters", "named_parameters", "state_dict", "load_state_dict"):
        if name.endswith("state_dict") and OPTIMIZER_WORDS & set(_words(receiver.tensor.label)):
            return m.unknown()
        weights = unseen.weights_of(m, receiver)
        if name == "load_state_dict":
            overwrite(m, list(related_weights(weights.tensor)), site)
        if name == "state_dict":
            m.effect("weights", weights.tensor)
        if name.endswith("state_dict"):
            return m.unknown()
        item = m.sequence([Plain(), weights], "tuple") if name == "named_parameters" else weights
        return m.sequence([item], vague=True)
    if name not in ("step", "zero_grad", "scale", "unscale_", "update"):
        return None
    text = _receiver_text(m, site)
    words = set(_words(text)) | set(_words(receiver.tensor.label))
    if "scaler" in words:
        return scaler_method(m, name, args, site)
    if name == "step" and any(word.startswith("sched") for word in words):
        m.effect("schedule")
        return NONE
    if name in ("step", "zero_grad") and not args.positional and words & OPTIMIZER_WORDS:
        specific = len(_stem(text)) >= len(_stem(receiver.tensor.label))
        return _by_convention(m, receiver, name, text if specific else receiver.tensor.label, site)
    if name == "zero_grad":
        weights = unseen.weights_of(m, receiver)
        clear_gradients(m, receiver, list(related_weights(weights.tensor)), site)
        return NONE
    return None


def _receiver_text(m: Machine, site: ast.AST) -> str:
    if isinstance(site, ast.Call) and isinstance(site.func, ast.Attribute):
        return m.frame.source.code(site.func.value)
    return ""


def _words(text: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", text)]


def _stem(text: str) -> list[str]:
    return [word for word in _words(text) if word not in OPTIMIZER_WORDS and word not in FILLER_WORDS]


def _names_same_network(optimizer: list[str], network: list[str]) -> bool:
    """`critic_optim` steps `critic`, `d_opt` steps `disc`, and a bare `optimizer` steps what is trained."""
    if UNTRAINED_WORDS & (set(network) - set(optimizer)):
        return False
    if optimizer and network and len(optimizer) == 1:
        return network[0].startswith(optimizer[0]) or (
            len(network[0]) == 1 and optimizer[0].startswith(network[0])
        )
    return network[: len(optimizer)] == optimizer


def _by_convention(m: Machine, owner: Value, name: str, text: str, site: ast.AST) -> Value:
    stem = _stem(text)
    owned = {leaf for optimizer in m.record.optimizers for leaf in leaves_of(optimizer)}
    leaves: dict[Tensor, None] = {}
    for called in m.record.network_calls:
        if isinstance(called.network, Handle):
            label = called.network.tensor.label
            found = [unseen.weights_of(m, called.network).tensor]
        else:
            assert isinstance(called.site, ast.Call)
            label = called.run.frame.source.code(called.site.func)
            found = (
                [h.tensor for h in networks.parameters(m, called.network)]
                if called.run.frame is m.frame
                else []
            )
        if _names_same_network(stem, _stem(label)):
            leaves.update((leaf, None) for leaf in found if leaf not in owned)
    if name == "step":
        step(m, owner, list(leaves), site, certain=False)
    else:
        clear_gradients(m, owner, list(leaves), site)
    return NONE
