"""The last resort: the forward saves copies, so that a later write or step cannot spoil them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from .. import wording
from ..edits import Edit, Enclose
from ..findings import Repair
from ..record.faults import Fault
from ..record.history import during, frames_of, is_compound
from ..record.record import Record
from ..record.values import Run
from .stale_case import StaleCase
from .torch_name import torch_name

FEW_LAYERS = 3


def snapshot(case: StaleCase) -> Iterator[Repair]:
    """Only where each graph serves one round of updates; otherwise the same stale gradient is used again."""
    if case.other_rounds or "replays-forward" in case.record.traits or not case.spoiled:
        return
    statements: dict[ast.AST, Run] = {}
    for fault in case.spoiled:
        runs = (fault.node.run.within(frame) for frame in frames_of(fault.node.run))
        usable = [run for run in runs if run and _is_only_a_forward(case, run)]
        # The call of the network, rather than a line inside it.
        outside = [run for run in usable if not (run.frame.function and run.frame.function.name == "forward")]
        if not usable:
            return
        run = (outside or usable[::-1])[0]
        statements[run.node] = run
    edits = _under_hooks(statements.values())
    summary = (
        f"let {wording.quote(next(iter(statements.values())))} save copies of the weights. Its gradient is "
        "then that of the weights that made it, applied to the newer ones, and each waiting graph costs a "
        "copy of them."
    )
    if edits:
        yield Repair(summary, edits, safe=False)


def copying_saves(record: Record, faults: list[Fault]) -> Iterator[Repair]:
    """For a write that aliases rely on, when what it spoils is the result of another such write."""
    runs = {fault.node.run.node: fault.node.run for fault in faults}
    for run in runs.values():
        function = run.frame.function
        compiled = function is not None and bool(function.decorators & {"script", "script_method", "compile"})
        if (
            not isinstance(run.node, ast.stmt)
            or is_compound(run.node)
            or during(record.backwards, run)
            or compiled
        ):
            return
    if "replays-forward" not in record.traits and (edits := _under_hooks(runs.values())):
        # Around a whole network, the copies would cost real memory.
        small = all(len(during(record.network_calls, run)) <= FEW_LAYERS for run in runs.values())
        yield Repair(
            f"let {wording.quote(next(iter(runs.values())))} save copies for its backward.", edits, small
        )


def _under_hooks(runs: Iterable[Run]) -> tuple[Edit, ...]:
    edits: list[Edit] = []
    for run in runs:
        source = run.frame.source
        named = torch_name(source, run.node)
        if named is None:
            return ()
        torch, imports = named
        hooks = f"{torch}.autograd.graph.saved_tensors_hooks({torch}.clone, lambda t: t)"
        edits += [Enclose(source.path, source.span(run.node), hooks), *imports]
    return tuple(edits)


def _is_only_a_forward(case: StaleCase, run: Run) -> bool:
    if not isinstance(run.node, ast.stmt) or is_compound(run.node):
        return False
    return not during(case.record.backwards, run) and not run.covers(case.last.time)
