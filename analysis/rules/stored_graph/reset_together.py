"""The lists, counts and arrays that grow beside a stale sum or list, and must be reset with it."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Collection, Hashable, Iterator

from ...project.definitions import external_names
from ...project.source import Source, children, dotted, last_name
from ...record.graph import ITEMS, Access, Backward, Handle, identity, tensors_in
from ...record.history import Slot, between, during, grouped, loads_behind
from ...record.op_kinds import ADDITIONS
from ...record.stale_case import StaleCase
from ...record.values import Holder, StatementRun
from ...safety.skipped_code import skipped_growth

CONVERSIONS = re.compile(r"\w*[tT]ensor|(as)?array|from_numpy|[vh]?stack|cat|concatenate|list|to|float|cuda")
REDUCTIONS = {"sum", "len", "mean", "average", "std", "var", "median", "max", "min"}
# Nothing shows that any other function of these keeps the items apart.
MAY_REDUCE = {"numpy", "scipy", *sys.stdlib_module_names} - {"collections", "copy", "itertools"}


def lists(case: StaleCase, siblings: list[Holder], backward: Backward) -> tuple[list[Holder], bool]:
    """Those to empty, and whether one of them is a guess.

    One whose items are paired with the stale items must keep their length. One that is only summed up may be
    the episode's or of all time; if it gets the same items as a paired one, it can only be the latter.
    """
    behind = loads_behind(case.history, [backward.run], 0)
    loads = grouped((load.holder, load) for load in behind if load.key == ITEMS)
    feeding = [holder for holder in siblings if holder in loads]
    paired = [holder for holder in feeding if any(_is_paired(case, load) for load in loads[holder])]
    paired_items = [_items(case, holder) for holder in paired]
    summed = [
        holder for holder in feeding if holder not in paired and _items(case, holder) not in paired_items
    ]
    met = _met_by_stale_items(case)
    is_guess = bool(summed) or not met.issuperset(paired)
    return [holder for holder in feeding if holder in paired or holder in summed], is_guess


def _met_by_stale_items(case: StaleCase) -> set[Holder]:
    """The lists behind the other operands of the ops on stale values. Another term may have its own data."""
    operands: list[Access] = []
    for node in case.tainted:
        is_term = node.op in ADDITIONS and len(node.edges) > 1
        if node.site and node.time > case.updates[0].time and not is_term:
            stale = {edge.handle.site for edge in node.edges if edge.node in case.tainted and edge.handle}
            names = set(_names_outside(node.site, stale))
            loads = during(case.record.loads, node.run)
            named = {load.value for load in loads if load.key in names}
            operands += [
                load for load in loads if load.key in names or (load.key == ITEMS and load.holder in named)
            ]
    stores = (
        s
        for one in operands
        for s in case.history.definitions((one.holder, one.key), one.time, one.condition)
    )
    behind = loads_behind(case.history, [store.run for store in stores], 0)
    return {load.holder for load in (*operands, *behind)}


def _names_outside(node: ast.AST, left_out: Collection[object]) -> Iterator[str]:
    if node not in left_out:
        yield last_name(node) or getattr(node, "value", "")
        for child in children(node):
            yield from _names_outside(child, left_out)


def _items(case: StaleCase, holder: Holder) -> list[Hashable]:
    return [identity(store.value) for store in case.history.stores[holder, ITEMS]]


def _is_paired(case: StaleCase, load: Access) -> bool:
    run = load.run
    names = {other.key for other in during(case.record.loads, run) if other.value is load.holder}
    nodes = ast.walk(getattr(run.node, "iter", run.node))
    mentions = [node for node in nodes if _key_of(node) in names]
    return not mentions or not all(_is_reduced(run.frame.source, node) for node in mentions)


def _key_of(node: ast.AST) -> object:
    is_entry = isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant)
    return getattr(getattr(node, "slice", None), "value", None) if is_entry else last_name(node)


def _is_reduced(source: Source, node: ast.AST, followed: frozenset[str] = frozenset()) -> bool:
    parent = source.parent(node)
    name = parent.targets[0] if isinstance(parent, ast.Assign) else None
    if isinstance(name, ast.Name) and name.id not in followed:
        uses = (use for use in source.reads(source.scope_of(node), name.id) if isinstance(use.ctx, ast.Load))
        return all(_is_reduced(source, use, followed | {name.id}) for use in uses)
    if isinstance(parent, ast.Subscript) and isinstance(parent.slice, ast.Slice):
        return _is_reduced(source, parent, followed)
    call = source.parent(parent) if isinstance(parent, ast.Attribute) else parent
    if not isinstance(call, ast.Call):
        return False
    called = last_name(call.func)
    if CONVERSIONS.fullmatch(called):
        return _is_reduced(source, call, followed)
    names = external_names(source, callee) if (callee := dotted(call.func)) else ()
    return called in REDUCTIONS or any("." in one and one.split(".")[0] in MAY_REDUCE for one in names)


def counters(
    case: StaleCase, store: Access, earlier: Backward, known: list[Slot]
) -> tuple[list[Slot], StatementRun | None]:
    """Those that must be reset with it, and a statement elsewhere that adds to one which might have to be."""
    found: dict[Slot, None] = {}
    stray = None
    for load in loads_behind(case.history, [case.backward.run], earlier.time):
        slot = load.holder, load.key
        if slot in known or load.key == ITEMS or load.holder.born > store.time:
            continue
        stores = between(case.history.stores.get(slot, []), earlier.time, case.backward.time)
        if stores and all(_adds_to(case, again, load) for again in stores) and _is_counter(case, load):
            apart = [again.run for again in stores if not _is_in_step(again.run, store.run, earlier)]
            if apart:
                stray = apart[0]
            else:
                found[slot] = None
    return list(found), stray or _skipped_growth(case, earlier)


def _skipped_growth(case: StaleCase, earlier: Backward) -> StatementRun | None:
    """A test under which something grows that the loss reads, and that this run never changes."""
    start, end, history = earlier.time, case.backward.time, case.history
    gaps = between(case.study.gaps_of("branch"), start, end)
    # A loop over a list that stayed empty has added nothing to the loss.
    loops = (gap.run for gap in gaps if isinstance(gap.run.node, ast.For))
    walked = (load for loop in loops for load in history.loads_by.get(loop, ()))
    names = {
        load.key
        for load in (*loads_behind(history, [case.backward.run], start), *walked)
        if load.holder.born < start
        and not between(history.stores.get((load.holder, load.key), []), start, end)
        and not (isinstance(load.value, Holder) and between(history.changes(load.value, ITEMS), start, end))
    }
    return gap.run if (gap := skipped_growth(gaps, names)) else None


def _adds_to(case: StaleCase, store: Access, load: Access) -> bool:
    reads = during(case.history.loads.get((store.holder, store.key), []), store.run)
    has_graph = any(handle.tensor.node for _, handle in tensors_in(store.value))
    return store.run is not load.run and not has_graph and any(read.run is store.run for read in reads)


def _is_in_step(counter: StatementRun, total: StatementRun, backward: Backward) -> bool:
    """It stands in the block of the sum, or there under a test that does not lead to the update."""
    around_update = {run.node for run in backward.run.stack()}
    outer = counter.parent
    while outer and total.parent and outer.node is not total.parent.node:
        if not isinstance(outer.node, ast.If) or outer.node in around_update:
            return False
        outer = outer.parent
    return outer is not None and total.parent is not None


def _is_counter(case: StaleCase, load: Access) -> bool:
    """It is divided by, or it is an array. A number that only sets a schedule must go on counting."""
    if isinstance(load.value, Handle) or getattr(load.value, "kind", "number") != "number":
        run = case.history.definitions((load.holder, load.key), load.time, load.condition)[0].run
        return any(sign in run.frame.source.code(run.node) for sign in ("append(", "cat", "stack(", "+ ["))
    divisors = (
        n.right for n in ast.walk(load.run.node) if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Div)
    )
    shrunk = [load.run.node.value] if isinstance(load.run.node, ast.AugAssign) else []
    return any(mentions(divisor, (load.holder, load.key)) for divisor in (*divisors, *shrunk))


def mentions(node: ast.expr, slot: Slot) -> bool:
    return any(last_name(inner) == slot[1] for inner in ast.walk(node))
