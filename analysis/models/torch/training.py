"""Backward passes, optimizers, and other writes to weights."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left

from ... import conventions
from ...engine import api
from ...engine.api import Engine
from ...project.source import Source, names_in, per_source
from ...record.gaps import Gap
from ...record.graph import Backward, Edge, Handle, NetworkCall, Step, Tensor, tensors_in
from ...record.history import is_compound, time_of
from ...record.values import (
    NONE,
    TRUE,
    Args,
    Const,
    Dict,
    External,
    Frame,
    Instance,
    Plain,
    Seq,
    Value,
    constant,
    is_none,
    options_of,
)
from ...record.weights import optimized_leaves, optimizer_classes, related_weights
from . import autograd, inference, parameters, writes

OPTIMIZER = "Optimizer"
FUSED = "<fused>"
REEVALUATES = "<reevaluates>"
SCALER = "GradScaler"
SCHEDULER = "Scheduler"


def _edges(m: Engine, value: Value) -> list[Edge]:
    found = m.tensors_in(value if not isinstance(value, Instance) else api.copy_of(m, value))
    return [Edge(g, h, h.tensor.node) for g, h in found if h.tensor.node and h.tensor.grad is not False]


def backward(m: Engine, roots: Value, args: Args, site: ast.AST, accumulates: bool = True) -> None:
    """`args` are those of Tensor.backward."""
    m.read(roots)
    inference.mark_torch(m, roots)
    for _, root in m.tensors_in(roots):
        root.tensor.array_like = True
    keeps = args.get(1, "retain_graph") or args.keywords.get("retain_variables") or NONE
    if is_none(keeps):
        keeps = args.get(2, "create_graph") or NONE
    event = Backward(_edges(m, roots), site, m.run, m.tick(), m.condition, accumulates=accumulates)
    event.retains = bool(keeps.value) if isinstance(keeps, Const) else None
    inputs = args.get(3, "inputs")
    if inputs is not None and not is_none(inputs):
        event.inputs = _edges(m, inputs)
        # A gradient that is differentiated again may as well be taken at an intermediate result.
        differentiated = not accumulates and constant(args.get(2)) is True
        for _, handle in () if differentiated else m.tensors_in(inputs):
            handle.tensor.storage.memory.identity_uses.append(handle)
    # The rounds of one call are compared, and so are all that may keep a graph for another.
    m.spend_on_pairs(site if event.retains is False else "retaining")
    m.record.backwards.append(event)


def backward_method(m: Engine, receiver: Handle, args: Args, site: ast.AST) -> None:
    """Something with no graph that is given a loss, as in `accelerator.backward(loss)`, is no tensor."""
    tensor = receiver.tensor
    is_unknown = not tensor.array_like and not (tensor.node and tensor.node.edges)
    if is_unknown and args.positional and any(edge.node.edges for edge in _edges(m, args.first())):
        gap, text = m.gap("call", site, *args.all()), m.frame.source.text
        # Other libraries have a tape with a `backward` too.
        is_torchs = any(edge.node.needs_grad for edge in _edges(m, args.first()))
        if is_torchs or "torch" in text or "import " not in text:
            m.record.guessed_backwards.append(gap)
            backward(m, args.first(), Args([], args.keywords), site)
    else:
        backward(m, receiver, args, site)


def gradient(m: Engine, args: Args, site: ast.AST) -> Value:
    """torch.autograd.grad."""
    outputs, inputs = args.get(0, "outputs") or NONE, args.get(1, "inputs") or NONE
    creates = args.get(4, "create_graph") or NONE
    backward(m, outputs, Args([NONE, args.get(3, "retain_graph") or NONE, creates, inputs]), site, False)
    node = None
    if constant(creates, True) and m.modes.grad and (edges := _edges(m, outputs)):
        node = m.node("grad", site)
        node.may_need_grad = node.takes_data = True
        node.edges, node.needs_grad = edges, any(edge.node.needs_grad for edge in edges)
    count = len(inputs.entries) if isinstance(inputs, Seq) else 1
    grads: list[Value] = [autograd.result_of(m, node) for _ in range(count)]
    return m.sequence(grads, "tuple", isinstance(inputs, Seq) and inputs.vague)


def new_optimizer(m: Engine, instance: Instance, args: Args) -> None:
    instance.content = m.sequence([])
    m.record.optimizers.append(instance)
    _add_parameters(m, instance, args.get(0, "params") or NONE)
    m.put(instance, FUSED, args.keywords.get("fused", NONE))
    if "LBFGS" in optimizer_classes(instance):
        m.put(instance, REEVALUATES, _reevaluates(m, args))


def _reevaluates(m: Engine, args: Args) -> Value:
    """LBFGS calls its closure again after a step, unless it makes one iteration with no line search."""
    iterations, search = args.get(2, "max_iter"), args.get(7, "line_search_fn")
    if isinstance(constant(search), str) or (iterations is None and not args.vague):
        return TRUE
    if iterations is None or (search is not None and not is_none(search)):
        return TRUE if constant(iterations, 0) > 1 else Plain()
    return api.compare(m, ast.Gt, iterations, Const(1))


def _add_parameters(m: Engine, optimizer: Instance, given: Value) -> None:
    assert isinstance(optimizer.content, Seq)
    for guard, option in options_of(given):
        if isinstance(option, Dict):
            _add_parameters(m, optimizer, api.lookup(m, option, Const("params")) or NONE)
        elif isinstance(option, Handle):
            optimizer.content.entries.append((guard, option))
        elif not isinstance(option, Const | Plain):
            for filtered, item in api.collect(m, option)[0]:
                if isinstance(item, Handle):
                    item.tensor.maybe_frozen |= bool(filtered & ~m.condition)
                _add_parameters(m, optimizer, item)


def optimizer_method(m: Engine, optimizer: Instance, name: str, args: Args, site: ast.AST) -> Value:
    leaves = optimized_leaves(optimizer)
    if name in ("step", "zero_grad") and not leaves:
        return _by_convention(m, optimizer, name, _receiver_text(m, site), site)
    if name == "step":
        return _step_with(m, optimizer, leaves, args.get(0, "closure") or NONE, site)
    if name == "zero_grad":
        if constant(args.get(0, "set_to_none") or Const(True)) is not True:
            m.record.traits.add("keeps-zero-gradients")
        clear_gradients(m, optimizer, leaves, site)
    elif name == "add_param_group":
        _add_parameters(m, optimizer, args.first())
    return m.unknown()


def _step_with(m: Engine, optimizer: Instance, leaves: list[Tensor], closure: Value, site: ast.AST) -> Value:
    def iteration() -> Value:
        loss = NONE if closure is NONE else api.call(m, closure, Args(), site)
        step(m, optimizer, leaves, site)
        return loss

    result = iteration()
    if closure is not NONE and REEVALUATES in optimizer.slots:
        api.when(m, m.merge(optimizer.slots[REEVALUATES]), iteration)
    return result


def step(m: Engine, owner: Value, leaves: list[Tensor], site: ast.AST, named: str | None = None) -> None:
    event = Step(owner, leaves, site, m.run, m.tick(), m.condition, named=named)
    m.record.steps.append(event)
    fused = m.merge(owner.slots.get(FUSED, [(0, NONE)])) if isinstance(owner, Instance) else NONE
    if _is_foreign(m, owner):
        fused = Plain()  # Many write through `.data`, which torch does not notice either.
    for leaf in leaves:
        autograd.settle(m, leaf)
        if leaf.grad:
            write = writes.mark(m, "weights", m.handle(leaf), site)
            write.recorded, write.certain, write.step = False, named is None and not leaf.maybe_frozen, event
            write.counted = not fused.value if isinstance(fused, Const) else None


def _is_foreign(m: Engine, optimizer: Value) -> bool:
    """It is seen to come from a package other than torch. Of one that is just passed in, nothing is seen."""
    if isinstance(optimizer, Instance):
        bases = optimizer.cls.foreign if optimizer.cls else []
        return any(not base.startswith("torch.") for base in bases)
    made = _call_that_made(m, optimizer)
    return made is not None and made.weights is None and _is_imported(made)


def _is_imported(made: Gap) -> bool:
    """Whether its callee is named by an import, and so is no argument that might be torch's own class."""
    names = names_in([getattr(made.site, "func", made.run.node)])
    frame: Frame | None = made.run.frame
    while frame:
        for _, value in (option for name in names for option in frame.slots.get(name, ())):
            if isinstance(value, External) and value.name.partition(".")[0] not in ("torch", "builtins"):
                return True
        frame = frame.outer
    return False


