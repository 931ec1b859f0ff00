"""Which calls a quick run may cut short: those that are given no tensor and have no part in training."""

from __future__ import annotations

import re

from ...engine.machine import Machine
from ...record.values import Args, Class, Function, Instance

MAY_TRAIN = re.compile(r"nn\.|optim\b|\.backward\(|\.step\(\)")


def may_cut_short(m: Machine, callee: Function | Class, args: Args) -> bool:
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
