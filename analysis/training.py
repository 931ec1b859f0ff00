"""What one entry trains, in terms that outlast an edit. `safety/training.py` compares two of these."""

from __future__ import annotations

from typing import NamedTuple


class Term(NamedTuple):
    """One weight learns from one loss."""

    weights: str
    loss: str
    # Through how many statements the weight enters the loss: in the update with the fewest, and the most.
    fewest: int
    most: int
    # The same in the weight's first step, if that is taken before any fault. Otherwise 0.
    before_error: int


class Training(NamedTuple):
    terms: frozenset[Term] = frozenset()
    # The losses on which an optimizer steps through nodes from before its last step, with no error to say so.
    stale: frozenset[str] = frozenset()
    # The faults of the findings about those losses, and those at which torch may raise.
    stale_faults: frozenset[str] = frozenset()
    raising_faults: frozenset[str] = frozenset()
    has_error: bool = False
    # It has an error that no setting avoids.
    always_fails: bool = False
