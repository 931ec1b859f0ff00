"""Code out of sight. Each call of it is a gap.

A callee that is given data is modelled as a network, with weights and with saves that are not certain.
Whether it is one, and so whether those count, is judged from the record (`record/trust.py`).
"""

from __future__ import annotations

import ast

from ... import conventions
from ...engine.api import Engine
from ...record.gaps import GapKind
from ...record.graph import Handle, NetworkCall, Tensor
from ...record.values import Args, Const, External, Holder, Instance, Plain, Seq, Value, in_forward
from ...record.weights import related_weights
from . import autograd, parameters, training
from .ops.schema import Op

RETURNS_ITSELF = {"to", "cuda", "cpu", "train", "eval", "float", "double", "half", "apply", "share_memory"}
UNKNOWN_OP = Op("call", ())

# Their tensors are not torch's, so their ops save nothing for its backward.
OTHER_FRAMEWORKS = ("tensorflow.", "jax.", "mxnet.", "paddle.")


def data(m: Engine, label: str = "") -> Handle:
    """A value from out of sight, which may be a tensor of any dtype."""
    value = m.unknown(label)
    value.tensor.dtype = "unseen"
    return value


def member(m: Engine, owner: Handle, name: str) -> Value:
    """An attribute or a keyed item of something unknown: the same thing each time."""
    tensor = owner.tensor
    if tensor.members is None:
        tensor.members = Holder(tensor.storage.born)
    if (known := m.load(tensor.members, name)) is not None:
        return known
    computed = tensor.node is not None
    found = m.fresh(tensor.node, tensor.grad, array_like=False)
    found.parent = owner if computed else None
    found.tensor.label = f"{tensor.label}.{name}" if name[0] != "[" else tensor.label + name
    found.tensor.owner, found.tensor.dtype = tensor, tensor.dtype
    found.tensor.from_network = tensor.from_network
    found.tensor.storage.born = found.tensor.storage.memory.born = tensor.storage.born
    found.tensor.kin = (tensor,) if tensor.from_network else ()
    if not tensor.from_network:
        m.gap("outside", None, found)
    tensor.members.slots.setdefault(name, []).insert(0, (0, found))
    return found


def entry(m: Engine, owner: Handle, key: Value) -> Value:
    """What a key fetches from something unknown. A computed key may fetch what any other does."""
    if name := _spelled(key):
        return member(m, owner, f"[{name}]")
    m.read(owner)
    found = m.fresh(owner.tensor.node, owner.tensor.grad, array_like=False, alias_of=owner)
    found.tensor.dtype, found.tensor.from_network = owner.tensor.dtype, owner.tensor.from_network
    m.gap("outside", None, owner)
    return found


def set_entry(m: Engine, owner: Handle, key: Value, value: Value, site: ast.AST) -> None:
    set_member(m, owner, f"[{_spelled(key) or '?'}]", value, site)


def _spelled(key: Value) -> str:
    """Empty unless all of the key is known."""
    if isinstance(key, Seq):
        parts = [_spelled(part) for _, part in key.entries]
        return ", ".join(parts) if all(parts) and not key.vague else ""
    return repr(key.value) if isinstance(key, Const) else ""


def set_member(m: Engine, owner: Handle, name: str, value: Value, site: ast.AST) -> None:
    if owner.tensor.members is None:
        owner.tensor.members = Holder(owner.tensor.storage.born)
    if m.condition and isinstance(value, Const) and name not in owner.tensor.members.slots:
        member(m, owner, name)  # In the other branches it keeps its own value, so no test on it is decided.
    m.store(owner.tensor.members, name, value, site)
    m.gap("outside", site, value)


def remember(m: Engine, owner: Handle, key: str, value: Value, in_branch: bool = False) -> None:
    """Keeps what a model knows of an unknown object among its members, in all branches unless `in_branch`."""
    members = owner.tensor.members = owner.tensor.members or Holder(owner.tensor.storage.born)
    if in_branch:
        m.store(members, key, value)
    else:
        members.slots[key] = [(0, value)]


def recall(m: Engine, owner: Handle, key: str) -> Value | None:
    return m.load(owner.tensor.members, key) if owner.tensor.members else None


