"""What earlier releases of torch 2 save besides the rows. benchmarks/older_torch.py measures it."""

from __future__ import annotations

from typing import NamedTuple

FIRST = 2, 0


class Earlier(NamedTuple):
    # The first release that is not known to save these operands.
    until: tuple[int, int]
    saves: tuple[str, ...]


# By the name of the op or the layer.
SAVED_EARLIER = {
    "mean": Earlier((2, 2), ("input",)),
    **dict.fromkeys(("bilinear", "Bilinear"), Earlier((2, 1), ("input1", "input2", "weight"))),
    "ldexp": Earlier((2, 11), ("input", "other")),
    "take_along_dim": Earlier((2, 10), ("indices",)),
}
