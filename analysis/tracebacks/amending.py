"""Adds to the record of a steered run what the traceback shows and reading could not."""

from __future__ import annotations

from ..record.faults import is_forbidden
from ..record.graph import Handle, Save, SavedAs, Write
from ..record.record import Record
from ..record.refusal import Refusal
from .clues import REFUSALS, Clues


def amend(record: Record, clues: Clues) -> bool:
    """Tells whether anything was added."""
    if clues.message.is_refusal:
        return _mark_refused(record, clues)
    return clues.message.kind == "modified" and _add_saves(record, clues)


def _writes_at_fault(record: Record, clues: Clues) -> list[Write]:
    """Those of the statement that raised, in torch's own code at most."""
    statement = clues.refused_statement
    own = (write for write in record.writes if write.run.node is statement and write.recorded)
    # A clone is never refused, so the traceback is from before its repair.
    return [write for write in own if not write.handle.tensor.is_clone]


def _mark_refused(record: Record, clues: Clues) -> bool:
    writes, kind = _writes_at_fault(record, clues), REFUSALS.get(clues.message.kind)
    # Of several layers in one call, or several writes to different tensors, it could be any.
    targets = {(write.site, write.flag.origin if write.flag else None) for write in writes}
    first_run = [write for write in writes if write.run is writes[0].run]
    is_one_chain = all(w.kind == "method" and w.handle.tensor is writes[0].handle.tensor for w in first_run)
    if not kind or not writes or any(map(is_forbidden, writes)) or (len(targets) > 1 and not is_one_chain):
        return False
    for write in writes:
        if write.site is writes[0].site and write.flag is writes[0].flag:
            write.refusal = Refusal(kind)
    return True


def _add_saves(record: Record, clues: Clues) -> bool:
    """Anomaly mode names the statement that saved. A call out of sight in it saved what it took or gave."""
    added = False
    for gap in record.gaps if clues.forward else ():
        node = gap.node
        if node and gap.run.node is clues.forward[-1].statement and isinstance(gap.result, Handle):
            known = {save.handle for save in node.saves}
            given = (value for value in gap.values if isinstance(value, Handle))
            possible: list[tuple[Handle, SavedAs]] = [(gap.result, "output"), *((h, "input") for h in given)]
            for handle, what in (pair for pair in possible if pair[0] not in known):
                node.saves.append(Save(handle, what, gap.result.time, node.path, certain=False))
                added = True
    return added
