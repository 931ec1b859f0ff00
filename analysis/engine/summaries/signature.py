"""What a callee can tell about its arguments. Calls with equal signatures take the same course."""

from __future__ import annotations

from collections.abc import Hashable, Sized

from ... import limits
from ...record.graph import Handle, identity
from ...record.values import Args, Choice, Const, Counter, Dict, Options, Partial, Plain, Seq, Text, Value
from ..machine import Machine


class Signature:
    def __init__(self, m: Machine, args: Args) -> None:
        self._m = m
        # The arguments that are described, and so may be others in the next call.
        self.tensors: list[Handle] = []
        self.plains: list[Plain] = []
        self.containers: list[Seq | Dict] = []
        self.key = (
            m.modes,
            bool(m.record.writes),
            bool(m.sampling_since),
            self._of_args(args, limits.SIGNATURE_DEPTH.value),
        )

    def _of_args(self, args: Args, depth: int) -> Hashable:
        return len(args.positional), *args.keywords, args.vague, *[self._of(v, depth) for v in args.all()]

    def _of(self, value: Value, depth: int) -> Hashable:
        if isinstance(value, Handle):
            return self._of_tensor(value)
        if isinstance(value, Const):
            return value.value.__class__.__name__, value.value, value.origin
        if isinstance(value, Plain) and is_untested(value):
            self.plains.append(value)
            if isinstance(value, Counter):
                return value.sample, value.first, value.start, value.stop and identity(value.stop)
            return value.kind, (value.start, value.end) if isinstance(value, Text) else None
        if isinstance(value, Choice):
            return self._of_options(value.options, depth)
        if isinstance(value, Partial) and depth:
            return identity(value.callee), self._of_args(value.args, depth - 1)
        if isinstance(value, Seq) and depth and _is_short(value.entries) and value.kind != "pieces":
            self.containers.append(value)
            return value.kind, value.vague, value.record, self._of_options(value.entries, depth - 1)
        if isinstance(value, Dict) and depth and _is_short(value.slots) and not value.default:
            self.containers.append(value)
            return value.vague, *[(key, self._of_options(o, depth - 1)) for key, o in value.slots.items()]
        return identity(value)

    def _of_options(self, options: Options, depth: int) -> Hashable:
        m = self._m
        return tuple((guard & ~m.condition, self._of(value, depth)) for guard, value in m.live(options))

    def _of_tensor(self, handle: Handle) -> Hashable:
        tensor, node = handle.tensor, handle.tensor.node
        memory = tensor.storage.memory
        shared = [
            (position, other.tensor is tensor)
            for position, other in enumerate(self.tensors)
            if other.tensor.storage.memory is memory
        ]
        self.tensors.append(handle)
        return (
            tensor if tensor.is_leaf or tensor.weights or tensor.members else None,
            *shared,
            tensor.grad,
            node
            and (node.needs_grad, node.may_need_grad, node.weighted, node.takes_data, node.op == "input"),
            (tensor.array_like, tensor.from_network, tensor.is_torch(self._m.condition), tensor.dtype),
            bool(tensor.label) if tensor.array_like else tensor.label,
            (handle.strided, tensor.reordered, tensor.from_gradient, handle.piece is None),
            (handle.view, handle.refusal and handle.refusal.kind),
            handle.rank if isinstance(handle.rank, int) else None,
        )


def is_untested(value: Plain) -> bool:
    return not (value.outcome or value.derived or value.formula)


def _is_short(items: Sized) -> bool:
    return not limits.SIGNATURE_ITEMS.is_exceeded(len(items))
