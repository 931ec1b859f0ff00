"""What torch keeps: tensors, their storages, the graph, and the saves, writes and backwards of a run."""

from __future__ import annotations

import ast
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .. import limits
from . import guards
from .dtypes import Dtype
from .values import Choice, Const, Dict, External, Holder, Instance, Options, Origin, Seq, StatementRun, Value

# What a tensor passes through: an expression, a target or a parameter.
Site = ast.expr | ast.arg


# The key under which a list's or a dict's items are loaded and stored.
ITEMS = "<items>"


class Memory:
    """Bytes that may be shared. Decides who could notice if a write went elsewhere."""

    __slots__ = ("born", "identity_uses", "reads", "retained", "writes")

    def __init__(self, born: int) -> None:
        self.born = born
        self.writes: list[Write] = []
        # Handle, time and condition. Only reads after a write are kept.
        self.reads: list[tuple[Handle, int, int]] = []
        # Uses that need this very tensor and not a copy, such as `.grad`.
        self.identity_uses: list[Handle] = []
        # `retain_grad()` follows a tensor through in-place writes, but not into a copy.
        self.retained: list[Handle] = []


class Storage:
    """Tensors that share a version counter. Decides whether a write spoils a save."""

    __slots__ = ("born", "is_saved", "memory", "writes")

    def __init__(self, born: int, memory: Memory | None = None) -> None:
        self.born = born
        self.is_saved = False
        self.memory = memory or Memory(born)
        self.writes: list[Write] = []


class Tensor:
    """A tensor with its views, or a value so unknown that it may be one."""

    __slots__ = (
        "array_like", "derived", "dtype", "exposed", "from_gradient", "from_network", "grad", "is_clone",
        "is_leaf", "is_parameter", "kin", "label", "length", "maybe_frozen", "members", "node",
        "not_torch_on", "outcome", "owner", "part_of", "reordered", "storage", "switches", "torch_on",
        "weights",
    )  # fmt: skip

    def __init__(self, storage: Storage, node: Node | None, grad: bool | None, array_like: bool) -> None:
        self.storage = storage
        self.node = node
        # Whether it requires a gradient; None where that is not known.
        self.grad = grad
        # It is used as a tensor or an array would be, and not as a container or a network.
        self.array_like = array_like
        # The conditions under which it is shown to belong to torch, and those under which it does not.
        self.torch_on: tuple[int, ...] = (0,) if array_like else ()
        self.not_torch_on: tuple[int, ...] = ()
        # It belongs to torch if one of these does.
        self.kin: tuple[Tensor, ...] = ()
        self.dtype: Dtype = ""
        self.is_clone = False
        # The size of its first axis, where that is spelled out.
        self.length = 0
        # Computed from a `.grad`, as an update of weights is.
        self.from_gradient = False
        # Computed from a tensor with reordered axes, whose layout in memory it may have kept.
        self.reordered = False
        self.is_leaf = False
        self.is_parameter = False
        self.from_network = False
        # A leaf that was handed to code out of sight, which may use its gradient.
        self.exposed = False
        # A leaf that may be frozen, or left out of an optimizer, by a test that is not understood.
        self.maybe_frozen = False
        # Each change of its `requires_grad`, with its condition. None stands for a setting.
        self.switches: tuple[tuple[int, bool | None], ...] = ()
        self.label = ""
        # The rest is for unknown values: their attributes, whose attribute they are, and their weights.
        self.members: Holder | None = None
        self.owner: Tensor | None = None
        self.part_of: Instance | None = None
        self.weights: Handle | None = None
        self.derived: dict[Hashable, Value] | None = None
        self.outcome = 0

    def is_torch(self, condition: int, trusted: Container[Tensor] = ()) -> bool:
        """Whether it belongs to torch wherever the condition holds, given that the trusted ones do."""
        if any(condition & own == own for own in self.not_torch_on):
            return False
        pending, seen = [self], {self}
        while pending:
            tensor = pending.pop()
            if tensor in trusted or any(condition & own == own for own in tensor.torch_on):
                return True
            fresh = [other for other in tensor.kin if other not in seen]
            seen.update(fresh)
            pending += fresh
        return False


# The label of what embeddings give once a library has asked them for a gradient.
EMBEDDED = "<embedded>"
# A leaf or a view of one; an output of split, chunk or unbind; a view that a custom Function returns; and
# what a module with a full backward hook takes or gives.
RefusalKind = Literal["leaf", "piece", "function", "hook"]


