"""Statements, in execution order."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from ..record import guards
from ..record.graph import Handle
from ..record.history import is_compound
from ..record.values import (
    NONE,
    Args,
    Choice,
    Context,
    Generator,
    Instance,
    Modes,
    Plain,
    StatementRun,
    Value,
    is_number,
    options_of,
)
from . import (
    attributes,
    augmented,
    budget,
    calls,
    classes,
    decorators,
    expressions,
    loops,
    scalars,
    scopes,
    subscripts,
    unfollowed,
)
from .machine import Machine


def execute(m: Machine, block: Sequence[ast.stmt]) -> bool:
    """False where no path reaches the end of the block."""
    outer, work = m.run, m.budget
    for node in block:
        work.left -= 1
        if work.left < work.checkpoint:
            budget.check(m)
        m.statements_run += 1
        m.last_run_at[node] = m.time
        m.time += 1
        run = m.run = StatementRun(node, m.frame, outer, m.time, m.condition, m.modes.grad)
        if m.record.trains:
            m.record.runs.append(run)
        handler = HANDLERS.get(type(node))
        alive = handler(m, node) is not False if handler else True
        if not alive and is_compound(node):
            unfollowed.skip(m, "branch", block[block.index(node) + 1 :])  # What an early exit passes over.
        run.end = m.tick()
        m.run = outer
        if not alive:
            return False
    return True


def assign(m: Machine, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        scopes.bind(m, target.id, value, target)
        m.outside.assigned(m, m.frame, target.id, value)
    elif isinstance(target, ast.Attribute):
        attributes.assign(m, expressions.evaluate(m, target.value), target.attr, value, target)
    elif isinstance(target, ast.Subscript):
        subscripts.assign(m, target, value)
    elif isinstance(target, ast.Tuple | ast.List):
        star = next((n for n, item in enumerate(target.elts) if isinstance(item, ast.Starred)), None)
        for item, part in zip(target.elts, loops.unpack(m, value, len(target.elts), star), strict=True):
            inner = item.value if isinstance(item, ast.Starred) else item
            assign(m, inner, expressions.at_site(m, part, inner))


def _assignment(m: Machine, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value is None:
        return
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    unpacks = isinstance(targets[0], ast.Tuple | ast.List)
    value = expressions.evaluate(m, node.value) if unpacks else unfollowed.evaluate_kept(m, node.value)
    for target in targets:
        counts = isinstance(node.value, ast.BinOp) and is_number(value) and loops.outlasts_rounds(m, target)
        if counts and ast.unparse(target) in ast.unparse(node.value):
            vague = Plain("number")  # A count after a few sampled rounds says nothing of the real one.
            value = m.observer.blurred(m, value, vague) if m.observer else vague
        assign(m, target, value)


def _expression(m: Machine, node: ast.Expr) -> None:
    if isinstance(node.value, ast.Constant):
        return
    if isinstance(node.value, ast.Tuple) and unfollowed.is_unread(m, node.value):
        return
    written = len(m.record.writes)
    value = expressions.evaluate(m, node.value)
    if isinstance(node.value, ast.Call):
        m.outside.discarded(m, node, value, len(m.record.writes) > written)
    else:
        m.read(value)  # A notebook shows it.


def _if(m: Machine, node: ast.If) -> bool:
    answer = expressions.test(m, node.test)
    if not isinstance(answer, bool):
        if isinstance(node.body[-1], ast.Raise):
            unfollowed.skip(m, "branch", node.body)
            return execute(m, node.orelse)
        if node.orelse and isinstance(node.orelse[-1], ast.Raise):
            unfollowed.skip(m, "branch", node.orelse)
            return execute(m, node.body)
        return branch(m, answer, lambda: execute(m, node.body), lambda: execute(m, node.orelse))
    unfollowed.skip(m, "branch", node.orelse if answer else node.body)
    return execute(m, node.body if answer else node.orelse)


def branch(m: Machine, outcome: int, then: Callable[[], bool], otherwise: Callable[[], bool]) -> bool:
    outer = m.condition
    before = len(m.frame.exits), len(m.breaks), len(m.continues)
    ends = []
    for taken, arm in ((outcome, then), (guards.opposite(outcome), otherwise)):
        m.condition = outer | taken
        if arm():
            ends.append(m.condition)
    m.condition = guards.common(ends) if ends else outer
    left = (
        [guard for guard, _ in m.frame.exits[before[0] :]] + m.breaks[before[1] :] + m.continues[before[2] :]
    )
    if left := [condition for condition in left if ends and not guards.clashes(condition | m.condition)]:
        # Some paths have left from deeper inside; what follows is not for them.
        survived = m.decide()
        m.condition |= survived
        m.record.rule_out(*[condition | survived for condition in left])
    return bool(ends)


def _match(m: Machine, node: ast.Match) -> bool:
    subject = expressions.evaluate(m, node.subject)

    def from_case(position: int) -> bool:
        if position == len(node.cases):
            return True
        case = node.cases[position]
        answer: scalars.Truth = m.decide()
        if isinstance(case.pattern, ast.MatchValue) and not case.guard:
            wanted = expressions.evaluate(m, case.pattern.value)
            answer = scalars.truth(m, scalars.compare(m, ast.Eq, subject, wanted))
        elif isinstance(case.pattern, ast.MatchAs) and not case.pattern.pattern and not case.guard:
            answer = True
        for pattern in ast.walk(case.pattern):
            if isinstance(pattern, ast.MatchAs) and pattern.name:
                m.gap("shortened", node.subject, subject)
                scopes.bind(m, pattern.name, m.unknown())
        if isinstance(answer, bool):
            for other in node.cases[position + 1 :] if answer else [case]:
                unfollowed.skip(m, "branch", other.body)
            return execute(m, case.body) if answer else from_case(position + 1)
        return branch(m, answer, lambda: execute(m, case.body), lambda: from_case(position + 1))

    return from_case(0)


def _autocast_under(manager: Value, modes: Modes) -> str:
    return (manager.change(modes) if isinstance(manager, Context) else modes).autocast


def _with(m: Machine, node: ast.With | ast.AsyncWith, position: int = 0) -> bool:
    if position == len(node.items):
        return execute(m, node.body)
    item = node.items[position]
    modes = m.modes
    manager = expressions.evaluate(m, item.context_expr)
    results: list[bool] = []
    is_known = not isinstance(manager, Handle | Choice) and getattr(manager, "certain", True)
    gap = None if is_known else m.gap("context", item.context_expr)

    def inside(entered: Value) -> None:
        if item.optional_vars:
            assign(m, item.optional_vars, entered)
        if not results:
            results.append(_with(m, node, position + 1))

    if isinstance(manager, Generator):
        calls.resume(m, manager, inside)
        manager = NONE
    for _, option in options_of(manager):
        if isinstance(option, Context):
            m.modes = option.change(m.modes)
    if isinstance(manager, Choice) and any(
        _autocast_under(o, modes) != m.modes.autocast for _, o in manager.options
    ):
        m.modes = m.modes._replace(autocast="maybe")

    def send(name: str, args: Args) -> Value:
        """A setting may have chosen among several of the project's classes."""
        methods = [(guard, attributes.special(m, option, name)) for guard, option in options_of(manager)]
        known = [(guard, method) for guard, method in methods if method]
        return calls.call(m, m.merge(known), args, item.context_expr) if len(known) == len(methods) else NONE

    if not results:
        entered = send("__enter__", Args())
        is_itself = (
            m.config.explorer and isinstance(manager, Instance) and manager.native
        )  # As an environment is.
        inside(entered if entered is not NONE else manager if is_itself else m.unknown())
    send("__exit__", Args([NONE, NONE, NONE]))
    m.modes = modes
    if gap:
        gap.until = m.tick()
    return results[0]


