"""A value that is derived from weights and cached, by a decorator or by a test for whether it is there."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from textwrap import dedent, indent
from typing import NamedTuple

from ...edits import Edit, Remove, Reword
from ...findings import Advice
from ...project.source import Definition, Source, last_name, names_in
from ...record import wording
from ...record.history import between, during, grouped
from ...record.stale_case import StaleCase
from ...record.values import Const, StatementRun
from ...safety.code_motion import Repeatable
from ...safety.obligations import Proposal, Unmet
from ...safety.settings import KeepsWorkingRuns
from ..registry import Explanation
from .constant_uses import Uses
from .derived_values import changed_inputs, read_after_step

_CACHES = re.compile(r"cache|memoi[sz]|^memo$|lazy_?prop")


class Cache(NamedTuple):
    # What takes it away, in words and as an edit.
    summary: str
    edit: Edit
    # The statements that it spares, and the variables that tell its entries apart.
    body: Sequence[ast.stmt]
    keys: set[str]


def cached_value(case: StaleCase) -> Explanation | None:
    found: dict[Edit, tuple[Cache, StatementRun]] = {}
    for crossing in case.crossings if case.other_rounds else ():
        stack = reversed(crossing.edge.node.run.stack())
        own = next(((one, run) for run in stack if (one := cache_around(run.frame.source, run.node))), None)
        if own is None:
            return None
        found.setdefault(own[0].edit, own)
    if not found or Uses(case).constant:
        return None
    first = next(iter(found.values()))[1]
    # Every call that fills it counts, since the edit changes them all.
    fills = [(cache, fill) for cache, _ in found.values() for fill in _fills(case, cache)]
    runs = [run for _, fill in fills for run in fill]
    stores = (store for run in runs for store in during(case.record.stores, run))
    kept: set[object] = {(store.holder, store.key) for store in stores}
    kept.update(
        (run.frame.receiver, run.frame.function.name) for _, run in found.values() if run.frame.function
    )
    doubts = (doubt for cache, fill in fills for doubt in _doubts(case, cache, fill))
    owed = (
        KeepsWorkingRuns(case, read_after_step(case, kept), reruns=True),
        Repeatable(case.study, runs, (), case.backward.time),
        *map(Unmet, doubts),
    )
    done = " and ".join(cache.summary for cache, _ in found.values())
    proposal = Proposal(f"{done}, so that it follows the weights.", tuple(found), owed)
    keeper = wording.Moment(first.end, "store", first, None, "caches the result with its graph")
    headline = "A value is cached, though each step changes the weights that it is computed from."
    advice = Advice(remedy="compute it at each call, or empty the cache after each step.")
    return Explanation("stored-graph", keeper, headline, [proposal], advice)


def _fills(case: StaleCase, cache: Cache) -> Iterable[list[StatementRun]]:
    """The statements that made the entries, call by call."""
    runs = (one for statement in cache.body for one in case.history.runs_of.get(statement, ()))
    return grouped((one.frame, one) for one in runs).values()


def _doubts(case: StaleCase, cache: Cache, fill: list[StatementRun]) -> Iterator[str]:
    """Why a later call might compute something else than the first did, even with the same weights."""
    record, frame = case.record, fill[0].frame
    own = [store for run in fill for store in during(record.stores, run)]
    for run in fill:
        what = wording.quote(run)
        if during(record.effects, run):
            yield f"{what} has a side effect, such as a random draw, and would have it at each use"
        if any(
            one.tensor.is_parameter and one.tensor.node and one.tensor.node.time > run.start
            for one in during(record.handles, run)
        ):
            yield f"{what} would make new weights at each use"
        yield from changed_inputs(case, run, {(one.holder, one.key) for one in own if one.time < run.start})
        for load in during(record.loads, run):
            is_given = load.holder is frame and load.value is not frame.receiver
            if is_given and load.key not in cache.keys | names_in(cache.body, ast.Store):
                yield f"`{load.key}` may differ at the next call, and you may want the first result"
    for store in (one for one in own if one.holder is not frame):
        for later in between(case.history.stores[store.holder, store.key], store.time + 1, record.end):
            if later.site is not store.site and not isinstance(later.value, Const):
                yield f"`{store.key}` is also set elsewhere"


def cache_around(source: Source, statement: ast.AST) -> Cache | None:
    if not isinstance(statement, ast.stmt) or source.is_framework:
        return None
    # A decorator's own lookup serves other functions too.
    is_shared = _decorator_of(source, statement) is not None
    return _without_decorator(source, statement) or (
        None if is_shared else _without_lookup(source, statement)
    )


def _decorator_of(source: Source, statement: ast.AST) -> Definition | None:
    """The function round this one, if the statement calls what that was given."""
    outer = source.scope_of(source.scope_of(statement))
    called = {last_name(node.func) for node in ast.walk(statement) if isinstance(node, ast.Call)}
    return outer if isinstance(outer, Definition) and called & {one.arg for one in outer.args.args} else None


def _is_own_cache(source: Source, name: str) -> bool:
    """Whether the file defines a decorator of this name that looks its results up."""
    definitions = (one for one in source.tree.body if isinstance(one, Definition) and one.name == name)
    statements = (one for outer in definitions for one in ast.walk(outer) if isinstance(one, ast.Assign))
    return any(_decorator_of(source, one) and _without_lookup(source, one) for one in statements)


def _without_decorator(source: Source, statement: ast.AST) -> Cache | None:
    function = source.scope_of(statement)
    if not isinstance(function, Definition) or re.search(rf"\b{function.name}\.cache_", source.text):
        return None
    for decorator in function.decorator_list:
        name = last_name(decorator.func if isinstance(decorator, ast.Call) else decorator)
        if not (_CACHES.search(name) or _is_own_cache(source, name)):
            continue
        keys = source.bound_names(function)
        if "prop" in name:
            edit = Reword(source.path, source.span(decorator), ("property",))
            return Cache(f"make `{function.name}` a plain property", edit, function.body, keys)
        lines = source.whole_lines(function).split("\n")
        first = function.decorator_list[0].lineno
        del lines[decorator.lineno - first : (decorator.end_lineno or 0) - first + 1]
        edit = Reword(source.path, source.span(function), ("\n".join(lines).lstrip(),))
        return Cache(f"take `@{name}` off `{function.name}`", edit, function.body, keys)
    return None


def _without_lookup(source: Source, statement: ast.AST) -> Cache | None:
    """A test of whether the result is there already, round the statement or with a `return` before it."""
    scope = source.scope_of(statement)
    for inner in (statement, *source.ancestors(statement)):
        if inner is scope:
            break
        outer, block = source.parent(inner), source.block_of(inner)
        if isinstance(outer, ast.If) and _asks_for(outer.test, block) and block[0].lineno > outer.lineno:
            return _skipped(source, outer, unwrapped(source, outer, block), block)
        for test in source.before(inner):
            if (
                isinstance(test, ast.If)
                and isinstance(test.body[-1], ast.Return)
                and not test.orelse
                and _asks_for(test.test, source.after(test))
            ):
                return _skipped(source, test, Remove(source.path, source.span(test)), source.after(test))
    return None


def unwrapped(source: Source, outer: ast.stmt, block: Sequence[ast.stmt]) -> Edit:
    lines = dedent("\n".join(source.lines[block[0].lineno - 1 : block[-1].end_lineno]))
    code = indent(lines, source.lines[outer.lineno - 1][: outer.col_offset]).lstrip()
    return Reword(source.path, source.span(outer), (code,))


def _skipped(source: Source, test: ast.If, edit: Edit, body: Sequence[ast.stmt]) -> Cache:
    summary = f"compute the value at each call, without asking `{source.code(test.test)}`"
    return Cache(summary, edit, body, names_in([test.test]))


def _asks_for(test: ast.expr, block: Sequence[ast.stmt]) -> bool:
    """Whether it asks whether something is there that the block then stores."""
    stored = {
        last_name(node.value if isinstance(node, ast.Subscript) else node)
        for one in block
        for node in ast.walk(one)
        if isinstance(getattr(node, "ctx", None), ast.Store)
    }
    asked = set()
    for node in ast.walk(test):
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn):
            asked.add(last_name(node.comparators[0]))
        elif isinstance(node, ast.Compare) and ast.unparse(node.comparators[0]) == "None":
            asked.update(_words(node.left))
        elif isinstance(node, ast.Call) and last_name(node.func) == "hasattr":
            asked.update(_words(node.args[-1]))
    return not stored.isdisjoint(asked)


def _words(node: ast.expr) -> list[str]:
    return re.findall(r"\w+", ast.unparse(node))
