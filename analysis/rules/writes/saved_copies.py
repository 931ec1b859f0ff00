"""The last resort: the forward saves copies, so that a later write or step cannot spoil them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from ... import messages
from ...edits import Edit, Enclose, Insert, Span
from ...project.source import Source
from ...project.torch_name import torch_name
from ...record import wording
from ...record.faults import Fault
from ...record.history import during, frames_of, is_compound
from ...record.record import Record
from ...record.stale_case import StaleCase
from ...record.values import StatementRun
from ...safety.copies import CopiesLittle, CopiesServeOneRound
from ...safety.obligations import Proposal

HOOKS = "{0}.autograd.graph.saved_tensors_hooks({0}.clone, lambda t: t)"
SHOWN_HOOKS = f"`with {HOOKS.format('torch')}:`"


def snapshot(case: StaleCase) -> Iterator[Proposal]:
    """Only where each graph serves one round of updates; otherwise the same stale gradient is used again."""
    if "replays-forward" in case.record.traits or not case.spoiled:
        return
    inner: dict[ast.AST, StatementRun] = {}
    outer: dict[ast.AST, StatementRun] = {}
    for fault in case.spoiled:
        runs = (fault.node.run.within(frame) for frame in frames_of(fault.node.run))
        usable = [run for run in runs if run and _is_only_a_forward(case, run)]
        # The call of the network, rather than a line inside it.
        outside = [run for run in usable if not (run.frame.function and run.frame.function.name == "forward")]
        if not usable:
            return
        run = (outside or usable[::-1])[0]
        inner[run.node], outer[usable[-1].node] = run, usable[-1]
    # Beside the backward, the hooks serve no other caller.
    is_sound = CopiesServeOneRound(case, list(outer.values())).objection() is None
    if case.other_rounds and not is_sound:
        return
    statements = sorted((outer if is_sound else inner).values(), key=lambda run: run.start)
    if edits := _around(statements):
        first, *others = statements
        places = (wording.place(run) for run in others)
        lines = (messages.line_of_file(place.path, place.line) for place in places)
        named = map(case.study.code_at, others) if len(others) == 1 else lines
        forwards = messages.listed([case.study.code_at(first), *named])
        summary = f"put {forwards} under {SHOWN_HOOKS}, so that the weights are saved as copies."
        why = "# Save copies, since the weights change before the last backward through this."
        comment = Insert(first.frame.source.path, first.frame.source.span(first.node), (why,))
        yield Proposal(summary, (comment, *edits), (CopiesServeOneRound(case, statements),))


def copying_saves(record: Record, faults: list[Fault]) -> Iterator[Proposal]:
    """For a write that aliases rely on, when what it spoils is the result of another such write."""
    runs = {fault.node.run.node: fault.node.run for fault in faults}
    for run in runs.values():
        function = run.frame.function
        compiled = function is not None and bool(function.decorators & {"script", "script_method", "compile"})
        if not _is_simple(run) or during(record.backwards, run) or compiled:
            return
    if edits := _around(runs.values()):
        summary = (
            f"put {wording.quote(next(iter(runs.values())))} under {SHOWN_HOOKS}, so that it saves copies."
        )
        yield Proposal(summary, edits, (CopiesLittle(record, list(runs.values())),))


def _around(runs: Iterable[StatementRun]) -> tuple[Edit, ...]:
    return under_hooks((run.frame.source, run.node, run.frame.source.span(run.node)) for run in runs)


def under_hooks(blocks: Iterable[tuple[Source, ast.AST, Span]]) -> tuple[Edit, ...]:
    """Each block is a file, its first statement and its span. No edits, if torch cannot be named at one."""
    edits: list[Edit] = []
    for source, statement, span in blocks:
        named = torch_name(source, statement)
        if named is None:
            return ()
        torch, imports = named
        edits += [Enclose(source.path, span, HOOKS.format(torch)), *imports]
    return tuple(edits)


def _is_simple(run: StatementRun) -> bool:
    return isinstance(run.node, ast.stmt) and not is_compound(run.node)


def _is_only_a_forward(case: StaleCase, run: StatementRun) -> bool:
    return _is_simple(run) and not during(case.record.backwards, run) and not run.covers(case.last.time)
