"""Answers the questions of `engine/outside.py`: by a library's model, as a tensor, or as unseen code."""

from __future__ import annotations

import ast
import sys

from .. import conventions
from ..engine import api
from ..engine.api import Engine
from ..project.source import dotted
from ..record.graph import Handle
from ..record.values import (
    Args,
    Class,
    Const,
    Context,
    External,
    Function,
    Holder,
    Instance,
    Method,
    Plain,
    Seq,
    Value,
    constant,
    is_key,
)
from . import python, pytorch, registry, transformers
from .stdlib import builtin_functions
from .torch import (
    autocast,
    autograd,
    functions,
    inference,
    loaders,
    networks,
    relevance,
    tensor_members,
    tensors,
    unseen,
    views,
    writes,
)

NUMERIC_CONSTANTS = {"math.pi", "math.e", "math.inf", "numpy.pi", "numpy.inf", "torch.pi", "torch.inf"}

# A project's own `random.py` or `torch/` folder is hardly ever what such an import means.
NEVER_LOCAL = sys.stdlib_module_names - {"code", "parser", "test", "this"} | {"torch", "numpy"}

may_cut_short = relevance.may_cut_short
is_of_training = relevance.is_of_training
member = unseen.member
set_attribute = tensor_members.set_attribute
iterable = unseen.batches
operate = tensors.operate
settle = autograd.settle
compare = tensors.comparison
update = writes.update
update_item = writes.update_item
discarded = writes.discarded


def unbound_name(name: str) -> str | None:
    return conventions.USUAL_NAMES.get(name)


def decorator_context(name: str) -> Context | None:
    return functions.DECORATORS.get(name)


def is_never_local(package: str) -> bool:
    return package in NEVER_LOCAL


def has_model(package: str) -> bool:
    return package not in sys.stdlib_module_names and bool(registry.owners(package))


def exports(module: str, name: str) -> bool:
    return any(library.exports(module, name) for library in registry.owners(module.partition(".")[0]))


def call(m: Engine, callee: Value, args: Args, site: ast.AST) -> Value:
    if not isinstance(callee, External):
        autocast.may_enter(m, args)
    if isinstance(callee, Handle):
        return transformers.call_unknown(m, callee, args, site) or unseen.call_unknown(m, callee, args, site)
    if isinstance(callee, External):
        for library in registry.owners(callee.name.partition(".")[0]):
            if (result := library.call(m, callee.name, args, site)) is not None:
                return result
        return unseen.call_by_name(m, callee.name, args, site)
    if isinstance(callee, Method):
        result = _call_method(m, callee.receiver, callee.name, args, site)
        return result or unseen.call_function(m, callee.name, args, site)
    for argument in args.all():
        m.read(argument)
    if not isinstance(callee, Plain) or callee.kind == "other":
        m.gap("library", site, *args.all())
    return Plain(callee.kind) if isinstance(callee, Plain) else m.unknown(unseen.layer_made_at(site))


def _call_method(m: Engine, receiver: Value, name: str, args: Args, site: ast.AST) -> Value | None:
    result = None
    if isinstance(receiver, Const):
        result = builtin_functions.text_method(m, receiver, name, args)
    elif isinstance(receiver, Class):
        result = transformers.class_method(m, receiver, name, args, site)
    elif isinstance(receiver, Instance) and (method := registry.class_of(receiver).method):
        result = method(m, receiver, name, args, site)
    return result or pytorch.method(m, receiver, name, args, site)


def call_unfollowed(m: Engine, callee: Function | Class, args: Args, site: ast.AST) -> Value:
    result = unseen.call_function(m, callee.name, args, site)
    if isinstance(result, Handle) and result.tensor.node:
        result.tensor.node.saves = []  # No convention speaks for code that is in sight.
    m.gap("call", site, callee)  # It may read the variables around it too.
    return result


def adopt(instance: Instance, bases: list[str]) -> None:
    for base in bases:
        own = registry.owners(base.partition(".")[0])
        any(library.adopt(instance, base) for library in (*own, python.LIBRARY, pytorch.LIBRARY))


def initialise(m: Engine, instance: Instance, args: Args, site: ast.AST) -> Instance:
    (registry.class_of(instance).initialise or networks.initialise)(m, instance, args, site)
    return instance


def drive(m: Engine, instance: Instance, method: str, site: ast.AST) -> bool:
    run_loop = registry.class_of(instance).drive
    return bool(run_loop and run_loop(m, instance, method, site))


def passed_in(m: Engine, function: Function, annotation: ast.expr) -> Value | None:
    """A framework's object, for a parameter that is annotated with its class."""
    name = (dotted(annotation) or "").rpartition(".")[2]
    if name not in registry.PASSED_IN:
        return None
    cls = api.default_value(m, function.scope, annotation)
    return call(m, cls, Args(vague=True), annotation) if isinstance(cls, External) else None


def library_attribute(m: Engine, instance: Instance, name: str, site: ast.AST) -> Value | None:
    own = registry.class_of(instance).attribute
    return (own(m, instance, name, site) if own else None) or pytorch.attribute(m, instance, name, site)


def library_items(m: Engine, instance: Instance) -> list[Value] | None:
    return loaders.batches(m, instance) if instance.native == "DataLoader" else None


def attribute(m: Engine, owner: Handle | External, name: str, site: ast.AST) -> Value:
    if isinstance(owner, Handle):
        return tensor_members.attribute(m, owner, name, site)
    if name == "__name__" and owner.name.startswith("torch.nn."):
        return Const(owner.name.rpartition(".")[2])
    qualified = f"{owner.name}.{name}"
    return Plain("number") if qualified in NUMERIC_CONSTANTS else External(qualified)


def item(m: Engine, owner: Handle, index: Value, site: ast.AST) -> Value:
    tensor, key = owner.tensor, constant(index)
    if is_key(index):
        if tensor.is_leaf:
            return m.unknown()  # This raises, so no real run gets here.
        inference.mark_not_torch(m, tensor)
        return unseen.entry(m, owner, index)
    if not tensor.array_like and not tensor.node and isinstance(index, Const):
        return unseen.entry(m, owner, index)
    if not tensor.array_like and type(key) is int:
        return views.row(m, owner, key, selected=True)
    return views.index(m, owner, index, site)


def set_item(m: Engine, owner: Handle, index: Value, value: Value, site: ast.Subscript) -> None:
    if is_key(index):
        unseen.set_entry(m, owner, index, value, site)
    else:
        writes.indexed(m, owner, index, value, site)


def row(m: Engine, owner: Handle | Seq, position: int, unpacking: bool = False) -> Value:
    if isinstance(owner, Seq):
        return views.piece(m, owner, position)
    return views.row(m, owner, position, unpacking)


def assigned(m: Engine, holder: Holder, name: str, value: Value) -> None:
    if isinstance(holder, Instance):
        if name == "inplace" and isinstance(value, Const):
            m.record.flags.append((value, holder))
    elif isinstance(value, Handle) and conventions.LOSS.search(name):
        m.results.append(value)
