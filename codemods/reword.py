"""Old API gives way to new text, around the expressions that are kept."""

from __future__ import annotations

from ..analysis.edits import Reword
from .draft import Draft, Phase
from .errors import EditError
from .source import comments_in


def plan(edit: Reword, draft: Draft) -> None:
    source = draft.source
    extent = source.extent(source.find_any(edit.span))
    parts = [part if isinstance(part, str) else source.extent(source.find_any(part)) for part in edit.parts]

    def rewrite(old: str) -> str:
        pieces = (
            part if isinstance(part, str) else old if part == extent else draft.read(part, Phase.SURROUND)
            for part in parts
        )
        new = "".join(pieces)
        if len(comments_in(new)) < len(comments_in(old)):
            raise EditError(f"rewording line {edit.span.line} would lose a comment")
        return new

    # An edit that keeps the whole expression goes around whatever else is done to it.
    draft.rewrite(extent, Phase.AROUND if extent in parts else Phase.EXPRESSION, rewrite)
