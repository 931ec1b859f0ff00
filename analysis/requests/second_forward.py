"""Computes an assignment again, with what a loss derives from it, after the step that makes it stale.

The user names the assignment, so nothing here guesses which call is the network.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence

from ..edits import Relocate
from ..project.source import Source, dotted, is_pure, walk
from ..safety.obligations import Proposal, Unmet

DOUBTS = (
    Unmet("the step may not be what makes it stale"),
    Unmet("running it again may draw random numbers or move statistics"),
    Unmet("later code gets the new values"),
)


def second_forward(source: Source, forward: ast.stmt) -> Proposal | None:
    if not isinstance(forward, ast.Assign) or is_pure(forward.value):
        return None
    block = [forward, *source.after(forward)]
    if _is_called(_bound([forward]), block[1:]):
        return None  # It makes a network, which would start afresh each time.
    step = None
    for position, statement in enumerate(block):
        if _calls(statement, "step"):
            step = position
        elif step is not None and _calls(statement, "backward"):
            needed = _feeding(block[step + 1 : position], _read([statement]))[1]
            if chain := _chain(block[: step + 1], needed):
                return _proposal(source, chain, block[: step + 1], block[step], after=True)
        elif isinstance(statement, ast.For | ast.While) and any(_calls(s, "step") for s in statement.body):
            body = statement.body
            backward = next((at for at, inner in enumerate(body) if _calls(inner, "backward")), None)
            if backward is not None:
                needed = _feeding(body[:backward], _read([body[backward]]))[1]
                if chain := _chain(block[:position], needed):
                    return _proposal(source, chain, block[: position + 1], body[0], after=False)
    return None


def _chain(statements: list[ast.stmt], needed: set[str]) -> list[ast.stmt]:
    """The first statement and those that derive `needed` from it; empty if it has no part in that."""
    feeding = _feeding(statements, needed)[0]
    chain = feeding[:1] if statements[0] in feeding else []
    for statement in feeding[1:]:
        if _overlap(_read([statement]), _bound(chain)):
            chain.append(statement)
    return chain


def _proposal(
    source: Source, chain: list[ast.stmt], passed: list[ast.stmt], anchor: ast.stmt, *, after: bool
) -> Proposal | None:
    """`passed` holds the chain, and all that runs before its new place."""
    others = [statement for statement in passed if statement not in chain]
    for position, statement in enumerate(chain):
        later = passed[passed.index(statement) :]
        inputs = _read([statement]) - _bound(chain[:position])
        clobbers = _overlap(_bound([statement]), _bound(other for other in later if other in others))
        if not isinstance(statement, ast.Assign) or _overlap(inputs, _bound(later)) or clobbers:
            return None  # It would get other inputs, or undo an assignment.
    # What nothing reads on the way need not be computed twice. A loop may not run at all.
    kept = chain if not after else _feeding(chain, _read(others))[0]
    moved = tuple(source.span(statement) for statement in chain if statement not in kept)
    edit = Relocate(source.path, source.span(anchor), tuple(map(source.span, chain)), moved, after)
    where = f"after `{source.code(anchor)}`" if after else "in each round of the loop"
    what = f"`{source.code(chain[0])}`" + " and what the loss derives from it" * (len(chain) > 1)
    return Proposal(f"compute {what} {where}, with the updated weights.", (edit,), DOUBTS)


def _feeding(statements: Sequence[ast.stmt], needed: set[str]) -> tuple[list[ast.stmt], set[str]]:
    """The statements on which the names depend, and the names that these need from before."""
    found: list[ast.stmt] = []
    for statement in reversed(statements):
        if _overlap(bound := _bound([statement]), needed):
            found.insert(0, statement)
            needed = (needed - bound if isinstance(statement, ast.Assign) else needed) | _read([statement])
    return found, needed


def _calls(statement: ast.stmt, method: str) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and getattr(call.func, "attr", "") == method


def _is_called(names: set[str], statements: list[ast.stmt]) -> bool:
    calls = (node for statement in statements for node in walk(statement) if isinstance(node, ast.Call))
    return any((dotted(call.func) or "").removesuffix(".parameters") in names for call in calls)


def _read(statements: Iterable[ast.stmt]) -> set[str]:
    """Whole dotted names: `self.critic`, and not `self` as well."""
    nodes = [node for statement in statements for node in walk(statement)]
    owners = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    updated = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
    loads = (n for n in nodes if n in updated or isinstance(getattr(n, "ctx", None), ast.Load))
    return {name for node in loads if node not in owners and (name := dotted(node))}


def _bound(statements: Iterable[ast.stmt]) -> set[str]:
    """The names that are assigned, deleted, or have an item assigned."""
    nodes = (node for statement in statements for node in walk(statement))
    targets = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del))
    return {name for node in targets if (name := dotted(_whole(node)))}


def _whole(node: ast.AST) -> ast.AST:
    return _whole(node.value) if isinstance(node, ast.Subscript) else node


def _overlap(names: set[str], others: set[str]) -> bool:
    return any(f"{a}.".startswith(f"{b}.") or b.startswith(f"{a}.") for a in names for b in others)
