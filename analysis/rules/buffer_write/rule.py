"""A write to a tensor that needs no gradient itself. The rewrites are those of its form."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ...edits import SetKeyword
from ...findings import Advice, Finding
from ...project.pins import torch_before
from ...record import wording
from ...record.faults import Fault
from ...record.graph import Backward, NetworkCall, Write, identity, tensors_in
from ...record.history import between
from ...record.record import Replica
from ...record.study import Study
from ...record.values import Instance, constant
from ...record.weights import held_weights, modules
from ...safety import gate
from ...safety.buffers import KeepsGradients
from ...safety.obligations import Evidence, Proposal
from ..registry import Rule

FIXED_IN = (2, 12)
ADVICE = Advice(
    "the DDP wrapper is not made by this code",
    "use torch 2.12 or later, `SyncBatchNorm`, or DDP's `broadcast_buffers=False`.",
)
UNWRAPPED = re.compile(r"\.module\b|unwrap")


class _Clash(NamedTuple):
    first: NetworkCall
    second: NetworkCall
    # None where the work ran out before it, and only the traceback shows it.
    backward: Backward | None


def _is_buffer(write: Write, faults: Sequence[Fault]) -> bool:
    if write.kind in ("weights", "lookup"):
        return True
    return bool(faults) and faults[0].save.handle.tensor.node is None and not write.target_grad


def _broadcasts(study: Study, evidence: Evidence) -> Iterator[Finding]:
    """DDP copies the buffers from the first process before each forward. Up to torch 2.11 that is a write."""
    project = study.record.project
    clashes = [(replica, _clash(study, replica)) for replica in study.record.replicas]
    if project.has_old_ddp() and not any(clash for _, clash in clashes):
        clashes = [(replica, _unseen_clash(study, replica)) for replica in study.record.replicas]
    for replica, clash in clashes:
        if not clash:
            continue
        source, is_shown = replica.run.frame.source, project.has_old_ddp()
        if is_shown:
            release = "In torch before 2.12"
        elif _saves_buffers(replica) and not replica.by_framework:
            if not (pin := torch_before(project, FIXED_IN, source.path)):
                continue
            release = f"In torch before 2.12, which {os.path.basename(pin)} asks for"
        else:
            continue
        here = wording.place(replica.run, replica.site)
        headline = f"{release}, DDP overwrites the network's buffers before each forward."
        first, second, backward = clash
        again = "may run the network again, so that DDP overwrites them" if first is second else ""
        timeline = wording.timeline(
            wording.Moment(first.time, "forward", first.run, first.site, "saves buffers, as batch norm does"),
            wording.Moment(
                second.time, "write", second.run, second.site, again or "makes DDP overwrite them"
            ),
            *([wording.needing(backward, "needs the old values")] if backward else []),
        )
        related = (
            wording.related("saved", clash.first.run, clash.first.site),
            wording.related("written", clash.second.run, clash.second.site),
            *([wording.related("backward", backward.run, backward.site)] if backward else []),
        )
        edit = SetKeyword(source.path, source.span(replica.site), "broadcast_buffers", "False")
        is_editable = not replica.by_framework and len(getattr(replica.site, "args", ())) < 5
        proposals = [
            Proposal("pass `broadcast_buffers=False`.", (edit,), (KeepsGradients(replica, project),))
        ] * is_editable
        key = f"{source.path} broadcast {wording.scope_name(replica.run)} {source.code(replica.site)}"
        repairs = gate.judge(proposals, evidence).repairs
        yield Finding(
            here,
            RULE.name,
            "warning",
            headline,
            related,
            repairs,
            ADVICE,
            frozenset({key}),
            needs_traceback=is_shown,
            timeline=timeline,
        )


def _saves_buffers(replica: Replica) -> bool | None:
    """None where a part of it is out of sight, or the number of processes decides."""
    if not isinstance(replica.network, Instance):
        return None
    for part in modules(replica.network):
        tracks = constant(part.slots.get("track_running_stats", [(0, None)])[-1][1], True)
        if part.made_as.startswith("BatchNorm") and tracks:
            return True
        buffers = (options for key, options in part.slots.items() if ("<buffer>", key) in part.slots)
        if any(
            h.tensor.storage.is_saved for options in buffers for _, v in options for _, h in tensors_in(v)
        ):
            return True
    # In a single process, a SyncBatchNorm is a plain one.
    is_open = any(part.made_as == "SyncBatchNorm" for part in modules(replica.network))
    return None if is_open or any(handle.tensor.owner for handle in held_weights(replica.network)) else False


def _clash(study: Study, replica: Replica) -> _Clash | None:
    """A forward through the wrapper, the next one, and then a backward that runs the first."""
    record, network = study.record, identity(replica.network)
    calls = [
        call
        for call in between(record.network_calls, replica.time - 1, record.end)
        if identity(call.network) == network
        and record.possible(call.run.condition | replica.condition)
        and not UNWRAPPED.search(call.run.frame.source.code(getattr(call.site, "func", call.site)))
    ]
    weights = {handle.tensor for handle in held_weights(replica.network)}
    for first, second in pairwise(calls) if _saves_buffers(replica) is not False else ():
        # After such a forward the wrapper copies nothing.
        blocks = (run for run in first.run.stack() if isinstance(run.node, ast.With))
        if first.site is second.site and first.run is second.run:
            continue  # One call, under two settings.
        if any("no_sync" in run.frame.source.code(run.node).partition("\n")[0] for run in blocks):
            continue
        end = min(first.run.end, second.time)
        if record.spent and not study.passes.real and record.project.has_old_ddp():
            made = (handle.tensor.node for handle in between(record.handles, first.time, end))
            follows = second.run.node in second.run.frame.source.block_of(first.run.node)
            if follows and any(node and any(e.node.leaf in weights for e in node.edges) for node in made):
                return _Clash(first, second, None)
        for backward in between(study.passes.real, second.time, record.end):
            for node, conditions in study.passes.nodes(backward).items():
                is_of_first = first.time < node.time <= end and any(
                    e.node.leaf in weights for e in node.edges
                )
                if is_of_first and any(record.possible(one | second.run.condition) for one in conditions):
                    return _Clash(first, second, backward)
    return None


def _unseen_clash(study: Study, replica: Replica) -> _Clash | None:
    """The wrapper is handed to an object out of sight, one call of which may run it several times.

    The message would fit a weight too, so no update may lie between any forward and that backward.
    """
    record, network = study.record, identity(replica.network)
    holders = {
        identity(gap.result)
        for gap in between(record.gaps, replica.time, record.end)
        if gap.result and network in map(identity, gap.values)
    }
    calls = [call for call in record.network_calls if identity(call.network) in holders]
    updates = [step.time for step in record.steps if not step.clears]
    updates += [write.time for write in record.writes if write.kind == "weights"]
    found = None
    for backward in study.passes.real if calls and _saves_buffers(replica) is not False else ():
        nodes = [node for node in study.passes.nodes(backward) if node.edges]
        if call := next((call for call in calls if any(node.run is call.run for node in nodes)), None):
            start = min(node.time for node in nodes)
            if any(start < time < backward.time for time in updates):
                return None
            found = found or _Clash(call, call, backward)
    return found


RULE: Rule = Rule("buffer-write", 30, _is_buffer, find=_broadcasts)
