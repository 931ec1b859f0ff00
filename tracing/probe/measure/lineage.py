"""Which versions of which weights a tensor was computed from."""

from __future__ import annotations

from typing import Any, FrozenSet, Iterable, NamedTuple, Tuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

# Each is a group of weights, and how often it had been updated.
Versions = FrozenSet[Tuple[str, int]]


class Lineage(NamedTuple):
    versions: Versions = frozenset()
    # Those that reach it other than through a scalar, and the numbers of the nearest scalars.
    direct: Versions = frozenset()
    scalars: frozenset[int] = frozenset()


NONE = Lineage()


def joined(lineages: Iterable[Lineage]) -> Lineage:
    known = [one for one in lineages if one.versions]
    if len(known) < 2:
        return known[0] if known else NONE
    return Lineage(*(frozenset().union(*parts) for parts in zip(*known)))


class Lineages:
    """Scalars are kept apart, since a loss that is computed again may be logged with its new value."""

    def __init__(self) -> None:
        self._of: Any = WeakIdKeyDictionary()
        # What each scalar was made from.
        self._scalars: list[Lineage] = []
        self._trained: set[int] = set()

    def of(self, tensor: torch.Tensor) -> Lineage:
        own: Lineage = self._of.get(tensor, NONE)
        base = NONE if tensor._base is None else self._of.get(tensor._base, NONE)
        if tensor.numel() != 1 or not base.direct:
            return joined([own, base])
        if not base.versions <= own.versions:  # One of a vector of losses is a scalar like any other.
            self.give(tensor, joined([own, base]))
            own = self._of[tensor]
        return own

    def give(self, tensor: torch.Tensor, lineage: Lineage) -> None:
        if tensor.numel() == 1:
            self._scalars.append(lineage)
            lineage = Lineage(lineage.versions, scalars=frozenset([len(self._scalars) - 1]))
        self._of[tensor] = lineage

    def train_on(self, loss: Lineage) -> None:
        waiting = list(loss.scalars)
        while waiting:
            number = waiting.pop()
            if number not in self._trained:
                self._trained.add(number)
                waiting += self._scalars[number].scalars

    def apart_from_losses(self, lineages: Iterable[Lineage]) -> list[Versions]:
        """For each, the versions that reach it other than through a loss or one of its terms."""
        of_scalars: list[Versions] = []

        def apart(lineage: Lineage) -> Versions:
            return lineage.direct.union(*(of_scalars[number] for number in lineage.scalars))

        for number, lineage in enumerate(self._scalars):
            of_scalars.append(frozenset() if number in self._trained else apart(lineage))
        return [apart(lineage) for lineage in lineages]