class Refusal(NamedTuple):
    """Why torch raises at a write itself. The kind is all that a finding and its repairs need."""

    kind: RefusalKind
    certain: bool = True
    # Where the view begins that may not be written, and the call that made it so. None where not seen.
    view: Handle | None = None
    cause: Origin | None = None


class Handle(Value):
    """A tensor as one expression yields it. Handles form a tree, along which a clone or a detach can cut."""

    __slots__ = (
        "condition", "may_be_copy", "parent", "piece", "rank", "refusal", "run", "site", "strided", "tensor",
        "time", "view",
    )  # fmt: skip

    def __init__(
        self,
        tensor: Tensor,
        parent: Handle | None,
        site: Site | None,
        run: StatementRun,
        time: int,
        condition: int,
    ) -> None:
        self.tensor = tensor
        self.parent = parent
        self.site = site
        self.run = run
        self.time = time
        self.condition = condition
        # A number, or a token that is the same for tensors known to have the same rank.
        self.rank: object = parent.rank if parent else tensor
        # Which output of which split it lies in.
        self.piece: tuple[object, int] | None = parent.piece if parent else None
        # Its axes may have been reordered.
        self.strided: bool = parent.strided if parent else False
        # It is taken for a view, but the shapes decide.
        self.may_be_copy: bool = parent.may_be_copy if parent else False
        # It has gone through an op that always gives a view. In an expanded one, items share their bytes.
        self.view: Literal["", "plain", "expanded"] = parent.view if parent else ""
        # The nearest view above it that may not be written. It counts only if that is of the same tensor.
        self.refusal: Refusal | None = parent.refusal if parent else None

    def lineage(self) -> Iterator[Handle]:
        handle: Handle | None = self
        while handle:
            yield handle
            handle = handle.parent

    def back_to_op(self) -> Iterator[Handle]:
        """The handles that the gradient passes on its way back to the op that made the tensor."""
        for handle in self.lineage():
            same_node = self.tensor.node is not None and handle.tensor.node is self.tensor.node
            if handle.tensor is not self.tensor and not same_node:
                return
            yield handle


HOLDS_HANDLES = (Handle, Choice, Seq, Dict, Instance)


class Edge(NamedTuple):
    guard: int
    handle: Handle | None
    node: Node
    # Which parameter of the op the tensor was given for.
    param: str = ""

    def back_to_op(self) -> Iterable[Handle]:
        return self.handle.back_to_op() if self.handle else ()


SavedAs = Literal["input", "output", "weights"]


class Save(NamedTuple):
    handle: Handle
    what: SavedAs
    time: int
    condition: int
    # False where it depends on whether another operand needs a gradient, or on a callee out of sight.
    certain: bool
    # Whether torch notices a write to it. None where autocast may save a copy.
    checked: bool | None = True
    # False where only some kernels save it.
    on_every_device: bool = True
    # Names the releases of torch that save it, unless all do.
    only_in: str = ""
    # Autocast saves a cast copy of these weights, which a write leaves as it is.
    is_copy: bool = False


class Node:
    __slots__ = (
        "condition", "edges", "leaf", "may_need_grad", "needs_grad", "op", "run", "saves", "saves_copies",
        "site", "takes_data", "time", "unseen", "weighted",
    )  # fmt: skip

    def __init__(self, op: str, site: ast.AST | None, run: StatementRun, time: int, condition: int) -> None:
        self.op = op
        self.site = site
        self.run = run
        self.time = time
        self.condition = condition
        self.edges: list[Edge] = []
        self.saves: list[Save] = []
        # The program has asked for that by a hook, and so means the graph to outlive a write.
        self.saves_copies = False
        self.leaf: Tensor | None = None
        # Something that it depends on is known to need a gradient.
        self.needs_grad = False
        # It depends on weights, seen or not, or on the input of a forward pass.
        self.may_need_grad = False
        # It depends on weights, seen or not.
        self.weighted = False
        # It is computed from more than weights and constants.
        self.takes_data = False
        # It stands for a call out of sight.
        self.unseen = False


WriteKind = Literal["augmented", "indexed", "method", "function", "flag", "weights", "lookup"]


