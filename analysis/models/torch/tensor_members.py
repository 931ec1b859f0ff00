"""Attributes and methods of tensors."""

from __future__ import annotations

import ast
import re

from ... import conventions
from ...engine.api import Engine
from ...project.source import dotted
from ...record.graph import Handle, Tensor, Write, identity
from ...record.values import NONE, Args, Const, Method, Origin, Plain, Value, constant, is_none, options_of
from . import autograd, inference, parameters, tensors, training, unseen, views, writes
from .autograd import Bound
from .ops import table
from .ops.schema import Op

VIEW_PROPERTIES = {"T", "mT", "H", "mH", "real", "imag"}
METADATA = {"shape", "ndim", "dtype", "device", "is_cuda", "requires_grad", "is_leaf", "grad_fn", "layout"}
METADATA_METHODS = {"size", "dim", "numel", "nelement", "ndimension", "is_contiguous", "stride", "get_device"}
OWN_METHODS = {"detach", "detach_", "requires_grad_", "backward", "retain_grad", "register_hook"}
# Networks, containers, strings and distributions have methods of these names too.
AMBIGUOUS = {
    "add", "append", "apply", "copy", "count", "cpu", "cuda", "double", "float", "get", "half", "index",
    "indices", "items", "keys", "log", "mode", "new", "pop", "put", "select", "size", "sort", "split", "take",
    "to", "type", "update", "values", "eval", "train", "share_memory", "to_dense", "dim", "backward", "act",
    "histogram", "stft", "istft", "prelu", "cholesky",
}  # fmt: skip
# Generated code calls operators by name, as in `x.__iadd__(y)`.
OPERATORS = {"add": "Add", "sub": "Sub", "mul": "Mult", "truediv": "Div"}
SPELLED_OPERATOR = re.compile(rf"__(i?)({'|'.join(OPERATORS)})__")
# The in-place methods of a tensor that have no row. Any other name that ends in `_` is not torch's.
OTHER_WRITES = {
    "apply_", "float_power_", "map2_", "map_", "resize_as_sparse_", "set_",
    "sparse_resize_", "sparse_resize_and_clear_",
}  # fmt: skip
MOVES = {"to", "cuda", "cpu"}


def attribute(m: Engine, handle: Handle, name: str, site: ast.AST) -> Value:
    tensor = handle.tensor
    if tensor.members and (stored := m.load(tensor.members, name)) is not None:
        return stored
    if name == "data" and (tensor.array_like or tensor.node):
        twin = m.fresh(None, False, tensor.array_like, alias_of=handle)
        twin.tensor.dtype = tensor.dtype
        inference.derive(m, twin.tensor, [tensor])
        _note_weights_use(m, tensor)
        return twin
    if name == "param_groups" and (groups := training.unknown_groups(m, handle, site)):
        return groups
    if name == "grad":
        tensor.storage.memory.identity_uses.append(handle)
        _note_weights_use(m, tensor)
        gradient = m.fresh(None, False)
        gradient.tensor.from_gradient = True
        return gradient
    if name in METADATA:
        if name in ("is_cuda", "requires_grad", "grad_fn"):
            inference.mark_torch(m, handle)
        tensor.derived = tensor.derived or {}
        return tensor.derived.setdefault(name, Plain("other" if name in ("dtype", "device") else "number"))
    op = table.method(name)
    if op and name in VIEW_PROPERTIES:
        return tensors.apply(m, op, {op.params[0]: handle}, site)
    is_called = isinstance(site, ast.Attribute) and not _is_bare_attribute(m, site)
    if name in OWN_METHODS or (tensor.array_like and is_called):
        return Method(handle, name)
    looks_like_data = tensor.node is not None and name not in ("keys", "values", "items", "get", "pop")
    if op and op.mutates and _has_foreign_members(tensor):
        return unseen.member(m, handle, name)
    if op and is_called and (name not in AMBIGUOUS or looks_like_data or name in MOVES or name == "float"):
        return Method(handle, name)
    if tensor.node and not (op or is_called or tensor.torch_on):
        inference.mark_not_torch(m, tensor)  # A field that tensors lack speaks for a container.
    return unseen.member(m, handle, name)


def _has_foreign_members(tensor: Tensor) -> bool:
    """It has been used as no tensor can be: by a key, or for an attribute that tensors lack."""
    names = map(str, tensor.members.slots) if tensor.members else ()
    return any(name.startswith(("['", '["')) or (name[0] != "[" and not table.method(name)) for name in names)


def _is_bare_attribute(m: Engine, site: ast.Attribute) -> bool:
    """Whether no `(` follows. Looking at the text spares building a map of parents for every file."""
    assert site.end_lineno and site.end_col_offset
    line = m.frame.source.lines[site.end_lineno - 1]
    rest = line[site.end_col_offset :] if line.isascii() else line.encode()[site.end_col_offset :].decode()
    return not rest.lstrip().startswith("(")


def _note_weights_use(m: Engine, tensor: Tensor) -> None:
    if tensor.is_leaf:
        m.effect("weights", tensor)


