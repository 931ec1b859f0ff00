"""Sorts the calls of torch among the files of `torch/`."""

from __future__ import annotations

import ast

from ..engine import api
from ..engine.api import Engine
from ..record.graph import Handle
from ..record.values import Args, Class, External, Instance, Value
from .registry import Library
from .stdlib import reflection
from .torch import distributions, functions, networks, tensor_members
from .torch.ops import table


def _call(m: Engine, qualified: str, args: Args, site: ast.AST) -> Value:
    if qualified.endswith(".is_tensor"):
        return reflection.is_instance(m, args.first(), External("torch.Tensor"))
    return functions.call(m, qualified, args, site)


def attribute(m: Engine, instance: Instance, name: str, site: ast.AST) -> Value | None:
    if instance.is_distribution:
        return distributions.attribute(m, instance, name, site)
    return networks.attribute(m, instance, name)


def method(m: Engine, receiver: Value, name: str, args: Args, site: ast.AST) -> Value | None:
    if isinstance(receiver, Handle):
        return tensor_members.call(m, receiver, name, args, site)
    if isinstance(receiver, Instance):
        return functions.instance_method(m, receiver, name, args, site)
    if isinstance(receiver, Class) and name == "apply":
        return functions.custom_function(m, receiver, args, site)
    if isinstance(receiver, Class) and name == "__init__" and isinstance(instance := args.first(), Instance):
        return api.initialise(m, instance, args.rest(), site)
    return None


def _exports(module: str, name: str) -> bool:
    if module == "torch.nn":
        return bool(table.layer(name)) or name in ("Module", "Sequential", "ModuleList", "Parameter")
    if module == "torch.distributions":
        return bool(table.distribution(name))
    return bool(table.function(f"{module}.{name}"))


LIBRARY = Library(_call, adopt=networks.adopt, exports=_exports)
