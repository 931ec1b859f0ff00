"""Shares out the work of a run, so that the training loop comes first.

A bystander is given up after a few statements. The last part of the budget is a reserve for training:
a costly function that has been seen not to train is then a gap, and its caller goes on.
"""

from __future__ import annotations

import ast
from collections.abc import Callable

from ..record.values import Args, Function, Instance, Value
from . import bystanders, mentions, thrift
from .machine import Exhausted, Machine

# In statements. Those of a callee that was given up do not count for its caller.
BYSTANDER_ALLOWANCE = 60
COSTLY = 40


class GivenUp(Exhausted):
    def __init__(self, reach: bystanders.Reach) -> None:
        self.reach = reach


def check(m: Machine) -> None:
    """Called when the budget falls below the mark that was last set."""
    if m.budget < 0:
        raise Exhausted
    if m.frame.importing:
        return
    if m.gives_up and m.calls and (reach := bystanders.reach_of(m, *m.calls[-1])):
        raise GivenUp(reach)
    m.mark = 0


def call(m: Machine, function: Function, args: Args, site: ast.AST, follow: Callable[[], Value]) -> Value:
    node = function.node
    if node in m.given_up and (reach := bystanders.reach_of(m, function, args, m.time)):
        return _pass_over(m, reach, args, site)
    if m.budget < m.reserve and m.costs.get(node, 0) > COSTLY and not _is_training_forward(m, args):
        result = m.outside.call_unfollowed(m, function, args, site)
        m.record.gaps[-1].for_want_of_work = True
        return result
    state, outer_mark, before, trained = m.state(), m.mark, m.statements_run, _updates(m)
    m.mark = max(0, m.budget - max(BYSTANDER_ALLOWANCE, thrift.FREE_STATEMENTS - before))
    m.calls.append((function, args, m.time))
    try:
        result = follow()
    except GivenUp as end:
        m.restore(state)
        m.given_up.add(node)
        outer_mark -= m.statements_run - before
        return _pass_over(m, end.reach, args, site)
    finally:
        m.calls.pop()
        m.mark = max(0, outer_mark)
    if m.costs.get(node) != 0:
        m.costs[node] = 0 if _updates(m) > trained else m.statements_run - before
    return result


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


def _pass_over(m: Machine, reach: bystanders.Reach, args: Args, site: ast.AST) -> Value:
    bystanders.forget(m, reach, site)
    result = m.outside.call_unfollowed(m, reach.function, args, site)
    m.record.gaps[-1].passed_over = reach.code
    return result
