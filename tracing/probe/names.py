"""The program's own names for its parameters and buffers. Looked up only at a fault."""

from __future__ import annotations

import gc
import sys
from types import FrameType, ModuleType
from typing import Any, Iterator

import torch

from .saved_tensors import storage_of
from .stacks import is_ours


def frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_the_programs(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] != "torch" and not is_ours(frame.f_code)


def nearest_self(kind: type) -> Any:
    """The innermost object of this kind whose method is running."""
    for frame in frames():
        code = frame.f_code
        if code.co_argcount and code.co_varnames[0] == "self":
            owner = frame.f_locals.get("self")
            if issubclass(type(owner), kind):
                return owner
    return None


def stepping_optimizer() -> str | None:
    """The class of the optimizer whose own code is running. Its closure, a framework's step, is not."""
    files: set[str] = set()
    for frame in frames():
        code = frame.f_code
        if code.co_argcount and code.co_varnames[0] == "self":
            owner = frame.f_locals.get("self")
            if issubclass(type(owner), torch.optim.Optimizer):
                return type(owner).__name__ if files <= {code.co_filename} else None
        if _is_the_programs(frame):
            files.add(code.co_filename)
    return None


def weights_by_storage() -> dict[int | None, tuple[str, str]]:
    """For each storage of a parameter or buffer: which of the two it is, and its name."""
    modules = [item for item in gc.get_objects() if issubclass(type(item), torch.nn.Module)]
    modules = [module for module in modules if "_modules" in vars(module)]
    inner = {id(child) for module in modules for child in module._modules.values()}
    # Later entries win: a variable is better than a class name, and an outer frame's the most telling.
    owners = [(type(module).__name__, module) for module in modules if id(module) not in inner]
    owners += [(name, value) for name, value in _variables() if id(value) not in inner]
    names: dict[int | None, tuple[str, str]] = {}
    for name, owner in owners:
        if isinstance(owner, torch.nn.Parameter):
            names.setdefault(storage_of(owner), ("parameter", name))
            continue
        for kind, members in (("buffer", owner.named_buffers()), ("parameter", owner.named_parameters())):
            for member, tensor in members:
                if not torch.nn.parameter.is_lazy(tensor):
                    names[storage_of(tensor)] = (kind, f"{name}.{member}")
    names.pop(None, None)
    return names


def _variables() -> Iterator[tuple[str, Any]]:
    """The modules and parameters that running code has in a variable, or in an attribute of one."""
    wanted = (torch.nn.Module, torch.nn.Parameter)
    for frame in frames():
        if not _is_the_programs(frame):
            continue
        for name, value in list(frame.f_locals.items()):
            if issubclass(type(value), wanted):
                yield name, value
            elif not issubclass(type(value), (type, ModuleType)):
                for attribute, member in _attributes(value):
                    if issubclass(type(member), wanted):
                        yield f"{name}.{attribute}", member


def _attributes(value: object) -> list[tuple[str, Any]]:
    try:
        return list(object.__getattribute__(value, "__dict__").items())  # Not through a proxy's own hooks.
    except AttributeError:
        return []
