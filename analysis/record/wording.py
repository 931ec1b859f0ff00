"""Words a fault in the user's own names."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable

from .. import messages
from ..conventions import Convention
from ..findings import Place, Related, Role
from .graph import Backward, Node, Step, Write
from .values import StatementRun

LONGEST_QUOTE = 60


def quote(run: StatementRun, node: ast.AST | None = None) -> str:
    text = run.frame.source.code(located(run, node)).split("\n")[0]
    return f"`{text if len(text) <= LONGEST_QUOTE else text[: LONGEST_QUOTE - 3] + '...'}`"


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
    words = messages.line(at.path, at.line)
    return words if at.path == seen_from.path else f"{words} of {os.path.basename(at.path)}"


def line_of(event: Backward | Node | Step | Write, seen_from: Place) -> str:
    return line(place(event.run, event.site), seen_from)


def writer(write: Write) -> str:
    return quote(write.run, write.run.node if write.kind == "indexed" else write.site)


def needed_by(backward: Backward, here: Place, what: str = "it") -> str:
    if backward.real:
        return f"the backward at {line_of(backward, here)} needs {what}"
    return f"a backward on the result will need {what}"


def write_place(write: Write) -> Place:
    if write.run.frame.source.is_framework and write.refusal and (cause := write.refusal.cause):
        return cause[0].place(cause[1])
    if write.flag and write.flag.origin:
        source, literal = write.flag.origin
        return source.place(literal)
    return place(write.run, write.site)


def trusting(conventions_used: Iterable[Convention]) -> str:
    """Names the conventions on which a finding rests."""
    used = [convention.value for convention in dict.fromkeys(conventions_used)]
    return f" Trusted by convention: {'; '.join(used)}." if used else ""


def call_of_network(run: StatementRun) -> StatementRun:
    """The statement that calls the network, rather than the line inside it that saved."""
    stack = run.stack()
    inside = (
        n for n, outer in enumerate(stack) if outer.frame.function and outer.frame.function.name == "forward"
    )
    caller = stack[next(inside, len(stack)) - 1]
    return caller if hasattr(caller.node, "lineno") else run
