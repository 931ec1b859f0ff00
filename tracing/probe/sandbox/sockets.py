"""Sends the paths of Unix sockets through the layer."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
from types import ModuleType
from typing import Any, Callable

from .. import imports
from .layer import Entry, Layer, failure, real


def install(layer: Layer) -> None:
    def patch(module: ModuleType) -> None:
        places = {"bind": _to_bind, "connect": _to_reach, "connect_ex": _to_reach, "sendto": _to_reach}
        for name, place in places.items() if hasattr(module, "AF_UNIX") else ():
            call = getattr(module.socket, name)
            setattr(module.socket, name, _redirected(call, module.AF_UNIX, functools.partial(place, layer)))

    imports.after_import("socket", patch)


def _redirected(call: Any, family: int, place: Callable[[str], str]) -> Any:
    @functools.wraps(call)
    def redirected(socket: Any, *args: Any) -> Any:
        if args and isinstance(args[-1], (str, bytes)) and socket.family == family:
            path = os.fsdecode(args[-1])
            if path and not path.startswith("\0"):  # The others are no files.
                return call(socket, *args[:-1], place(path))
        return call(socket, *args)

    return redirected


def _to_bind(layer: Layer, path: str) -> str:
    entry = layer.find(path, follow=False)
    if entry.status is not None:
        raise failure(errno.EADDRINUSE)
    if entry.free:
        return path if _is_as_named(path, entry) else entry.path
    # Its place in the layer may be too long for an address.
    place = layer.spare_path()
    real.symlink(place, layer.new(entry))
    return place


def _to_reach(layer: Layer, path: str) -> str:
    try:
        entry = layer.find(path)
    except OSError:
        return path
    return path if _is_as_named(path, entry) else entry.real


def _is_as_named(path: str, entry: Entry) -> bool:
    """The program's own path is then kept, since a relative one may be the only one short enough."""
    with contextlib.suppress(OSError):
        folders = (real.stat(os.path.dirname(one) or os.curdir) for one in (path, entry.real))
        return os.path.basename(path) == os.path.basename(entry.real) and os.path.samestat(*folders)
    return False
