"""What a run computes, by which a repaired program is compared with the one before."""

from __future__ import annotations

import contextlib
import itertools
import re
import threading
from typing import Any, Callable, Iterable

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from ..backwards import Backward, Emit
from ..torch_patches import wrap
from . import fingerprints
from .fingerprints import Total, has_values

# The ways in which a tensor's values leave torch: to be printed, logged, saved or acted on.
READOUTS = [
    getattr(torch.Tensor, name)
    for name in (
        *("item", "tolist", "numpy", "__array__", "__float__", "__int__", "__bool__"),
        *("__repr__", "__format__", "__reduce_ex__"),
    )
]
# A view of a weight shows its present values, however old the view is.
_VIEWS = re.compile(
    r"(T|Transpose|Permute|View|UnsafeView|ReshapeAlias|Select|Slice|Expand|Squeeze|Unsqueeze|AsStrided|Alias"
    r"|Diagonal|Unfold)Backward"
)
# Nodes are numbered as they are made, by each thread for itself. Early releases of torch 2 do not tell.
_next_number = getattr(torch._C._autograd, "_get_sequence_nr", None)


def parameters_of(optimizer: Any) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


class Measurer:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._total = Total()
        self._staleness = Staleness()
        self._optimizers: dict[int, int] = {}
        self._numbers = itertools.count()
        # The optimizer whose own code is running, which its closure is not.
        self.stepping: Any = None
        # Called with each optimizer when it is made, and before each of its steps.
        self.on_optimizer: Callable[[Any], None] = lambda optimizer: None
        self.generators: Callable[[], list[torch.Generator]] = fingerprints.torch_generators

    def install(self, undo: contextlib.ExitStack) -> None:
        wrap(undo, torch.optim.Optimizer, "__init__", self._construct)
        undo.callback(register_optimizer_step_pre_hook(self._begin_step).remove)
        undo.callback(register_optimizer_step_post_hook(self._stepped).remove)
        undo.callback(self._emit_total)

    def number(self, optimizer: Any) -> int:
        if id(optimizer) not in self._optimizers:  # Unpickled or copied.
            self._optimizers[id(optimizer)] = next(self._numbers)
        return self._optimizers[id(optimizer)]

    def backward_ended(self, backward: Backward) -> None:
        self._emit_total()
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
                self._total.add(tensor)

    def _emit_total(self) -> None:
        with torch._C.DisableTorchFunction():
            drawn = fingerprints.draws(self.generators())
        self._emit({"event": "readout_total", "entry": self._total.entry(), "draws": drawn})
        self._total = Total()

    def _construct(self, construct: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        # A repair may change the order of the steps, but not that of the constructions.
        self._optimizers[id(optimizer)] = next(self._numbers)
        construct(optimizer, *args, **kwargs)
        self.on_optimizer(optimizer)

    def _begin_step(self, optimizer: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
        self.on_optimizer(optimizer)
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
        number = self.number(optimizer)
        with torch._C.DisableTorchFunction():
            gradients = [fingerprints.gradient_entry(one) for one in parameters_of(optimizer)]
            is_stale = self._staleness.stepped(
                parameters_of(optimizer), number, max(self._optimizers.values())
            )
        self._emit({"event": "step", "optimizer": number, "gradients": gradients, "stale": is_stale})


class Staleness:
    """Whether an optimizer steps on a gradient that came through nodes from before its own last step.

    One that is made anew takes the steps of those before it for its own.
    """

    def __init__(self) -> None:
        # By thread and weight: the weight, and the number of the next node at each optimizer's last step.
        self._stepped_at: dict[tuple[int, int], tuple[torch.Tensor, dict[int, int]]] = {}
        # For each optimizer, the newest one at its last step.
        self._newest: dict[int, int] = {}
        # By weight: its gradient, and the optimizers that have stepped since a node that it came through.
        self._stale: dict[int, tuple[torch.Tensor | None, set[int]]] = {}

    def backward_ended(self, backward: Backward) -> None:
        if not self._stepped_at:
            return
        wanted = {id(one) for one in backward.inputs}
        # What `grad()` returns counts if the program makes it a weight's `.grad`.
        returned = dict(zip(map(id, backward.inputs), backward.returned or ()))
        for node in backward.nodes():
            if _VIEWS.match(node.name()) or not hasattr(node, "_sequence_nr"):
                continue
            for weight in filter(lambda one: one is not None, map(_weight_behind, node.next_functions)):
                _, steps = self._stepped_at.get((threading.get_ident(), id(weight)), (None, {}))
                since = {optimizer for optimizer, number in steps.items() if node._sequence_nr() < number}
                if since and (not wanted or id(weight) in wanted):
                    first, known = self._stale.get(id(weight), (returned.get(id(weight)), set()))
                    self._stale[id(weight)] = first if returned else weight.grad, known | since

    def stepped(self, weights: Iterable[torch.Tensor], optimizer: int, newest: int) -> bool:
        """Whether this step used such a gradient. `zero_grad` would have dropped it."""
        is_stale = False
        own = {optimizer, *(other for other, then in self._newest.items() if then < optimizer)}
        for weight in weights:
            if weight.grad is not None and _next_number:
                gradient, since = self._stale.pop(id(weight), (None, set()))
                is_stale |= gradient is weight.grad and not own.isdisjoint(since)
                _, steps = self._stepped_at.setdefault((threading.get_ident(), id(weight)), (weight, {}))
                steps[optimizer] = _next_number()
        self._newest[optimizer] = newest
        return is_stale


def _weight_behind(edge: tuple[Any, int]) -> Any:
    node = edge[0]
    while node is not None and _VIEWS.match(node.name()):
        node = node.next_functions[0][0]
    return getattr(node, "variable", None)