def _call_that_made(m: Engine, value: Value) -> Gap | None:
    if not isinstance(value, Handle):
        return None
    latest = bisect_left(m.record.gaps, value.tensor.storage.born, key=time_of)
    near = m.record.gaps[latest - 1 : latest]
    return next((gap for gap in near if getattr(gap.result, "tensor", None) is value.tensor), None)


def clear_gradients(m: Engine, owner: Value, leaves: list[Tensor], site: ast.AST) -> None:
    m.record.steps.append(Step(owner, leaves, site, m.run, m.tick(), m.condition, clears=True))


def overwrite(m: Engine, leaves: list[Tensor], site: ast.AST) -> None:
    """load_state_dict."""
    for leaf in leaves:
        writes.mark(m, "weights", m.handle(leaf), site).recorded = False


def scaler_method(m: Engine, name: str, args: Args, site: ast.AST) -> Value:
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


def unknown_method(m: Engine, receiver: Handle, name: str, args: Args, site: ast.AST) -> Value | None:
    """The training methods, on something whose construction is out of sight."""
    if name in ("parameters", "named_parameters", "state_dict", "load_state_dict"):
        if name.endswith("state_dict") and conventions.is_optimizer(receiver.tensor.label):
            return m.unknown()
        weights = parameters.of_unknown(m, receiver)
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
    words = set(conventions.words(text)) | set(conventions.words(receiver.tensor.label))
    if conventions.SCALER_WORD in words:
        return scaler_method(m, name, args, site)
    if name == "step" and any(word.startswith(conventions.SCHEDULER_PREFIX) for word in words):
        m.effect("schedule")
        return NONE
    if name in ("step", "zero_grad") and not args.positional and words & conventions.OPTIMIZER_WORDS:
        return _by_convention(m, receiver, name, _more_specific(text, receiver.tensor.label), site)
    if name == "zero_grad":
        weights = parameters.of_unknown(m, receiver)
        clear_gradients(m, receiver, list(related_weights(weights.tensor)), site)
        return NONE
    return None


