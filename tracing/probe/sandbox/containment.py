"""Sends all that the program writes to a copy-on-write layer, and none of it to the originals."""

from __future__ import annotations

import errno
import sys
from typing import Any, Callable, NoReturn

from .. import imports
from . import native
from .file_calls import FileCalls
from .layer import Layer


class Sandbox:
    def __init__(self, settings: dict[str, Any], emit: Callable[[dict[str, Any]], None]) -> None:
        self._emit = emit
        self.guarded: bool = settings["guarded"]
        self.layer = Layer(settings["scratch"], settings["mounted"], settings["temporary"], self.refuse)
        self.calls = FileCalls(self.layer)

    def install(self) -> None:
        sys.dont_write_bytecode = True
        self.calls.install()
        imports.WrittenModules(self.layer.place_of_new).install()
        native.install(self.layer)

    def refuse(self, what: str) -> NoReturn:
        self._emit({"event": "refused", "what": what})  # The program may swallow the error.
        raise PermissionError(errno.EPERM, f"inplacefix stopped this to keep your files as they are: {what}")
