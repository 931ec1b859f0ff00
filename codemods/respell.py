"""A name within a node changes, and the layout around it stays."""

from __future__ import annotations

import re

from ..analysis.edits import Respell
from .draft import Draft, Phase
from .errors import EditError


def plan(edit: Respell, draft: Draft) -> None:
    def rewrite(old: str) -> str:
        new, count = re.subn(edit.pattern, edit.replacement, old, count=1)
        if not count:
            raise EditError(f"line {edit.span.line} does not hold the text to be changed")
        return new

    draft.rewrite(draft.source.extent(draft.source.find_any(edit.span)), Phase.SPELLING, rewrite)