def _receiver_text(m: Engine, site: ast.AST) -> str:
    if isinstance(site, ast.Call) and isinstance(site.func, ast.Attribute):
        return m.frame.source.code(site.func.value)
    return ""


def _named_leaves(m: Engine, text: str) -> list[Tensor]:
    """The weights of the networks that an optimizer is attached to or named after."""
    owned = {leaf for optimizer in m.record.optimizers for leaf in optimized_leaves(optimizer)}
    leaves: dict[Tensor, None] = {}
    near = (c for c in m.record.network_calls if isinstance(c.network, Handle) or c.run.frame is m.frame)
    for called in {(getattr(c.network, "tensor", c.network), c.site): c for c in near}.values():
        if isinstance(called.network, Handle):
            label = called.network.tensor.label or _callee_text(called)
            found = [parameters.of_unknown(m, called.network).tensor]
        else:
            label = _callee_text(called)
            found = [h.tensor for h in parameters.of(m, called.network)]
        is_named = conventions.steps(text, label, isinstance(called.network, Instance))
        if is_named and not _has_own_optimizer(called, label, text):
            leaves.update((leaf, None) for leaf in found if leaf not in owned)
    return list(leaves)


def _has_own_optimizer(called: NetworkCall, label: str, optimizer: str) -> bool:
    """Beside `critic2_optim`, `critic_optim` does not step `critic2`."""
    own = conventions.stem(label)
    return (
        bool(own) and own != conventions.stem(optimizer) and own in _optimizer_stems(called.run.frame.source)
    )


@per_source
def _optimizer_stems(source: Source) -> list[list[str]]:
    names = set(re.findall(r"(\w+)\.step\(", source.text))
    return [conventions.stem(name) for name in names if conventions.is_optimizer(name)]


def unknown_groups(m: Engine, optimizer: Handle, site: ast.AST) -> Value | None:
    """The `param_groups` of an optimizer that is made out of sight."""
    text = m.frame.source.code(getattr(site, "value", site))
    if not conventions.is_optimizer(text):
        return None
    leaves = _named_leaves(m, _more_specific(text, optimizer.tensor.label))
    return groups_of(m, m.sequence([m.handle(leaf) for leaf in leaves]))


def _more_specific(text: str, label: str) -> str:
    return text if len(conventions.stem(text)) >= len(conventions.stem(label)) else label


def given_to_maker(m: Engine, optimizer: Value) -> list[Tensor]:
    """An optimizer that is made out of sight is attached to the weights that its maker was given."""
    made = _call_that_made(m, optimizer)
    given = (handle.tensor for value in (made.values if made else ()) for _, handle in tensors_in(value))
    return [leaf for tensor in given if tensor.is_leaf for leaf in related_weights(tensor)]


def _wrapper_name(m: Engine) -> str | None:
    """Inside `critic_optim.step(loss)`, a bare `self.optimizer` is the critic's."""
    caller, function = m.frame.caller, m.frame.function
    if caller and function and not is_compound(caller.node):
        callees = (node.func for node in ast.walk(caller.node) if isinstance(node, ast.Call))
        for callee in callees:
            if isinstance(callee, ast.Attribute) and callee.attr == function.name:
                text = caller.frame.source.code(callee.value)
                return text if conventions.is_optimizer(text) else None
    return None


def _by_convention(m: Engine, owner: Value, name: str, text: str, site: ast.AST) -> Value:
    text = _wrapper_name(m) or text if not conventions.stem(text) else text
    given = given_to_maker(m, owner)
    # Where its maker is seen to get weights, a name adds only those of networks out of sight.
    named = (leaf for leaf in _named_leaves(m, text) if leaf.owner or not given)
    leaves = list(dict.fromkeys((*given, *named)))
    if name == "step":
        step(m, owner, leaves, site, named=text)
    else:
        clear_gradients(m, owner, leaves, site)
    return NONE


def _callee_text(called: NetworkCall) -> str:
    return called.run.frame.source.code(getattr(called.site, "func", called.site))


def groups_of(m: Engine, weights: Value) -> Value:
    group = api.new_dict(m, Args([], {"params": weights}, vague=True))
    return m.sequence([group], vague=True)
