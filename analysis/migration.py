"""What `migrate` takes a project to have been written for."""

from __future__ import annotations

from typing import NamedTuple

Release = tuple[int, int]
LAST_OLD_TORCH: Release = (1, 4)


class Migration(NamedTuple):
    # The code is for this torch or, for want of evidence, an earlier one.
    torch: Release = LAST_OLD_TORCH
    # Where that comes from, as a clause; empty for the default.
    reason: str = ""