def set_attribute(m: Engine, handle: Handle, name: str, value: Value, site: ast.AST) -> None:
    if name == "requires_grad":
        set_requires_grad(m, handle, value)
    elif name in ("data", "grad"):
        if isinstance(m.run.node, ast.AugAssign):
            return  # The write was made in place, and the same tensor is put back.
        m.read(value)
        handle.tensor.storage.memory.identity_uses.append(handle)
        if name == "grad" and is_none(value):
            training.clear_gradients(m, handle, [handle.tensor], site)
        else:
            m.effect("weights" if handle.tensor.is_leaf else "output", handle.tensor)
            if name == "data":
                m.gap("outside", site, value)
    else:
        unseen.set_member(m, handle, name, value, site)


def set_requires_grad(m: Engine, handle: Handle, wanted: Value) -> None:
    tensor = handle.tensor
    if tensor.is_leaf:
        autograd.switch(m, tensor, wanted)
        m.effect("mode", tensor)
    elif constant(wanted) is True and not tensor.grad and not (tensor.node and tensor.node.op != "input"):
        autograd.make_leaf(m, handle, parameter=False)
        tensor.storage.memory.identity_uses.append(handle)
    elif constant(wanted) is True and _may_be_frozen_lookup(tensor):
        autograd.make_leaf(m, handle, parameter=False).tensor.maybe_frozen = True


def _may_be_frozen_lookup(tensor: Tensor) -> bool:
    """Embeddings are asked for a gradient just where a setting freezes them, and then they become a leaf."""
    node = tensor.node
    edges = node.edges if node and node.op.lower() == "embedding" else ()
    return bool(edges) and all(edge.node.leaf and edge.node.leaf.maybe_frozen for edge in edges)


def detach(m: Engine, handle: Handle) -> Handle:
    twin = Tensor(handle.tensor.storage, None, False, array_like=True)
    twin.dtype = handle.tensor.dtype
    handle.tensor.array_like |= handle.tensor.node is not None and handle.tensor.from_network
    return m.handle(twin, handle)


def call(m: Engine, handle: Handle, name: str, args: Args, site: ast.AST) -> Value:
    tensor = handle.tensor
    inference.mark_by_method(m, handle, name, args)
    if name == "detach":
        return detach(m, handle)
    if name == "detach_":
        tensor.node, tensor.grad = None, False
        tensor.storage.memory.identity_uses.append(handle)
        m.effect("output")
        return handle
    if name == "requires_grad_":
        if not tensor.array_like and not tensor.node and isinstance(m.run.node, ast.Expr) and args.all():
            handle = parameters.of_unknown(m, handle)  # A bare call with a flag is how a network is frozen.
        set_requires_grad(m, handle, args.get(0, "requires_grad") or Const(True))
        return handle
    if name == "backward":
        training.backward_method(m, handle, args, site)
        return NONE
    if name in ("retain_grad", "register_hook"):
        memory = tensor.storage.memory
        (memory.retained if name == "retain_grad" else memory.identity_uses).append(handle)
        return Plain()
    if name in METADATA_METHODS:
        tensor.derived = tensor.derived or {}
        return tensor.derived.setdefault((name, *map(identity, args.all())), Plain("number"))
    if name == "numpy":
        m.read(handle)
        views.to_array(m, handle, site)
        return Plain("array")
    if name in MOVES and not all(inference.named_dtype(value) for value in args.all() or [NONE]):
        m.record.traits.add("uses-devices")
    if name in (*MOVES, "float") and not tensor.array_like and not tensor.node:
        return handle
    op = overload(f"Tensor.{name}", args.after(handle))
    if op is None and (spelled := SPELLED_OPERATOR.fullmatch(name)) and len(args.positional) == 1:
        op = table.operator(OPERATORS[spelled[2]] + "=" * len(spelled[1]))
        op = op and op._replace(twin=f"__{spelled[2]}__" if op.mutates else None)
    if op is None and name in OTHER_WRITES:
        op = Op(name, ("input", "*others"), mutates="input")
    if op is None or (op.mutates and args.positional and isinstance(constant(args.first()), str)):
        is_op = tensor.array_like and not name.endswith("_")
        return (without_row if is_op else unseen.call_function)(m, name, args.after(handle), site)
    tensor.array_like |= name not in AMBIGUOUS
    if tensor.is_leaf and not m.modes.grad:
        m.effect("weights", tensor)
    bound = tensors.bind(op, args.after(handle))
    _mark_mask(m, bound)
    return tensors.apply(m, op, bound, site)


def without_row(m: Engine, name: str, args: Args, site: ast.AST) -> Value:
    """An op that the table lacks is a gap. Nothing says what it saves, so it is the ground of no finding."""
    result = unseen.call_function(m, name, args, site, "op")
    if isinstance(result, Handle) and result.tensor.node:
        result.tensor.node.saves = []
    return result


def _mark_mask(m: Engine, bound: Bound) -> None:
    """Unlike a subscript, an op takes only a tensor for its mask."""
    if isinstance(mask := bound.get("mask"), Handle):
        mask.tensor.array_like = True
        inference.mark_torch(m, mask)


