"""Shares out the work of a run, so that the training loop comes first.

A bystander is given up after a few statements. The last part of the budget is a reserve for training:
a costly function that is not seen to train is then a gap, and its caller goes on.
"""

from __future__ import annotations

import ast
from collections.abc import Callable

from .. import limits
from ..limits import Limit
from ..record.graph import Handle
from ..record.values import Args, Function, Instance, Value
from . import bystanders, mentions
from .machine import Exhausted, Machine


class GivenUp(Exhausted):
    """With the reach of a bystander, or else for want of work."""

    def __init__(self, reach: bystanders.Reach | None) -> None:
        self.reach = reach


def check(m: Machine) -> None:
    """Called when the budget falls below the mark that was last set."""
    if m.budget < 0:
        raise Exhausted
    if m.frame.importing:
        return
    if m.record.trains and m.calls:
        function, args, since = m.calls[-1]
        if reach := bystanders.reach_of(m, function, args, since):
            raise GivenUp(reach)
        if m.budget < m.reserve and _delays_training(m, function, args):
            raise GivenUp(None)
    m.mark = m.reserve if m.budget > m.reserve else 0


def call(m: Machine, function: Function, args: Args, site: ast.AST, follow: Callable[[], Value]) -> Value:
    node = function.node
    if node in m.given_up and (reach := bystanders.reach_of(m, function, args, m.time)):
        return _pass_over(m, function, args, site, reach)
    is_costly = limits.COSTLY_CALL.is_exceeded(m.costs.get(node, 0))
    if m.budget < m.reserve and is_costly and not _is_training_forward(m, args):
        return _pass_over(m, function, args, site, None)
    state, outer_mark, before, trained = m.state(), m.mark, m.statements_run, _updates(m)
    allowance = max(limits.BYSTANDER_STATEMENTS.value, limits.FREE_STATEMENTS.value - before)
    m.mark = max(0, m.budget - allowance)
    m.calls.append((function, args, m.time))
    try:
        result = follow()
    except GivenUp as end:
        m.restore(state)
        if end.reach:
            m.given_up.add(node)
            outer_mark -= m.statements_run - before  # They do not count for its caller.
        result = _pass_over(m, function, args, site, end.reach)
        m.record.unfinished.add((function.scope.source.path, node.lineno))
    finally:
        m.calls.pop()
        m.mark = max(0, outer_mark)
    if m.costs.get(node) != 0:
        m.costs[node] = 0 if _updates(m) > trained else m.statements_run - before
    return result


def _delays_training(m: Machine, function: Function, args: Args) -> bool:
    """It is not seen to train, and one of its callers still has a backward to run."""
    if m.costs.get(function.node) == 0 or _runs_backward(function) or _is_training_forward(m, args):
        return False
    recent = m.record.backwards[-1:]
    return not (recent and recent[0].time > m.calls[-1][2]) and any(
        _runs_backward(f) for f, _, _ in m.calls[:-1]
    )


def _runs_backward(function: Function) -> bool:
    return "backward(" in mentions.text_of(function.scope.source, function.node)


def _is_training_forward(m: Machine, args: Args) -> bool:
    """A network's method, called with autograd on from a function that runs a backward."""
    if not (m.modes.grad and _is_network(args.first())):
        return False
    statements = [run for run in m.run.stack()[1:] if not _is_network(run.frame.receiver)] or [m.run]
    frame = statements[-1].frame
    node = frame.function.node if frame.function else statements[0].node
    return isinstance(node, ast.stmt) and "backward(" in mentions.text_of(frame.source, node)


def _is_network(value: Value | None) -> bool:
    return isinstance(value, Instance) and value.is_module


def _updates(m: Machine) -> int:
    return len(m.record.backwards) + len(m.record.steps)


def _pass_over(
    m: Machine, function: Function, args: Args, site: ast.AST, reach: bystanders.Reach | None
) -> Value:
    if not reach:
        return cut_call(m, limits.COSTLY_CALL, function, args, site)
    bystanders.forget(m, reach, site)
    result = m.outside.call_unfollowed(m, function, args, site)
    m.record.gaps[-1].passed_over = reach.code
    return result


def cut_call(m: Machine, limit: Limit, function: Function, args: Args, site: ast.AST) -> Value:
    """A call that a limit keeps the run from following, although it may take part in training."""
    receiver = args.first()
    if isinstance(receiver, Instance) and not _is_network(receiver):
        bystanders.forget(m, bystanders.Reach(function, [receiver], frozenset()), site)
    if isinstance(receiver, Instance) and function.name == "__init__":
        receiver.is_unfinished = True
    result = m.outside.call_unfollowed(m, function, args, site)
    gap = m.cut(limit, site, function, *args.all())
    gap.for_want_of_work, gap.node = True, result.tensor.node if isinstance(result, Handle) else None
    return result