def call_unknown(m: Engine, callee: Handle, args: Args, site: ast.AST) -> Value:
    tensor = callee.tensor
    name = tensor.label.rpartition(".")[2] if tensor.owner else ""
    receiver = m.handle(tensor.owner) if tensor.owner else None
    if receiver and (result := training.unknown_method(m, receiver, name, args, site)) is not None:
        return result
    if receiver and name in RETURNS_ITSELF:
        return receiver
    if receiver and name in ("values", "items") and receiver.tensor.from_network and receiver.tensor.node:
        # A network's dictionary hands out what it holds, such as a detector's losses, with its graph.
        held = entry(m, receiver, Plain())
        pair = m.sequence([Plain("other"), held], "tuple")
        return held if name == "values" else m.sequence([pair, pair], vague=True)
    if conventions.NO_NETWORK.match(name):
        result = _without_graph(m, callee, args, site, "args" if name == "parse_args" else "")
        if not conventions.ONLY_LOOKS_UP.match(name):
            m.effect("output")
        return result
    if conventions.DRAWS.match(name):
        m.effect("draw")
    takes_data = any(_may_be_data(handle.tensor) for value in args.all() for _, handle in m.tensors_in(value))
    takes_data |= any(isinstance(value, Plain) and value.kind == "array" for value in args.all())
    if tensor.owner and tensor.owner.node and tensor.owner.node.op != "input":
        # A method of something computed, such as a distribution.
        assert receiver
        if name == "sample":
            m.read(receiver)
            return m.fresh(None, False)
        return call_function(m, name, args.after(receiver), site, network=tensor.from_network)
    if takes_data and conventions.PREPARES_DATA.search(tensor.label):
        return call_function(m, tensor.label, args, site)
    in_constructor = m.frame.function is not None and m.frame.function.name == "__init__"
    makes_layer = in_constructor and not tensor.owner and layer_made_at(site)
    if not takes_data or makes_layer or conventions.CONSTRUCTS.search(name or tensor.label):
        if isinstance(m.run.node, ast.Expr):
            m.effect("output")
        return _without_graph(m, callee, args, site)
    m.record.network_calls.append(NetworkCall(callee, site, m.run, m.tick()))
    return call_function(m, tensor.label, args, site, callee=callee, network=True)


def _without_graph(m: Engine, callee: Handle, args: Args, site: ast.AST, label: str = "") -> Value:
    expose(m, args)
    m.read(m.sequence(args.all(), "tuple"))
    gap = m.gap("call", site, *args.all(), *_receivers(callee))
    gap.result = data(m, label or layer_made_at(site))
    return gap.result


def layer_made_at(site: ast.AST) -> str:
    """A label for what a constructor gets from `norm_layer(...)` or the like, wherever it is kept."""
    called = getattr(site, "func", None)
    is_chosen = isinstance(called, ast.Subscript)
    called = getattr(called, "value", None) if is_chosen else called
    maker = (getattr(called, "attr", None) or getattr(called, "id", "")) + "[]" * is_chosen
    return "plain layer" if conventions.MAKES_PLAIN_LAYER.search(maker) else ""


def _receivers(callee: Handle | None) -> list[Value]:
    """A method that an object inherits from out of sight can read that object."""
    owner = callee.tensor.owner if callee else None
    return [owner.part_of] if owner and owner.part_of and owner.part_of.cls else []


def _may_be_data(tensor: Tensor) -> bool:
    return tensor.array_like or tensor.from_network or not conventions.SETTINGS.search(tensor.label)


def expose(m: Engine, args: Args) -> None:
    """Code out of sight that is given a network, or its parameters, may train it."""
    for value in args.all() if m.record.trains else ():
        if isinstance(value, Instance) and value.is_module:
            found = parameters.of(m, value)
        else:
            found = [handle for _, handle in m.tensors_in(value)] if isinstance(value, Seq) else []
        for handle in found:
            handle.tensor.exposed = handle.tensor.is_parameter