def overload(qualified: str, args: Args) -> Op | None:
    """The row for these arguments, among those of one name."""
    name = qualified.rpartition(".")[2]
    first, second = args.first(), args.get(1, "other") or args.keywords.get("exponent")
    tensor_second = second is not None and any(
        isinstance(option, Handle) and (option.tensor.array_like or bool(option.tensor.node))
        for _, option in options_of(second)
    )
    suffix = ""
    if name in ("max", "min", "median", "nanmedian"):
        suffix = ".other" if tensor_second else ".dim" if second or "dim" in args.keywords else ""
    elif name in ("pow", "pow_") and tensor_second:
        suffix = ".tensor"
    elif name == "where" and len(args.all()) == 1:
        suffix = ".condition"
    elif name in ("Tensor", "FloatTensor") and isinstance(first, Handle) and first.tensor.array_like:
        suffix = ".tensor"
    elif name == "pad" and constant(args.get(2, "mode")) in ("reflect", "replicate"):
        suffix = ".reflect"
    elif name == "interpolate" and constant(args.get(3, "mode")) == "area":
        suffix = ".area"
    elif name == "einsum" and len(args.positional) == 2 and isinstance(args.positional[1], Handle):
        suffix = ".single"
    if qualified.startswith("Tensor."):
        return table.method(name + suffix)
    return table.function(qualified + suffix)


def call_function(m: Engine, qualified: str, args: Args, site: ast.AST) -> Value | None:
    """A torch function that the op table knows."""
    op = overload(qualified, args)
    if op is None:
        return None
    bound = tensors.bind(op, args)
    for name in op.params[:1] if op.outputs != "i" and op.name != "as_tensor" else ():
        if isinstance(first := bound.get(name), Handle) and name != "tensors":
            first.tensor.array_like = True
    if op.name not in inference.FROM_DATA and (op.outputs != "i" or op.name.endswith("_like")):
        for name, value in bound.items():
            if name in op.params[:1] or name in ("target", "tensors", "other", "mat2"):
                inference.mark_torch(m, value)
    if isinstance(joined := bound.get("tensors"), Handle):
        inference.mark_not_torch(m, joined.tensor)  # Torch takes a list or a tuple there, and no tensor.
    _mark_mask(m, bound)
    if "device" in bound:
        m.record.traits.add("uses-devices")
    if op.draws and op.result == "maybe-view" and not drops_out(bound.get("p"), bound.get("training")):
        op = op._replace(draws=False)
    if op.name == "embedding" and not is_none(bound.get("max_norm", NONE)):
        for guard, weight in m.tensors_in(bound.get("weight", NONE)):
            writes.mark(m, "lookup", weight, site, guard).recorded = False
    written = table.inplace_form(qualified) if "inplace" in op.params else None
    if written is None:
        result = tensors.apply(m, op, bound, site, "function")
        inference.mark_torch(m, result)
        views.from_array(m, op, args.first(), result, site)
        return result
    return flagged(m, op, written, bound, bound.get("inplace", NONE), site, flag_argument(m, site))


def drops_out(probability: Value | None, training: Value | None) -> bool:
    return constant(probability, 1) != 0 and constant(training, True) is not False


def flag_argument(m: Engine, site: ast.AST) -> Origin | None:
    """`flag` in `inplace=flag`, where it is handed on from elsewhere."""
    passed = (keyword.value for keyword in getattr(site, "keywords", ()) if keyword.arg == "inplace")
    return next(((m.frame.source, value) for value in passed if dotted(value)), None)


def flagged(
    m: Engine, op: Op, written: Op, bound: Bound, flag: Value, site: ast.AST, argument: Origin | None
) -> Value:
    """An op with an `inplace` parameter. One that comes from the program's settings may be on."""

    def with_flag(option: Value) -> Value:
        is_on = bool(constant(option))
        is_setting = isinstance(option, Handle) and conventions.SETTINGS.search(option.tensor.label)
        if (isinstance(option, Const) and not is_on) or (written.draws and not op.draws):
            return tensors.apply(m, op, dict(bound), site)
        if not (is_on or is_setting):
            return _perhaps_in_place(m, op, bound, site)
        first = len(m.record.writes)
        result = tensors.apply(m, written, {**bound, "inplace": option}, site, "flag")
        for write in m.record.writes[first:]:
            write.certain, write.flag_argument = write.certain and is_on, argument
        return result

    return m.fork(flag, with_flag)


def _perhaps_in_place(m: Engine, op: Op, bound: Bound, site: ast.AST) -> Value:
    """For a flag of unknown value. Nothing shows a fault, but each repair must also hold if it is on."""
    name = op.params[0]

    def apply_to(source: Value) -> Value:
        result = tensors.apply(m, op, {**bound, name: source}, site)
        if not (isinstance(source, Handle) and isinstance(result, Handle)):
            return result
        memory = source.tensor.storage.memory
        result.parent, result.tensor.storage.memory = source, memory
        write = Write(
            "flag", result, site, m.run, m.tick(), m.condition, source.tensor.grad, False, m.modes.grad
        )
        write.certain = False
        memory.writes.append(write)
        return result

    return m.fork(bound.get(name, NONE), apply_to)
