"""Starts a process under `isolation/supervisor.py`, so that neither its descendants nor files outlive us."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# The supervisor sends it the program's process group, and a line once that has ended.
# Its pipe closes when the supervisor and we are both gone.
_WATCHDOG = """
read group && ! read ended && kill -s KILL -- "-$group"
read finished
for attempt in 1 2 3; do
    rm -rf -- "$0" && break
    find "$0" -type d -exec chmod u+rwx {} ";"
    [ $attempt = 1 ] || sleep 1
done
"""
_START = (
    "import sys; sys.path.append(sys.argv[1]); from isolation.supervisor import main; main(*sys.argv[2:])"
)


class Scratch:
    """A temporary folder that ends with this process, even if it is killed."""

    def __enter__(self) -> Scratch:
        self._stack = contextlib.ExitStack()
        if os.name == "posix":
            outer = tempfile.mkdtemp(prefix=".inplacefix")  # Hidden from the program's `rm -r $TMPDIR/*`.
            reading, self.watchdog = os.pipe()
            nowhere = subprocess.DEVNULL
            command = ["/bin/sh", "-c", _WATCHDOG, outer]
            self._stack.enter_context(
                subprocess.Popen(
                    command,
                    stdin=reading,
                    stdout=nowhere,
                    stderr=nowhere,
                    env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
                    start_new_session=True,
                )
            )
            os.close(reading)
            self._stack.callback(os.close, self.watchdog)
        else:
            folder = tempfile.TemporaryDirectory(prefix="inplacefix", ignore_cleanup_errors=True)
            outer = self._stack.enter_context(folder)
        # The program may write in this one, and not in the one around it.
        self.path = Path(os.path.realpath(outer), "r")
        self.path.mkdir()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()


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
