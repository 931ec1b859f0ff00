"""The system calls that `os` lacks."""

from __future__ import annotations

import ctypes
from typing import Any


def call(name: str, *args: Any) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result: int = function(*(ctypes.c_long(one) if isinstance(one, int) else one for one in args))
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)
