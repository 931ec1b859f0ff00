"""What a traceback says: torch's message, and the statements of the project that its frames name."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from .source import SCOPES, Source, inner_statements, per_source

# modified: a saved tensor was written to. freed: a second backward. The others are writes that torch refuses:
# to a leaf or its view, to an output of split, of a backward hook or of a custom Function, or to a view from
# under no_grad.
Kind = Literal["modified", "freed", "leaf", "split", "hook", "function", "no-grad-view"]


class Message(NamedTuple):
    kind: Kind
    # Torch 1.0 gives none of these, and only "modified" has more than the op.
    op: str = ""
    tensor_type: str = ""
    shape: tuple[int, ...] | None = None
    version: int | None = None
    expected: int | None = None
    # The op whose backward failed, as anomaly mode names it.
    failed_op: str = ""
    # Torch raised at a later use of the tensor, and not at the write.
    is_late: bool = False

    @property
    def may_be_buffer(self) -> bool:
        """No op made it, and it is shaped like a batch norm's statistics, or like position ids or a mask."""
        shape = self.shape or ()
        is_row = self.shape is None or (len(shape) > 1 and shape[0] == 1)  # A cut message has only the type.
        is_table = is_row and bool(re.search("Long|Bool|Byte", self.tensor_type))
        return not self.op and (is_table or (len(shape) == 1 and "Float" in self.tensor_type))

    @property
    def is_of_new_tensor(self) -> bool:
        """The op saves its output, and has no `inplace` flag."""
        return self.op.partition("Backward")[0] in ("Softmax", "LogSoftmax", "Sigmoid", "Tanh", "Exp", "Sqrt")

    @property
    def is_refusal(self) -> bool:
        return self.kind not in ("modified", "freed")


class Mark(NamedTuple):
    """A frame in the project. It names its statement without a line, so that it outlasts repairs."""

    path: str
    # The classes and functions around the statement.
    names: tuple[str, ...]
    fingerprint: str
    occurrence: int
    # The frame before it called it with nothing but torch's own machinery in between.
    is_direct: bool = True

    @classmethod
    def of(cls, source: Source, statement: ast.stmt, is_direct: bool) -> Mark:
        scopes = (scope for scope in source.ancestors(statement) if isinstance(scope, SCOPES))
        names = tuple(getattr(scope, "name", "") for scope in scopes)[::-1]
        fingerprint = _fingerprint(source, statement)
        alike = _alike(source, names, fingerprint)
        return cls(source.path, names, fingerprint, alike.index(statement), is_direct)

    def statement(self, source: Source) -> ast.stmt | None:
        """None once a repair has rewritten it."""
        alike = _alike(source, self.names, self.fingerprint)
        return alike[min(self.occurrence, len(alike) - 1)] if alike else None


class Attribution(NamedTuple):
    """Faults, by their keys."""

    # Those that fit the traceback better than all others.
    culprits: frozenset[str] = frozenset()
    # Those of them at which the program is shown to fail, and those that lie behind these in the same run.
    shown: frozenset[str] = frozenset()
    later: frozenset[str] = frozenset()
    # Where there is no culprit: the few that need the traceback's word, and fit it equally well.
    leads: frozenset[str] = frozenset()
    # Those of each warning about code that has nothing to do with the traceback.
    unrelated: tuple[frozenset[str], ...] = ()


class Symptom(NamedTuple):
    message: Message
    # Outermost first: down to the statement that raised, and in anomaly mode down to the op that saved.
    failing: tuple[Mark, ...] = ()
    forward: tuple[Mark, ...] = ()
    # No code but torch's own ran below the last frame of `failing`, and of `forward`.
    ends_in_project: bool = True
    forward_ends_in_project: bool = True
    # The log has no frames, or only those of installed packages.
    is_bare: bool = False
    # Whether torch's own frames show that its `backward` takes `inputs=`. None where they do not tell.
    takes_inputs: bool | None = None
    # A notebook was saved with it. The user has not asked about it, and so still wants all other findings.
    is_saved: bool = False
    # Reading alone found the fault. No run is steered then, before its repair or after.
    is_explained: bool = False
    # Likewise: the files and names of the steered entries that are run again after a repair.
    steered: frozenset[tuple[str, tuple[str, ...]]] | None = None
    # It is made before any repair, since afterwards the next best would seem to be the best.
    attribution: Attribution | None = None


def statements_in(scope: ast.AST) -> Iterator[ast.stmt]:
    """Those that run in its own frame, in the order of their lines."""
    pending = inner_statements(scope)[::-1]
    while pending:
        statement = pending.pop()
        yield statement
        if not isinstance(statement, SCOPES):
            pending += sorted(inner_statements(statement), key=lambda inner: -inner.lineno)


@per_source
def _alike(source: Source, names: tuple[str, ...], fingerprint: str) -> list[ast.stmt]:
    scopes: list[ast.AST] = [source.tree]
    for name in names:
        scopes = [s for scope in scopes for s in statements_in(scope) if getattr(s, "name", None) == name]
    return [s for scope in scopes for s in statements_in(scope) if _fingerprint(source, s) == fingerprint]


def _fingerprint(source: Source, statement: ast.stmt) -> str:
    if inner_statements(statement):
        return source.lines[statement.lineno - 1].strip()
    return source.fingerprint(statement)
