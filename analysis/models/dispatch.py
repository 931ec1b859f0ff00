"""Answers the questions of `engine/outside.py`: by a library's model, as a tensor, or as unseen code."""

from __future__ import annotations

import ast
import sys

from .. import conventions
from ..engine import calls
from ..engine.machine import Machine
from ..project.frameworks import clues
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
from . import registry, unseen
from .torch import autocast, functions, relevance, tensor_members, tensorhood, tensors, views, writes

NUMERIC_CONSTANTS = {"math.pi", "math.e", "math.inf", "numpy.pi", "numpy.inf", "torch.pi", "torch.inf"}

# A project's own `random.py` or `torch/` folder is hardly ever what such an import means.
NEVER_LOCAL = sys.stdlib_module_names - {"code", "parser", "test", "this"} | {"torch", "numpy"}

may_cut_short = relevance.may_cut_short
may_train = relevance.may_train
is_of_training = relevance.is_of_training
member = unseen.member
set_attribute = tensor_members.set_attribute
iterable = unseen.batches
operate = tensors.operate
settle = tensors.settle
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


def call(m: Machine, callee: Value, args: Args, site: ast.AST) -> Value:
    if not isinstance(callee, External):
        autocast.may_enter(m, args)
    if isinstance(callee, Handle):
        for library in registry.libraries():
            if library.unknown_call and (result := library.unknown_call(m, callee, args, site)) is not None:
                return result
        return unseen.call_unknown(m, callee, args, site)
    if isinstance(callee, External):
        for library in registry.owners(callee.name.partition(".")[0]):
            if (result := library.call(m, callee.name, args, site)) is not None:
                return result
        return unseen.call_by_name(m, callee.name, args, site)
    if isinstance(callee, Method):
        for library in registry.libraries():
            if (result := library.method(m, callee, args, site)) is not None:
                return result
        return unseen.call_function(m, callee.name, args, site)
    for argument in args.all():
        m.read(argument)
    if not isinstance(callee, Plain) or callee.kind == "other":
        m.gap("library", site, *args.all())
    return Plain(callee.kind) if isinstance(callee, Plain) else m.unknown(unseen.layer_made_at(site))


def call_unfollowed(m: Machine, callee: Function | Class, args: Args, site: ast.AST) -> Value:
    result = unseen.call_function(m, callee.name, args, site)
    if isinstance(result, Handle) and result.tensor.node:
        result.tensor.node.saves = []  # No convention speaks for code that is in sight.
    m.gap("call", site, callee)  # It may read the variables around it too.
    return result


def adopt(instance: Instance, bases: list[str]) -> None:
    for base in bases:
        own = registry.owners(base.partition(".")[0])
        any(library.adopt(instance, base) for library in (*own, *registry.libraries()))


def initialise(m: Machine, instance: Instance, args: Args, site: ast.AST) -> Instance:
    any(library.initialise(m, instance, args, site) for library in registry.libraries())
    return instance


def drive(m: Machine, instance: Instance, method: str, site: ast.AST) -> bool:
    return any(library.drive(m, instance, method, site) for library in registry.libraries())


def passed_in(m: Machine, function: Function, annotation: ast.expr) -> Value | None:
    """A framework's object, for a parameter that is annotated with its class."""
    name = (dotted(annotation) or "").rpartition(".")[2]
    if name not in clues().passed_in:
        return None
    cls = calls.default_value(m, function.scope, annotation)
    return call(m, cls, Args(vague=True), annotation) if isinstance(cls, External) else None


def library_attribute(m: Machine, instance: Instance, name: str, site: ast.AST) -> Value | None:
    return next(
        filter(None, (library.attribute(m, instance, name, site) for library in registry.libraries())), None
    )


def library_items(m: Machine, instance: Instance) -> list[Value] | None:
    return next(filter(None, (library.items(m, instance) for library in registry.libraries())), None)


def attribute(m: Machine, owner: Handle | External, name: str, site: ast.AST) -> Value:
    if isinstance(owner, Handle):
        return tensor_members.attribute(m, owner, name, site)
    if name == "__name__" and owner.name.startswith("torch.nn."):
        return Const(owner.name.rpartition(".")[2])
    qualified = f"{owner.name}.{name}"
    return Plain("number") if qualified in NUMERIC_CONSTANTS else External(qualified)


def item(m: Machine, owner: Handle, index: Value, site: ast.AST) -> Value:
    tensor, key = owner.tensor, constant(index)
    if is_key(index):
        if tensor.is_leaf:
            return m.unknown()  # This raises, so no real run gets here.
        tensorhood.doubt(m, tensor)
        return unseen.entry(m, owner, index)
    if not tensor.array_like and not tensor.node and isinstance(index, Const):
        return unseen.entry(m, owner, index)
    if not tensor.array_like and type(key) is int:
        return views.row(m, owner, key, selected=True)
    return views.index(m, owner, index, site)


def set_item(m: Machine, owner: Handle, index: Value, value: Value, site: ast.Subscript) -> None:
    if is_key(index):
        unseen.set_entry(m, owner, index, value, site)
    else:
        writes.indexed(m, owner, index, value, site)


def row(m: Machine, owner: Handle | Seq, position: int, unpacking: bool = False) -> Value:
    if isinstance(owner, Seq):
        return views.piece(m, owner, position)
    return views.row(m, owner, position, unpacking)


def assigned(m: Machine, holder: Holder, name: str, value: Value) -> None:
    if isinstance(holder, Instance):
        if name == "inplace" and isinstance(value, Const):
            m.record.flags.append((value, holder))
    elif isinstance(value, Handle) and conventions.LOSS.search(name):
        m.results.append(value)
