"""A temporary folder and a process group that end with this process, even if it is killed."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

# It reads a process group, and a line once that has been dealt with. Its pipe closes when we end.
_WATCHDOG = """
if read group; then
    read ended
    kill -s KILL -- "-$group"
    echo
    read finished
fi
for attempt in 1 2 3; do
    find "$0" -type d -exec chmod u+rwx {} ";"
    rm -rf -- "$0" && break
    sleep 1
done
"""


class Scratch:
    def __enter__(self) -> Scratch:
        self._stack = contextlib.ExitStack()
        folder = tempfile.TemporaryDirectory(prefix="inplacefix", ignore_cleanup_errors=True)
        outer = os.path.realpath(folder.name)
        self._watchdog = None
        if os.name == "posix":
            pipe = subprocess.PIPE
            self._watchdog = self._stack.enter_context(
                subprocess.Popen(
                    ["/bin/sh", "-c", 'trap "" PIPE' + _WATCHDOG, outer],
                    stdin=pipe,
                    stdout=pipe,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    start_new_session=True,
                )
            )
        self._stack.enter_context(folder)
        # The program may write in this one, and not in the one around it.
        self.path = Path(outer, "r")
        self.path.mkdir()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def watch(self, group: int) -> None:
        self._tell(f"{group}\n")

    def kill_group(self) -> None:
        if self._watchdog is not None and self._watchdog.stdout is not None:
            self._tell("\n")
            self._watchdog.stdout.readline()

    def _tell(self, line: str) -> None:
        if self._watchdog is not None and self._watchdog.stdin is not None:
            with contextlib.suppress(BrokenPipeError):
                self._watchdog.stdin.write(line.encode())
