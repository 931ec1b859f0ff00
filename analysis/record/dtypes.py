"""The dtypes that the analysis tells apart, and their names in torch and numpy."""

from __future__ import annotations

from typing import Literal

Dtype = Literal[
    # Nothing suggests one.
    "",
    "bool", "uint8", "int",
    # "float" is Python's, or of the default width or an unknown one. "other" is any of the rarer types.
    "float", "float32", "float64", "other",
    # That of data from out of sight, which may be any; and the one that autocast computes in.
    "unseen", "low",
]  # fmt: skip
FLOATS = ("float", "float32", "float64")
INTEGERS = ("uint8", "int")

DTYPES: dict[str, Dtype] = {
    **dict.fromkeys(("float32", "single", "FloatTensor", "Tensor"), "float32"),
    **dict.fromkeys(("float64", "double", "float_", "DoubleTensor"), "float64"),
    **dict.fromkeys(("int", "int8", "int16", "int32", "int64", "int_", "long", "short", "char"), "int"),
    **dict.fromkeys(("LongTensor", "IntTensor", "ShortTensor", "CharTensor"), "int"),
    **dict.fromkeys(("uint8", "ByteTensor"), "uint8"),
    **dict.fromkeys(("bool", "bool_", "bool8", "BoolTensor"), "bool"),
    **dict.fromkeys(("half", "float16", "bfloat16", "HalfTensor", "object"), "other"),
}


def by_name(qualified: str) -> Dtype:
    """For `torch.long`, `numpy.float32`, `torch.cuda.ByteTensor` or `builtins.float`."""
    name = qualified.rpartition(".")[2]
    if name == "float":
        return "float32" if qualified.startswith("torch.") else "float64"
    return DTYPES.get(name, "")


def coarse(dtype: Dtype) -> Dtype:
    """As a `Tensor` holds it. Only `migrate` needs to know widths."""
    return (
        "int"
        if dtype == "uint8"
        else "float"
        if dtype == "float32"
        else "other"
        if dtype == "float64"
        else dtype
    )
