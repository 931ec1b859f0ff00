"""The functions and classes of torch that are no rows of the op table."""

from __future__ import annotations

import ast
from dataclasses import replace

from ...engine import api
from ...engine.api import Engine
from ...record.graph import Handle, Tensor
from ...record.values import (
    NONE,
    Args,
    Class,
    Const,
    Context,
    External,
    Function,
    Instance,
    Partial,
    Plain,
    Seq,
    Value,
    constant,
    options_of,
)
from . import (
    autocast,
    autograd,
    distributions,
    hooks,
    inference,
    loaders,
    networks,
    parallel,
    tensor_members,
    tensors,
    training,
    unseen,
    writes,
)
from .ops import table
from .ops.schema import Op
from .parameters import parts_of


def _setting(grad: bool) -> Context:
    return Context(lambda outer: outer._replace(grad=grad))


GRAD_MODES = {
    "no_grad": _setting(grad=False),
    "inference_mode": _setting(grad=False),
    "enable_grad": _setting(grad=True),
}
CONTEXTS = {**GRAD_MODES, "allow_mutation_on_saved_tensors": autograd.COPIES}
DECORATORS = {**GRAD_MODES, "compile": Context()}
# These give back the network or function that they are given.
PASS_THROUGH = {"compile", "script", "trace", "spectral_norm", "weight_norm", "convert_sync_batchnorm"}
GIVE_NO_TENSOR = {"device", "Size", "finfo", "manual_seed", "save", "numel"}
SAVED = "torch.<saved>"
FUNCTION_METHODS = {"forward", "setup_context", "backward", "vjp", "jvp"}


def instance_method(m: Engine, instance: Instance, name: str, args: Args, site: ast.AST) -> Value:
    if name == "__init__":
        return api.initialise(m, instance, args, site)
    if name == "__setattr__" and isinstance(key := constant(args.first()), str):
        m.store(instance, key, args.get(1) or NONE)
        return NONE
    if name == "__getattr__" and isinstance(key := constant(args.first()), str):
        return m.load(instance, key) or m.unknown(key)
    if instance.native == training.OPTIMIZER and instance.content:
        return training.optimizer_method(m, instance, name, args, site)
    if instance.native == training.SCALER:
        return training.scaler_method(m, name, args, site)
    if instance.native == training.SCHEDULER:
        m.effect("schedule")
        return Plain()
    if instance.native == hooks.REMOVABLE:
        return hooks.remove(m, instance)
    if instance.is_distribution:
        return distributions.call_method(m, instance, name, args, site)
    if instance.is_module:
        return networks.call_method(m, instance, name, args, site)
    return api.call(m, unseen.member(m, api.hidden_part(m, instance), name), args, site)


def runs_unrecorded(cls: Class, method: Function) -> bool:
    """Whether torch calls this method of an autograd Function with gradients off.

    Its backward is recorded only under `create_graph=True`, which is for a caller in sight to show.
    """
    first = [name for name, _ in api.parameters((method.inner or method).node)[:1]]
    is_function = any(base.startswith("torch.") and base.endswith("Function") for base in cls.foreign)
    return method.name in FUNCTION_METHODS and (
        is_function or (first == ["ctx"] and "staticmethod" in method.decorators)
    )


def custom_function(m: Engine, cls: Class, args: Args, site: ast.AST) -> Value:
    """A subclass of torch.autograd.Function: its forward runs unrecorded, and it says what it saves."""
    forward = api.class_member(m, cls, "forward")
    if forward is None:
        return unseen.call_function(m, cls.name, args, site)
    context, saved, dirty = api.new_object(m), m.sequence([]), m.sequence([])
    m.put(context, "save_for_backward", Partial(External(SAVED), Args([saved])))
    m.put(context, "mark_dirty", Partial(External(SAVED), Args([dirty])))
    outer, m.modes = m.modes, m.modes._replace(grad=False)
    if setup := api.class_member(m, cls, "setup_context"):
        output = api.call(m, forward, args, site)
        api.call(m, setup, Args([context, m.sequence(args.all(), "tuple", args.vague), output]), site)
    else:
        output = api.call(m, forward, args.after(context), site)
    m.modes = outer
    node = autograd.record(
        m, Op(cls.name, ()), autograd.gather_operands(m, {"input": m.sequence(args.all())}), site
    )
    if node is None:
        return output
    for guard, handle in m.tensors_in(saved):
        autograd.save(
            m, node, handle, "input" if handle.tensor.storage.born < context.born else "output", guard
        )

    def tracked(value: Value) -> Value:
        if isinstance(value, Seq):
            return m.sequence([m.fork(item, tracked) for _, item in value.entries], "tuple")
        if not isinstance(value, Handle):
            return value
        result = m.handle(Tensor(value.tensor.storage, node, node.needs_grad or None, array_like=True), value)
        # torch hands an input back as a view of it.
        is_input = any(edge.handle and edge.handle.tensor is value.tensor for edge in node.edges)
        is_view = (is_input or value.view) and not any(
            h.tensor is value.tensor for _, h in m.tensors_in(dirty)
        )
        cause = (m.frame.source, site) if isinstance(site, ast.expr) else None
        return writes.protected(m, result, "function", cause) if is_view else result

    return m.fork(output, tracked)


