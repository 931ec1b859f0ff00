"""Tells how a graph came to outlive a write to its weights."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from ... import messages
from ...findings import Event
from ...record import wording
from ...record.faults import Fault, Freed, Update, update_of
from ...record.history import shared_frames
from ...record.outdated import Outdated
from ...record.stale_case import StaleCase
from ...record.values import StatementRun
from ...record.wording import Moment


def shown_update(case: StaleCase, update: Update) -> tuple[StatementRun, ast.AST | None]:
    """A helper that wraps the step serves other steps too, so stand where it is called."""
    frames = shared_frames([update.run, case.backward.run])
    run = update.run.within(frames[0]) if frames else None
    if run and run is not update.run and hasattr(run.node, "lineno"):
        return run, None
    return update.run, update.site


def headline(case: StaleCase, faults: Sequence[Fault | Freed], update: Update) -> str:
    fault, backward = _plainest(faults), wording.the_backward(case.backward)
    writer = wording.quote(update.run, update.site)
    write, needing = _at_calls(
        case, update, Moment(0, "write", update.run, None, ""), wording.needing(case.backward, "")
    )
    if needing.run is not case.backward.run:  # One helper makes both, so only the lines tell its calls apart.
        here = wording.place(write.run)
        writer = f"the step in the call at {wording.line(here, here)}"
        backward = f"the backward in the call at {wording.line(wording.place(needing.run), here)}"
    if isinstance(fault, Freed):
        return f"After {writer}, {backward} needs a graph that has been freed."
    if isinstance(fault, Outdated):
        return f"After {writer}, {backward} uses a result of the old weights."
    return messages.sentence([f"{writer} changes weights that {backward} still needs"])


def timeline(
    case: StaleCase, keeper: Moment | None = None, faults: Sequence[Fault | Freed] = ()
) -> tuple[Event, ...]:
    """Of these `faults`, or else of all. `keeper` is the statement that keeps the graph."""
    fault = _plainest(faults or case.faults)
    node, update = fault.node, update_of(fault)
    moments = []
    if isinstance(fault, Freed):
        made, needs = "builds the graph", "needs the freed graph"
        moments.append(wording.needing(fault.earlier, "frees it"))
    elif isinstance(fault, Outdated):
        made, needs = "computes from the weights", "goes through the old result"
    else:
        made, needs = "saves the weights", "needs the old weights"
        if fault.write.handle.tensor.maybe_frozen:
            made += ", unless they are frozen"
        elif node.unseen:
            made = "is assumed to save the weights"
    forward = wording.call_of_network(node.run)
    if keeper and keeper.run.node is forward.node:
        moments.append(keeper._replace(time=node.time, kind="forward", effect=f"{made} and {keeper.effect}"))
    else:
        moments += filter(None, (Moment(node.time, "forward", forward, None, made), keeper))
    changes = "changes the weights" if keeper or isinstance(fault, Freed) else "changes them"
    write = Moment(update.time, "write", update.run, update.site, changes)
    return wording.timeline(*moments, *_at_calls(case, update, write, wording.needing(case.backward, needs)))


def _plainest(faults: Sequence[Fault | Freed]) -> Fault | Freed:
    return min(faults, key=lambda f: (isinstance(f, Outdated), isinstance(f, Freed), f.node.time))


def _at_calls(case: StaleCase, update: Update, write: Moment, backward: Moment) -> tuple[Moment, Moment]:
    """Where a helper makes the step, or the backward too, its calls say more than its lines."""
    called, _ = shown_update(case, update)
    other = backward.run.within(called.frame)
    if called is update.run or other is None or other.node is called.node:
        return write, backward
    if backward.run.frame.function is update.run.frame.function:
        backward = _through(other, backward)
    return _through(called, write), backward


def _through(call: StatementRun, inner: Moment) -> Moment:
    """It names the line inside, which the headline quotes."""
    effect = f"runs {wording.quote(inner.run, inner.site)}, which {inner.effect}"
    return inner._replace(run=call, site=None, effect=effect)
