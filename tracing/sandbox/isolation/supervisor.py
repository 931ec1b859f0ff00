"""Starts the program, isolated if the settings ask for that, and leaves none of its processes behind."""

from __future__ import annotations

import contextlib
import json
import os
import resource
import select
import signal
import sys
import threading
import traceback
from typing import Any, NoReturn

from . import descendants, guard, mounts
from .libc import prctl

_SET_PARENT_DEATH_SIGNAL = 1
_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main(path: str, lifeline: str, watchdog: str, *command: str) -> NoReturn:
    """The pipe `lifeline` closes when the program is to be killed, or the command itself has been."""
    with open(path) as file:
        settings = json.load(file)
    for descriptor in (lifeline, watchdog):
        os.set_inheritable(int(descriptor), False)
    descendants.adopt_orphans()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED)
    program = os.fork()
    if program == 0:
        try:
            os.setsid()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            _execute(command, settings, path)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)
    _write_line(int(watchdog), str(program))
    supervisor = _Supervisor(program, int(lifeline))
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    status = supervisor.wait()
    if settings.get("keeps_writes"):
        supervisor.let_writers_finish(os.path.dirname(path))
    descendants.kill_all(program)
    _write_line(int(watchdog), "ended")
    _exit_as(status)


class _Supervisor:
    def __init__(self, program: int, lifeline: int) -> None:
        self._program, self._lifeline = program, lifeline
        self._interrupted = self._ended = False
        for number in _FORWARDED:
            signal.signal(number, self._forward)

    def _forward(self, number: int, _: object) -> None:
        self._interrupted = True
        self._signal_group(number)

    def _signal_group(self, number: int) -> bool:
        try:
            os.killpg(self._program, number)
        except OSError:
            return False
        return True

    def _kill_when_cut(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED)
        os.read(self._lifeline, 1)
        if not self._ended:
            with contextlib.suppress(OSError):
                os.kill(self._program, signal.SIGKILL)

    def wait(self) -> int:
        threading.Thread(target=self._kill_when_cut, daemon=True).start()
        while (ended := os.wait())[0] != self._program:
            pass
        self._ended = True
        return os.waitstatus_to_exitcode(ended[1])

    def let_writers_finish(self, scratch: str) -> None:
        """The files are the user's own, and a worker may still be saving one."""
        for tenths in range(sys.maxsize):
            if not descendants.reap() or select.select([self._lifeline], [], [], 0.1)[0]:
                return
            if not (self._interrupted and self._signal_group(0)) and not descendants.are_writing(scratch):
                return
            if tenths == 20 and not self._interrupted:
                _write_line(2, "Waiting for a process of the program that still writes a file.")


def _execute(command: tuple[str, ...], settings: dict[str, Any], path: str) -> None:
    if settings["contained"]:
        _isolate(settings["contained"], os.path.dirname(path), settings.get("arguments", []))
        with open(path, "w") as file:
            json.dump(settings, file)
    if not command:
        os._exit(0)
    if sys.platform == "linux":
        prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # By this Python, and exec would keep that.
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execv(command[0], command)
    except OSError as error:
        _write_line(2, f"inplacefix: `{command[0]}` cannot be run: {error.strerror}")


def _isolate(contained: dict[str, Any], scratch: str, arguments: list[str]) -> None:
    """Notes in the settings what the system gave."""
    if contained["mount"] and mounts.enter_namespace():
        contained["own_memory"] = True
        contained["mounted"], contained["sealed"] = mounts.cover(contained["mount"], scratch, arguments)
    unguarded = guard.guard([scratch, *contained["mounted"]]) if contained["guard"] else None
    # A file of our own shows that the guard works, unless an overlay takes it.
    trial = os.path.join(os.path.dirname(scratch), "outside")
    if contained["sealed"]:
        contained["guarded"] = True
    elif unguarded is not None and (contained["mounted"] or guard.refuses(trial)):
        contained["guarded"], contained["unguarded"] = True, unguarded


def _write_line(descriptor: int, line: str) -> None:
    with contextlib.suppress(OSError):
        os.write(descriptor, os.fsencode(line + "\n"))


def _exit_as(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)
