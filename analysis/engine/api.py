"""All that a model may ask of the engine. `outside.py` is the other direction.

A model is given the running `Engine`, by custom as `m`. Any value may be a `Choice` of several, each with
the condition under which it holds; `fork` takes one apart.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast

from ..record.gaps import Gap, GapKind
from ..record.graph import EffectKind, Handle, Node, Site, Tensor
from ..record.record import Record
from ..record.values import Args, Frame, Holder, Instance, Modes, Options, Seq, StatementRun, Value
from . import (
    attributes,
    calls,
    classes,
    containers,
    dicts,
    expressions,
    loops,
    rebinding,
    scalars,
    scopes,
    statements,
)
from .machine import Machine

P = ParamSpec("P")
Result = TypeVar("Result")


class Engine(Protocol):
    """The part of `Machine` that models see."""

    record: Record
    # Where the program is: the scope, the statement, the outcomes of the tests around it, and the time.
    frame: Frame
    run: StatementRun
    condition: int
    time: int
    # How autograd records. A model that changes this puts it back.
    modes: Modes
    # A model's own notes for this run. `structure` goes up whenever the parts of a network change.
    memo: dict[Hashable, Any]
    structure: int
    # The tensors that a caller out of sight may run a backward from.
    results: list[Handle]

    def tick(self) -> int: ...

    # Choices.
    def fork(self, value: Value, action: Callable[[Value], Value]) -> Value: ...
    def for_each(self, value: Value, action: Callable[[Value], object]) -> None: ...
    def live(self, options: Options) -> Options: ...
    def merge(self, options: Options) -> Value: ...
    def tensors_in(self, value: Value) -> list[tuple[int, Handle]]: ...

    # The slots of an object. `store` is recorded as the program's doing, and `put` is not.
    def load(self, holder: Holder, key: Hashable) -> Value | None: ...
    def store(self, holder: Holder, key: Hashable, value: Value, site: ast.AST | None = None) -> None: ...
    def put(self, holder: Holder, key: Hashable, value: Value) -> None: ...

    # New values.
    def unknown(self, label: str = "") -> Handle: ...
    def sequence(self, values: list[Value], kind: str = "list", vague: bool = False) -> Seq: ...
    def node(self, op: str, site: ast.AST | None) -> Node: ...
    def handle(self, tensor: Tensor, parent: Handle | None = None, site: Site | None = None) -> Handle: ...
    def fresh(
        self, node: Node | None, grad: bool | None, array_like: bool = True, alias_of: Handle | None = None
    ) -> Handle: ...

    # What a call did: it read these tensors, had a side effect, or did more than the model knows.
    def read(self, value: Value) -> None: ...
    def effect(self, kind: EffectKind, subject: object = None) -> None: ...
    def gap(self, kind: GapKind, site: ast.AST | None, *values: Value) -> Gap: ...

    # A model whose work grows with the program charges it to the budget.
    def spend(self, statements: float) -> None: ...
    def spend_on_pairs(self, group: Hashable) -> None: ...


def _export(function: Callable[Concatenate[Machine, P], Result]) -> Callable[Concatenate[Engine, P], Result]:
    """Every `Engine` is a `Machine`, so only the type changes, and a call costs nothing extra."""
    return cast("Callable[Concatenate[Engine, P], Result]", function)


# Running the program's code.
call = _export(calls.call)
evaluate = _export(expressions.evaluate)
binary = _export(expressions.binary)
compare = _export(scalars.compare)
parameters = calls.parameters
default_value = _export(calls.default_value)
own_name = _export(scopes.own_name)

# Objects and classes. `own_method` finds only what the project defines.
get_attribute = _export(attributes.get)
set_attribute = _export(attributes.assign)
own_method = _export(attributes.special)
hidden_part = _export(attributes.hidden_part)
slots_as_dict = attributes.slots_as_dict
class_member = _export(classes.member)

# Iterables and sequences. `exact` gives None unless every item is known.
collect = _export(loops.collect)
each = _export(loops.each)
unpack = _export(loops.unpack)
entries = _export(containers.entries)
exact = _export(containers.exact)
item = _export(containers.item)
copy_of = _export(containers.copy_of)
append = _export(containers.append)

# Dicts.
new_dict = _export(dicts.new_dict)
lookup = _export(dicts.lookup)
set_key = _export(dicts.set_key)
update_dict = _export(dicts.update)
dict_method = _export(dicts.dict_method)

# Only for in-place writes, which count as a rebinding of their variable.
follow = _export(rebinding.follow)
follow_root = _export(rebinding.follow_root)

# Only for the models of Python's builtins.
truth = _export(scalars.truth)
length = _export(containers.length)
concatenate = _export(containers.concatenate)
shorten = _export(containers.shorten)
forget_numbers = _export(dicts.forget_numbers)
inherits, is_long, is_uniform = classes.inherits, loops.is_long, loops.is_uniform
as_number, as_value, folded = scalars.as_number, scalars.as_value, scalars.folded


def new_object(m: Engine, native: str = "", is_module: bool = False) -> Instance:
    """An object of a library's class."""
    instance = Instance(m.tick(), None, m.run, native)
    instance.is_module = is_module
    return instance


@_export
def initialise(m: Machine, instance: Instance, args: Args, site: ast.AST) -> Instance:
    """Runs the constructor of the object's library class, whichever model knows it."""
    return m.outside.initialise(m, instance, args, site)


@_export
def when(m: Machine, test: Value, action: Callable[[], object]) -> None:
    """As `if test: action()` in the program."""
    answer = scalars.truth(m, test)
    if not isinstance(answer, bool):
        statements.branch(m, answer, lambda: bool([action()]), lambda: True)
    elif answer:
        action()
