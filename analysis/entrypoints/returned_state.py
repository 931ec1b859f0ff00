"""State that a function is handed, writes to and returns. Its caller will hand it back in the next call."""

from __future__ import annotations

import ast

from .. import conventions
from ..engine import calls
from ..engine.machine import Machine
from ..record.graph import Handle, Tensor
from ..record.values import Args, Dict, Function, Seq, Value, options_of


def handed_back(m: Machine, function: Function, args: Args, result: Value) -> dict[str, Value]:
    """The parameters that hold such a state, each with the part of the result that takes its place."""
    found: dict[str, Value] = {}
    written = {write.handle.tensor for write in m.record.writes}
    for name, default in calls.parameters(function.node):
        given = args.keywords.get(name)
        is_optional = isinstance(default, ast.Constant) and default.value is None
        if written and isinstance(given, Handle) and (is_optional or conventions.STATE_NAME.search(name)):
            for way in _ways(m, result, written, (), set()):
                depth = _depth_in(way[-1], given.tensor)
                if depth is not None and depth < len(way):
                    found.setdefault(name, way[-1 - depth])
    return found


def _ways(
    m: Machine, value: Value, tensors: set[Tensor], outer: tuple[Value, ...], seen: set[object]
) -> list[tuple[Value, ...]]:
    """For each of the tensors inside the value: the containers around it, and then itself."""
    ways: list[tuple[Value, ...]] = []
    for _, option in options_of(value):
        if isinstance(option, Handle) and option.tensor in tensors:
            ways.append((*outer, value))
        elif isinstance(option, Handle) and option.tensor.members and option.tensor not in seen:
            seen.add(option.tensor)
            members = map(m.merge, option.tensor.members.slots.values())
            ways += (way for item in members for way in _ways(m, item, tensors, (*outer, option), seen))
        elif isinstance(option, Seq | Dict) and option not in seen:
            seen.add(option)
            items = (
                [item for _, item in option.entries]
                if isinstance(option, Seq)
                else map(m.merge, option.slots.values())
            )
            ways += (way for item in items for way in _ways(m, item, tensors, (*outer, option), seen))
    return ways


def _depth_in(value: Value, container: Tensor) -> int | None:
    """By how many subscripts or unpackings the value was taken from the container, if it was."""
    for _, option in options_of(value):
        lineage = [handle.tensor for handle in option.lineage()] if isinstance(option, Handle) else []
        if container in lineage:
            return len(set(lineage[: lineage.index(container)]))
    return None
