"""Words a fault in the user's own names."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from .. import messages
from ..conventions import Convention
from ..findings import Event, EventKind, Place, Related, Role
from .graph import Backward, Node, Step, Write
from .values import StatementRun

LONGEST_QUOTE = 60
WRONG_GRADIENT = "torch raises no error here, and computes the gradient from the new values."
_ASSUMED = {
    Convention.USUAL_NAMES: "names such as `torch` or `nn`, which are not imported, mean the usual thing",
    Convention.NAMED_OPTIMIZER: "each optimizer updates the network that it is attached to or named after",
    Convention.SAVED_RESULT: (
        "the call, whose source was not found, saves its input and its output. "
        "If your program gets past this backward without an error, nothing needs to change"
    ),
    Convention.KEPT_DETACH: "the `.detach()` was meant to cut a recurrent state off from its graph",
}


def quote(run: StatementRun, node: ast.AST | None = None) -> str:
    """The code in backticks. Where it is long, a call's arguments are left out, or else its last words."""
    code, node = run.frame.source.code, located(run, node)
    text, _, more = code(node).partition("\n")
    if len(text) <= LONGEST_QUOTE and (not more or hasattr(node, "body")):
        return f"`{text}`"
    call = node if isinstance(node, ast.Call) else getattr(node, "value", None)
    if isinstance(call, ast.Call) and code(node).endswith(code(call)):
        short = f"{code(node).removesuffix(code(call))}{code(call.func)}(...)"
        if len(short) <= LONGEST_QUOTE and "\n" not in short:
            return f"`{short}`"
    start = text if len(text) <= LONGEST_QUOTE else text[: LONGEST_QUOTE - 3].rsplit(" ", 1)[0]
    return f"`{start} ...`"


def located(run: StatementRun, node: ast.AST | None) -> ast.AST:
    """The node, or failing that the nearest thing with a position."""
    for candidate in (node, run.node):
        if isinstance(candidate, ast.expr | ast.stmt | ast.arg):
            return candidate
    return run.frame.source.tree.body[0]


def place(run: StatementRun, node: ast.AST | None = None) -> Place:
    return run.frame.source.place(located(run, node))


def scope_name(run: StatementRun) -> str:
    function = run.frame.function
    owner = function.owner.name if function and function.owner else ""
    return f"{run.frame.source.path} {owner} {function.name if function else ''}"


def related(role: Role, run: StatementRun, node: ast.AST | None = None) -> Related:
    return Related(role, place(run, node))


def line(at: Place, seen_from: Place) -> str:
    return messages.line_seen_from(at.path, at.line, seen_from.path)


def line_of(event: Backward | Node | Step | Write, seen_from: Place) -> str:
    return line(place(event.run, event.site), seen_from)


def writer(write: Write) -> str:
    return quote(write.run, write.run.node if write.kind == "indexed" else write.site)


class Moment(NamedTuple):
    """An event of the record, from which `timeline` makes an `Event`."""

    time: int
    kind: EventKind
    run: StatementRun
    site: ast.AST | None
    effect: str
    actor: str = ""


def timeline(*moments: Moment) -> tuple[Event, ...]:
    ordered = sorted(moments, key=lambda moment: moment.time)
    return tuple(
        Event(
            one.kind,
            place(one.run, one.site),
            one.effect,
            one.actor,
            _has_gone_round(before.run, one.run),
        )
        for before, one in pairwise([ordered[0], *ordered])
    )


def _has_gone_round(earlier: StatementRun, later: StatementRun) -> bool:
    """Where the two part, the later does not stand below the earlier."""
    for one, other in zip(earlier.stack(), later.stack(), strict=False):
        if one is not other:
            if (
                isinstance(one.node, ast.stmt)
                and isinstance(other.node, ast.stmt)
                and one.frame is other.frame
            ):
                return (other.node.lineno, other.node.col_offset) <= (one.node.lineno, one.node.col_offset)
            break
    # Or a function is called once more.
    is_called_again = earlier.frame is not later.frame and earlier.frame.function is later.frame.function
    return is_called_again and earlier.frame.function is not None and place(later).line <= place(earlier).line


def needing(backward: Backward, effect: str) -> Moment:
    return Moment(backward.time, "backward", backward.run, backward.site, effect)


def the_backward(backward: Backward) -> str:
    """By the name of its loss, if it has one."""
    site = next((root.handle.site for root in backward.roots if root.handle), None)
    is_own = isinstance(backward.site, ast.Call) and site is getattr(backward.site.func, "value", None)
    if is_own and isinstance(site, ast.Name) and not backward.run.frame.source.is_framework:
        return f"`{ast.unparse(site)}.backward()`"
    return "the backward pass"


def write_place(write: Write) -> Place:
    if write.run.frame.source.is_framework and write.refusal and (cause := write.refusal.cause):
        return cause[0].place(cause[1])
    if write.flag and write.flag.origin:
        source, literal = write.flag.origin
        return source.place(literal)
    return place(write.run, write.site)


def assumptions(conventions_used: Iterable[Convention]) -> tuple[str, ...]:
    """Names the conventions on which a finding rests."""
    return tuple(f"This assumes that {_ASSUMED[one]}." for one in dict.fromkeys(conventions_used))


def call_of_network(run: StatementRun) -> StatementRun:
    """The statement that calls the network, rather than the line inside it that saved."""
    stack = run.stack()
    functions = [outer.frame.function for outer in stack]
    at = next((n for n, one in enumerate(functions) if one and one.name == "forward"), len(stack))
    # A network may wrap its forward in a `__call__` of its own.
    outer, inner = functions[at - 1], functions[min(at, len(stack) - 1)]
    at -= bool(
        outer and inner and outer is not inner and outer.name == "__call__" and outer.owner is inner.owner
    )
    caller = stack[at - 1]
    return caller if hasattr(caller.node, "lineno") else run
