"""A progress bar on a terminal, once a run has taken a while."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.1


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    due = time.monotonic() + _QUIET_SECONDS
    bar = None

    def advance(done: float, total: int) -> None:
        nonlocal bar, due
        if time.monotonic() < due:
            return
        due = time.monotonic() + _REDRAW_SECONDS
        if bar is None:
            from rich.console import Console
            from rich.progress import Progress

            # No refreshing thread, since the analysis forks.
            bar = Progress(
                console=Console(file=sys.stderr),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            bar.add_task(label)
            bar.start()
        bar.update(bar.task_ids[0], completed=done, total=total, refresh=True)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.stop()