def call(m: Engine, qualified: str, args: Args, site: ast.AST) -> Value:
    if qualified == SAVED and isinstance(saved := args.first(), Seq):
        saved.entries += [(m.condition, value) for value in args.positional[1:]]
        return NONE
    qualified = qualified.replace(".cuda.Float", ".Float").replace("torch.functional.", "torch.")
    if qualified.startswith("torch.utils.tensorboard"):
        return unseen.report(m, qualified, args, site)
    if (result := tensor_members.call_function(m, qualified, args, site)) is not None:
        return result
    owner, _, name = qualified.rpartition(".")
    first = args.first()
    if name in CONTEXTS:
        return CONTEXTS[name]
    if name == "autocast":
        return autocast.context(qualified, args)
    if name == "set_autocast_enabled":
        m.modes = m.modes._replace(autocast="maybe")
        return NONE
    if name in ("save_on_cpu", "saved_tensors_hooks"):
        return (
            autograd.save_on_cpu(m, args)
            if name == "save_on_cpu"
            else autograd.saved_tensors_hooks(m, args, site)
        )
    if name == "set_grad_enabled":
        enabled = constant(first, True) is not False
        if isinstance(m.run.node, ast.Expr):
            m.modes = m.modes._replace(grad=enabled)
        return replace(_setting(grad=enabled), certain=isinstance(first, Const))
    if name[:1].isupper() and (made := _construct(m, qualified, args, site)) is not None:
        return made
    if isinstance(first, Instance) and owner.rpartition(".")[2][:1].isupper() and name not in PASS_THROUGH:
        return instance_method(m, first, name, args.rest(), site)  # As in `nn.Module.__init__(self)`.
    if name == "compile":
        return _compiled(m, args.get(0, "model"))
    if name == "convert_sync_batchnorm" and isinstance(first, Instance):
        for part in parts_of(m, first):
            part.made_as = "SyncBatchNorm" if part.native.startswith("BatchNorm") else part.made_as
    if name in PASS_THROUGH:
        return first
    if owner.startswith("torch.multiprocessing") and name in ("spawn", "start_processes"):
        return parallel.spawn(m, args, site)
    if qualified == "torch.autograd.backward":
        training.backward(m, args.get(0, "tensors") or NONE, Args(args.positional[1:4], args.keywords), site)
        return NONE
    if qualified == "torch.autograd.grad":
        return training.gradient(m, args, site)
    if name == "broadcast_tensors":
        return m.sequence(args.positional, "tuple", args.vague)  # Each is a view of its argument.
    if name == "meshgrid":
        return _meshgrid(m, args, site)
    if name == "detach":
        return m.fork(first, lambda t: tensor_members.detach(m, t) if isinstance(t, Handle) else t)
    if name == "checkpoint":
        return _checkpoint(m, args, site)
    if owner.startswith("torch.func"):
        m.record.traits.add("replays-forward")
    if name.startswith("clip_grad"):
        return parallel.clip_gradients(m, first)
    if name.startswith("_foreach_") and name.endswith("_"):
        for guard, handle in m.tensors_in(first):
            writes.mark(m, "function", handle, site, guard)
        return NONE
    if name == "is_grad_enabled":
        return Const(m.modes.grad)

    if name.startswith(("is_", "get_")) or name in GIVE_NO_TENSOR:
        m.read(first)
        if name in ("manual_seed", "save"):
            m.effect("draw" if name == "manual_seed" else "output")
        return Const(False) if name in ("is_scripting", "is_tracing", "is_in_onnx_export") else Plain()
    is_op = name.islower() and not any(
        isinstance(v, Function | Partial) or getattr(v, "is_module", False) for v in args.all()
    )
    if is_op:
        result = tensor_members.without_row(m, name, args, site)
    else:
        result = unseen.call_function(m, name, args, site, "library")
    if isinstance(result, Handle) and name == "load":
        result.tensor.dtype = "other"
    elif isinstance(result, Handle) and owner in ("torch", "torch.nn.functional"):
        result.tensor.array_like = name.islower()
        inference.mark_torch(m, result)
    return result


