"""A loop may gather the terms of two losses. Each pass then needs only the statements for its own."""

from __future__ import annotations

import ast
from collections.abc import Collection, Sequence

from ...edits import Span
from ...project.source import dotted, names_in, walk
from ...record.graph import ITEMS, Access, Handle
from ...record.history import during, is_compound
from ...record.values import StatementRun
from .forward_slice import ForwardSlice, covered
from .fresh_names import Renames


def separable(forward: ForwardSlice, units: Sequence[StatementRun]) -> dict[str, list[ast.stmt]]:
    """The variables that these statements set or fill only by lines that do nothing else, with those lines.

    The one that is set last comes first, since it may be the only reader of the others.
    """
    nodes = [node for unit in units for node in walk(unit.node)]
    fills = filled_lists(forward, [unit.node for unit in units])
    found: dict[str, list[ast.stmt]] = {}
    for node in nodes:
        name = str(fills[node].key) if node in fills else _assigned_name(node)
        if name and isinstance(node, ast.stmt):
            runs = [run for run in forward.history.runs_of.get(node, ()) if covered(units, run.start)]
            if runs and all(_only_assigns(forward, run, node in fills) for run in runs):
                found.setdefault(name, []).append(node)
    stores = [node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)]
    stores += [str(made.key) for made in fills.values()]
    ordered = sorted(found.items(), key=lambda item: -max(node.lineno for node in item[1]))
    return {name: own for name, own in ordered if stores.count(name) == len(own)}


def _assigned_name(node: ast.AST) -> str | None:
    if not isinstance(node, ast.Assign | ast.AugAssign) or names_in([node.value], ast.Store):
        return None
    target, *others = node.targets if isinstance(node, ast.Assign) else [node.target]
    return target.id if isinstance(target, ast.Name) and not others else None


def filled_lists(forward: ForwardSlice, code: Sequence[ast.AST]) -> dict[ast.AST, Access]:
    """Each `name.append(...)` in the code that fills a `name = []` of the forward, with that store."""
    found: dict[ast.AST, Access] = {}
    for node in (inner for outer in code for inner in walk(outer)):
        call = node.value if isinstance(node, ast.Expr) else None
        if not isinstance(call, ast.Call) or names_in([call], ast.Store):
            continue
        name, _, method = (dotted(call.func) or "").partition(".")
        stores = forward.history.stores.get((forward.frame, name), ()) if method == "append" else ()
        made = next(iter(stores), None)
        if (
            made
            and all(store.run.node is made.run.node for store in stores)
            and any(unit.node is made.run.node for unit in forward.units)
            and _assigned_name(made.run.node) == name
            and isinstance(getattr(made.run.node, "value", None), ast.List)
        ):
            found[node] = made
    return found


def _only_assigns(forward: ForwardSlice, run: StatementRun, fills: bool) -> bool:
    """A draw, or an update of statistics, belongs to the result, and goes where that goes."""
    record, trust = forward.record, forward.case.study.trust
    stores = (store for store in during(record.stores, run) if store.holder.born < run.start)
    others = [store for store in stores if store.holder is not run.frame]
    gaps = (gap for gap in during(record.gaps, run) if gap.kind in ("call", "library", "work"))
    return (
        all(effect.kind in ("draw", "statistics") for effect in during(record.effects, run))
        and not any(isinstance(call.network, Handle) for call in during(record.network_calls, run))
        and all(fills and store.key == ITEMS and store.run is run for store in others)
        and len({store.holder for store in others}) <= 1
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
    for name, own in separable(forward, units).items():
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