@dataclass(eq=False)
class Write:
    kind: WriteKind
    handle: Handle
    site: ast.AST
    run: StatementRun
    time: int
    condition: int
    # Whether the target required a gradient, was a leaf, and autograd was recording, at that moment.
    target_grad: bool | None
    on_leaf: bool
    recorded: bool
    operands: list[Value] = field(default_factory=list)
    index: Value | None = None
    flag: Const | None = None
    flag_argument: Origin | None = None
    autocast: bool = False
    # False where only a naming convention says that the target is written.
    certain: bool = True
    step: Step | None = None
    # Whether it moves the version counter. None where a setting decides.
    counted: bool | None = True
    # The out-of-place op that gives the same values.
    twin: str | None = None
    # Set where torch raises at the write, provided that it is `recorded`.
    refusal: Refusal | None = None

    @property
    def is_borrowed(self) -> bool:
        """The tensor was there before this call. A layer's flag is judged by its readers alone."""
        frame = self.run.frame
        return (
            self.kind != "flag"
            and frame.function is not None
            and self.handle.tensor.storage.born < frame.born
        )


@dataclass(eq=False)
class Backward:
    roots: list[Edge]
    site: ast.AST
    run: StatementRun
    time: int
    condition: int
    # None where it is not known.
    retains: bool | None = False
    inputs: list[Edge] | None = None
    # False for autograd.grad, which fills no `.grad`.
    accumulates: bool = True
    # False where the graph only goes to a caller out of sight.
    real: bool = True


@dataclass(eq=False)
class Step:
    """An optimizer's step, or with `clears` a zero_grad."""

    owner: Value
    leaves: list[Tensor]
    site: ast.AST
    run: StatementRun
    time: int
    condition: int
    clears: bool = False
    # The optimizer's name, where only that says which leaves it holds.
    named: str | None = None


# "weights" is a use of a parameter's value or gradient outside a forward pass.
EffectKind = Literal["draw", "statistics", "output", "schedule", "weights", "mode", "consumes"]


class Effect(NamedTuple):
    kind: EffectKind
    run: StatementRun
    time: int
    condition: int
    subject: object = None


class Access(NamedTuple):
    """A load or a store of a variable, an attribute or a container's items."""

    time: int
    holder: Holder
    key: Hashable
    run: StatementRun
    condition: int
    value: Value
    site: ast.AST | None = None


class Discard(NamedTuple):
    """A statement that detaches a tensor and throws the result away."""

    handle: Handle
    run: StatementRun


class NetworkCall(NamedTuple):
    network: Instance | Handle
    site: ast.AST
    run: StatementRun
    time: int


def items_of(value: Value) -> Options:
    """What a choice, a plain container or an object holds directly. A network is not looked into."""
    if type(value) is Choice:
        return value.options
    if type(value) is Seq:
        return value.entries
    if type(value) is Dict or (type(value) is Instance and not value.is_module):
        return [option for options in value.slots.values() for option in options]
    return []


def values_in(values: Iterable[Value], holders: tuple[type[Value], ...]) -> list[Value]:
    """These values and all that lies in such holders among them, at any depth, each once."""
    found = list(dict.fromkeys(values))
    seen = set(found)
    for value in found:
        items = items_of(value) if isinstance(value, holders) else ()
        fresh = dict.fromkeys(item for _, item in items if item not in seen)
        seen.update(fresh)
        found += fresh
    return found


def tensors_in(
    value: Value, condition: int = 0, on_visit: Callable[[Value, int], None] | None = None
) -> list[tuple[int, Handle]]:
    """The handles in a value and in the plain containers inside it, each with its condition.

    A container that is reached in very many ways counts under what their conditions have in common.
    `on_visit` is told of each container, and of how many items it has.
    """
    if type(value) is Handle:
        return [(0, value)]
    found: list[tuple[int, Handle]] = []
    seen: dict[Value, list[int]] = {}
    pending = [(0, value)]
    while pending:
        guard, value = pending.pop()
        if type(value) is Handle:
            found.append((guard, value))
            continue
        if known := seen.setdefault(value, []):
            if any(guards.implies(guard, other) for other in known):
                continue
            if limits.WAYS_TO_A_CONTAINER.is_exceeded(len(known)):
                guard &= guards.common(known)
        known.append(guard)
        items = items_of(value)
        if on_visit:
            on_visit(value, len(items))
        for own, item in reversed(items):
            if type(item) in HOLDS_HANDLES and not (both := guard | own | condition) & (both >> 1):
                pending.append((guard | own, item))
    return found


def identity(value: Value) -> Hashable:
    if isinstance(value, Const):
        return ("const", value.value)
    if isinstance(value, External):
        return value.name
    return value.tensor if isinstance(value, Handle) else value
