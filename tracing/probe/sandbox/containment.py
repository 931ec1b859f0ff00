"""Keeps the program's writes from the originals."""

from __future__ import annotations

import errno
import os
import sys
from typing import Any, Callable, NoReturn

from .. import imports
from . import native, sockets
from .file_calls import FileCalls
from .layer import Layer


class Contained:
    def __init__(self, settings: dict[str, Any], emit: Callable[[dict[str, Any]], None]) -> None:
        self._emit = emit
        self.guarded: bool = settings["guarded"]
        self.layer = Layer(settings["scratch"], settings["mounted"], settings["temporary"], self.refuse)
        self.calls = FileCalls(self.layer)

    def install(self) -> None:
        sys.dont_write_bytecode = True
        self.calls.install()
        imports.WrittenModules(self.layer.place_of_new).install()
        sockets.install(self.layer)
        native.install(self._locate)
        native.map_privately(lambda path: self.layer.is_large(self.layer.find(path)))

    def refuse(self, what: str) -> NoReturn:
        self._emit({"event": "refused", "what": what})  # The program may swallow the error.
        raise PermissionError(errno.EPERM, f"inplacefix stopped this to keep your files as they are: {what}")

    def _locate(self, path: str, use: str) -> str:
        try:
            entry = self.layer.find(path)
        except OSError:  # The library has its own way to say that a folder is missing.
            return path if use == "read" else os.path.join(os.devnull, os.path.basename(path))
        return entry.real if use == "read" else self.layer.writable(entry, keep=use == "update")
