"""When cyclic garbage is collected.

The record of a run is full of cycles. Trees have none, but are so many small objects that Python's own
schedule, which scans them again and again, adds up to a third to an analysis. So nothing is collected until
memory requires it, which on most projects is never.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_unswept = 0


def own_process() -> None:
    """For a command that ends with its analysis, and so need not collect afterwards."""
    gc.disable()


@contextmanager
def paused() -> Iterator[None]:
    """Python's own schedule takes over again afterwards, unless the process is ours."""
    global _unswept
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            _unswept = 0
            gc.enable()


def count(events: int) -> None:
    global _unswept
    _unswept += events


def unswept() -> int:
    """The events of the records that were made since the last sweep."""
    return _unswept


def sweep() -> None:
    global _unswept
    _unswept = 0
    gc.collect(1)


def leave_to_parent() -> None:
    """For a forked worker. To scan what it has inherited would be to copy it."""
    global _unswept
    _unswept = 0
    gc.disable()
    gc.freeze()
