"""Runs the user's program as `python SCRIPT` or `python -m MODULE` would, under the probe."""

from __future__ import annotations

import builtins
import contextlib
import importlib.util
import json
import os
import random
import runpy
import subprocess
import sys
import threading
import traceback
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import Any

from . import errors, imports, stacks
from .children import Children
from .files import Contained, Overwrites
from .layer import real

_SECONDS_TO_UNWIND = 10


class LimitReached(SystemExit):
    """Unwinds the program, so that its `with` blocks close, once enough backward passes are seen."""


def load(path: str, command: list[str] | None = None) -> Program:
    """With a `command`, this process is a child of the program, and runs that script."""
    with open(path) as file:
        settings = {**json.load(file), "path": path}
    if command:
        settings.update(target=command[0], arguments=command[1:], as_module=False, is_child=True)
    return Program(settings)


class Program:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._events = os.open(settings["events"], os.O_WRONLY | os.O_APPEND)
        self._probe = contextlib.ExitStack()
        self._process = os.getpid()
        self._attached = self._stopped = False

    def follow(self) -> None:
        """In a child of the program, which Python then runs as usual."""
        self._install()
        script = sys.argv[0]
        if script not in ("", "-", "-c", "-m") and not self._is_as_on_disk(script):
            # Python would read the script from C. Nothing of it has run yet.
            flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
            flags += ["-u"] * getattr(sys.stdout, "write_through", False)
            launcher = os.path.join(os.path.dirname(__file__), "launch.py")
            command = [sys.executable, *flags, launcher, self._settings["path"], *sys.argv]
            if os.name == "posix":
                os.execv(sys.executable, command)
            os._exit(subprocess.call(command))

    def _is_as_on_disk(self, script: str) -> bool:
        if os.path.realpath(script) in self._settings["overlay"]:
            return False
        try:
            return not os.path.isfile(script) or os.path.samestat(os.stat(script), real.stat(script))
        except OSError:
            return False

    def _install(self) -> None:
        contained = None
        if self._settings.get("contained"):
            contained = Contained(self._settings["contained"], self._emit)
            contained.install()
        elif "started" in self._settings:
            Overwrites(self._settings["started"], self._emit).install()
        if "path" in self._settings:
            Children(self._settings["path"], contained).install()

    def run(self) -> None:
        self._install()
        if self._settings["evidence"]:
            random.seed(0)
        imports.overlay(self._settings["overlay"])
        imports.after_import("torch", self._attach)
        try:
            self._execute()
        except BaseException as error:
            if os.getpid() != self._process:
                raise
            self._end(error)
            if isinstance(error, SystemExit):
                raise
            if not isinstance(error, KeyboardInterrupt):
                _hide_the_probe(error)
                sys.excepthook(type(error), error, error.__traceback__)
            sys.exit(1)
        else:
            if os.getpid() == self._process:
                self._end(None)

    def _emit(self, event: dict[str, Any]) -> None:
        # Unbuffered, so that what was seen outlives a crash. A forked child adds only what it cannot trace.
        is_first = os.getpid() == self._process and not self._settings.get("is_child")
        if is_first or event["event"] in ("untraced", "opened", "refused"):
            os.write(self._events, json.dumps(event).encode() + b"\n")

    def _attach(self, torch: ModuleType) -> None:
        self._attached = True
        version = str(getattr(torch, "__version__", "0"))
        self._emit({"event": "torch", "version": version})
        if int(version.partition(".")[0]) < 2:
            os._exit(1)
        if self._settings["evidence"]:
            torch.manual_seed(0)
            with contextlib.suppress(ImportError):
                importlib.import_module("numpy.random").seed(0)
        if threading.current_thread() is not threading.main_thread():
            self._emit({"event": "untraced", "what": "thread"})
            return
        from .session import probe

        options = {key: self._settings[key] for key in ("help", "evidence", "limit")}
        self._probe.enter_context(probe(self._emit, stop=self._stop, **options))

    def _stop(self) -> None:
        if self._stopped:  # The program has swallowed the first request.
            self._end(None)
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)
        self._stopped = True
        self._emit({"event": "stopping", "backwards": self._settings["limit"]})
        # The program's other threads may never end.
        deadline = threading.Timer(_SECONDS_TO_UNWIND, os._exit, [0])
        deadline.daemon = True
        deadline.start()
        raise LimitReached(0)

    def _execute(self) -> None:
        target, arguments = self._settings["target"], self._settings["arguments"]
        main = sys.modules["__main__"] = ModuleType("__main__")
        vars(main).update(__builtins__=builtins, __annotations__={})
        as_module = self._settings["as_module"]
        if hasattr(sys, "orig_argv"):
            sys.orig_argv[1:] = [*(["-m"] if as_module else []), target, *arguments]
        if not getattr(sys.flags, "safe_path", False):
            sys.path.insert(0, os.getcwd() if as_module else os.path.dirname(os.path.realpath(target)))
        sys.argv[:] = ["-m" if as_module else target, *arguments]
        if as_module:
            runpy._run_module_as_main(target)  # type: ignore[attr-defined]
            return
        path = os.path.join(os.getcwd(), target)
        file_name = path if sys.version_info >= (3, 9) else target
        vars(main).update(__file__=file_name, __cached__=None, __loader__=SourceFileLoader("__main__", path))
        code = imports.overlaid_code(path, self._settings["overlay"])
        if code is None:
            with open(path, "rb") as file:
                code = compile(file.read(), path, "exec", dont_inherit=True)
        exec(code, vars(main))

    def _end(self, error: BaseException | None) -> None:
        self._probe.close()
        # A script may catch the error, print it and exit.
        cause = error.__context__ if isinstance(error, SystemExit) and error.code else error
        fault = None if cause is None else errors.fault_behind(cause)
        detail = ""
        if fault is not None:
            self._emit(fault)
            ending = "fault"
        elif self._stopped:
            ending = "limit"
        elif isinstance(error, KeyboardInterrupt):
            ending = "interrupted"
        elif not self._attached and importlib.util.find_spec("torch") is None:
            ending = "no-torch"
        elif error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
            ending = "finished"
        else:
            ending = "crashed"
            detail = traceback.format_exception_only(type(error), error)[-1].strip()
        self._emit({"event": "end", "ending": ending, "detail": detail, "files": _imported_files()})


def _imported_files() -> list[str]:
    # Not by getattr, which a lazy module answers by importing.
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    return [path for path in (vars(module).get("__file__") for module in modules) if isinstance(path, str)]


def _hide_the_probe(error: BaseException) -> None:
    kept = None
    for entry in reversed(stacks.entries(error.__traceback__)):
        kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    error.__traceback__ = kept
