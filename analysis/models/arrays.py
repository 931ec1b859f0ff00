"""numpy and the libraries built on it. They read what they are given, and give no tensor."""

from __future__ import annotations

import ast

from ..engine.api import Engine
from ..record.graph import Handle
from ..record.values import Args, External, Plain, Seq, Value
from .registry import Library
from .torch import unseen

SHARES_MEMORY = {
    "asarray", "asanyarray", "ascontiguousarray", "asfortranarray", "atleast_1d", "atleast_2d", "atleast_3d",
    "broadcast_to", "expand_dims", "flip", "from_dlpack", "moveaxis", "ravel", "require", "reshape", "split",
    "squeeze", "swapaxes", "transpose",
}  # fmt: skip
NUMPY_NUMBERS = {"sqrt", "log", "exp", "pi", "prod", "ceil", "floor", "power", "randint", "clip", "mean"}


def _has_array(args: Args) -> bool:
    return "size" in args.keywords or any(
        isinstance(value, Seq | Handle) or (isinstance(value, Plain) and value.kind != "number")
        for value in args.all()
    )


def _call(m: Engine, qualified: str, args: Args, site: ast.AST) -> Value:
    name = qualified.rpartition(".")[2]
    if name in ("default_rng", "RandomState"):
        return External("numpy.random")
    unseen.only_reads(m, args, draws=".random" in qualified)
    if name in SHARES_MEMORY or "copy" in args.keywords:
        m.gap("library", site, args.first())
    is_number = name in NUMPY_NUMBERS and not _has_array(args)
    return Plain("number" if is_number else "array")


LIBRARY = Library(_call)
