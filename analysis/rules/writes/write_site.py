"""A statement that writes to a tensor, as far as its rewrites need to know. The tracer makes the same."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...edits import CloneAtSave
from ...findings import Claim, ClaimPlace
from ...project.source import Source
from ...record.graph import WriteKind
from ...record.values import Origin
from ...safety.obligations import Proposal


class Mask(NamedTuple):
    """The index of a write is a mask, and what is written is a number."""

    # How many axes it lacks; None where that is not known.
    missing_dims: int | None


@dataclass(eq=False, repr=False)
class WriteSite:
    source: Source
    statement: ast.AST
    # The augmented assignment, the subscript or the call.
    node: ast.AST
    kind: WriteKind
    # The variable or attribute that holds the tensor, where an assignment to it would rebind it.
    variable: ast.expr | None = None
    # The statement itself saves or writes the tensor before this write, so a clone above it is no help.
    uses_target: bool = False
    # The out-of-place op for each call in the statement that has one.
    twins: Mapping[ast.AST, str] = field(default_factory=dict)
    # The expressions that switch an `inplace` flag on, likeliest first. Each group is turned off together.
    flags: Sequence[Sequence[Origin]] = ()
    mask: Mask | None = None
    # A caller out of sight may pass an operand of a wider dtype.
    may_be_promoted: bool = False

    @property
    def is_whole_statement(self) -> bool:
        statement = self.statement
        if isinstance(statement, ast.AugAssign):
            return self.node in (statement, statement.target)
        if isinstance(statement, ast.Assign):
            return statement.targets == [self.node]
        return isinstance(statement, ast.Expr) and statement.value is self.node


def parting(source: Source, at: ClaimPlace, node: ast.AST) -> tuple[Claim, Claim]:
    """What an edit owes that gives this tensor new memory."""
    return source.claim("tensor", at, node), source.claim("unread", at, node)


def clone_expression(source: Source, node: ast.expr) -> Proposal:
    summary = f"clone `{source.code(node)}`, so that the write misses what was saved."
    return Proposal(
        summary, (CloneAtSave(source.path, source.span(node)),), parting(source, "expression", node)
    )


def together(clones: Iterable[Proposal], summary: str) -> Proposal:
    distinct = list(dict.fromkeys(clones))
    edits = tuple(edit for clone in distinct for edit in clone.edits)
    return Proposal(summary, edits, tuple(owed for clone in distinct for owed in clone.obligations))
