"""A place where the analysis could not look, so that its silence says nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from .findings import Place


@dataclass(frozen=True, order=True)
class Unexamined:
    place: Place
    # A limit cut the analysis short there, or training code goes into a call out of sight.
    kind: Literal["work", "call"]
    # A whole sentence.
    reason: str