def call_function(
    m: Engine,
    name: str,
    args: Args,
    site: ast.AST,
    kind: GapKind = "call",
    callee: Handle | None = None,
    network: bool = False,
) -> Value:
    given = args.all()
    expose(m, args)
    m.read(m.sequence(given, "tuple"))
    gap = m.gap(kind, site, *given, *_receivers(callee))
    weights = parameters.of_unknown(m, callee) if callee else None
    operands = autograd.gather_operands(m, {str(position): value for position, value in enumerate(given)})
    inputs = [found for group in operands.values() for found in group]
    if weights and not _is_frozen(weights.tensor):
        operands["weight"] = [(0, weights)]
        weights.tensor.maybe_frozen |= any(leaf.maybe_frozen for leaf in related_weights(weights.tensor))
    if m.record.trains and any(handle.tensor.array_like for _, handle in inputs):
        # It may run the networks that it is given.
        handed = (value for value in given if isinstance(value, Instance) and value.is_module)
        operands["networks"] = [(0, h) for module in handed for h in parameters.of(m, module)]
    if isinstance(m.run.node, ast.Expr) and m.run.node.value is site:
        m.effect("output")
    node = autograd.record(m, UNKNOWN_OP._replace(name=name), operands, site)
    first = inputs[0][1] if inputs and isinstance(args.first(), Handle) else None
    result = m.fresh(node, None if node else False, array_like=False, alias_of=first)
    result.rank = result.tensor
    gap.result, gap.node, gap.weights = result, node, weights.tensor if weights else None
    if in_forward(m.run):
        result.tensor.kin = tuple(handle.tensor for _, handle in inputs)
    result.tensor.from_network = network or any(
        h.tensor.array_like or h.tensor.from_network for _, h in inputs
    )
    result.tensor.dtype = "other" if any(h.tensor.dtype == "other" for _, h in inputs) else ""
    is_layer = (
        network and bool(inputs) and all(h.tensor.dtype == "float" and h.tensor.node for _, h in inputs)
    )
    if kind != "op" and not (is_layer or in_forward(m.run)):
        result.tensor.dtype = result.tensor.dtype or "unseen"
    if node:
        node.unseen = node.takes_data = True
        node.needs_grad = any(handle.tensor.grad for _, handle in inputs)
    if node and not _was_never_built(callee):
        for guard, handle in inputs if kind != "library" else ():
            autograd.save(m, node, handle, "input", guard, certain=False)
        if weights:
            autograd.save(m, node, weights, "weights", certain=False)
        if result.tensor.from_network and kind != "library":
            autograd.save(m, node, result, "output", certain=False)
    return result


def _was_never_built(callee: Handle | None) -> bool:
    tensor = callee.tensor if callee else None
    while tensor and tensor.owner:
        tensor = tensor.owner
    return bool(tensor and tensor.part_of and tensor.part_of.is_unfinished)


def _is_frozen(leaf: Tensor) -> bool:
    owner = leaf.owner
    while owner:
        if owner.weights and owner.weights.tensor.grad is False:
            return True
        owner = owner.owner
    return False


def batches(m: Engine, source: Handle) -> Value:
    """What a `for` takes from something unknown. A loader out of sight yields no graphs."""
    tensor = source.tensor
    if tensor.array_like or not tensor.node or tensor.node.op != "input":
        return source
    if conventions.LOADER.search(tensor.label):
        sample = m.sequence([data(m), data(m)], vague=True)
        sample.is_uniform = True
        return sample
    return source


def only_reads(m: Engine, args: Args, draws: bool = False) -> None:
    """A library function that is known to keep none of its arguments."""
    for argument in args.all():
        m.read(argument)
    if draws:
        m.effect("draw")
    elif isinstance(m.run.node, ast.Expr):
        m.effect("output")


def call_by_name(m: Engine, qualified: str, args: Args, site: ast.AST) -> Value:
    """A function or class of a library that has no model."""
    name = qualified.rpartition(".")[2]
    if "transforms" in qualified.split(".") and name[:1].isupper():
        return m.unknown("transform")
    return call_function(m, name, args, site, "library" if qualified.startswith(OTHER_FRAMEWORKS) else "call")


def report(m: Engine, qualified: str, args: Args, site: ast.AST) -> Value:
    """A call that logs or plots. What it gives, such as a writer or a figure, is taken to do the same."""
    only_reads(m, args)
    return m.unknown("settings") if qualified.endswith((".init", ".config")) else External(qualified)
