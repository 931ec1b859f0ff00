"""The rewrites that a repair asks for. The analysis decides that they are right; codemods/ makes them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


class Span(NamedTuple):
    """What an edit points at, within its file. Lines count from 1, and columns from 0 and in characters."""

    line: int
    column: int
    end_line: int
    end_column: int


@dataclass(eq=False, repr=False)
class Edit:
    """A value, never changed once made. Generating these methods for each kind would slow every start."""

    path: str
    span: Span

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((self.path, self.span))

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"
        )


class Rebind(Edit):
    """`y += x` becomes `y = y + x`. The span is the statement."""


class RebindAndCast(Edit):
    """`y += x` becomes `y = (y + x).to(y.dtype)`. The span is the statement."""


@dataclass(eq=False, repr=False)
class OutOfPlace(Edit):
    """`y.tanh_()` becomes `y.tanh()`. The span is the call, or the outermost call of a chain.

    `twins` gives the new name for each call of the chain that changes, from the outermost inwards;
    None leaves a call as it is. With `assign_to`, the call is a whole statement and becomes an assignment.
    """

    twins: tuple[str | None, ...]
    assign_to: str | None = None


@dataclass(eq=False, repr=False)
class Where(Edit):
    """`v[mask] = 0` becomes `v = torch.where(mask, torch.zeros_like(v), v)`. The span is the statement.

    A fill other than a literal zero takes `full_like`. `missing_dims` axes are added to the right of the
    mask.
    """

    torch: str
    missing_dims: int = 0


@dataclass(eq=False, repr=False)
class CloneBeforeWrite(Edit):
    """`t = t.clone()` goes before the statement at the span, which writes to `target`.

    With `temporary`, the statement is an assignment whose right side is first computed into that name.
    """

    target: str
    temporary: str | None = None


class CloneAtSave(Edit):
    """The expression at the span gets `.clone()`."""


@dataclass(eq=False, repr=False)
class Detach(Edit):
    """The expression at the span gets `.detach()`, with `replaces_clone` in place of its last `.clone()`."""

    replaces_clone: bool = False


class FlagOff(Edit):
    """The literal at the span, an `inplace` flag, becomes False."""


@dataclass(eq=False, repr=False)
class ReassignDetach(Edit):
    """The statement `hid.detach().to(dev)` at the span becomes `hid = hid.detach().to(dev)`.

    With `others`, the statements there follow this one and detach the remaining items of a tuple;
    all become one assignment, `hid = (hid[0].detach(), hid[1].detach())`.
    """

    target: str
    others: tuple[Span, ...] = ()


@dataclass(eq=False, repr=False)
class Relocate(Edit):
    """Statements are repeated before, or after, the statement at the span, in the order given.

    Those that are also in `moved` leave their old place, and take their own comments along.
    Any of them may be a compound statement, and so may the one at the span.
    `moved` may name statements inside those that are repeated.
    """

    statements: tuple[Span, ...]
    moved: tuple[Span, ...] = ()
    after: bool = False
    # Variables that go by another name in the new place.
    renames: tuple[tuple[Span, str], ...] = ()
    # Statements that stand under an `if` of their own in the new place, each with its test.
    tests: tuple[tuple[Span, str], ...] = ()
    # Statements inside the repeated ones that the new place does not get.
    omitted: tuple[Span, ...] = ()
    # Says why they stand there.
    comment: str = ""


@dataclass(eq=False, repr=False)
class Insert(Edit):
    """New simple statements go before, or after, the statement at the span, which may be compound."""

    statements: tuple[str, ...]
    after: bool = False
    # The comments above the statement at the span are to head the new ones too.
    below_comments: bool = False


@dataclass(eq=False, repr=False)
class Substitute(Edit):
    """The expression at the span gives way to `code`, a name or a call."""

    code: str


@dataclass(eq=False, repr=False)
class SetKeyword(Edit):
    """The call at the span gets `name=value`, or loses that keyword where the value is None."""

    name: str
    value: str | None


@dataclass(eq=False, repr=False)
class Enclose(Edit):
    """The whole statements in the span, neighbours in one block, go under `with context:`."""

    context: str


@dataclass(eq=False, repr=False)
class Reword(Edit):
    """The expression, keyword argument or simple statement at the span gives way to `parts`.

    A part is new text, or the span of an expression inside, which is kept with the other edits made to it.
    The text must bring its own brackets.
    """

    parts: tuple[str | Span, ...]


@dataclass(eq=False, repr=False)
class AppendCall(Edit):
    """The expression at the span gets `.method()`."""

    method: str


@dataclass(eq=False, repr=False)
class Respell(Edit):
    """In the text of the node at the span, the first match of a regular expression is replaced."""

    pattern: str
    replacement: str


@dataclass(eq=False, repr=False)
class Hoist(Edit):
    """The expression at the span gives way to `code`.

    It is first assigned to `targets` before the statement at `anchor`, and the statements `then` follow that.
    """

    anchor: Span
    targets: str
    then: tuple[str, ...]
    code: str


class Remove(Edit):
    """The simple statement at the span goes. Its block must hold another."""


class ImportTorch(Edit):
    """`import torch` goes among the file's first imports. The span is not used."""


def joined(first: Span, last: Span) -> Span:
    return Span(first.line, first.column, last.end_line, last.end_column)
