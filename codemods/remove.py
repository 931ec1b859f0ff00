"""A call that no longer exists, and whose effect is no longer needed, goes."""

from __future__ import annotations

import ast

from ..analysis.edits import Remove
from .draft import Phase
from .layout import Layout


def plan(edit: Remove, layout: Layout) -> None:
    source = layout.source
    statement = source.find(edit.span, ast.stmt)
    lines, own = layout.draft.own_lines(statement), source.extent(statement)
    if lines.start == source.line_start(own.start):
        layout.remove(statement)
    else:  # The comments above it may head the whole block.
        layout.draft.rewrite(
            lines._replace(start=source.line_start(own.start)), Phase.REMOVE, lambda code: ""
        )
