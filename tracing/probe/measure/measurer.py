"""What a run computes, by which a repaired program is compared with the one before."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any, Callable

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from ..backwards import Backward, Emit
from ..torch_patches import wrap
from . import fingerprints
from .fingerprints import Total, has_values
from .staleness import Staleness

# The ways in which a tensor's values leave torch: to be printed, logged, saved or acted on.
READOUTS = [
    getattr(torch.Tensor, name)
    for name in (
        *("item", "tolist", "numpy", "__array__", "__float__", "__int__", "__bool__"),
        *("__repr__", "__format__", "__reduce_ex__"),
    )
]


def parameters_of(optimizer: Any) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


class Evidence:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._readouts = Total()
        self._staleness = Staleness()
        self._optimizers: dict[int, int] = {}
        self._numbers = itertools.count()
        # The optimizer whose own code is running, which its closure is not.
        self.stepping: Any = None
        # Told of each optimizer when it is made, and before each of its steps.
        self.meets: Callable[[Any], None] = lambda optimizer: None
        self.generators: Callable[[], list[torch.Generator]] = fingerprints.torch_generators

    def install(self, undo: contextlib.ExitStack) -> None:
        wrap(undo, torch.optim.Optimizer, "__init__", self._construct)
        undo.callback(register_optimizer_step_pre_hook(self._begin_step).remove)
        undo.callback(register_optimizer_step_post_hook(self._stepped).remove)
        undo.callback(self._tell_readouts)

    def number(self, optimizer: Any) -> int:
        if id(optimizer) not in self._optimizers:  # Unpickled or copied.
            self._optimizers[id(optimizer)] = next(self._numbers)
        return self._optimizers[id(optimizer)]

    def backward_ended(self, backward: Backward) -> None:
        self._tell_readouts()
        self._staleness.backward_ended(backward)
        gradients = backward.returned
        if not gradients:  # `grad()` returns them; `backward()` leaves them on the leaves.
            gradients = [node.variable.grad for node in backward.nodes() if hasattr(node, "variable")]
        self._emit(
            {
                "event": "backward",
                "losses": [fingerprints.entry(root) for root in backward.roots if has_values(root)],
                "gradients": [fingerprints.entry(one) for one in gradients if has_values(one)],
            }
        )

    def read_out(self, tensor: torch.Tensor) -> None:
        with torch._C.DisableTorchFunction():
            # The recorder sees an optimizer's own readouts only at times.
            if has_values(tensor) and self.stepping is None:
                self._readouts.add(tensor)

    def _tell_readouts(self) -> None:
        with torch._C.DisableTorchFunction():
            drawn = fingerprints.draws(self.generators())
        self._emit({"event": "readouts", "entry": self._readouts.entry(), "draws": drawn})
        self._readouts = Total()

    def _construct(self, construct: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        # A repair may change the order of the steps, but not that of the constructions.
        self._optimizers[id(optimizer)] = next(self._numbers)
        construct(optimizer, *args, **kwargs)
        self.meets(optimizer)

    def _begin_step(self, optimizer: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
        self.meets(optimizer)
        self.stepping = optimizer

        def outside(closure: Any) -> Any:
            def call(*given: Any, **named: Any) -> Any:
                self.stepping = None
                try:
                    return closure(*given, **named)
                finally:
                    self.stepping = optimizer

            return call if callable(closure) else closure

        closures = {"closure": outside(kwargs["closure"])} if "closure" in kwargs else {}
        return (*args[:1], *map(outside, args[1:2]), *args[2:]), {**kwargs, **closures}

    def _stepped(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        self.stepping = None
        with torch._C.DisableTorchFunction():
            gradients = [fingerprints.gradient_entry(one) for one in parameters_of(optimizer)]
            is_stale = self._staleness.stepped(parameters_of(optimizer))
        number = self.number(optimizer)
        self._emit({"event": "step", "optimizer": number, "gradients": gradients, "stale": is_stale})
