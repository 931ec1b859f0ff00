"""Which of a program's processes and threads still train. They keep one another informed through files."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time
from _thread import start_new_thread
from typing import Callable

from .sandbox.layer import real, real_open

# Ignored by default, so it does no harm where the probe's handler has been replaced.
STOP = getattr(signal, "SIGURG", signal.SIGTERM)
# By a worker's state: how long to wait for it while nothing is heard of anyone.
_PATIENCE = {"started": 4.0, "training": 20.0, "saving": float("inf")}
_WORKERS, _FAILED = ".workers", ".failed"


def later(seconds: float, action: Callable[[], object]) -> None:
    """In a thread that the program neither sees nor waits for."""

    def wait() -> None:
        threading.Event().wait(seconds)
        action()

    start_new_thread(wait, ())


class Coordinator:
    def __init__(self, events: str, is_first: bool) -> None:
        self._events, self._folder = events, events + _WORKERS
        if is_first:
            real.mkdir(self._folder)
            with real_open(events + ".first", "w") as file:
                file.write(str(os.getpid()))
        with real_open(events + ".first") as file:
            self.first = int(file.read())

    def enter(self, state: str, thread: int) -> None:
        with contextlib.suppress(OSError):
            real_open(os.path.join(self._folder, f"{os.getpid()}-{thread}-{state}"), "w").close()

    def leave(self, thread: int) -> None:
        for state in _PATIENCE:
            with contextlib.suppress(OSError):
                real.unlink(os.path.join(self._folder, f"{os.getpid()}-{thread}-{state}"))

    def note_failure(self) -> None:
        with contextlib.suppress(OSError):
            real_open(self._events + _FAILED, "w").close()

    def wait_for_the_others(self) -> None:
        """Each runs to its own limit, so that two runs can be compared."""
        size, since = -1, 0.0
        with contextlib.suppress(OSError):
            while True:
                if real.stat(self._events).st_size != size:
                    size, since = real.stat(self._events).st_size, time.monotonic()
                waits = [_PATIENCE[state] for state in _states(self._folder)]
                if time.monotonic() - since >= max(waits, default=0):
                    return
                threading.Event().wait(0.05)

    def stop_the_program(self) -> None:
        with contextlib.suppress(OSError):
            os.kill(self.first, STOP)

    def end_with_the_run(self) -> None:
        """torchrun gives each worker a process group of its own, which the command does not know of."""

        def watch() -> None:
            while real.access(self._events, os.F_OK):
                threading.Event().wait(0.2)
            if os.name == "posix" and os.getpgrp() == os.getpid():
                os.killpg(0, signal.SIGKILL)
            os._exit(1)

        if os.name != "posix" or os.getpgrp() != self.first:
            later(0, watch)


def all_workers_failed(events: str) -> bool:
    """A worker has failed, and none trains any more. Their parent may wait for them for ever."""
    return real.access(events + _FAILED, os.F_OK) and "training" not in _states(events + _WORKERS)


def _states(folder: str) -> list[str]:
    workers = [name.split("-") for name in real.listdir(folder)]
    return [state for process, _, state in workers if _is_alive(int(process))]


def _is_alive(process: int) -> bool:
    try:
        if os.name == "posix":
            os.kill(process, 0)
    except OSError:
        return False
    return True
