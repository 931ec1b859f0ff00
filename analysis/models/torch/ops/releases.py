"""What earlier releases of torch save besides the rows. benchmarks/older_torch.py measures it."""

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

# These count only with an error in hand. "written" is the operand of the in-place form, after its write.
SAVED_BY_TORCH_1 = {
    "indexing": Earlier((1, 3), ("input",)),
    "repeat": Earlier((1, 7), ("input",)),
    "stack": Earlier((1, 8), ("tensors",)),
    **dict.fromkeys(("relu", "ReLU", "cross_entropy", "CrossEntropyLoss"), Earlier((1, 8), ("input",))),
    **dict.fromkeys(("softmax", "log_softmax", "Softmax", "LogSoftmax"), Earlier((1, 8), ("input",))),
    **dict.fromkeys(("l1_loss", "L1Loss"), Earlier((1, 8), ("input",))),
    **dict.fromkeys(("elu", "selu", "softplus", "ELU", "SELU", "Softplus"), Earlier((1, 8), ("result",))),
    **dict.fromkeys(("relu6", "hardtanh", "ReLU6", "Hardtanh"), Earlier((1, 8), ("written",))),
    **dict.fromkeys(("adaptive_avg_pool2d", "AdaptiveAvgPool2d"), Earlier((1, 14), ("input",))),
}
