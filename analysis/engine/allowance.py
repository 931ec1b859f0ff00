"""Keeps a quick run quick: a call that is given no tensor is followed for a few statements only.

Most of the work in a large library goes into factories that choose layers by settings. One that outlasts the
allowance is treated as out of sight. If the run then finds anything, it is made again in full.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from ..record.values import Args, Class, Function, Instance, Value
from .machine import Exhausted, Machine

STATEMENTS = 25
MAY_TRAIN = re.compile(r"nn\.|optim\b|\.backward\(|\.step\(\)")


def applies(m: Machine, callee: Function | Class, args: Args) -> bool:
    if not m.frame.depth or m.frame.importing:
        return False
    if m.record.trains:
        # Training code is about its networks and optimizers, so whatever may make or use them is followed.
        scope = callee.scope if isinstance(callee, Function) else callee.body
        if scope is None or scope.source is m.frame.source:
            return False
        if "trains" not in scope.source.memo:
            scope.source.memo["trains"] = bool(MAY_TRAIN.search(scope.source.text))
        if scope.source.memo["trains"] or any(isinstance(value, Instance) for value in args.all()):
            return False
    elif isinstance(receiver := args.first(), Instance) and (
        receiver.is_module or m.frame.receiver is receiver
    ):
        return False
    tensors = (handle.tensor for value in args.all() for _, handle in m.tensors_in(value))
    return not any(tensor.array_like or tensor.from_network for tensor in tensors)


def attempt(m: Machine, callee: Function | Class, follow: Callable[[], Value]) -> Value | None:
    """None where the call takes too long, now or earlier in this run."""
    if callee in m.cut_short:
        return None
    state = m.frame, m.run, m.path, m.modes, m.breaks, m.continues, m.sampling_since
    rest, m.budget, m.quick = m.budget - STATEMENTS, STATEMENTS, False
    try:
        return follow()
    except Exhausted:
        m.frame, m.run, m.path, m.modes, m.breaks, m.continues, m.sampling_since = state
        m.cut_short.add(callee)
        return None
    finally:
        m.budget, m.quick = m.budget + rest, True
