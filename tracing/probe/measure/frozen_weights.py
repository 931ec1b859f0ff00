"""Runs a program with every write to a weight skipped, and notes which updates each value would have seen.

The old and the stepped weights are then the same. So a program and its repair must give each optimizer
the same gradient in every round, although their real runs part at the first repaired step.
"""

from __future__ import annotations

import contextlib
import zlib
from collections import Counter
from typing import Any, Iterator

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from .. import writes
from ..backwards import Emit, walk
from ..saved_tensors import storage_of
from . import fingerprints
from .lineage import Lineage, Lineages, Versions, joined
from .measurer import READOUTS, Measurer, parameters_of
from .permissive import BACKWARDS, PermissiveAutograd, tensors_in

MOST_READOUTS = 2000
_CREATED = "inplacefix.born"
# torch checks its own arguments by `__bool__`, also in a forward that a repair moves.
_READOUTS = frozenset(READOUTS) - {torch.Tensor.__bool__}
_unwatched = torch._C.DisableTorchFunction


class Weight:
    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor
        self.groups: set[str] = set()
        # Until it has been computed with, a write is part of its initialisation.
        self.frozen = False
        self.sums: list[float] = []


class FrozenWeights(PermissiveAutograd):
    """With `cuts`, no gradient passes through a graph that is older than an update of its weights.

    With `same_draws`, torch's generators start afresh at every call, so that a draw that is repeated or
    moved gives what it gave before.
    """

    def __init__(self, emit: Emit, measurer: Measurer, *, cuts: bool, same_draws: bool) -> None:
        self._emit, self._measurer, self._cuts, self._same_draws = emit, measurer, cuts, same_draws
        self._weights: dict[int | None, Weight] = {}
        self._updates: Counter[str] = Counter()
        # The clock counts all updates.
        self._clock = 0
        self._updated_at: Counter[str] = Counter()
        self._lineages = Lineages()
        self._readouts: list[tuple[dict[str, Any], Lineage]] = []
        self._buffers: dict[tuple[int, str], torch.nn.Module] = {}
        self._generators: dict[int, torch.Generator] = {}

    def install(self, undo: contextlib.ExitStack) -> None:
        self._measurer.on_optimizer = self._register
        self._measurer.generators = list if self._same_draws else self._all_generators
        undo.callback(register_optimizer_step_post_hook(self._stepped).remove)
        undo.callback(torch.nn.modules.module.register_module_buffer_registration_hook(self._buffer).remove)
        undo.callback(self._emit_end)
        super().install(undo)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in BACKWARDS:
            with self._backward(list(tensors_in(args[0]))):
                return super().__torch_function__(func, types, args, kwargs)
        kind = writes.kind_of(func)
        with _unwatched():
            targets = writes.targets(func, args, kwargs) if kind or kwargs.get("out") is not None else []
            if targets and self._skips_write(list(tensors_in(targets)), kind):
                return None if writes.name_of(func) in ("data", "__setitem__") else targets[0]
        if self._measurer.stepping is not None:
            return func(*args, **kwargs)
        with _unwatched():
            inputs = list(tensors_in([args, list(kwargs.values())]))
            lineage = joined(map(self._lineage, inputs))
            if func in _READOUTS and len(self._readouts) < MOST_READOUTS and inputs:
                self._read(inputs[0], lineage)
            self._prepare_draw(kwargs.get("generator"))
        result = super().__torch_function__(func, types, args, kwargs)
        with _unwatched():
            for tensor in tensors_in([result, targets, [target._base for target in tensors_in(targets)]]):
                self._made(tensor, inputs, lineage, is_written=bool(targets))
        return result

    def _weight(self, tensor: torch.Tensor) -> Weight | None:
        storage = storage_of(tensor)
        is_weight = isinstance(tensor, torch.nn.Parameter) or (tensor.requires_grad and tensor.is_leaf)
        if is_weight and storage is not None and storage not in self._weights:
            self._weights[storage] = Weight(tensor.detach() if tensor._base is not None else tensor)
        weight = self._weights.get(storage)
        # `to()` gives a parameter another storage, and the old address may then serve any tensor.
        if weight is not None and storage_of(weight.tensor) != storage:
            del self._weights[storage]
            return self._weight(tensor)
        return weight

    def _groups(self, weight: Weight) -> set[str]:
        if weight.groups or not (weight.frozen and isinstance(weight.tensor, torch.nn.Parameter)):
            return weight.groups
        # No optimizer has it. Its values never change, so they name it alike in both programs.
        return {f"weight {zlib.crc32(repr(weight.sums).encode())}"}

    def _lineage(self, tensor: torch.Tensor) -> Lineage:
        weight = self._weight(tensor)
        groups = self._groups(weight) if weight else ()
        if not groups:
            return self._lineages.of(tensor)
        versions = frozenset((group, self._updates[group]) for group in groups)
        return Lineage(versions, versions)

    def _made(
        self, made: torch.Tensor, inputs: list[torch.Tensor], lineage: Lineage, is_written: bool
    ) -> None:
        if not is_written and (made.requires_grad or len(inputs) > 1):
            for weight in filter(None, map(self._weight, inputs)):
                if not weight.frozen and storage_of(made) != storage_of(weight.tensor):
                    self._freeze(weight)
                    lineage = joined(map(self._lineage, inputs))
        if lineage.versions and (is_written or all(made is not one for one in inputs)):
            self._lineages.give(made, lineage)
            if self._cuts and made.grad_fn is not None:
                metadata: Any = made.grad_fn.metadata
                metadata.setdefault(_CREATED, (self._clock, lineage.versions))

    def _freeze(self, weight: Weight) -> None:
        if not weight.frozen and fingerprints.has_values(weight.tensor):
            weight.frozen, weight.sums = True, fingerprints.fingerprint(weight.tensor)

    def _skips_write(self, targets: list[torch.Tensor], kind: int) -> bool:
        weights = [weight for weight in map(self._weight, targets) if weight and weight.frozen]
        refused = (
            kind != writes.SWAPS_DATA and torch.is_grad_enabled() and any(t.requires_grad for t in targets)
        )
        if not weights or len(weights) < len(targets) or refused:
            return False
        for weight in weights if self._measurer.stepping is None else ():
            self._update(self._groups(weight))
            if weight.tensor.grad is not None:
                gradients = [fingerprints.gradient_entry(weight.tensor)]
                self._emit({"event": "step", "optimizer": repr(weight.sums), "gradients": gradients})
        return True

    def _update(self, groups: set[str]) -> None:
        self._clock += 1
        for group in groups:
            self._updates[group] += 1
            self._updated_at[group] = self._clock

    def _of_optimizer(self, optimizer: Any) -> list[Weight]:
        return list(filter(None, map(self._weight, tensors_in(parameters_of(optimizer)))))

    def _register(self, optimizer: Any) -> None:
        with _unwatched():
            for weight in self._of_optimizer(optimizer):
                weight.groups.add(f"optimizer {self._measurer.number(optimizer)}")
                if weight.tensor.grad is not None:
                    self._freeze(weight)

    def _stepped(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        self._update({f"optimizer {self._measurer.number(optimizer)}"})

    @contextlib.contextmanager
    def _backward(self, roots: list[torch.Tensor]) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            with _unwatched():
                loss = joined(map(self._lineages.of, roots))
                self._lineages.train_on(loss)
                for node in walk([root.grad_fn for root in roots]) if self._cuts else ():
                    created_at, versions = node.metadata.get(_CREATED, (0, ()))
                    if any(self._updated_at[group] > created_at for group, _ in versions):
                        undo.callback(node.register_prehook(_zeros).remove)
                losses = [fingerprints.entry(root) for root in roots if fingerprints.has_values(root)]
                self._emit({"event": "loss", "entries": losses, "versions": sorted(loss.versions)})
                self._emit_buffers()
            yield

    def _read(self, tensor: torch.Tensor, lineage: Lineage) -> None:
        if fingerprints.has_values(tensor):
            self._readouts.append((fingerprints.entry(tensor), lineage))

    def _prepare_draw(self, generator: torch.Generator | None) -> None:
        if generator is not None:
            self._generators.setdefault(id(generator), generator)
        if self._same_draws:
            for one in fingerprints.torch_generators() if generator is None else [generator]:
                one.manual_seed(0)

    def _all_generators(self) -> list[torch.Generator]:
        return [*fingerprints.torch_generators(), *self._generators.values()]

    def _buffer(self, module: torch.nn.Module, name: str, buffer: Any) -> None:
        self._buffers[id(module), name] = module

    def _emit_buffers(self) -> None:
        total = fingerprints.Total()
        for buffer in tensors_in([module._buffers.get(name) for (_, name), module in self._buffers.items()]):
            if fingerprints.has_values(buffer):
                total.add(buffer)
        self._emit({"event": "buffers", "entry": total.entry()})

    def _emit_end(self) -> None:
        with _unwatched():
            self._emit_buffers()
            frozen = [weight for weight in self._weights.values() if weight.frozen and weight.groups]
            moved = any(fingerprints.fingerprint(weight.tensor) != weight.sums for weight in frozen)
        apart = self._lineages.apart_from_losses(lineage for _, lineage in self._readouts)
        readouts = [
            [entry, _checksum(versions), bool(lineage.versions) and not versions, _checksum(lineage.versions)]
            for (entry, lineage), versions in zip(self._readouts, apart)
        ]
        read_all = len(readouts) < MOST_READOUTS
        self._emit({"event": "frozen", "moved": moved, "readouts": readouts, "read_all": read_all})


def _checksum(versions: Versions) -> int:
    return zlib.crc32(repr(sorted(versions)).encode())


def _zeros(gradients: tuple[torch.Tensor | None, ...]) -> tuple[torch.Tensor | None, ...]:
    return tuple(None if one is None else torch.zeros_like(one) for one in gradients)
