"""When cyclic garbage is collected.

The record of a run is full of cycles. Trees have none, but are so many small objects that Python's own
schedule, which scans them again and again, doubles the time of an analysis. So nothing is collected until
memory requires it, which on most projects is never.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_owns_process = False
_unswept = 0


def own_process() -> None:
    """For a command that ends with its analysis. A host that lives on must not have its objects frozen."""
    global _owns_process
    _owns_process = True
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


def hide_from_sweeps() -> None:
    """For the trees made since the last sweep. A record that was hidden with them would never be freed."""
    if _owns_process and not _unswept:
        gc.freeze()


def leave_to_parent() -> None:
    """For a forked worker. To scan what it has inherited would be to copy it."""
    global _unswept
    _unswept = 0
    own_process()
    gc.freeze()
