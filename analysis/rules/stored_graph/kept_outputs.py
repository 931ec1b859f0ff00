"""Chooses the repair for outputs that wait for a later loss."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

from ...findings import Place
from ...record import wording
from ...record.stale_case import StaleCase
from ...safety.obligations import Proposal, Unmet
from ..rule_parts import Verdict
from ..step_before_backward.choices import step_before_backward, without_idle_paths
from ..step_before_backward.rule import NAME
from .constant_uses import Uses
from .stored_outputs import refreshed_terms


def kept_outputs(case: StaleCase) -> Verdict | None:
    if not (case.is_in_container or case.other_rounds):
        return None
    uses = Uses(case)
    if not (uses.constant or case.is_in_container):
        return None
    proposals: Iterable[Proposal]
    advice = "Not repaired: store `.detach()` of what is used as a number, and compute again what must learn."
    if uses.constant and not uses.others:
        proposals = chain(uses.detaches(), without_idle_paths(case) if case.is_idle else ())
    elif case.is_idle:
        proposals = without_idle_paths(case)
    elif uses.constant:
        proposals = refreshed_terms(case, uses)
    else:
        verdict = step_before_backward(case)
        proposals = list(verdict.proposals)
        if not all(isinstance(proposal.obligations[0], Unmet) for proposal in proposals):
            return verdict._replace(proposals=proposals)
        advice = (
            "Not repaired: keep the inputs instead of the outputs, and run the network on them for the loss."
        )
    here, story = _story(case)
    return Verdict("stored-graph" if here else NAME, here, story, proposals, advice)


def _story(case: StaleCase) -> tuple[Place | None, str]:
    stores = (
        *(case.appended.values() if case.is_in_container else ()),
        *(crossing.store for crossing in case.crossings),
    )
    store = next((store for store in stores if store and store.site), None)
    if store is None:
        return None, ""
    here = wording.place(store.run)
    return here, (
        f"{wording.quote(store.run)} keeps a tensor with its graph past the step at "
        f"{case.line(wording.place(case.last.run, case.last.site), here)}, and the backward at "
        f"{case.line(wording.place(case.backward.run, case.backward.site), here)} goes into it."
    )
