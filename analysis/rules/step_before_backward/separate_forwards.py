"""Gives a backward a forward pass of its own, after the step that made the shared one stale."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ...record.graph import ITEMS
from ...record.history import shared_frames
from ...record.stale_case import StaleCase
from ...record.values import Frame, Run
from ...safety.obligations import Proposal
from .closures import closure_call, in_closure
from .forward import whole_forward
from .forward_slice import Obstacle


def separate_forwards(case: StaleCase) -> tuple[list[Proposal], list[Proposal], str]:
    """The proposals that change nothing else, those that draw or count again, and what stood in the way."""
    old = [node for node in case.tainted if node.time < case.last.time]
    frames = shared_frames([case.backward.run, *(u.run for u in case.updates), *(node.run for node in old)])
    clean: list[Proposal] = []
    redrawn: list[Proposal] = []
    obstacle = "the forward, the step and the backward are not in one function"
    if any(crossing.store and crossing.store.key == ITEMS for crossing in case.crossings):
        return [], [], "the results wait in a list, and their inputs are gone"
    runs = [node.run for node in old]
    runs += [
        h.run
        for _, e in case.tainted_edges()
        if e.handle
        for h in e.handle.journey()
        if h.time < case.last.time
    ]
    if call := closure_call(case):
        try:
            return [in_closure(case, call, runs)], [], obstacle
        except Obstacle as reason:
            return [], [], str(reason)
    for frame in frames[:1]:
        statements = list(dict.fromkeys(inner for run in runs if (inner := run.within(frame))))
        for anchor, after in _anchors(case, frame, statements):
            for lift in (False, True):
                try:
                    forward = whole_forward(case, anchor, after, statements, lift)
                    (redrawn if forward.side_effect else clean).append(forward.proposal())
                    break
                except Obstacle as reason:
                    obstacle = str(reason)
            if clean:
                break
    return clean, redrawn, obstacle


def _anchors(case: StaleCase, frame: Frame, statements: list[Run]) -> Iterator[tuple[Run, bool]]:
    """Just before the first use after the last step; failing that, just after that step."""
    step = case.last.run.within(frame)
    assert step
    uses = [
        h.run
        for _, e in case.tainted_edges()
        if e.handle
        for h in e.handle.journey()
        if h.time > case.last.time
    ]
    use = min(
        (inner for run in uses if (inner := run.within(frame))), key=lambda run: run.start, default=None
    )
    if use and use is not step:
        while (outer := use.parent) and outer.frame is frame and outer.start > step.start:
            if isinstance(outer.node, ast.If) and outer.covers(case.backward.time):
                break
            use = outer
        if use.start > step.end:
            yield _above_zero_grad(case, use, step), False
    while (
        (outer := step.parent) and outer.frame is frame and not any(outer.covers(s.start) for s in statements)
    ):
        if outer.covers(case.backward.time):
            break
        step = outer
    if not step.covers(case.backward.time):
        yield step, True


def _above_zero_grad(case: StaleCase, use: Run, step: Run) -> Run:
    for node in reversed(use.frame.source.before(use.node)):
        run = next(
            (r for r in reversed(case.history.runs_of.get(node, [])) if step.end < r.start < use.start), None
        )
        if run is None or not isinstance(node, ast.Expr) or ".zero_grad(" not in use.frame.source.code(node):
            break
        use = run
    return use