def _try(m: Machine, node: ast.Try) -> bool:
    if node.handlers and all(_gives_constant(block) for block in (node.body, node.handlers[0].body)):
        # It asks whether something raises, and either answer may be the true one.
        alive = branch(
            m, m.decide(), lambda: execute(m, node.body), lambda: execute(m, node.handlers[0].body)
        )
        return execute(m, node.finalbody) and alive
    outer = m.condition
    for handler in node.handlers if m.config.explorer else ():
        m.condition = outer | m.decide()
        execute(m, handler.body)
        m.condition = outer
    exits = len(m.frame.exits) + len(m.breaks) + len(m.continues)
    alive = execute(m, node.body) and execute(m, node.orelse)
    raised = not alive and exits == len(m.frame.exits) + len(m.breaks) + len(m.continues)
    if raised and node.handlers:
        m.condition = outer
        alive = execute(m, node.handlers[0].body)
    else:
        for handler in node.handlers:
            unfollowed.skip(m, "handler", handler.body)
    return execute(m, node.finalbody) and alive


def _gives_constant(block: list[ast.stmt]) -> bool:
    return isinstance(block[-1], ast.Return) and isinstance(block[-1].value, ast.Constant)


def _return(m: Machine, node: ast.Return) -> bool:
    value = unfollowed.evaluate_kept(m, node.value) if node.value else NONE
    m.frame.exits.append((m.condition, value))
    return False


def _raise(m: Machine, node: ast.Raise) -> bool:
    unfollowed.skip(m, "handler", [node])  # Whoever catches it gets what it names.
    return False


def _leave(m: Machine, node: ast.Break | ast.Continue) -> bool:
    (m.breaks if isinstance(node, ast.Break) else m.continues).append(m.condition)
    return False


def _delete(m: Machine, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Subscript):
            subscripts.delete(m, target)
        elif isinstance(target, ast.Name | ast.Attribute):
            assign(m, target, NONE)


def _assert(m: Machine, node: ast.Assert) -> bool:
    if m.record.writes or m.config.explorer:
        m.read(expressions.evaluate(m, node.test))
    return not (isinstance(node.test, ast.Constant) and not node.test.value)


def _define(m: Machine, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
    if isinstance(node, ast.ClassDef):
        made: Value | None = decorators.decorate_class(m, node, classes.define(m, node))
    else:
        made = decorators.define(m, node)
    if made is not None:
        scopes.bind(m, node.name, made)


HANDLERS: dict[type[ast.AST], Callable[[Machine, Any], bool | None]] = {
    ast.Assign: _assignment,
    ast.AnnAssign: _assignment,
    ast.AugAssign: lambda m, node: augmented.execute(m, node),
    ast.Expr: _expression,
    ast.If: _if,
    ast.Match: _match,
    ast.For: lambda m, node: loops.for_statement(m, node),
    ast.AsyncFor: lambda m, node: loops.for_statement(m, node),
    ast.While: lambda m, node: loops.while_statement(m, node),
    ast.With: _with,
    ast.AsyncWith: _with,
    ast.Try: _try,
    getattr(ast, "TryStar", ast.Try): _try,
    ast.Return: _return,
    ast.Break: _leave,
    ast.Continue: _leave,
    ast.Raise: _raise,
    ast.Delete: _delete,
    ast.Assert: _assert,
    ast.FunctionDef: _define,
    ast.AsyncFunctionDef: _define,
    ast.ClassDef: _define,
    ast.Import: lambda m, node: scopes.import_modules(m, node),
    ast.ImportFrom: lambda m, node: scopes.import_from(m, node),
    ast.Global: lambda m, node: scopes.share(m, node),
    ast.Nonlocal: lambda m, node: scopes.share(m, node),
}
