"""The processes below this one. On Linux that is all that the program started, since we adopt its orphans."""

from __future__ import annotations

import contextlib
import os
import signal
import stat
import sys
import time

from .libc import prctl

_SET_CHILD_SUBREAPER = 36
# A file that has not changed for so long is no longer being written.
_SECONDS_IDLE = 10
_MOST_ROUNDS = 1000


def adopt_orphans() -> None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            prctl(_SET_CHILD_SUBREAPER, 1)


def reap() -> bool:
    """Whether any child is left."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def kill_all(group: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    # One may fork while we look, and one of another user cannot be killed.
    for _ in range(_MOST_ROUNDS):
        if not reap() or not sum(map(_kill, _descendants())):
            return
        time.sleep(0.01)


def _kill(process: int) -> bool:
    try:
        os.kill(process, signal.SIGKILL)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return True


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, _names("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            children.setdefault(int(file.read().rpartition(b")")[2].split()[1]), []).append(int(name))
    found = children.pop(os.getpid(), [])
    for process in found:
        found += children.pop(process, [])
    return found


def are_writing(scratch: str) -> bool:
    """Whether one of them is in the middle of a file, other than our output or a log that it appends to."""
    for process in _descendants():
        for number in _names(f"/proc/{process}/fd"):
            with contextlib.suppress(OSError), open(f"/proc/{process}/fdinfo/{number}") as file:
                flags, link = int(file.read().split()[3], 8), f"/proc/{process}/fd/{number}"
                status = os.stat(link)
                if (
                    flags & (os.O_WRONLY | os.O_RDWR)
                    and not flags & os.O_APPEND
                    and stat.S_ISREG(status.st_mode)
                    and status.st_nlink
                    and time.time() - status.st_mtime < _SECONDS_IDLE
                    and not os.path.samestat(status, os.fstat(2))
                    and not os.readlink(link).startswith(scratch)
                ):
                    return True
    return False


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