def _meshgrid(m: Engine, args: Args, site: ast.AST) -> Value:
    """Each grid is an expanded view of its axis."""
    is_listed = len(args.positional) == 1 and isinstance(args.first(), Seq)
    axes, vague = (
        api.collect(m, args.first()) if is_listed else ([(0, v) for v in args.positional], args.vague)
    )
    expand = table.row("torch.broadcast_to")
    grids = [tensors.apply(m, expand, {"input": axis}, site, "function") for _, axis in axes]
    return m.sequence(grids, "tuple", vague or not (is_listed or args.positional[1:]))


def _checkpoint(m: Engine, args: Args, site: ast.AST) -> Value:
    """It saves its tensor arguments, in order to run the function again."""
    m.record.traits.add("replays-forward")
    keywords = {k: v for k, v in args.keywords.items() if k not in ("use_reentrant", "preserve_rng_state")}
    outer, start = m.modes, m.time
    # Without reentry, the saves inside go through hooks, which switch the version check off.
    m.modes = outer._replace(checks_saves=constant(args.keywords.get("use_reentrant")) is not False)
    result = api.call(m, args.first(), Args(args.positional[1:], keywords), site)
    m.modes = outer
    given = [(g, h) for value in args.positional[1:] for g, h in options_of(value) if isinstance(h, Handle)]

    def tracked(value: Value) -> Value:
        if isinstance(value, Seq) and value.kind == "tuple" and not (value.fields or value.vague):
            return Seq(m.tick(), "tuple", [(guard, m.fork(item, tracked)) for guard, item in value.entries])
        if not (isinstance(value, Handle) and value.tensor.node and value.tensor.storage.born > start):
            return value
        operands = autograd.gather_operands(m, {"input": value})
        if node := autograd.record(m, Op("checkpoint", ()), operands, site):
            node.edges = [edge._replace(handle=None) for edge in node.edges]
            value.tensor.node = node
            for guard, handle in given:
                autograd.save(m, node, handle, "input", guard)
        return value

    return m.fork(result, tracked)


def _compiled(m: Engine, target: Value | None) -> Value:
    """The compiled network hands every attribute on to the original. With no target, this is a decorator."""
    if isinstance(target, Instance):
        target.slots.setdefault("_orig_mod", [(0, target)])
    return target or Context()


def _construct(m: Engine, qualified: str, args: Args, site: ast.AST) -> Value | None:
    name = qualified.rpartition(".")[2]
    if name in ("Parameter", "Variable", "Buffer"):
        wanted = args.get(1, "requires_grad") or Const(name == "Parameter")
        return m.fork(args.get(0, "data") or NONE, lambda data: _new_leaf(m, data, name, wanted))
    instance = api.new_object(m, name)
    if "lr_scheduler" in qualified:
        instance.native = training.SCHEDULER
    elif qualified.startswith("torch.optim") and "swa_utils" not in qualified:
        instance.native = training.OPTIMIZER
    elif qualified.startswith("torch.distributions"):
        distributions.initialise(m, instance, args, site)
        return instance
    elif name in networks.WRAPPERS:
        return parallel.wrap(m, name, args, site)
    elif name == "DataLoader":
        return loaders.new_loader(m, args.get(0, "dataset") or NONE)
    elif name == "TensorDataset":
        rows = [m.fork(column, lambda t: loaders.collated(m, t)) for column in args.positional]
        return m.sequence([m.sequence(rows, "tuple")] * 2, vague=True)
    elif qualified.startswith("torch.nn") and networks.is_module_class(name):
        instance.is_module = True
    elif name != training.SCALER:
        return None
    return networks.initialise(m, instance, args, site)


def _new_leaf(m: Engine, data: Value, kind: str, wanted: Value) -> Value:
    if kind == "Buffer":
        return data
    handle = tensor_members.detach(m, data) if isinstance(data, Handle) else m.fresh(None, False)
    if kind == "Parameter" or constant(wanted, True):
        autograd.make_leaf(m, handle, kind == "Parameter")
        if constant(wanted) is not True:
            autograd.switch(m, handle.tensor, wanted)
    return handle
