"""Keeps a quick run quick: a call that is given no tensor is followed for a few statements only.

Most of the work in a large library goes into factories that choose layers by settings. One that outlasts the
allowance is treated as out of sight. If the run then finds anything, it is made again in full.
"""

from __future__ import annotations

from collections.abc import Callable

from .. import limits
from ..record.values import Class, Function, Value
from .machine import Exhausted, Machine


def attempt(m: Machine, callee: Function | Class, follow: Callable[[], Value]) -> Value | None:
    """None where the call takes too long, now or earlier in this run."""
    if callee in m.cut_short:
        return None
    state, mark, reserve = m.state(), m.mark, m.reserve
    m.mark = m.reserve = 0
    allowance = limits.QUICK_STATEMENTS.value
    rest, m.budget, m.quick = m.budget - allowance, allowance, False
    try:
        return follow()
    except Exhausted:
        m.restore(state)
        m.cut_short.add(callee)
        return None
    finally:
        m.budget, m.quick, m.mark, m.reserve = m.budget + rest, True, mark, reserve
