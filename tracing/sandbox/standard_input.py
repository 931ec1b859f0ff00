"""Gives every run of a program the same standard input."""

from __future__ import annotations

import contextlib
import os
import stat
import threading
from collections.abc import Iterator


class StandardInput:
    def __init__(self) -> None:
        self._start: int | None = None
        self._chunks: list[bytes] = []
        self._changed = threading.Condition()
        self._asked = 0

    @contextlib.contextmanager
    def opened(self, *, unattended: bool) -> Iterator[int]:
        """A descriptor for one run. An `unattended` run shows no prompts, so it waits for no typing."""
        if self._rewind():
            yield 0
            return
        reading, writing = os.pipe()
        over = threading.Event()
        live = _can_be_read() and not (unattended and os.isatty(0))
        threading.Thread(target=self._feed, args=(writing, live, over), daemon=True).start()
        try:
            yield reading
        finally:
            os.close(reading)
            with self._changed:
                over.set()
                self._changed.notify_all()

    def _rewind(self) -> bool:
        with contextlib.suppress(OSError):
            if stat.S_ISREG(os.fstat(0).st_mode):
                self._start = os.lseek(0, 0, os.SEEK_CUR) if self._start is None else self._start
                os.lseek(0, self._start, os.SEEK_SET)
                return True
        return False

    def _feed(self, pipe: int, live: bool, over: threading.Event) -> None:
        sent = 0
        with contextlib.suppress(OSError), open(pipe, "wb") as file:
            while chunk := self._chunk(sent, live, over):
                file.write(chunk)
                file.flush()
                sent += 1

    def _chunk(self, index: int, live: bool, over: threading.Event) -> bytes:
        """Read on demand, since the input may be endless, or typed in answer to a prompt."""
        with self._changed:
            if live and index == self._asked:
                self._asked += 1
                threading.Thread(target=self._read, daemon=True).start()
            self._changed.wait_for(lambda: index < len(self._chunks) or not live or over.is_set())
            return self._chunks[index] if index < len(self._chunks) else b""

    def _read(self) -> None:
        chunk = b""
        with contextlib.suppress(OSError):
            chunk = os.read(0, 1 << 16)
        with self._changed:
            self._chunks.append(chunk)
            self._changed.notify_all()


def _can_be_read() -> bool:
    """Reading the terminal would suspend a job in the background."""
    with contextlib.suppress(OSError, AttributeError):
        return not os.isatty(0) or os.tcgetpgrp(0) == os.getpgrp()
    return True
