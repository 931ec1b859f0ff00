"""Where a write must stay visible through other names, the op that saves the tensor is given a copy."""

from __future__ import annotations

from ..analysis.edits import CloneAtSave
from .draft import Draft, Phase
from .method_call import append_call


def plan(edit: CloneAtSave, draft: Draft) -> None:
    append_call(draft, edit.span, Phase.CLONE, "clone")
