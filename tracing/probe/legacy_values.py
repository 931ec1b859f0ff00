"""Reports the values of watched expressions. `tracing/migrate/instrumentation.py` inserts the calls."""

from __future__ import annotations

import builtins
import sys
from typing import Any, Callable

WATCH = "_inplacefix_watch"
MOST_DEPTH = 6
# The rest of a longer list is not looked at.
MOST_ITEMS = 2000


def _dtype(name: str) -> str:
    if name in ("bool", "uint8", "float32", "float64"):
        return name
    return "int" if name.startswith(("int", "uint")) else "other"


def _of_one(value: Any) -> dict[str, Any] | None:
    """By its type, since a test such as `hasattr` could run the program's own code."""
    torch, numpy, kind = sys.modules.get("torch"), sys.modules.get("numpy"), type(value)
    if kind in (bool, int, float):
        return {"kind": "number", "dtype": kind.__name__, "rank": 0}
    if torch and issubclass(kind, getattr(torch, "Tensor", ())):
        dtype = _dtype(str(value.dtype).partition(".")[2])
        is_strided = value.layout == torch.strided and not value.is_contiguous()
        found = {"kind": "tensor", "dtype": dtype, "rank": value.dim(), "is_view": value._is_view()}
        return {**found, "layout": "kept" if is_strided else ""}
    if numpy and issubclass(kind, (getattr(numpy, "ndarray", ()), getattr(numpy, "generic", ()))):
        is_array = issubclass(kind, numpy.ndarray)
        return {
            "kind": "array" if is_array else "scalar",
            "dtype": _dtype(value.dtype.name),
            "rank": value.ndim,
        }
    return None


def _shape(value: Any, leaves: set[tuple[str, str]], depth: int) -> tuple[int, ...] | None:
    """None if it is ragged."""
    if isinstance(value, (list, tuple)) and depth:
        shapes = {_shape(item, leaves, depth - 1) for item in value[:MOST_ITEMS]} or {()}
        inner = shapes.pop()
        return None if shapes or inner is None else (len(value), *inner)
    found = _of_one(value) or {"kind": "", "dtype": "other"}
    leaves.add((found["kind"], found["dtype"]))
    return tuple(value.shape) if found.get("rank") else ()


def _of_list(value: Any) -> dict[str, Any]:
    leaves: set[tuple[str, str]] = set()
    shape = _shape(value, leaves, MOST_DEPTH)
    dtypes = {dtype for _, dtype in leaves}
    widths = ("other", "float64", "float32", "float", "int", "uint8", "bool")
    return {
        "kind": "list",
        "dtype": next((width for width in widths if width in dtypes), ""),
        "rank": None if shape is None else len(shape),
        "is_ragged": shape is None,
        "holds_arrays": any(kind not in ("number", "scalar") for kind, _ in leaves),
    }


def describe(value: Any, opens_lists: bool) -> dict[str, Any]:
    """The fields of a `Fact`; none for a value of any other type."""
    try:
        return _of_list(value) if opens_lists and isinstance(value, (list, tuple)) else _of_one(value) or {}
    except Exception:  # A subclass may refuse any of these questions.
        return {}


def install(texts: dict[str, str], emit: Callable[[dict[str, Any]], None]) -> None:
    reported: set[tuple[Any, ...]] = set()

    def watch(number: int, opens_lists: bool, value: Any) -> Any:
        fact = describe(value, opens_lists)
        key = (number, *fact.values())
        if key not in reported:
            reported.add(key)
            emit({"event": "value", "number": number, "fact": fact})
        return value

    if any(WATCH in text for text in texts.values()):
        setattr(builtins, WATCH, watch)
