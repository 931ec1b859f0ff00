"""The counts and arrays that grow with a stale sum and go into the same loss."""

from __future__ import annotations

import ast

from ...record.dependence import loads_behind
from ...record.graph import ITEMS, Access, Backward, Handle, tensors_in
from ...record.history import Slot, between, during
from ...record.stale_case import StaleCase
from ...record.values import Run


def beside(
    case: StaleCase, store: Access, earlier: Backward, known: list[Slot]
) -> tuple[list[Slot], Run | None]:
    """Those that must be reset with it, and a statement elsewhere that adds to one which might have to be."""
    found: dict[Slot, None] = {}
    stray = None
    for load in loads_behind(case.history, [case.backward.run], earlier.time):
        slot = load.holder, load.key
        if slot in known or load.key == ITEMS or load.holder.born > store.time:
            continue
        stores = between(case.history.stores.get(slot, []), earlier.time, case.backward.time)
        if stores and all(_adds_to(case, again, load) for again in stores) and _is_tally(case, load):
            apart = [again.run for again in stores if not _is_in_step(again.run, store.run, earlier)]
            if apart:
                stray = apart[0]
            else:
                found[slot] = None
    return list(found), stray


def _adds_to(case: StaleCase, store: Access, load: Access) -> bool:
    reads = during(case.history.loads.get((store.holder, store.key), []), store.run)
    has_graph = any(handle.tensor.node for _, handle in tensors_in(store.value))
    return store.run is not load.run and not has_graph and any(read.run is store.run for read in reads)


def _is_in_step(tally: Run, total: Run, backward: Backward) -> bool:
    """It stands in the block of the sum, or there under a test that does not lead to the update."""
    around_update = {run.node for run in backward.run.stack()}
    outer = tally.parent
    while outer and total.parent and outer.node is not total.parent.node:
        if not isinstance(outer.node, ast.If) or outer.node in around_update:
            return False
        outer = outer.parent
    return outer is not None and total.parent is not None


def _is_tally(case: StaleCase, load: Access) -> bool:
    """It is divided by, or it is an array. A number that only sets a schedule must go on counting."""
    if isinstance(load.value, Handle) or getattr(load.value, "kind", "number") != "number":
        return (
            "append(" in (code := _latest_code(case, load))
            or "cat" in code
            or "stack(" in code
            or "+ [" in code
        )
    divisors = (
        n.right for n in ast.walk(load.run.node) if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Div)
    )
    shrunk = [load.run.node.value] if isinstance(load.run.node, ast.AugAssign) else []
    return any(mentions(divisor, (load.holder, load.key)) for divisor in (*divisors, *shrunk))


def _latest_code(case: StaleCase, load: Access) -> str:
    run = case.history.definitions((load.holder, load.key), load.time, load.path)[0].run
    return run.frame.source.code(run.node)


def mentions(node: ast.expr, slot: Slot) -> bool:
    return any(getattr(inner, "id", getattr(inner, "attr", None)) == slot[1] for inner in ast.walk(node))
