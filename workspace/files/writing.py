"""Replaces files so that each is wholly old or wholly new at every moment."""

from __future__ import annotations

import os
import shutil
import signal
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from ..errors import WriteRefusal


def write_together(contents: Mapping[str, tuple[bytes, bytes]]) -> None:
    """Give each path its new bytes, if all still hold their old ones. Raises `Refusal` otherwise.

    The files of one repair belong together, so all are staged before any is replaced.
    """
    targets = {os.path.realpath(path): pair for path, pair in contents.items()}
    staged: dict[str, str] = {}
    with interrupts_deferred():
        try:
            for path, (_, after) in targets.items():
                if os.path.exists(path) and not os.access(path, os.W_OK):
                    raise WriteRefusal(path, "cannot be written: it is read-only")
                # No .py at the end, so that what a kill leaves behind is never taken for source.
                handle, staged[path] = tempfile.mkstemp(".tmp", ".inplacefix-", os.path.dirname(path))
                with open(handle, "wb") as file:
                    file.write(after)
                    file.flush()
                    os.fsync(handle)
                _copy_metadata(path, staged[path])
            for path, (before, _) in targets.items():
                with open(path, "rb") as current:
                    if current.read() != before:
                        raise WriteRefusal(path, "changed since it was read, so not overwritten")
            for path in targets:
                os.replace(staged[path], path)
                del staged[path]
        except OSError as error:
            raise WriteRefusal(path, f"cannot be written: {error.strerror}") from error
        finally:
            for temporary in staged.values():
                with suppress(OSError):
                    os.unlink(temporary)


def _copy_metadata(original: str, copy: str) -> None:
    status = os.stat(original)
    if hasattr(os, "chown"):
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):  # Only root may give a file away.
                os.chown(copy, owner, group)
    shutil.copystat(original, copy)
    # With the old time of modification, Python might go on using its cached bytecode.
    os.utime(copy)


@contextmanager
def interrupts_deferred() -> Iterator[list[int]]:
    """Ctrl-C and a polite kill take effect afterwards, so they neither split a repair nor leave litter.

    Gives the signals that have come so far.
    """
    received: list[int] = []
    previous = {}
    with suppress(ValueError):  # Outside the main thread, which signals do not interrupt.
        for number in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", None)):
            if number and signal.getsignal(number) != signal.SIG_IGN:
                previous[number] = signal.signal(number, lambda caught, frame: received.append(caught))
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
