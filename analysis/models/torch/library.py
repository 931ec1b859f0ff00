"""torch's entry in the registry."""

from __future__ import annotations

import ast

from ...engine.machine import Machine
from ...record.graph import Handle
from ...record.values import Args, Class, Instance, Method, Value
from ..registry import Library
from . import distributions, functions, loaders, networks, tensor_members
from .ops import table


def _initialise(m: Machine, instance: Instance, args: Args, site: ast.AST) -> bool:
    networks.initialise(m, instance, args, site)
    return True


def _attribute(m: Machine, instance: Instance, name: str, site: ast.AST) -> Value | None:
    if instance.is_distribution:
        return distributions.attribute(m, instance, name, site)
    return networks.attribute(m, instance, name)


def _method(m: Machine, method: Method, args: Args, site: ast.AST) -> Value | None:
    receiver, name = method.receiver, method.name
    if isinstance(receiver, Handle):
        return tensor_members.call(m, receiver, name, args, site)
    if isinstance(receiver, Instance):
        return functions.instance_method(m, receiver, name, args, site)
    if isinstance(receiver, Class) and name == "apply":
        return functions.custom_function(m, receiver, args, site)
    if isinstance(receiver, Class) and name == "__init__" and isinstance(instance := args.first(), Instance):
        return m.outside.initialise(m, instance, args.rest(), site)
    return None


def _items(m: Machine, instance: Instance) -> list[Value] | None:
    return loaders.batches(m, instance) if instance.native == "DataLoader" else None


def _exports(module: str, name: str) -> bool:
    if module == "torch.nn":
        return bool(table.layer(name)) or name in ("Module", "Sequential", "ModuleList", "Parameter")
    if module == "torch.distributions":
        return bool(table.distribution(name))
    return bool(table.function(f"{module}.{name}"))


LIBRARY = Library(
    {"torch"}, functions.call, networks.adopt, _initialise, _attribute, _method, _items, _exports
)
