"""The only code that can call a repair safe."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from ..edits import (
    AppendCall,
    CloneAtSave,
    CloneBeforeWrite,
    Detach,
    Edit,
    FlagOff,
    Hoist,
    Insert,
    OutOfPlace,
    ReassignDetach,
    Rebind,
    Relocate,
    Remove,
    Respell,
    Reword,
    Where,
)
from ..findings import Claim, Repair
from ..source import FRAMEWORK
from .obligations import Evidence, Objection, Proposal

# What an edit owes, whichever rule proposes it.
OWED: dict[type[Edit], set[str]] = {
    **{edit: {"tensor", "unread", "dtype"} for edit in (Rebind, OutOfPlace)},
    **{edit: {"tensor", "unread"} for edit in (Where, CloneBeforeWrite, CloneAtSave)},
    FlagOff: {"unread"},
    Detach: {"tensor", "gradient", "settings"},
    ReassignDetach: {"gradient"},
    Relocate: {"settings"},
    **{edit: {"legacy"} for edit in (AppendCall, Reword, Respell, Hoist, Remove)},
}
MOST_SAFE = 4
MOST_UNSAFE = 2
_UNSAFE = " It is unsafe since "


class Judgement(NamedTuple):
    # The safe ones first, each kind in the order proposed.
    repairs: tuple[Repair, ...]
    # The first harm that was seen, for want of a repair.
    refusal: str


def judge(proposals: Iterable[Proposal], evidence: Evidence, most: int = MOST_SAFE) -> Judgement:
    safe: list[Repair] = []
    unsafe: list[Repair] = []
    refusal = ""
    passed: set[tuple[Edit, ...]] = set()
    for proposal in proposals:
        if proposal.edits in passed or any(edit.path == FRAMEWORK for edit in proposal.edits):
            continue
        objection = _gravest(_objections(proposal, evidence))
        claims = tuple(owed for owed in proposal.obligations if isinstance(owed, Claim))
        repair = Repair(proposal.summary, proposal.edits, objection is None, proposal.keeps_losses, claims)
        if objection is None:
            safe.append(repair)
            passed.add(proposal.edits)
        elif objection.is_seen:
            refusal = refusal or objection.reason
        else:
            awaits_run = _awaits_run(proposal, evidence)
            unsafe.append(replace(_held_back(repair, objection), awaits_run=awaits_run))
        if len(safe) == most:
            break
    return Judgement((*safe, *unsafe[:MOST_UNSAFE]), refusal)


def reconsider(repair: Repair, objections: Mapping[Claim, Objection]) -> Repair | None:
    """With what other runs of the same code object to. They can only take away."""
    objection = _gravest(objections.get(claim) for claim in repair.claims)
    if objection and objection.is_seen:
        return None
    if objection and not repair.safe:
        return replace(repair, awaits_run=False)
    return _held_back(repair, objection) if objection else repair


def doubted(repair: Repair, objection: Objection) -> Repair | None:
    """With what another run of the same legacy code objects to."""
    if objection.is_seen:
        return None
    return _held_back(repair, objection) if repair.safe else repair


def borne_out(repair: Repair) -> Repair:
    """With a traced run that has proved it, and so has seen through the gaps that held it back."""
    if not repair.awaits_run:
        return repair
    return replace(repair, safe=True, awaits_run=False, summary=repair.summary.partition(_UNSAFE)[0])


def joined(one: Repair, other: Repair) -> Repair | None:
    """Two runs have each cloned what they saved of one write. Either alone would leave the other to fail."""
    edits = tuple(dict.fromkeys((*one.edits, *other.edits)))
    if not (
        one.safe
        and other.safe
        and all(isinstance(edit, CloneAtSave | CloneBeforeWrite | Insert) for edit in edits)
    ):
        return None
    if len(edits) == len(one.edits) or len(edits) == len(other.edits):
        return max(one, other, key=lambda repair: len(repair.edits))
    summary = f"clone the tensor in {len(edits)} places, so that the write misses what each caller saved."
    if "clone" not in one.summary:
        summary = " Also ".join(dict.fromkeys((one.summary, other.summary)))
    return Repair(summary, edits, True, claims=tuple(dict.fromkeys((*one.claims, *other.claims))))


def _objections(proposal: Proposal, evidence: Evidence) -> Iterator[Objection | None]:
    owed = {kind for edit in proposal.edits for kind in OWED.get(type(edit), ())}
    for obligation in proposal.obligations:
        yield evidence.objection(obligation) if isinstance(obligation, Claim) else obligation.objection()
    if not proposal.obligations or owed - {obligation.kind for obligation in proposal.obligations}:
        yield Objection("not all that such an edit owes was checked")


def _awaits_run(proposal: Proposal, evidence: Evidence) -> bool:
    """A run shows one path under one setting, so doubts about readers, settings and intent outlast it."""
    shown = [
        owed.kind in ("tensor", "gradient") if isinstance(owed, Claim) else owed.a_run_can_show()
        for owed in proposal.obligations
    ]
    doubts = zip_longest(_objections(proposal, evidence), shown)
    return all(is_shown for objection, is_shown in doubts if objection)


def _gravest(objections: Iterable[Objection | None]) -> Objection | None:
    first = None
    for objection in filter(None, objections):
        if objection.is_seen:
            return objection
        first = first or objection
    return first


def _held_back(repair: Repair, objection: Objection) -> Repair:
    return replace(repair, safe=False, summary=f"{repair.summary}{_UNSAFE}{objection.reason}.")
