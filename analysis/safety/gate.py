"""The only code that can call a repair safe."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from .. import edits, limits, messages
from ..findings import Claim, Repair
from ..project.source import FRAMEWORK
from .conventions import NotMeant
from .obligations import Evidence, Objection, Proposal

_VALUES = {"tensor", "unread"}
_CUT = {"gradient", "settings"}
_REPEAT = {"repeat", "settings"}
_DROP = {"convention", "settings"}
_LEGACY = {"legacy"}
_ENCLOSE = [{"no-forward"}, _CUT, {"copies"}, _LEGACY]
# What an edit owes, whichever rule proposes it: one of these sets for each use that it has.
# An edit that is not listed is never safe.
OWED: dict[type[edits.Edit], list[set[str]]] = {
    **{edit: [_VALUES | {"dtype"}] for edit in (edits.Rebind, edits.OutOfPlace)},
    **{
        edit: [_VALUES]
        for edit in (edits.RebindAndCast, edits.Where, edits.CloneBeforeWrite, edits.CloneAtSave)
    },
    edits.FlagOff: [{"flag"}],
    edits.Detach: [_CUT | {"tensor"}],
    edits.ReassignDetach: [_CUT],
    edits.Relocate: [_REPEAT, {"order", "settings"}],
    edits.Insert: [
        _VALUES,
        {"flag"},
        {"copies"},
        _REPEAT,
        _DROP | {"unread"},
        _DROP | _CUT | {"tensor"},
        _LEGACY,
    ],
    edits.Substitute: [_VALUES, {"flag"}, _REPEAT, _DROP | _CUT | {"tensor"}, _LEGACY],
    edits.SetKeyword: [_CUT, {"shared"}, {"needless"}, {"buffers"}, _LEGACY],
    edits.Enclose: _ENCLOSE,
    # It comes with an edit that needs the name `torch`.
    edits.ImportTorch: [_VALUES, *_ENCLOSE],
    edits.Remove: [_REPEAT, _LEGACY],
    edits.Hoist: [_REPEAT, _DROP | _CUT | {"tensor"}, _LEGACY],
    edits.Reword: [_REPEAT, _LEGACY],
    **{edit: [_LEGACY] for edit in (edits.AppendCall, edits.Respell)},
}
# What a repair owes besides if it drops terms of a gradient.
OWED_FOR_DROPPING = [_DROP, _LEGACY]


class Judgement(NamedTuple):
    # The safe ones first, each kind in the order proposed.
    repairs: tuple[Repair, ...]
    # The first harm that was seen, for want of a repair.
    refusal: str


def judge(proposals: Iterable[Proposal], evidence: Evidence) -> Judgement:
    safe: list[Repair] = []
    unsafe: list[Repair] = []
    refusal = ""
    passed: set[tuple[edits.Edit, ...]] = set()
    for proposal in proposals:
        if proposal.edits in passed or any(edit.path == FRAMEWORK for edit in proposal.edits):
            continue
        objection = _gravest(_objections(proposal, evidence))
        named = (
            one for owed in proposal.obligations if isinstance(owed, NotMeant) for one in owed.conventions
        )
        doubt = objection.reason if objection else None
        repair = Repair(
            proposal.summary,
            proposal.edits,
            doubt,
            proposal.keeps_losses,
            proposal.claims,
            conventions=tuple(named),
        )
        if objection is None:
            safe.append(repair)
            passed.add(proposal.edits)
        elif objection.is_seen:
            refusal = refusal or objection.reason
        elif all(proposal.edits != other.edits for other in unsafe):
            awaits_run = _awaits_run(proposal, evidence)
            may_work = all(doubt.may_work for doubt in _objections(proposal, evidence) if doubt)
            unsafe.append(replace(repair, awaits_run=awaits_run, awaits_failure=may_work))
        if limits.SAFE_REPAIRS.is_exceeded(len(safe) + 1):
            break
    return Judgement((*safe, *unsafe[: limits.UNSAFE_REPAIRS.value]), refusal)


def reconsider(repair: Repair, objections: Mapping[Claim, Objection]) -> Repair | None:
    """With what other runs of the same code object to. They can only take away."""
    objection = _gravest(objections.get(claim) for claim in repair.claims)
    return (
        doubted(replace(repair, awaits_run=False, awaits_failure=False), objection) if objection else repair
    )


def doubted(repair: Repair, objection: Objection) -> Repair | None:
    """With what another run of the same code objects to."""
    if objection.is_seen:
        return None
    return replace(repair, doubt=objection.reason) if repair.safe else repair


def proved_by_run(repair: Repair) -> Repair:
    """With a traced run that has proved it, and so has seen through the gaps that held it back."""
    return _released(repair) if repair.awaits_run else repair


def shown_to_fail(repair: Repair) -> Repair:
    """With a traceback, a run or another fault that shows that the program does not work as it is."""
    return _released(repair) if repair.awaits_failure else repair


def _released(repair: Repair) -> Repair:
    return replace(repair, doubt=None, awaits_run=False, awaits_failure=False)


def renumbered(repair: Repair, moved: Callable[[str, int], int]) -> Repair:
    """With other numbers for the lines that it refers to."""

    def anew(text: str) -> str:
        return messages.renumber(text, moved)

    also = tuple(renumbered(other, moved) for other in repair.also)
    return replace(repair, summary=anew(repair.summary), doubt=repair.doubt and anew(repair.doubt), also=also)


def joined(one: Repair, other: Repair) -> Repair | None:
    """Two runs have each cloned what they saved of one write. Either alone would leave the other to fail."""
    merged = tuple(dict.fromkeys((*one.edits, *other.edits)))
    only_adds = all(
        isinstance(edit, edits.CloneAtSave | edits.CloneBeforeWrite | edits.Insert) for edit in merged
    )
    if not (one.safe and other.safe and only_adds):
        return None
    if len(merged) == len(one.edits) or len(merged) == len(other.edits):
        return max(one, other, key=lambda repair: len(repair.edits))
    claims = tuple(dict.fromkeys((*one.claims, *other.claims)))
    places = sorted({(claim.path, claim.span.line) for claim in claims})
    lines = messages.listed(messages.line_of_file(*place) for place in places)
    summary = f"clone the tensor at {lines}, so that the write leaves the saved tensors alone."
    if any(claim.at == "flag" for claim in one.claims):
        summary = messages.repairs((one.summary, other.summary))
    return Repair(summary, merged, None, claims=claims)


def _objections(proposal: Proposal, evidence: Evidence) -> Iterator[Objection | None]:
    for obligation in proposal.obligations:
        yield evidence.objection(obligation) if isinstance(obligation, Claim) else obligation.objection()
    checked = {
        "flag" if isinstance(one, Claim) and one.at == "flag" else one.kind for one in proposal.obligations
    }
    owed = [OWED.get(type(edit), []) for edit in proposal.edits]
    owed += [] if proposal.keeps_losses else [OWED_FOR_DROPPING]
    if not owed or not all(any(kinds <= checked for kinds in uses) for uses in owed):
        yield Objection("this edit may change the program's results")


def _awaits_run(proposal: Proposal, evidence: Evidence) -> bool:
    """A run shows one path, so doubts about other readers and about intent outlast it."""
    shown = [
        owed.kind in ("tensor", "gradient") if isinstance(owed, Claim) else owed.a_run_can_show
        for owed in proposal.obligations
    ]
    doubts = zip_longest(_objections(proposal, evidence), shown)
    return all(is_shown or objection.may_work for objection, is_shown in doubts if objection)


def _gravest(objections: Iterable[Objection | None]) -> Objection | None:
    first = None
    for objection in filter(None, objections):
        if objection.is_seen:
            return objection
        first = first or objection
    return first
