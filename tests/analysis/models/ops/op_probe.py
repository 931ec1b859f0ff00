"""Watches real torch run one call, and reports it in the op table's terms."""

from itertools import combinations
from typing import NamedTuple

import torch
from torch.distributions import Distribution, Transform


class Call(NamedTuple):
    """One call, ready to run."""

    run: object
    # Everything that a row may name: arguments, a layer's "weight", a distribution's parameters.
    operands: dict


class Seen(NamedTuple):
    needs: frozenset
    operands: dict
    returned: object
    outputs: list
    saved: set
    written: set
    reached: set
    differentiable: list
    drew: bool
    gradients: list


def tensors(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, Distribution):
        return tensors(list(value.given.values()))
    return [t for item in value for t in tensors(item)] if isinstance(value, (list, tuple)) else []


def storage(tensor):
    return tensor.untyped_storage()._cdata


def can_need_gradient(value):
    return any(t.is_floating_point() or t.is_complex() for t in tensors(value))


def gradient_patterns(names):
    """Every choice of who needs a gradient, the empty one first and the full one last."""
    return [frozenset(chosen) for size in range(len(names) + 1) for chosen in combinations(names, size)]


def observe(call, needs):
    operands = {name: tensors(value) for name, value in call.operands.items() if tensors(value)}
    before = {id(t): (t._version, t.grad_fn) for group in operands.values() for t in group}
    wanted = [(name, t) for name in sorted(needs) for t in operands[name] if t.requires_grad]
    edges = [torch.autograd.graph.get_gradient_edge(t) for _, t in wanted]
    packed, unpacked = [], []

    def pack(tensor):
        packed.append((tensor.detach(), tensor._version))
        return packed[-1]

    def unpack(entry):
        unpacked.append(entry)
        return entry[0]

    state = torch.default_generator.manual_seed(1).get_state()
    with torch.autograd.graph.saved_tensors_hooks(pack, unpack):
        returned = call.run()
    drew = not torch.equal(state, torch.get_rng_state())
    written = {name for name, group in operands.items() if any(t._version != before[id(t)][0] for t in group)}
    constructed = isinstance(returned, (Distribution, Transform))
    outputs = [] if constructed else tensors(returned)
    # A write under no_grad returns a tensor that needs a gradient, yet adds nothing to the graph.
    differentiable = [
        t.requires_grad and not (written and id(t) in before and t.grad_fn is before[id(t)][1])
        for t in outputs
    ]
    gradients = backward([t for t, live in zip(outputs, differentiable, strict=True) if live], edges)
    if gradients is None:
        differentiable, gradients = [False] * len(outputs), [None] * len(edges)

    saved = set()
    for tensor, version in packed if constructed else unpacked:
        owners = {name for name, group in operands.items() if storage(tensor) in map(storage, group)}
        if version == tensor._version:
            owners -= written
        saved |= owners or {f"result{i}" for i, t in enumerate(outputs) if storage(t) == storage(tensor)}
    reached = {name for (name, _), gradient in zip(wanted, gradients, strict=True) if gradient is not None}
    return Seen(needs, operands, returned, outputs, saved, written, reached, differentiable, drew, gradients)


def backward(outputs, inputs):
    """The gradients of the inputs, or None where torch has no derivative."""
    if not outputs or not inputs:
        return [None] * len(inputs)
    seeds = [torch.ones_like(t) for t in outputs]
    try:
        return torch.autograd.grad(outputs, inputs, seeds, allow_unused=True)
    except RuntimeError as error:
        if "derivative for" in str(error) and "not implemented" in str(error):
            return None
        raise


def layout(value, differentiable):
    """The `outputs` string of a returned value."""
    flags = iter(differentiable)

    def walk(item):
        if isinstance(item, torch.Tensor):
            return "t" if next(flags) else "i"
        return "t" if item is None else "(" + "".join(map(walk, item)) + ")"

    return walk(value)


def claimed(op, needs, output_count):
    """What the row says is saved when these parameters need a gradient."""
    found = set()
    for what, when in op.saves:
        if needs & set(when) if when else needs:
            found |= {f"result{i}" for i in range(output_count)} if what == "result" else {what}
    return found


def saves_column(observations):
    """The tightest `saves` column for what was seen, to paste into the table."""
    alone = [seen for seen in observations if len(seen.needs) == 1]
    words = []
    for what in sorted({what for seen in observations for what in seen.saved}):
        when = {name for seen in alone if what in seen.saved for name in seen.needs}
        could = {name for seen in alone if seen.reached or seen.saved for name in seen.needs}
        words.append(what if when >= could else f"{what}?{','.join(sorted(when))}")
    return " ".join(words)
