"""Replaces built-in functions, also where a module has already taken a reference to one."""

from __future__ import annotations

import functools
import os
import sys
from types import BuiltinFunctionType, ModuleType
from typing import Any, Callable

from ..stacks import PACKAGE

_CAPABILITIES = ("supports_dir_fd", "supports_fd", "supports_follow_symlinks", "supports_effective_ids")


class PatchedBuiltin:
    """Like a built-in, and unlike a function, it does not become a method in a class's body."""

    def __init__(self, original: Any, around: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self._call = functools.partial(around, original)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> Any:
        return getattr, (_Module(self.__module__), vars(self)["__name__"])


class _Module:
    def __init__(self, name: str) -> None:
        self._name = "os" if name in ("posix", "nt") else name

    def __reduce__(self) -> Any:
        return __import__, (self._name,)


def patch_builtins(arounds: dict[Any, Callable[..., Any]], spared: tuple[str, ...] = ()) -> None:
    """Calls of each key go to its value, with the key as a first argument. `spared` modules keep theirs."""
    patched = {original: PatchedBuiltin(original, around) for original, around in arounds.items()}
    owners: list[Any] = []
    for name, module in list(sys.modules.items()):
        if type(module) is ModuleType and name not in spared and not name.startswith(PACKAGE):
            owners.append(module)
            if name.partition(".")[0] in ("pathlib", "glob"):  # These keep them in classes.
                owners += [value for value in vars(module).values() if isinstance(value, type)]
    for owner in owners:
        for name, value in list(vars(owner).items()):
            value = value.__func__ if type(value) is staticmethod else value
            if type(value) is BuiltinFunctionType and value in patched:
                setattr(owner, name, patched[value])
    for capability in _CAPABILITIES:
        able = getattr(os, capability)
        able.update([new for old, new in patched.items() if old in able])


def os_calls(arounds: dict[str, Any]) -> dict[Any, Callable[..., Any]]:
    """By names, several to a key, of which this system may lack some."""
    pairs = [(name, around) for names, around in arounds.items() for name in names.split()]
    return {getattr(os, name): around for name, around in pairs if hasattr(os, name)}
