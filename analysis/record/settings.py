"""Values that the run took for constants, though something could have changed them.

A setting is a parameter's default, an attribute or an entry of a dictionary. It is a constant only where
nothing out of sight can get at it.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable, Iterator

from ..project.source import Definition, last_name, names_in, walk
from .faults import Fault, Freed, update_of
from .gaps import Gap
from .graph import Access, Backward, Node
from .history import between, during
from .op_kinds import terms_of
from .passes import Reach, executed
from .study import Study
from .values import Class, Const, Dict, Frame, Holder, Instance, StatementRun, Value, options_of

# What may keep a graph from getting to a later backward.
_CUTS = {"detach", "detach_", "no_grad", "set_grad_enabled", "requires_grad", "requires_grad_", "data"}
_CUT, _JUMP = object(), object()
_SETS_GLOBALS = {"globals", "exec"}


def deciding_setting(study: Study, fault: Fault | Freed, start: StatementRun) -> str:
    """Words for a setting under which a run could pass `start` and never meet this fault."""
    return _first_setting(study, _decisions(study, fault, start), (object,))


def silencing_setting(study: Study, fault: Fault | Freed) -> str:
    """Words for one under which torch may let it pass: it picks the optimizer, autocast or `retain_graph`."""
    if isinstance(fault, Freed):
        return _first_setting(study, [fault.earlier.run], (bool,))
    optimizer = fault.write.step.owner if fault.write.step else None
    made = optimizer.run.stack() if isinstance(optimizer, Instance) else []
    choices = [run for run in made if run is made[-1] or isinstance(run.node, ast.If)]
    contexts = [run for run in fault.node.run.stack() if isinstance(run.node, ast.With)]
    around = {run.node for run in fault.backward.run.stack() if isinstance(run.node, ast.If)}
    return _first_setting(
        study, (run for run in (*choices, *contexts) if run.node not in around), (bool, str)
    )


def single_round_loops(study: Study) -> Iterator[StatementRun]:
    """The loops that a setting ends after one backward, where a second would go through the same graph."""
    for backward in {backward.site: backward for backward in study.passes.real}.values():
        for loop in (run for run in backward.run.stack() if isinstance(run.node, ast.For)):
            if (
                len(during(study.passes.executions(backward), loop)) == 1
                and any(node.edges and node.time < loop.start for node in study.passes.nodes(backward))
                and _first_setting(study, [loop], (int,))
            ):
                yield loop


def _first_setting(study: Study, runs: Iterable[StatementRun], types: tuple[type, ...]) -> str:
    """`types` are those of the values that matter where the statement itself reads them."""
    return next(filter(None, (study.once(_setting_of, run, types) for run in runs)), "")


def _setting_of(study: Study, run: StatementRun, types: tuple[type, ...]) -> str:
    """Searches the constants that it reads, and those from which they come."""
    # What an earlier search has gone through in vain leads to no setting.
    cleared: set[Access | Gap] = study.memo.setdefault(_setting_of, set())
    pending = [load for load in _constants_in(study, run) if _is_constant(load.value, types)]
    seen: set[Access | Gap] = set(pending)
    for load in pending:
        if load in cleared:
            continue
        if _may_be_changed(study, load):
            return f"`{load.key}` is a setting, which decides {study.code_at(run, _header(run))}"
        skipped = between(study.once(_skipped_stores, load.key), load.holder.born, load.time)
        gaps = [gap for gap in skipped if gap not in seen and gap not in cleared]
        sources = [found for gap in gaps for found in _constants_in(study, gap.run)]
        for store in study.history.definitions((load.holder, load.key), load.time, load.condition):
            sources += _sources(study, store)
        pending += [source for source in dict.fromkeys(sources) if source not in seen]
        seen.update(sources, gaps)
    cleared |= seen
    return ""


def _header(run: StatementRun) -> ast.AST:
    return getattr(run.node, "iter", None) or getattr(run.node, "test", run.node)


def _decisions(study: Study, fault: Fault | Freed, start: StatementRun) -> Iterator[StatementRun]:
    """The loops that must go round again for the fault, and the tests that lead to it or could avoid it."""
    update, backward, node = update_of(fault), fault.backward, fault.node
    passed = {run.node for run in start.stack()}
    for run in backward.run.stack():
        if isinstance(run.node, ast.For | ast.While) and run.start > node.time and run.covers(update.time):
            yield run
    for run in (*node.run.stack(), *update.run.stack(), *backward.run.stack()):
        if isinstance(run.node, ast.If) and run.node not in passed:
            yield run
    for run, rest in study.once(_graphs_without_tests, backward).items():
        if node not in rest and run.node not in passed:
            yield run
    for gap in between(study.once(_ways_out, update.time, backward.time), node.time, backward.time):
        yield gap.run


def _graphs_without_tests(study: Study, backward: Backward) -> dict[StatementRun, Reach]:
    """For each `if` on a setting that adds to a loss, the nodes that the backward runs without it."""
    inside: dict[ast.AST, list[Node]] = {}
    tests: dict[ast.AST, StatementRun] = {}
    for node in terms_of(backward):
        for run in (run for run in node.run.stack() if isinstance(run.node, ast.If)):
            tests.setdefault(run.node, run)
            inside.setdefault(run.node, []).append(node)
    found = {}
    for test, run in tests.items():
        if not run.covers(backward.time) and _first_setting(study, [run], (object,)):
            # What the block adds to, as in `loss = loss + penalty`, is there without it too.
            own = names_in([test], ast.Store)
            sites = {e: e.handle.site for node in inside[test] for e in node.edges if e.handle}
            added = {edge for edge, site in sites.items() if site and getattr(site, "id", None) not in own}
            found[run] = executed(backward, added.__contains__)
    return found


def _ways_out(study: Study, start: int, end: int) -> list[Gap]:
    """The branches not taken that may leave a loop, cut a graph or set what is read between these times."""
    used = {_JUMP, _CUT, *(load.key for load in between(study.record.loads, start, end))}
    return [gap for gap, effects in study.once(_skipped_effects).items() if not used.isdisjoint(effects)]


def _skipped_stores(study: Study, key: Hashable) -> list[Gap]:
    return [gap for gap, effects in study.once(_skipped_effects).items() if key in effects or _CUT in effects]


def _skipped_effects(study: Study) -> dict[Gap, set[Hashable]]:
    return {gap: study.once(_effects_of, *gap.block) for gap in study.gaps_of("branch")}


def _effects_of(study: Study, *block: ast.AST) -> set[Hashable]:
    """The names that it sets, and whether it may cut a graph or leave a loop."""
    found: set[Hashable] = set()
    for node in (node for statement in block for node in walk(statement)):
        if isinstance(node, ast.Break | ast.Continue):
            found.add(_JUMP)
        elif last_name(node) in _CUTS:
            found.add(_CUT)
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            found.add(last_name(node))
    return found


def _constants_in(study: Study, run: StatementRun) -> list[Access]:
    """Those that the statement reads itself, and that the functions which it calls return."""
    loads = [load for load in study.history.loads_by.get(run, ()) if _is_constant(load.value)]
    return loads + [load for end in study.history.returns.get(run, ()) for load in _constants_in(study, end)]


def _is_constant(value: Value, types: tuple[type, ...] = (object,)) -> bool:
    return any(
        isinstance(option, Const) and isinstance(option.value, types) for _, option in options_of(value)
    )


def _sources(study: Study, store: Access) -> list[Access]:
    is_parameter = isinstance(store.run.node, Definition | ast.Lambda) and store.run.parent is not None
    run = store.run.parent if is_parameter and store.run.parent else store.run
    loads = _constants_in(study, run)
    if same := [load for load in loads if load.value is store.value]:
        return same
    # Of a call's other arguments, only those count that may have been computed into this one.
    calls = (node for node in walk(run.node) if isinstance(node, ast.Call))
    given = (one for call in calls for one in (*call.args, *(keyword.value for keyword in call.keywords)))
    literals = (one.value for one in given if isinstance(one, ast.Constant))
    if is_parameter and isinstance(store.value, Const) and store.value.value in literals:
        return []
    chosen_by = run.parent if run.parent and isinstance(run.parent.node, ast.If) else None
    return loads + (_constants_in(study, chosen_by) if chosen_by and not is_parameter else [])


def _may_be_changed(study: Study, load: Access) -> bool:
    holder = load.holder
    if isinstance(holder, Frame) and holder.function:
        return _is_open_default(study, load, holder)
    if isinstance(holder, Frame) and holder.outer is None:
        gap = study.escapes.holders.get(holder)
        return bool(gap and gap.kind == "library") or _is_touched_unrun(study, holder, _SETS_GLOBALS)
    # A class's attribute stands in for that of each object.
    owners = [other.value for other in during(study.record.loads, load.run) if other.time < load.time]
    holders = [holder] if not isinstance(holder, Frame) else [_holder_of(one, holder) for one in owners]
    return any(study.once(_is_open_holder, one) for one in holders if one)


def _holder_of(value: Value, body: Frame) -> Holder | None:
    cls = value.cls if isinstance(value, Instance) else value
    if isinstance(cls, Class) and any(one.body is body for one in (cls, *cls.ancestors)):
        return value if isinstance(value, Instance) else cls.body
    return None


def _is_open_default(study: Study, load: Access, frame: Frame) -> bool:
    """The parameter has its default, in a call with `**` or one that stands for callers out of sight."""
    assert frame.function
    signature, caller = frame.function.node.args, frame.caller
    positional = [*signature.posonlyargs, *signature.args]
    defaults = zip(positional[::-1], signature.defaults[::-1], strict=False)
    optional = (*defaults, *zip(signature.kwonlyargs, signature.kw_defaults, strict=True))
    if caller is None or not any(default and arg.arg == load.key for arg, default in optional):
        return False
    if isinstance(caller.node, ast.Module):
        return True
    parts = walk(_header(caller))
    if any(isinstance(part, ast.keyword) and part.arg == load.key for part in parts):
        return False
    spread = [
        part.value
        for part in parts
        if isinstance(part, ast.Starred | ast.keyword) and not getattr(part, "arg", None)
    ]
    given = {other.key: other.value for other in study.history.loads_by.get(caller, ())}
    values = (given.get(getattr(part, "id", None)) for part in spread)
    return any(not isinstance(value, Holder) or study.once(_is_open_holder, value) for value in values)


def _is_open_holder(study: Study, holder: Holder) -> bool:
    """Also if it lies in an open one, as a section of a configuration does."""
    holders = [holder]
    for inner in holders:
        for load in study.once(_loads_by_value).get(inner, ()):
            if not isinstance(load.holder, Frame) and load.holder not in holders:
                holders.append(load.holder)
    return any(_may_be_written(study, one) for one in holders)


def _loads_by_value(study: Study) -> dict[Value, list[Access]]:
    found: dict[Value, list[Access]] = {}
    for load in study.record.loads:
        if isinstance(load.value, Dict | Instance):
            found.setdefault(load.value, []).append(load)
    return found


def _may_be_written(study: Study, holder: Holder) -> bool:
    if getattr(holder, "vague", False) or not all(isinstance(key, str | int | tuple) for key in holder.slots):
        return True
    # `setattr` with an unknown name leaves a slot with a number in brackets.
    if any(str(key)[:1] == "<" and str(key)[1:-1].isdigit() for key in holder.slots):
        return True
    gap = study.escapes.holders.get(holder)
    if (gap and gap.kind != "handler") or holder in study.once(_updated_objects):
        return True
    names = {(load.holder, str(load.key)) for load in study.once(_loads_by_value).get(holder, ())}
    return any(isinstance(scope, Frame) and _is_touched_unrun(study, scope, {name}) for scope, name in names)


def _updated_objects(study: Study) -> set[Value]:
    """The objects whose attributes are set in bulk, by `vars(x).update(...)` or through `__dict__`."""
    found: set[Value] = set()
    for run in study.record.runs:
        call = run.node.value if isinstance(run.node, ast.Expr) else None
        if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "update":
            code = run.frame.source.code(call.func)
            if "__dict__" in code or code.startswith("vars("):
                loaded = (load.value for load in during(study.record.loads, run))
                found.update(value for value in loaded if isinstance(value, Instance | Dict))
    return found


def _is_touched_unrun(study: Study, scope: Frame, names: set[str]) -> bool:
    """Of an imported module, only the statements that bind a wanted name are run."""
    if scope.pending is None or scope.outer:
        return False
    unrun = (node for node in scope.source.tree.body if node not in study.history.runs_of)
    acting = [node for node in unrun if isinstance(node, ast.Expr | ast.If | ast.With | ast.For | ast.Try)]
    return not names.isdisjoint(names_in(acting))
