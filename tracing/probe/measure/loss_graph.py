"""What the fresh part of a loss's graph does with an old value."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any, Iterable

# Ops that build on their operands. Any other may measure one against another.
_COMBINES = re.compile(r"(Cat|Stack|Add|Addmm|Mm|Bmm|Mv|Dot|Convolution)Backward")
_KEEPS_VALUES = re.compile(r"(Clone|ToCopy|View|UnsafeView|ReshapeAlias|Alias)Backward")
_DISTANCE = re.compile(r"(Pow|Abs)Backward")


class LossGraph:
    def __init__(self, nodes: list[Any]) -> None:
        """`nodes` stops short of the old values."""
        self.nodes = nodes
        self._users: defaultdict[Any, list[Any]] = defaultdict(list)
        for node in nodes:
            for operand in _operands(node):
                self._users[operand].append(node)

    def meets_twin(self, old: list[Any], weights: set[int]) -> bool:
        """Whether it is measured against a fresh result of the weights behind it, as an old copy is."""
        from_old = self._above(old)
        twins = self._above(one for one in self.nodes if id(getattr(one, "variable", None)) in weights)
        return any(
            not _COMBINES.match(node.name()) and one in twins and one not in from_old
            for node in from_old.difference(old)
            for one in _operands(node)
        )

    def is_anchor(self, old: list[Any]) -> bool:
        """Whether it is `anchor` or `importance` in `importance * (weight - anchor) ** 2`."""
        users = [user for node in old for user in self._users[node]]
        if users and all(_is_offset(user) and len(_operands(user)) == 2 for user in users):
            return all(_is_copy_of_weight(node) for node in old)
        from_old = self._above(old)
        return any(
            node.name().startswith("MulBackward") and one not in from_old and _is_penalty(one)
            for node in from_old.difference(old)
            for one in _operands(node)
        )

    def _above(self, nodes: Iterable[Any]) -> set[Any]:
        queue = list(nodes)
        found = set(queue)
        for node in queue:
            further = set(self._users[node]) - found
            found |= further
            queue += further
        return found


def _operands(node: Any) -> list[Any]:
    return [operand for operand, _ in node.next_functions if operand is not None]


def _source(node: Any) -> Any:
    while _KEEPS_VALUES.match(node.name()):
        node = node.next_functions[0][0]
    return node


def _is_copy_of_weight(node: Any) -> bool:
    return hasattr(_source(node), "variable")


def _is_offset(node: Any) -> bool:
    """A weight less a constant, or less a copy of itself."""
    sources = {_source(operand) for operand in _operands(node)}
    return node.name().startswith("SubBackward") and len(sources) == 1 and _is_copy_of_weight(*sources)


def _is_penalty(node: Any) -> bool:
    return bool(_DISTANCE.match(node.name())) and all(map(_is_offset, _operands(node)))
