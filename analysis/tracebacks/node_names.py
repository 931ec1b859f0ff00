"""Relates torch's names for graph nodes, such as `ReluBackward0`, to the ops of the table."""

from __future__ import annotations

import re

_KERNEL = re.compile(r"^(?:Native|Cudnn|Mkldnn|Miopen|Thnn|Slow|Nnpack|Mps|Fused)+(?=[A-Z])")
_PRODUCTS = {"mm", "bmm", "addmm", "mv", "dot", "unsafeview", "view", "matmul", "linear", "add"}
# Where an op makes a node of another name.
_NODES_OF = {
    "mult": {"mul"},
    "multiply": {"mul"},
    "divide": {"div"},
    "truedivide": {"div"},
    "sub": {"sub", "rsub"},
    "usub": {"neg"},
    "square": {"pow"},
    "clip": {"clamp"},
    "matmult": _PRODUCTS,
    "matmul": _PRODUCTS,
    "linear": _PRODUCTS,
    "einsum": _PRODUCTS | {"permute"},
    "conv": {"convolution", "conv", "convdepthwise"},
    "convtranspose": {"convolution", "convolutiontranspose", "convtranspose"},
    "relu": {"relu", "threshold"},
    "relu6": {"hardtanh"},
    "selu": {"elu"},
    "dropout": {"mul", "dropout"},
    "maxpool": {"maxpool2dwithindices", "maxpool3dwithindices"},
    "indexput": {"copyslices", "indexput"},
    "indexing": {"index"},
    "copy": {"copyslices", "copy"},
    "norm": {"norm", "linalgvectornorm"},
    "normalize": {"div"},
    "reciprocal": {"reciprocal", "mul"},
}
VIEWS = {
    "asstrided", "t", "view", "unsafeview", "reshapealias", "select", "slice", "transpose", "permute",
    "expand", "squeeze", "unsqueeze", "alias", "broadcast", "split", "splitwithsizes", "unbind", "diagonal",
}  # fmt: skip
# A layer's weight is saved through one of these: transposed by Linear, or replicated by DataParallel.
OF_WEIGHTS = {"asstrided", "t", "broadcast"}
# These save their output, and few other ops run them inside.
ACTIVATIONS = {"relu", "sigmoid", "tanh", "exp", "softmax", "logsoftmax", "sqrt", "leakyrelu", "elu"}
# Until torch 1.9 their names had no number, as in `MmBackward`.
_NUMBERED_LATE = {
    "t", "asstrided", "view", "unsafeview", "select", "slice", "permute", "expand", "mm", "bmm", "addmm",
    "cat", "stack", "clone", "index", "softmax", "logsoftmax", "sigmoid", "tanh", "exp", "sqrt", "elu",
    "clamp", "convolution", "batchnorm", "layernorm", "embedding", "constantpadnd",
}  # fmt: skip
_MAY_HOLD_ACTIVATIONS = re.compile(r"rnn|lstm|gru|transformer|attention|either|input|prob|sample|entropy|glu")


def bare(node: str) -> str:
    """`relu` for `ReluBackward0`, `ReluBackward` and `Relu`."""
    name = re.sub(r"Backwards?\d*$", "", node.rpartition("::")[2])
    return _plain(_KERNEL.sub("", name))


def is_of_numbered_release(node: str) -> bool | None:
    """None where all releases spell it so."""
    return node[-1].isdigit() if "Backward" in node and bare(node) in _NUMBERED_LATE else None


def _plain(name: str) -> str:
    return re.sub(r"[_=]|(?<=[a-zA-Z])[123][dD]$", "", name).lower()


def makes(op: str, node: str) -> bool:
    """Whether this op of the table is known to make a node with that bare name."""
    return node in _NODES_OF.get(_plain(op), (_plain(op),))


def may_hold_activations(op: str) -> bool:
    return bool(_MAY_HOLD_ACTIVATIONS.search(op.lower()))


def is_integer(tensor_type: str) -> bool:
    """For `torch.cuda.LongTensor`, `CPUBoolType` and the like."""
    return bool(re.search(r"Long|Int|Short|Char|Byte|Bool", tensor_type))
