"""What the engine asks about everything that the project does not define. `models/` answers."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from ..record.graph import Handle, Tensor
from ..record.values import Args, Class, Context, External, Function, Holder, Instance, Seq, Value

if TYPE_CHECKING:
    from .machine import Machine


class Outside(Protocol):
    """A handle is a value that belongs to the outside: a tensor, or something unknown."""

    def unbound_name(self, name: str) -> str | None:
        """The qualified name that a fragment without its imports means by this one."""

    def is_never_local(self, package: str) -> bool:
        """Whether an import means the library even if the project has a file of that name."""

    def has_model(self, package: str) -> bool: ...

    def exports(self, module: str, name: str) -> bool:
        """Whether `from module import *` binds the name."""

    def decorator_context(self, name: str) -> Context | None: ...

    def call(self, m: Machine, callee: Value, args: Args, site: ast.AST) -> Value:
        """Any callee but the project's own functions and classes."""

    def may_cut_short(self, m: Machine, args: Args) -> bool:
        """Whether a quick run may give up on this call of the project's own code."""

    def is_of_training(self, value: Value, since: int = 0, called: bool = False) -> bool:
        """Whether it is a network, an optimizer, a weight, or in a graph from before that time."""

    def call_unfollowed(self, m: Machine, callee: Function | Class, args: Args, site: ast.AST) -> Value:
        """One of the project's own, for which no work is left."""

    def adopt(self, instance: Instance, bases: list[str]) -> None:
        """A new object's class has these bases from outside the project."""

    def initialise(self, m: Machine, instance: Instance, args: Args, site: ast.AST) -> Instance:
        """The constructor of those bases."""

    def library_attribute(self, m: Machine, instance: Instance, name: str, site: ast.AST) -> Value | None: ...

    def attribute(self, m: Machine, owner: Handle | External, name: str, site: ast.AST) -> Value: ...

    def member(self, m: Machine, owner: Handle, name: str) -> Value:
        """An attribute of which nothing is known."""

    def set_attribute(self, m: Machine, owner: Handle, name: str, value: Value, site: ast.AST) -> None: ...

    def item(self, m: Machine, owner: Handle, index: Value, site: ast.AST) -> Value: ...

    def set_item(
        self, m: Machine, owner: Handle, index: Value, value: Value, site: ast.Subscript
    ) -> None: ...

    def row(self, m: Machine, owner: Handle | Seq, position: int, unpacking: bool = False) -> Value:
        """What iteration or unpacking takes from a handle, or from the pieces of one."""

    def iterable(self, m: Machine, source: Handle) -> Value:
        """What a `for` statement runs over."""

    def library_items(self, m: Machine, instance: Instance) -> list[Value] | None:
        """A sample of what a library's object yields."""

    def operate(self, m: Machine, name: str, operands: list[Value], site: ast.AST) -> Value:
        """An operator, by the name of its ast class, with a handle among its operands."""

    def compare(self, m: Machine, operands: list[Value]) -> Value: ...

    def update(self, m: Machine, node: ast.AugAssign, old: Handle, operand: Value) -> Value | None:
        """`old += operand`. None where that is an ordinary operation and an assignment."""

    def update_item(self, m: Machine, node: ast.AugAssign, owner: Value, index: Value) -> None: ...

    def settle(self, m: Machine, tensor: Tensor) -> None:
        """Brings up to date what depends on the current path, before a summary is checked against it."""

    def assigned(self, m: Machine, holder: Holder, name: str, value: Value) -> None:
        """A variable or an attribute has been set."""

    def discarded(self, m: Machine, statement: ast.Expr, value: Value, wrote: bool) -> None:
        """A statement has thrown the result of a call away."""


class Observer(Protocol):
    """A method that is given a result answers with the value that the program is to go on with."""

    def call(self, m: Machine, callee: Value, args: Args, site: ast.AST) -> Value:
        """Makes the call, by asking the outside."""

    def invoked(
        self,
        m: Machine,
        function: Function,
        args: Args,
        follow: Callable[[], Value],
        spare: Callable[[], Value],
    ) -> Value:
        """Makes a call of the project's own. `spare` may use a summary in place of following it."""

    def operated(
        self, m: Machine, name: str, operands: list[Value], result: Value, site: ast.AST, start: int
    ) -> Value:
        """An operator by its ast class, with `=` after it where it is augmented, or "Index" and "Index="."""

    def evaluated(self, m: Machine, node: ast.expr, value: Value) -> None:
        """Any expression, where a real run has shown what some of them give."""

    def got(self, m: Machine, owner: Value, name: str, result: Value, site: ast.AST) -> Value: ...

    def put(self, m: Machine, owner: Value, name: str, value: Value, site: ast.AST) -> None: ...

    def row(self, m: Machine, owner: Value, result: Value) -> Value:
        """What iteration or unpacking has taken."""

    def blurred(self, m: Machine, value: Value, result: Value) -> Value:
        """The engine has forgotten which number this is."""
