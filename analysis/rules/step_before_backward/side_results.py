"""A loop may add up the terms of two losses. Each pass then needs only the statements for its own."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence

from ...edits import Span
from ...project.source import names_in, walk
from ...record.history import during, is_compound
from ...record.values import StatementRun
from .forward_slice import ForwardSlice, covered
from .fresh_names import Renames


def separable(forward: ForwardSlice, units: Sequence[StatementRun]) -> dict[str, list[ast.stmt]]:
    """The variables that these statements set only by assignments that do nothing else, with those."""
    nodes = [node for unit in units for node in walk(unit.node)]
    found: dict[str, list[ast.stmt]] = {}
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AugAssign):
            target, *others = node.targets if isinstance(node, ast.Assign) else [node.target]
            runs = [run for run in forward.history.runs_of.get(node, ()) if covered(units, run.start)]
            is_plain = isinstance(target, ast.Name) and not others and not names_in([node.value], ast.Store)
            if is_plain and runs and all(_only_assigns(forward, run) for run in runs):
                found.setdefault(ast.unparse(target), []).append(node)
    stores = [node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)]
    return {name: own for name, own in found.items() if stores.count(name) == len(own)}


def _only_assigns(forward: ForwardSlice, run: StatementRun) -> bool:
    record, trust = forward.record, forward.case.study.trust
    stores = (store for store in during(record.stores, run) if store.holder.born < run.start)
    gaps = (gap for gap in during(record.gaps, run) if gap.kind in ("call", "library", "work"))
    return (
        not during(record.effects, run)
        and not during(record.network_calls, run)
        and all(store.holder is run.frame for store in stores)
        and all(
            _is_own_sum(forward, run, write.handle.tensor.storage.born)
            for write in during(record.writes, run)
        )
        and all(map(trust.only_computes, gaps))
    )


def _is_own_sum(forward: ForwardSlice, run: StatementRun, born: int) -> bool:
    """Whether what the statement writes to was made by itself, in this round or an earlier one."""
    return covered(forward.history.runs_of[run.node], born)


def unneeded_in_repeat(forward: ForwardSlice) -> list[ast.stmt]:
    """The statements that came along with a block, and add nothing to this loss."""
    units, case = forward.units, forward.case
    if case.other_rounds or not any(is_compound(unit.node) for unit in units):
        return []
    needed = {load.key for load in forward.feeding if load.holder is forward.frame}
    in_graph = {run.node for node in case.nodes if (run := node.run.within(forward.frame))}
    spare: list[ast.stmt] = []
    for name, own in reversed(separable(forward, units).items()):
        gone = {node for statement in (*spare, *own) for node in walk(statement)}
        rest = (node for unit in units for node in walk(unit.node) if node not in gone)
        is_read = name in needed or any(isinstance(node, ast.Name) and node.id == name for node in rest)
        inner = [node for node in (*spare, *own) if all(node is not unit.node for unit in units)]
        if not is_read and in_graph.isdisjoint(own) and leaves_no_block_empty(forward, inner):
            spare += own
    return spare


def shorter_tuples(forward: ForwardSlice, units: Sequence[StatementRun], renames: Renames) -> Renames:
    """Of `g_loss, d_loss = 0, 0`, the repeat gets only the part that it needs."""
    source, changes = forward.source, list[tuple[Span, str]]()
    needed = {load.key for load in forward.feeding} | names_in(
        [unit.node for unit in forward.units], ast.Load
    )
    for unit in units if not forward.case.other_rounds else ():
        node, span = unit.node, source.span(unit.node)
        if not isinstance(node, ast.Assign) or any(
            span.line <= one.line <= span.end_line for one, _ in renames
        ):
            continue
        (target, *others), value = node.targets, node.value
        if others or not (isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)):
            continue
        is_plain = all(isinstance(name, ast.Name) for name in target.elts) and span.line == span.end_line
        if is_plain and not any(isinstance(part, ast.Starred) for part in value.elts):
            kept = [
                pair for pair in zip(target.elts, value.elts, strict=False) if source.code(pair[0]) in needed
            ]
            if 0 < len(kept) < len(target.elts):
                sides = zip((target, value), zip(*kept, strict=True), strict=True)
                changes += [(source.span(side), ", ".join(map(source.code, parts))) for side, parts in sides]
    return tuple(changes)


def leaves_no_block_empty(forward: ForwardSlice, gone: Collection[ast.stmt]) -> bool:
    return all(set(forward.source.block_of(statement)) - set(gone) for statement in gone)
