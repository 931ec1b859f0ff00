"""Inputs that a forward takes on the spot, as in `net(next(batches))`, and that it needs a name for again."""

from __future__ import annotations

import ast
from collections.abc import Container, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from ...edits import Hoist
from ...project.source import children, last_name, walk
from ...record.graph import Edge, Node
from ...record.history import Timed, between, during
from ...record.stale_case import StaleCase
from ...record.values import StatementRun

# Their operands are all evaluated, once each and from left to right.
EAGER = (
    ast.Call | ast.keyword | ast.BinOp | ast.UnaryOp | ast.Attribute | ast.Subscript | ast.Tuple | ast.List
)


class InlineInput(NamedTuple):
    code: ast.expr
    # When it has its value.
    time: int


def inline_inputs(case: StaleCase, run: StatementRun) -> list[InlineInput]:
    """The calls without a stale graph that precede all others in the statement, and so can go above it."""
    found: list[InlineInput] = []

    def is_passed(code: ast.AST) -> bool:
        if not any(isinstance(inner, ast.Call) for inner in walk(code)):
            return True
        if isinstance(code, ast.expr):
            values = [handle for handle in case.handles_at.get(code, ()) if handle.run is run]
            if values and not any(is_stale(case, handle.tensor.node) for handle in values):
                found.append(InlineInput(code, values[-1].time))
                return True
        are_parts_passed = isinstance(code, EAGER) and all(map(is_passed, children(code)))
        return are_parts_passed and not isinstance(code, ast.Call)

    if not isinstance(run.node, ast.Assign | ast.AugAssign | ast.Expr) or is_passed(run.node.value):
        return []
    return found


def is_stale(case: StaleCase, node: Node | None) -> bool:
    """Also in other rounds than the one that fails."""
    sites = {stale.site for stale in case.stale}
    written = {
        write.handle.tensor for update in case.updates for write in during(case.record.writes, update.run)
    }
    behind = case.passes.behind(Edge(0, None, node)) if node else ()
    return any(inner.leaf in written if inner.leaf else inner.site in sites for inner in behind)


def unrepeatable_inputs(case: StaleCase, run: StatementRun) -> list[InlineInput]:
    """Up to the last that may give another value the second time."""
    found, record = inline_inputs(case, run), case.record
    changes: list[Sequence[Timed]] = [record.effects, record.stores, case.study.gaps_of("call", "library")]
    while found:
        start = found[-2].time if found[1:] else run.start
        if any(between(events, start, found[-1].time) for events in changes):
            break
        found.pop()
    return found


def named(
    run: StatementRun,
    inputs: list[InlineInput],
    taken: set[str],
    usual: str = "batch",
    networks: Container[ast.AST] = (),
) -> Iterator[Hoist]:
    """Adds the new names to `taken`. `networks` are the calls of networks."""
    source = run.frame.source
    for code, _ in inputs:
        callee = last_name(getattr(code, "func", None))
        wanted = "noise" if callee.startswith("rand") else usual
        if callee and code in networks:
            wanted = f"{callee.lower()}_output"
        names = (f"{wanted}{number if number > 1 else ''}" for number in count(1))
        name = next(one for one in names if one not in taken and one == source.fresh_name(one, run.node))
        taken.add(name)
        yield Hoist(source.path, source.span(code), source.span(run.node), name, (), name)
