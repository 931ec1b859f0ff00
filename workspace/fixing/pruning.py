"""Tells which repairs a later one may have made needless."""

from __future__ import annotations

from collections.abc import Sequence

from ...analysis.edits import Relocate, SetKeyword
from ...analysis.findings import Repair
from .attribution import Kept
from .independence import Plan


def maybe_needless(rounds: Sequence[list[Plan]]) -> list[tuple[int, Plan]]:
    """Each with its round, latest first. They cut one path of a backward that was later repaired whole."""
    found: list[tuple[int, Plan]] = []
    covered: set[str] = set()
    for position, plans in reversed(list(enumerate(rounds))):
        training = [(finding, made) for finding, made in plans if finding.training_rank is not None]
        cuts = ((finding, made) for finding, made in training if made.keeps_losses and not _is_broad(made))
        found += [(position, plan) for plan in cuts if plan[0].faults & covered]
        covered.update(fault for finding, made in training if _is_broad(made) for fault in finding.faults)
    return found


def _is_broad(made: Repair) -> bool:
    """It moves statements, or changes what a backward runs."""
    return any(isinstance(edit, Relocate | SetKeyword) for edit in made.edits)


def is_smaller(new: Sequence[Kept], old: Sequence[Kept]) -> bool:
    """It has fewer repairs, and none of a kind that the old patch lacks."""
    return len(new) < len(old) and _kinds(new) <= _kinds(old)


def _kinds(kept: Sequence[Kept]) -> set[tuple[object, ...]]:
    return {(one.repair.safe, one.repair.keeps_losses, *map(type, one.repair.edits)) for one in kept}
