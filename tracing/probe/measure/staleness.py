"""Whether an optimizer steps on a gradient that came through nodes from before its own last step."""

from __future__ import annotations

import re
import threading
from typing import Any, Iterable

import torch

from ..backwards import Backward

# A view of a weight shows its present values, however old the view is.
_VIEWS = re.compile(
    r"(T|Transpose|Permute|View|UnsafeView|ReshapeAlias|Select|Slice|Expand|Squeeze|Unsqueeze|AsStrided|Alias"
    r"|Diagonal|Unfold)Backward"
)
# Nodes are numbered as they are made, by each thread for itself. Early releases of torch 2 do not tell.
_next_number = getattr(torch._C._autograd, "_get_sequence_nr", None)


class Staleness:
    def __init__(self) -> None:
        self._stepped_at: dict[tuple[int, int], tuple[torch.Tensor, int]] = {}
        self._stale: dict[int, torch.Tensor | None] = {}

    def backward_ended(self, backward: Backward) -> None:
        if backward.returned or not self._stepped_at:
            return
        wanted = {id(one) for one in backward.inputs}
        for node in backward.nodes():
            if _VIEWS.match(node.name()) or not hasattr(node, "_sequence_nr"):
                continue
            for weight in filter(lambda one: one is not None, map(_weight_behind, node.next_functions)):
                _, number = self._stepped_at.get((threading.get_ident(), id(weight)), (None, -1))
                if node._sequence_nr() < number and (not wanted or id(weight) in wanted):
                    self._stale[id(weight)] = weight.grad

    def stepped(self, weights: Iterable[torch.Tensor]) -> bool:
        """Whether this step used such a gradient. `zero_grad` would have dropped it."""
        is_stale = False
        for weight in weights:
            if weight.grad is not None and _next_number:
                is_stale |= self._stale.pop(id(weight), None) is weight.grad
                self._stepped_at[threading.get_ident(), id(weight)] = weight, _next_number()
        return is_stale


def _weight_behind(edge: tuple[Any, int]) -> Any:
    node = edge[0]
    while node is not None and _VIEWS.match(node.name()):
        node = node.next_functions[0][0]
    return getattr(node, "variable", None)
