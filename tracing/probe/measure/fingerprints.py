"""A few numbers that stand for a tensor, or for the state of the random generators. Nothing here draws."""

from __future__ import annotations

import math
import random
import sys
import zlib
from typing import Any, Iterable

import torch

_CHUNK = 1 << 20


def has_values(tensor: torch.Tensor | None) -> bool:
    if tensor is None or tensor.is_meta or tensor.is_nested or tensor.is_quantized:
        return False
    return not torch._C._functorch.is_functorch_wrapped_tensor(tensor)


def fingerprint(tensor: torch.Tensor) -> list[float]:
    """The squared norm, two fixed projections, and how many entries are not finite."""
    values = tensor.detach()
    if values.layout != torch.strided:
        values = values.to_dense()
    if values.is_complex():
        values = torch.view_as_real(values.resolve_conj())
    totals = torch.zeros(4, dtype=torch.float64, device="cpu")
    for index, chunk in enumerate(torch.split(values.reshape(-1), _CHUNK)):
        chunk = chunk.to("cpu").double()
        finite = chunk.isfinite()
        chunk = torch.where(finite, chunk, torch.zeros_like(chunk))
        angles = torch.arange(len(chunk), dtype=torch.float64, device="cpu").add_(index + 1).square_()
        sums = [chunk @ chunk, chunk @ angles.cos(), chunk @ angles.sin(), (~finite).sum().double()]
        totals += torch.stack(sums)
    return totals.tolist()


def entry(tensor: torch.Tensor, sums: list[float] | None = None) -> dict[str, Any]:
    precision = torch.finfo(tensor.dtype).eps if tensor.is_floating_point() else 0.0
    return {"shape": list(tensor.shape), "precision": precision, "sums": sums or fingerprint(tensor)}


def gradient_entry(parameter: torch.Tensor) -> dict[str, Any]:
    """A missing gradient counts as one of zeros."""
    if torch.nn.parameter.is_lazy(parameter):
        return entry(torch.zeros(0, device="cpu"))
    gradient = parameter.grad
    return entry(
        parameter, fingerprint(gradient) if gradient is not None and has_values(gradient) else [0.0] * 4
    )


class Total:
    """One fingerprint for many tensors, in any order."""

    def __init__(self) -> None:
        self._sums, self._count = [0.0] * 4, 0

    def add(self, tensor: torch.Tensor) -> None:
        squares, first, second, infinite = fingerprint(tensor)
        # Scaled, so that one huge value, such as a seed, does not drown the others in the sum.
        norm = math.sqrt(squares)
        scaled = (math.asinh(norm) ** 2, first / (1 + norm), second / (1 + norm), infinite)
        self._sums = [a + b for a, b in zip(self._sums, scaled)]
        self._count += 1

    def entry(self) -> dict[str, Any]:
        return {"shape": [self._count], "precision": 0.0, "sums": self._sums}


def torch_generators() -> list[torch.Generator]:
    cuda: Any = torch.cuda
    return [torch.default_generator, *(cuda.default_generators if cuda.is_initialized() else ())]


def draws(generators: Iterable[torch.Generator]) -> int:
    """A checksum of these generators' states, and those of `random` and numpy."""
    states: list[object] = [random.getstate(), *(one.get_state().tolist() for one in generators)]
    if "numpy.random" in sys.modules:
        state = sys.modules["numpy.random"].get_state()
        states.append([getattr(part, "tobytes", part.__repr__)() for part in state])
    return zlib.crc32(repr(states).encode())
