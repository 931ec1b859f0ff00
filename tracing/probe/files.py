"""What becomes of the program's writes: they are kept from the originals, or else noted."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import stat
import sys
from typing import Any, Callable, NoReturn

from . import imports, native
from .file_calls import WRITING, FileCalls, is_path
from .layer import Layer, real
from .standins import os_calls, stand_in


class Contained:
    def __init__(self, settings: dict[str, Any], emit: Callable[[dict[str, Any]], None]) -> None:
        self._emit = emit
        self.guarded: bool = settings["guarded"]
        self.layer = Layer(settings["layer"], settings["free"], settings["mounted"], self.refuse)
        self.calls = FileCalls(self.layer)

    def install(self) -> None:
        sys.dont_write_bytecode = True
        self.calls.install()
        imports.WrittenModules(self.layer.in_layer).install()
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


class Overwrites:
    """Tells of each file from before the run that the program changes, renames or deletes."""

    def __init__(self, started: int, emit: Callable[[dict[str, Any]], None]) -> None:
        self._started, self._emit = started, emit

    def install(self) -> None:
        calls = {"open": self._os_open, "remove unlink truncate": self._change, "rename replace": self._move}
        stand_in({**os_calls(calls), io.open: self._open}, spared=("posix", "nt", "_io"))
        native.install(self._locate)

    def _note(self, path: Any, dir_fd: int | None = None) -> None:
        """The command looks afterwards whether the file has really changed."""
        with contextlib.suppress(OSError, ValueError):
            status = real.stat(path, dir_fd=dir_fd) if is_path(path) else None
            if status is not None and stat.S_ISREG(status.st_mode) and status.st_ctime_ns <= self._started:
                folder = os.getcwd() if dir_fd is None else os.readlink(f"/proc/self/fd/{dir_fd}")
                path = os.path.normpath(os.path.join(folder, os.fsdecode(path)))
                self._emit({"event": "opened", "path": path, "was": [status.st_ino, status.st_mtime_ns]})

    def _open(self, call: Any, file: Any, mode: Any = "r", *args: Any, **kwargs: Any) -> Any:
        if isinstance(mode, str) and mode.strip("rbt"):
            self._note(file)
        return call(file, mode, *args, **kwargs)

    def _os_open(self, call: Any, path: Any, flags: int, *args: Any, **kwargs: Any) -> Any:
        if flags & WRITING:
            self._note(path, kwargs.get("dir_fd"))
        return call(path, flags, *args, **kwargs)

    def _change(self, call: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        self._note(path, kwargs.get("dir_fd"))
        return call(path, *args, **kwargs)

    def _move(self, call: Any, src: Any, dst: Any, **kwargs: Any) -> Any:
        self._note(src, kwargs.get("src_dir_fd"))
        self._note(dst, kwargs.get("dst_dir_fd"))
        return call(src, dst, **kwargs)

    def _locate(self, path: str, use: str) -> str:
        if use != "read":
            self._note(path)
        return path
