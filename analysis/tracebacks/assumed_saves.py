"""Saves for which an error is the only evidence.

An older torch saved more, and a network out of sight may have saved a field of its result.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from copy import copy
from dataclasses import replace

from ..edits import Enclose
from ..findings import Advice, Finding
from ..models.torch.ops.releases import FIRST, SAVED_BY_TORCH_1, SAVED_EARLIER, Earlier
from ..record.faults import Fault, spoiled_saves
from ..record.graph import Handle, Node, Save, Write, tensors_in
from ..record.history import between
from ..record.study import Study
from ..rules.certainty import Certainty, certainty_of
from . import node_names
from .candidates import history_of
from .frames import Traceback

# Since this release, the name of each of torch's own nodes ends in a number.
NUMBERED = 1, 10
# Keeps these faults apart from others at the same write.
ASSUMED_KEY = "assumed "
READS_ITS_TARGET = Advice(
    "the statement itself saves what it overwrites, so a clone before it would not help",
    "compute a new tensor, as in `x = torch.where(mask, x + 1, x)` for `x[mask] += 1`.",
)


def assumed_faults(study: Study, tb: Traceback) -> list[Fault]:
    """The record stays as it is, so no other rule and no obligation rests on these saves."""
    if tb.message.kind != "modified":
        return []
    rows = {op: row for op, row in (SAVED_EARLIER | SAVED_BY_TORCH_1).items() if _may_be_release(tb, row)}
    outputs: dict[Node, Handle] = {}
    fields: dict[Node, list[Handle]] = {}
    in_place: dict[Node, Write] = {}
    last = {write.handle.tensor: write for write in study.record.writes if write.kind != "weights"}
    for tensor, write in last.items():
        history = history_of(tensor.node)
        if tensor.owner and tensor.from_network and tb.op in node_names.ACTIVATIONS:
            for node in (node for node in history if node.unseen):
                fields.setdefault(node, []).append(_first_handle(write))
        for node in (node for node in history if node.op in rows):
            if any(edge.handle and edge.handle.tensor is tensor for edge in node.edges):
                in_place[node] = between(tensor.storage.writes, node.time, study.record.end + 1)[0]
            else:
                outputs[node] = _first_handle(write)

    # `x[mask] += 1` reads `x[mask]` first.
    updates = {
        write.site
        for write in study.record.writes
        if isinstance(write.run.node, ast.AugAssign) and write.index and tensors_in(write.index)
    }

    def saves(node: Node) -> Iterator[Save]:
        for field in fields.get(node, ()):
            yield Save(field, "output", node.time, node.condition, False)
        is_update = node.site in updates
        row = rows.get("indexing" if is_update else node.op)
        if not row or node.unseen or node.saves_copies or not node.may_need_grad:
            return
        release = f"older torch, such as {row.until[0]}.{row.until[1] - 1}"
        if write := in_place.get(node):
            if "written" in row.saves:
                yield Save(write.handle, "output", write.time, node.condition, True, only_in=release)
            return
        if "result" in row.saves and node in outputs:
            yield Save(outputs[node], "output", node.time, node.condition, True, only_in=release)
        for guard, handle, _, param in node.edges:
            if handle and param in (("left",) if is_update else row.saves) and not handle.tensor.is_leaf:
                yield Save(handle, "input", node.time, node.condition | guard, True, only_in=release)

    faults = spoiled_saves(study.passes, saves) if last else []
    return [fault for fault in faults if certainty_of(study, fault) is not Certainty.NONE]


def _first_handle(write: Write) -> Handle:
    return [handle for handle in write.handle.lineage() if handle.tensor is write.handle.tensor][-1]


def _may_be_release(tb: Traceback, row: Earlier) -> bool:
    is_numbered = node_names.is_of_numbered_release(tb.message.op or tb.message.failed_op)
    return row.until < FIRST if is_numbered is False else not is_numbered or row.until > NUMBERED


def assumed_findings(study: Study, faults: list[Fault]) -> Iterator[tuple[Finding, list[Fault]]]:
    """One for each statement that writes, with its faults."""
    if not faults:
        return
    from ..rules.write_findings import write_finding
    from ..safety.evidence import RecordEvidence

    amended = copy(study)
    amended.spoiled, amended.memo = [*study.spoiled, *faults], {}
    evidence = RecordEvidence(amended)
    by_writer: dict[ast.AST, list[Fault]] = {}
    for fault in faults:
        by_writer.setdefault(_writer(fault.write), []).append(fault)
    for writer, own in by_writer.items():
        writes = [write for write in study.record.writes if _writer(write) is writer]
        finding = write_finding(amended, evidence, writes, own)
        keys = frozenset(ASSUMED_KEY + key for key in finding.faults)
        # An old torch has no `saved_tensors_hooks`.
        repairs = tuple(r for r in finding.repairs if not any(isinstance(e, Enclose) for e in r.edits))
        if any(fault.node.site is writer and isinstance(writer, ast.Subscript) for fault in own):
            finding, repairs = replace(finding, advice=READS_ITS_TARGET), ()
        yield replace(finding, severity="warning", needs_traceback=True, faults=keys, repairs=repairs), own


def _writer(write: Write) -> ast.AST:
    """The layers that share one `inplace=True` share a finding."""
    return write.flag.origin[1] if write.flag and write.flag.origin else write.site
