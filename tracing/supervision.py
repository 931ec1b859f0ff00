"""Starts a process under `isolation/supervisor.py`, which ends all its descendants when we let go of it."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .scratch import Scratch

_START = (
    "import sys; sys.path.append(sys.argv[1]); from isolation.supervisor import main; main(*sys.argv[2:])"
)


@contextlib.contextmanager
def supervised(
    command: list[str], settings: Path, scratch: Scratch, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """The supervisor passes signals on, and ends with the status of the process. Windows has none."""
    if os.name != "posix":
        with subprocess.Popen(command, **options) as child:
            try:
                yield child
            finally:
                child.kill()
        return
    lifeline, held = os.pipe()
    with contextlib.ExitStack() as stack:
        try:
            pipes = (lifeline, scratch.watchdog)
            words = [os.path.dirname(os.path.abspath(__file__)), str(settings), *map(str, pipes), *command]
            child = subprocess.Popen(
                [sys.executable, "-I", "-S", "-B", "-c", _START, *words],
                pass_fds=pipes,
                start_new_session=True,
                **options,
            )
            stack.callback(child.wait)
            yield child
        finally:
            os.close(lifeline)
            os.close(held)
