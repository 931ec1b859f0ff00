"""Words a fault in the user's own names."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable

from .. import messages
from ..conventions import Convention
from ..findings import Place, Related, Role
from .graph import Backward, Node, Save, Write
from .refusal import EMBEDDED, Refusal, RefusalKind
from .values import StatementRun

LONGEST_QUOTE = 60
OPERATORS = {"Mult": "*", "Div": "/", "Pow": "**", "MatMult": "@", "Mod": "%"}
WHY_A_LEAF = " Frozen embeddings give a leaf after `enable_input_require_grads` or with checkpointing."
# `{}` is where the cause stands, if it was seen.
REFUSED_TARGETS: dict[RefusalKind, str] = {
    "leaf": "a leaf tensor that requires grad{}",
    "piece": "an output of split, chunk or unbind{}",
    "function": "a view that a custom Function returns{}",
    "hook": "a tensor that passes through a full backward hook{}",
}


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


def saver(node: Node) -> str:
    name = node.op.removesuffix("=")
    return f"`{OPERATORS.get(name, name)}`" if name and not node.unseen else quote(node.run, node.site)


def needed_by(backward: Backward, here: Place, what: str = "it") -> str:
    if backward.real:
        return f"the backward at {line(place(backward.run, backward.site), here)} needs {what}"
    return f"a backward on the result will need {what}"


def spoiled_tensor(node: Node, save: Save, write: Write, backward: Backward, here: Place) -> str:
    at = line(place(node.run, node.site), here)
    what = "its output" if save.what == "output" else "it"
    if node.unseen:
        saved = f"{saver(node)} at {at} is out of sight, and is assumed to save its {save.what}"
    else:
        saved = f"{saver(node)} at {at} saved {what}" + (" as an input" if save.what == "input" else "")
        saved += "" if save.certain else " if the other operand needs a gradient"
        saved += f" (in {save.only_in})" if save.only_in else ""
        saved += " (unless autocast gave it a copy)" if save.checked is None else ""
    actor = quote(write.run, write.run.node if write.kind == "indexed" else write.site)
    if write.kind == "flag":
        written_at = line(place(write.run, write.site), here)
        deed = f"With inplace=True, {actor} at {written_at} overwrites its input"
    elif write.kind == "lookup":
        deed = f"{actor} rescales its weight (max_norm) in place"
    else:
        deed = f"{actor} overwrites a tensor in place"
    return f"{deed}, but {saved}, and {needed_by(backward, here)}."


def refused(write: Write, refusal: Refusal) -> str:
    here = write_place(write)
    actor = quote(write.run, write.run.node if write.kind == "indexed" else write.site)
    at = line(place(write.run, write.site), here)
    if write.run.frame.source.is_framework:
        is_layer = write.kind == "flag" and "inplace" not in write.run.frame.source.code(write.site)
        actor = f"In the installed network of {at}, {'an in-place activation' if is_layer else actor}"
    elif write.kind == "flag":
        actor = f"With inplace=True, {actor} at {at}"
    made_at = refusal.cause[0].place(refusal.cause[1]) if refusal.cause else here
    cause = f" (see {line(made_at, here)})" if made_at != here else ""
    target = REFUSED_TARGETS[refusal.kind].format(cause)
    why = WHY_A_LEAF if refusal.kind == "leaf" and write.handle.tensor.label == EMBEDDED else ""
    writes = "writes" if refusal.certain else "may write"
    return f"{actor} {writes} in place to {target}, which autograd refuses.{why}"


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
