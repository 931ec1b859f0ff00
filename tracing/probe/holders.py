"""By which expressions running code can reach a tensor, as `self.rnn.state` or `memory["h"]`."""

from __future__ import annotations

import contextlib
from collections import OrderedDict, defaultdict, deque
from types import FrameType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, Iterator, Tuple

import torch

_DEPTH = 7
_MOST_OBJECTS = 5000
# At each end of a container.
_MOST_ITEMS = 32
_MOST_HOLDERS = 16

# The kind of access, its name or key, and whether all the container's items are of one type.
Step = Tuple[str, Any, bool]


class Holders:
    """What a frame can reach at this moment."""

    def __init__(self, frame: FrameType) -> None:
        names = {name: frame.f_globals[name] for name in frame.f_code.co_names if name in frame.f_globals}
        self._owners: defaultdict[int, list[tuple[int | None, Step]]] = defaultdict(list)
        # Kept, so that the ids stay valid.
        self._reached: list[tuple[object, int]] = []
        for name, value in {**names, **frame.f_locals}.items():
            if name.isidentifier():
                self._add(None, ("name", name, False), value, 0)
        for value, depth in self._reached:
            if depth < _DEPTH and len(self._reached) < _MOST_OBJECTS:
                for step, member in _members(value):
                    self._add(id(value), step, member, depth + 1)

    def _add(self, owner: int | None, step: Step, value: object, depth: int) -> None:
        is_empty = type(value) in (dict, OrderedDict, set) and not value  # A module has a dozen of these.
        if not is_empty and value is not None and type(value) not in (bool, int, float, str):
            if id(value) not in self._owners:
                self._reached.append((value, depth))
            self._owners[id(value)].append((owner, step))

    def of(self, tensor: torch.Tensor) -> list[list[Step]]:
        """The steps from a variable to the tensor, the shortest ways first."""
        found = []
        queue: list[tuple[list[int], list[Step]]] = [([id(tensor)], [])]
        for passed, steps in queue:
            for owner, step in self._owners.get(passed[0], ()):
                if owner is None:
                    found.append([step, *steps])
                elif owner not in passed and len(steps) < _DEPTH and len(queue) < _MOST_OBJECTS:
                    queue.append(([owner, *passed], [step, *steps]))
        return found[:_MOST_HOLDERS]


def _members(value: Any) -> Iterator[tuple[Step, Any]]:
    kind = type(value)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        yield from ((("field", name, False), item) for name, item in zip(kind._fields, value))
    elif issubclass(kind, dict):
        yield from _items("dict", list(dict.items(value)))
    elif base := next((one for one in (list, tuple, deque) if issubclass(kind, one)), None):
        yield from _items(base.__name__, list(enumerate(base.__iter__(value))))
    elif issubclass(kind, type):
        tensors = (pair for pair in vars(value).items() if type(pair[1]) in (torch.Tensor, dict, list))
        yield from ((("attribute", name, False), one) for name, one in tensors if name[:2] != "__")
    elif not issubclass(kind, (ModuleType, FunctionType, torch.optim.Optimizer, torch.Tensor)):
        members = {**dict(_slots(value)), **dict(attributes(value))}
        if issubclass(kind, torch.nn.Module):
            layers = members.pop("_modules", {})
            members.update(members.pop("_buffers", {}))
            members.update((name, layer) for name, layer in layers.items() if name.isidentifier())
            yield from _items("list", [(int(name), one) for name, one in layers.items() if name.isdigit()])
        is_frozen = getattr(vars(kind).get("__dataclass_params__"), "frozen", False)
        access = "frozen" if is_frozen else "attribute"
        yield from (((access, name, False), member) for name, member in members.items())


def _slots(value: Any) -> Iterator[tuple[str, Any]]:
    for name, slot in vars(type(value)).items() if "__slots__" in vars(type(value)) else ():
        with contextlib.suppress(AttributeError):
            yield from [(name, slot.__get__(value))] if type(slot) is MemberDescriptorType else ()


def _items(kind: str, items: list[tuple[Any, Any]]) -> Iterator[tuple[Step, Any]]:
    items = items if len(items) <= 2 * _MOST_ITEMS else items[:_MOST_ITEMS] + items[-_MOST_ITEMS:]
    is_even = len({_kind(item) for _, item in items}) == 1
    for key, item in items:
        yield (kind, key if type(key) in (str, int) else None, is_even), item


def _kind(value: Any) -> object:
    """A weight must not be detached along with its neighbours."""
    return (value.is_leaf and value.requires_grad) if issubclass(type(value), torch.Tensor) else type(value)


def attributes(value: object) -> list[tuple[str, Any]]:
    try:
        return list(object.__getattribute__(value, "__dict__").items())  # Not through a proxy's own hooks.
    except AttributeError:
        return []
