"""Which weights belong to which network."""

from __future__ import annotations

from collections.abc import Iterator

from . import guards
from .graph import Handle, Tensor
from .values import Instance, Seq, Value, options_of


def contents(module: Instance, condition: int = 0) -> Iterator[Value]:
    groups = list(module.slots.values())
    if isinstance(module.content, Seq):
        groups.append(module.content.entries)
    elif module.content:
        groups += module.content.slots.values()
    for options in groups:
        for guard, value in options:
            if not guards.clashes(guard | condition):
                yield from (option for _, option in options_of(value))


def modules(root: Instance, condition: int = 0) -> list[Instance]:
    found = {root: None}

    def visit(module: Instance) -> None:
        for child in contents(module, condition):
            if isinstance(child, Instance) and child.is_module and child not in found:
                found[child] = None
                visit(child)

    visit(root)
    return list(found)


def held_weights(network: Instance | Handle) -> list[Handle]:
    """Its parameters, and those that stand for its parts out of sight."""
    if isinstance(network, Handle):
        return [network.tensor.weights] if network.tensor.weights else []
    held = (value for module in modules(network) for value in (*contents(module), module.hidden))
    handles = (h if h.tensor.is_parameter else h.tensor.weights for h in held if isinstance(h, Handle))
    return [handle for handle in handles if handle]


def optimizer_classes(optimizer: Instance) -> set[str]:
    """The library classes that it is or extends, by their short names."""
    names = optimizer.cls.foreign if optimizer.cls else [optimizer.made_as]
    return {name.rpartition(".")[2] for name in names}


def optimized_leaves(optimizer: Instance) -> list[Tensor]:
    assert isinstance(optimizer.content, Seq)
    given = (value.tensor for _, value in optimizer.content.entries if isinstance(value, Handle))
    return list(dict.fromkeys(leaf for t in given if t.is_leaf for leaf in related_weights(t)))


def related_weights(leaf: Tensor) -> Iterator[Tensor]:
    """The weights of an unknown network overlap those of its parts, and of what it is a part of."""
    yield leaf
    if leaf.owner is None:
        return
    yield from (weights for weights in _weights_below(leaf.owner) if weights is not leaf)
    above = leaf.owner.owner
    while above:
        if above.weights and above.label != "self":
            yield above.weights.tensor
        above = above.owner


def _weights_below(tensor: Tensor) -> Iterator[Tensor]:
    """A part has one owner, so the parts form a tree."""
    if tensor.weights:
        yield tensor.weights.tensor
    slots = tensor.members.slots.values() if tensor.members else ()
    held = (part for options in slots for _, part in options)
    for part in dict.fromkeys(part.tensor for part in held if isinstance(part, Handle)):
        if part.owner is tensor:
            yield from _weights_below(part)
