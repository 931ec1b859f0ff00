"""Which code and which values have a part in training. Calls that have none may be cut short."""

from __future__ import annotations

from ... import conventions
from ...engine.api import Engine
from ...record.graph import Handle
from ...record.values import Args, Instance, Value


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


def may_cut_short(m: Engine, args: Args) -> bool:
    if not m.frame.depth or m.frame.importing:
        return False
    if isinstance(receiver := args.first(), Instance) and (
        receiver.is_module or m.frame.receiver is receiver
    ):
        return False
    tensors = (handle.tensor for value in args.all() for _, handle in m.tensors_in(value))
    return not any(tensor.array_like or tensor.from_network for tensor in tensors)
