"""Puts a write to the weights and a backward in the other order, by moving one past the other."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from ...edits import Relocate
from ...project.source import Source, dotted, inner_statements, names_in, walk
from ...record.faults import Fault
from ...record.graph import Access, Tensor, tensors_in
from ...record.history import between, during, is_compound, loads_behind, shared_frames
from ...record.stale_case import StaleCase
from ...record.values import Holder, StatementRun
from ...safety.code_motion import NothingSeesTheOrder
from ...safety.obligations import Owed

# A test of these parts only reads values.
PLAIN_TEST = (
    ast.Name, ast.Attribute, ast.Constant, ast.Subscript, ast.Tuple, ast.List, ast.Compare, ast.BoolOp,
    ast.BinOp, ast.UnaryOp, ast.expr_context, ast.cmpop, ast.boolop, ast.operator, ast.unaryop,
)  # fmt: skip


class Move(NamedTuple):
    edit: Relocate
    owed: Owed
    # When the statements then run.
    to: int


def later_writes(case: StaleCase, spoiled: list[Fault]) -> Move | None:
    """They go below the backward, or below the `if` round one that runs only in some rounds."""
    sides = _sides(case, spoiled)
    if sides is None:
        return None
    writes, own = sides
    source = own.frame.source
    firsts = {run.node for run in _with_tests(writes[0])}
    anchor = next((run for run in _with_tests(own) if firsts & set(source.before(run.node))), None)
    if anchor is None or during(case.record.steps, own) or _exits(anchor.node):
        return None
    tests = []
    for write in writes:
        if not isinstance(write.node, ast.Expr) or during(case.record.backwards, write):
            return None
        outer = next((run for run in _with_tests(write) if run.node in source.before(anchor.node)), None)
        if outer is None or exits_between(source, outer.node, anchor.node):
            return None
        if outer is not write:
            if (test := _test_again(case, write, outer, anchor)) is None:
                return None
            tests.append((source.span(write.node), test))
    leaves = {fault.write.handle.tensor for fault in spoiled}
    rounds = _rounds(case, writes[0], anchor) if anchor is not own else [(writes[0], own)]
    own_rounds = case.passes.rounds(case.backward)
    owed = []
    for first, last in rounds:
        moved = _in_round(case, writes, first, last)
        for write in moved:
            stepped = {one.handle.tensor.node for one in during(case.record.writes, write)}
            others = (b for b in between(case.passes.real, write.end, last.end) if b not in own_rounds)
            if any(not stepped.isdisjoint(case.passes.nodes(other)) for other in others):
                return None
        end = case.backward.time if anchor is own else last.end
        inner = (one for write in moved for one in during(case.record.writes, write))
        writing = list(dict.fromkeys(one.run for one in inner if one.handle.tensor in leaves))
        # What comes before a step of its own may use its weights.
        for window in _windows(first.start, writing, end)[1:]:
            written = {one.handle.tensor for one in between(case.record.writes, first.start, window[0])}
            owed.append(NothingSeesTheOrder(case.study, leaves & written, *window))
    callee = getattr(getattr(own.node, "value", None), "func", None)
    name = f"{source.code(callee)}()" if callee else ""
    is_short = re.fullmatch(r"[\w.\[\]'\"]{1,30}\(\)", name)
    why = f"Only after {name if is_short else 'that backward'}, which needs the old weights."
    edit = replace(_relocation(writes, anchor, why, after=True), tests=tuple(tests))
    return Move(edit, tuple(owed), anchor.end)


def _test_again(
    case: StaleCase, write: StatementRun, outer: StatementRun, anchor: StatementRun
) -> str | None:
    """Code for the tests that the write stands under, if they still go the same way after the anchor."""
    source, around = write.frame.source, list(_with_tests(write))
    passed = [
        node for node in (outer.node, *source.after(outer.node)) if node not in source.after(anchor.node)
    ]
    stored = {dotted(n) for node in passed for n in walk(node) if isinstance(getattr(n, "ctx", 0), ast.Store)}
    parts = []
    for inner, run in pairwise(around[: around.index(outer) + 1]):
        assert isinstance(run.node, ast.If)
        test, nodes = run.node.test, walk(run.node.test)
        if not all(isinstance(node, PLAIN_TEST) for node in nodes) or any(
            dotted(n) in stored - {None} for n in nodes
        ):
            return None
        if any(_may_change(case, load, anchor.end) for load in case.history.loads_by.get(run, ())):
            return None
        code = source.code(test)
        if inner.node in run.node.orelse:
            parts.append(f"not {code}" if dotted(test) else f"not ({code})")
        else:
            parts.append(f"({code})" if "\n" in code or isinstance(getattr(test, "op", 0), ast.Or) else code)
    return " and ".join(reversed(parts))


def _may_change(case: StaleCase, load: Access, until: int) -> bool:
    if between(case.history.stores.get((load.holder, load.key), []), load.time, until):
        return True
    if any(between(h.tensor.storage.writes, load.time, until) for _, h in tensors_in(load.value)):
        return True
    calls = (gap for gap in between(case.record.gaps, load.time, until) if gap.kind == "call")
    return any(isinstance(load.value, Holder) and load.value in gap.values for gap in calls)


def earlier_backward(case: StaleCase, spoiled: list[Fault], trained: set[Tensor]) -> Move | None:
    """With its `zero_grad`, and the arithmetic that finishes its loss."""
    sides = _sides(case, spoiled)
    if sides is None:
        return None
    writes, own = sides
    source, record = own.frame.source, case.record
    anchor = next((run for run in _with_tests(writes[0]) if run.node in source.before(own.node)), None)
    if anchor is None or not isinstance(own.node, ast.Expr) or during(record.steps, own):
        return None
    clears = [step for step in between(record.steps, anchor.start, own.start) if trained & set(step.leaves)]
    loads = loads_behind(case.history, [own], anchor.start)
    needed = (*(step.run for step in clears), *(load.run for load in loads), own)
    moved = sorted({run.within(own.frame) or run for run in needed}, key=lambda run: run.start)
    passed = [node for node in (anchor.node, *source.after(anchor.node)) if node in source.before(own.node)]
    staying = [node for node in passed if all(node is not run.node for run in moved)]
    bound = names_in([run.node for run in moved], ast.Store)
    if (
        anchor in moved
        or exits_between(source, anchor.node, own.node)
        or not all(step.clears and trained >= set(step.leaves) for step in clears)
        or not all(run.node in passed and _only_computes(case, run) for run in moved[:-1])
        or bound & names_in(staying)
        or names_in([run.node for run in moved], ast.Load) & names_in(staying, ast.Store)
    ):
        return None
    owed = []
    for first, last in _rounds(case, anchor, own):
        others = between(case.passes.real, first.start, last.start)
        if any(node.leaf in trained for other in others for node in case.passes.nodes(other)):
            return None  # The `zero_grad` is there to clear what they add.
        windows = _windows(first.start, _in_round(case, moved, first, last), last.start)
        owed += [NothingSeesTheOrder(case.study, trained, *window) for window in windows]
    why = "Before the step, which changes weights that this backward needs."
    return Move(_relocation(moved, anchor, why, after=False), tuple(owed), anchor.start)


def _sides(case: StaleCase, spoiled: list[Fault]) -> tuple[list[StatementRun], StatementRun] | None:
    """The statements that write, and the one with the backward, in the innermost function that has all."""
    updates = sorted({fault.write.run for fault in spoiled}, key=lambda run: run.start)
    for frame in shared_frames([case.backward.run, *updates])[:1]:
        own = case.backward.run.within(frame)
        if own and not is_compound(own.node):
            return list(dict.fromkeys(filter(None, (run.within(frame) for run in updates)))), own
    return None


def _with_tests(run: StatementRun) -> Iterator[StatementRun]:
    """The statement, and each `if` around it."""
    yield run
    while (outer := run.parent) and outer.frame is run.frame and isinstance(outer.node, ast.If):
        yield (run := outer)


def _rounds(
    case: StaleCase, first: StatementRun, last: StatementRun
) -> list[tuple[StatementRun, StatementRun]]:
    """Each time that two statements of one block have both run."""
    runs = sorted((r for one in (first, last) for r in case.history.runs_of[one.node]), key=lambda r: r.start)
    return [(one, two) for one, two in pairwise(runs) if one.node is first.node and two.node is last.node]


def _in_round(
    case: StaleCase, statements: Sequence[StatementRun], first: StatementRun, last: StatementRun
) -> list[StatementRun]:
    runs = (run for statement in statements for run in case.history.runs_of[statement.node])
    return [run for run in runs if first.start <= run.start < last.start]


def _windows(start: int, moved: Sequence[StatementRun], end: int) -> list[tuple[int, int]]:
    """The times in between at which other statements run."""
    return list(zip([start, *(run.end for run in moved)], [*(run.start for run in moved), end], strict=True))


def _only_computes(case: StaleCase, run: StatementRun) -> bool:
    record = case.record
    if any(during(events, run) for events in (record.network_calls, record.effects, record.writes)):
        return False
    if any(handle.tensor.is_leaf and handle.site for handle in during(record.handles, run)):
        return False
    if any(gap.kind in ("call", "library") for gap in during(record.gaps, run)):
        return False
    stores = (store for store in during(record.stores, run) if store.holder.born < run.start)
    return isinstance(run.node, ast.Assign | ast.Expr) and all(s.holder is run.frame for s in stores)


def _relocation(moved: Sequence[StatementRun], anchor: StatementRun, why: str, after: bool) -> Relocate:
    source = anchor.frame.source
    spans = tuple(dict.fromkeys(source.span(run.node) for run in moved))
    return Relocate(source.path, source.span(anchor.node), spans, spans, after, comment=why)


def _exits(statement: ast.AST) -> bool:
    leaves = isinstance(statement, ast.Return | ast.Break | ast.Continue)
    return leaves or any(map(_exits, inner_statements(statement)))


def exits_between(source: Source, first: ast.AST, last: ast.AST) -> bool:
    return any(map(_exits, set(source.before(last)) - set(source.before(first))))
