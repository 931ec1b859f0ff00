"""The last resort for any write: the forward saves copies, and so its backward gets what it was owed."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from itertools import groupby

from ...analysis import messages
from ...analysis.edits import Span, joined
from ...analysis.findings import Repair
from ...analysis.rules.writes.local_aliases import piling_up
from ...analysis.rules.writes.saved_copies import under_hooks
from ...analysis.safety import gate
from ..recording import Recording, TracedFault
from ..report.syntax import File, Files
from ..report.user_code import UserCode
from .measured import awaiting_proof

_ENOUGH_BACKWARDS = 20


def snapshot(
    run: Recording, faults: Sequence[TracedFault], files: Files, user_code: UserCode
) -> Repair | None:
    if run.untraced or (any(fault.on_weights for fault in faults) and may_step_on_old_graphs(run)):
        return None
    writers = filter(None, (user_code.nearest(fault.written) for fault in faults))
    if any(piling_up(files[frame.path], files[frame.path].statement(frame)) for frame in writers):
        return None
    enclosed: dict[ast.stmt, File] = {}
    for fault in faults:
        frames = [frame for frame in user_code.own_frames(fault.saved) if frame not in fault.backward]
        if fault.on_weights:  # The call of the network, rather than each line inside it.
            frames = [frame for frame in frames if frame.function != "forward"] or frames[::-1]
        found = ((files[frame.path].simple_statement(frame), files[frame.path]) for frame in frames)
        statement, file = next((pair for pair in found if pair[0]), (None, None))
        if statement is None or file is None:
            return None
        enclosed[statement] = file
    edits = under_hooks(_stretches(enclosed))
    if not edits:
        return None
    summary = (
        f"let {messages.line(edits[0].path, edits[0].span.line)} save copies for its backward. The gradient "
        "is then that of the values before the write, and the copies take memory until that backward."
    )
    # It changes no value, so the run that has been made shows all that it owes.
    return gate.proved_by_run(awaiting_proof(summary, edits, "copies"))


def may_step_on_old_graphs(run: Recording) -> bool:
    """Carried state, a sum and stored outputs all do, and to keep or copy their graphs only silences them."""
    run = run.helped or run
    if run.measured.has_stale_step or not (run.ending == "finished" or run.backwards >= _ENOUGH_BACKWARDS):
        return True
    return any(_outlives_round(fault, run) and not _is_measured(fault, run) for fault in run.faults)


def _outlives_round(fault: TracedFault, run: Recording) -> bool:
    if fault.kind == "freed":  # One helper may also run all the backward passes of a round.
        return fault.freed == fault.backward and bool(fault.stepped or not run.measured.steps)
    return fault.outlives_round and fault.on_weights


def _is_measured(fault: TracedFault, run: Recording) -> bool:
    """Stale steps are seen from torch 2.1 on, where an optimizer takes the gradients as they came."""
    by_hand = not (fault.optimizer or fault.stepped) or any(one.function == "grad" for one in fault.backward)
    return not (by_hand or (run.torch_version or "").startswith("2.0."))


def _stretches(statements: dict[ast.stmt, File]) -> Iterator[tuple[File, ast.stmt, Span]]:
    """Neighbours share one `with`."""
    blocks = {id(file.block_of(one)): (file, file.block_of(one)) for one, file in statements.items()}
    for file, block in blocks.values():
        for chosen, group in groupby(block, statements.__contains__):
            if chosen:
                stretch = list(group)
                yield file, stretch[0], joined(file.span(stretch[0]), file.span(stretch[-1]))
