"""Which code and which values have a part in training. Calls that have none may be cut short."""

from __future__ import annotations

import re

from ... import conventions
from ...engine.machine import Machine
from ...record.graph import Handle
from ...record.values import Args, Class, Function, Instance, Value

MAY_TRAIN = re.compile(r"nn\.|optim\b|\.backward\(|\.step\(\)")


def is_of_training(value: Value, since: int = 0, called: bool = False) -> bool:
    if isinstance(value, Instance):
        return value.is_module or value.is_distribution or value.native not in ("", "DataLoader")
    if not isinstance(value, Handle):
        return False
    tensor = value.tensor
    if tensor.weights and (tensor.weights.tensor.storage.writes or (called and not tensor.owner)):
        return True
    if called:
        return not conventions.NETWORK_WORDS.isdisjoint(conventions.words(tensor.label))
    # Whatever a call out of sight is given counts as saved, so an unknown value needs more evidence.
    is_tensor = tensor.array_like or tensor.from_network or tensor.torch_on
    node = tensor.node
    in_graph = (is_tensor and (tensor.storage.is_saved or node)) or (node and node.weighted)
    return bool(tensor.grad or (tensor.storage.born < since and in_graph))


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
