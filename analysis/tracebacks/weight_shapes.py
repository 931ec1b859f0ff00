"""The shapes in which torch's message would give the weights of a run's layers."""

from __future__ import annotations

import re

from ..record.graph import Handle, Tensor
from ..record.study import Study
from ..record.values import Instance, constant

_CONVOLUTION = re.compile(r"Conv(Transpose)?([123])d")


def weight_shapes(study: Study) -> dict[Tensor, tuple[int, ...]]:
    """0 stands for a size that is not known."""
    layers = {call.network for call in study.record.network_calls if isinstance(call.network, Instance)}
    return {
        weight.tensor: _shape(layer)
        for layer in layers
        for _, weight in layer.slots.get("weight", ())
        if isinstance(weight, Handle)
    }


def _shape(layer: Instance) -> tuple[int, ...]:
    def size(name: str) -> int:
        values = [constant(value) for _, value in layer.slots.get(name, ())]
        return values[0] if len(values) == 1 and isinstance(values[0], int) else 0

    if layer.native == "Linear":
        return size("in_features"), size("out_features")  # It saves the transpose.
    if found := _CONVOLUTION.fullmatch(layer.native):
        first, second = ("in_channels", "out_channels")[:: 1 if found[1] else -1]
        return size(first), size(second) * ("groups" not in layer.slots), *[0] * int(found[2])
    return (size("num_features"),) if layer.native.startswith("BatchNorm") else ()
