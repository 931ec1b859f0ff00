"""Who is told of each operation on a value that the project does not define. Most runs have no observer."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from ..record.values import Args, Function, Value

if TYPE_CHECKING:
    from .machine import Machine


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
