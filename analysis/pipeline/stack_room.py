"""Room for the engine's deep recursion.

Python 3.11 and later keep frames in small chunks, and give a chunk back to the system as soon as it is left.
A recursion that goes to and fro across such a boundary spends a tenth of its time on that.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

Value = TypeVar("Value")


def with_stack_room(work: Callable[[], Value]) -> Value:
    return work()


# A chunk is a power of two in size, so a frame just over one leaves as much again free for those it calls.
with_stack_room.__code__ = with_stack_room.__code__.replace(co_stacksize=1 << 16)
