"""Abstract Python values. Tensors are in graph.py."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..project.source import Bindings, Definition, Source

if TYPE_CHECKING:
    from .graph import Handle


class Value:
    __slots__ = ()


# Values, each with the path condition under which it holds.
Options = list[tuple[int, Value]]

Origin = tuple[Source, ast.expr]


class Choice(Value):
    __slots__ = ("options",)

    def __init__(self, options: Options) -> None:
        self.options = options


class Const(Value):
    __slots__ = ("origin", "tested", "value")

    def __init__(self, value: Any, origin: Origin | None = None) -> None:
        self.value = value
        # The literal that a True comes from, since it may end up as an inplace flag.
        self.origin = origin
        self.tested = False


NONE, TRUE, FALSE = Const(None), Const(True), Const(False)


class Formula(NamedTuple):
    """How a number follows from an unknown one, by operations with constants."""

    root: Plain
    compute: Callable[[float], float]
    constants: tuple[float, ...]
    whole: bool


class Plain(Value):
    """Not known, but no tensor."""

    __slots__ = ("derived", "formula", "kind", "offset", "outcome", "root")

    def __init__(self, kind: Literal["number", "array", "other"] = "other", outcome: int = 0) -> None:
        self.kind = kind
        # The outcome that means "this is true", once something has asked.
        self.outcome = outcome
        # Results of operators, so that a test written twice is decided once.
        self.derived: dict[Hashable, Value] = {}
        # This is `root + offset`.
        self.root: object = self
        self.offset = 0
        self.formula: Formula | None = None


class Text(Plain):
    """A string of which only the start and the end are known."""

    __slots__ = ("end", "start")

    def __init__(self, start: str, end: str = "") -> None:
        super().__init__()
        self.start, self.end = start, end


class Counter(Plain):
    """The variable of a loop that is run twice: once as its first round, once as a later and last one."""

    __slots__ = ("first", "sample", "start", "stop", "was_index", "was_last")

    def __init__(self, sample: int, first: bool, start: int | None = None, stop: Value | None = None) -> None:
        super().__init__("number")
        self.sample, self.first, self.start, self.stop = sample, first, start, stop
        self.was_last = False
        # It, or a number computed from it, has chosen an item of a list or a dict.
        self.was_index = False


@dataclass(eq=False)
class Range(Value):
    start: Value
    stop: Value
    step: Value


@dataclass(eq=False)
class Slice(Value):
    bounds: tuple[Value, Value, Value]


class Holder(Value):
    """Something with named slots."""

    __slots__ = ("born", "slots")

    def __init__(self, born: int) -> None:
        self.born = born
        self.slots: dict[Hashable, Options] = {}


class Seq(Holder):
    __slots__ = (
        "bounded", "drawn_from", "entries", "fields", "is_long", "is_uniform", "kind", "length", "record",
        "vague", "walked", "windowed",
    )  # fmt: skip

    def __init__(self, born: int, kind: str, entries: Options, vague: bool = False) -> None:
        super().__init__(born)
        self.kind = kind
        self.entries = entries
        # The entries are a sample of the real ones.
        self.vague = vague
        # Old entries drop out by themselves, as from a deque with a maxlen.
        self.bounded = False
        # Items are picked from it at random, as from a replay memory.
        self.drawn_from = False
        # A loop over its length takes each item in turn.
        self.walked = False
        # It is known to have more items than a loop ever runs rounds for.
        self.is_long = False
        # Its entries were made from a sample of numbers or of unknown items, and so are alike.
        self.is_uniform = False
        # Where it is not known.
        self.length: Plain | None = None
        # Only its last few items are taken.
        self.windowed = False
        self.fields: tuple[str, ...] = ()
        self.record: Class | None = None


class Dict(Holder):
    __slots__ = ("default", "keys", "may_be_registry", "vague")

    def __init__(self, born: int) -> None:
        super().__init__(born)
        self.keys: dict[Hashable, Value] = {}
        self.vague = False
        self.default: Value | None = None
        # It was made empty, by an import.
        self.may_be_registry = False


class Frame(Holder):
    """A scope: a module, a class body, a call or a comprehension."""

    __slots__ = (
        "caller", "depth", "exits", "function", "importing", "on_yield", "outer", "pending", "receiver",
        "shared", "source",
    )  # fmt: skip

    def __init__(self, born: int, source: Source, outer: Frame | None, caller: StatementRun | None) -> None:
        super().__init__(born)
        self.source = source
        self.outer = outer
        self.caller = caller
        self.depth: int = caller.frame.depth + 1 if caller else 0
        self.function: Function | None = None
        self.receiver: Value | None = None
        # Statements of a module or class that run only when their name is asked for.
        self.pending: Bindings | None = None
        # Such statements belong to no caller, whoever happened to ask.
        self.importing: bool = bool(caller and caller.frame.importing)
        # Names declared global or nonlocal, with the scope that owns them.
        self.shared: dict[str, Frame] = {}
        self.exits: Options = []
        self.on_yield: Callable[[Value], None] | None = None


class StatementRun:
    """One execution of one statement."""

    __slots__ = ("condition", "end", "frame", "grad", "node", "parent", "start")

    def __init__(
        self, node: ast.AST, frame: Frame, parent: StatementRun | None, time: int, condition: int, grad: bool
    ):
        self.node = node
        self.frame = frame
        # The compound statement around it or, at the top of a function, the statement that made the call.
        self.parent = parent
        self.start = time
        self.end = 1 << 60
        self.condition = condition
        self.grad = grad

    def stack(self) -> list[StatementRun]:
        """From the outermost statement down to this one."""
        runs = [self]
        while runs[-1].parent:
            runs.append(runs[-1].parent)
        return runs[::-1]

    def within(self, frame: Frame) -> StatementRun | None:
        """The innermost statement of that frame that this one runs under."""
        run: StatementRun | None = self
        while run and run.frame is not frame:
            run = run.parent
        return run

    def covers(self, time: int) -> bool:
        return self.start <= time <= self.end


@dataclass(eq=False)
class Function(Value):
    node: Definition | ast.Lambda
    scope: Frame
    owner: Class | None = None
    decorators: frozenset[str] = frozenset()
    # What the project's own decorators made of it, and the function that they were given.
    wrapper: Value | None = None
    inner: Function | None = None
    has_unseen_decorator: bool = False
    # The decorators that change the modes, outermost first.
    contexts: tuple[Context, ...] = ()

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")


@dataclass(eq=False)
class Class(Value):
    name: str
    body: Frame | None
    # Method resolution order, after the class itself.
    ancestors: list[Class] = field(default_factory=list)
    # Qualified names of the bases that are not the project's; "?" for one that cannot be resolved.
    foreign: list[str] = field(default_factory=list)
    # For a dataclass or a named tuple, with their defaults.
    fields: dict[str, tuple[ast.expr, Frame] | None] | None = None
    frozen: bool = False
    node: ast.ClassDef | None = None


class Instance(Holder):
    __slots__ = (
        "cls", "content", "flag_argument", "hidden", "is_distribution", "is_module", "is_unfinished",
        "made_as", "may_be_wrapped", "native", "run", "seen_values",
    )  # fmt: skip

    def __init__(self, born: int, cls: Class | None, run: StatementRun, native: str = "") -> None:
        super().__init__(born)
        self.cls = cls
        self.run = run
        # The library class that it is or extends, by its short name.
        self.native = native
        # Its own class, where `native` names a whole family such as the optimizers.
        self.made_as = native
        # The work ran out in its constructor, so what it seems to lack is not out of sight.
        self.is_unfinished = False
        self.is_module = False
        self.is_distribution = False
        # A variable that holds it may really hold a wrapper such as DDP, which lacks its attributes.
        self.may_be_wrapped = False
        # What a container module, an optimizer or a loader holds.
        self.content: Seq | Dict | None = None
        # Where a layer's `inplace=` was handed on from elsewhere.
        self.flag_argument: Origin | None = None
        # What a module has been given and has returned, all of which a hook on it could keep.
        self.seen_values: list[tuple[int, Value]] = []
        # Stands for the part of the object that is out of sight.
        self.hidden: Handle | None = None


@dataclass(eq=False)
class Module(Value):
    # A file, or the folder of a package with no __init__.
    path: str


@dataclass(eq=False)
class External(Value):
    """A name from outside the project, such as `torch.nn.Linear` or `builtins.len`."""

    name: str


@dataclass(eq=False)
class Method(Value):
    """A method of a tensor, container or library object, before it is called."""

    receiver: Value
    name: str


@dataclass(eq=False)
class Args:
    positional: list[Value] = field(default_factory=list)
    keywords: dict[str, Value] = field(default_factory=dict)
    # Some came from a * or ** of unknown length.
    vague: bool = False

    def get(self, index: int | None, name: str = "") -> Value | None:
        if index is not None and index < len(self.positional):
            return self.positional[index]
        return self.keywords.get(name)

    def first(self) -> Value:
        return next(iter(self.all()), NONE)

    def all(self) -> list[Value]:
        return [*self.positional, *self.keywords.values()]

    def after(self, *first: Value) -> Args:
        return Args([*first, *self.positional], self.keywords, self.vague)

    def rest(self) -> Args:
        return Args(self.positional[1:], self.keywords, self.vague)


@dataclass(eq=False)
class Partial(Value):
    """A bound method, or what functools.partial makes."""

    callee: Value
    args: Args


@dataclass(eq=False)
class Super(Value):
    receiver: Value
    after: Class


@dataclass(eq=False)
class Generator(Value):
    """A generator that has not started; it runs in step with the loop that consumes it."""

    frame: Frame
    numbered: bool = False


# Off, on for one type of device, on for whichever is in use, or up to a setting.
Autocast = Literal["", "cpu", "cuda", "any", "maybe"]


class Modes(NamedTuple):
    """How autograd records."""

    grad: bool = True
    autocast: Autocast = ""
    copies_saves: bool = False
    # Whether torch notices a write to what is saved now.
    checks_saves: bool = True


@dataclass(eq=False)
class Context(Value):
    """A context manager or decorator that changes the modes."""

    change: Callable[[Modes], Modes] = lambda modes: modes
    # False where a setting decides what it does.
    certain: bool = True


def options_of(value: Value) -> Options:
    return value.options if isinstance(value, Choice) else [(0, value)]


def constant(value: Value | None, default: Any = None) -> Any:
    return value.value if isinstance(value, Const) else default


def is_none(value: Value) -> bool:
    return isinstance(value, Const) and value.value is None


def ends_of(value: Value) -> tuple[str, str] | None:
    """What a string is known to start and to end with; None for what is not known to be a string."""
    if isinstance(value, Text):
        return value.start, value.end
    return (value.value,) * 2 if isinstance(value, Const) and isinstance(value.value, str) else None


def is_key(index: Value) -> bool:
    """A string, or a tuple with one, is no index of a tensor."""
    if isinstance(index, Seq):
        return index.kind == "tuple" and any(is_key(part) for _, part in index.entries)
    return ends_of(index) is not None


def is_number(value: Value) -> bool:
    if isinstance(value, Choice):
        return all(is_number(option) for _, option in value.options)
    if isinstance(value, Const):
        return isinstance(value.value, int | float)
    return isinstance(value, Plain) and value.kind == "number"


def in_forward(run: StatementRun) -> bool:
    return any(outer.frame.function and outer.frame.function.name == "forward" for outer in run.stack())
