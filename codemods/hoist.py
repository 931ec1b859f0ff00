"""A call moves to a statement of its own, so that its results can be taken apart."""

from __future__ import annotations

import ast

from ..analysis.edits import Hoist
from .draft import Phase
from .insert import indented
from .layout import Layout


def plan(edit: Hoist, layout: Layout) -> None:
    source, draft = layout.source, layout.draft
    anchor, extent = source.find(edit.anchor, ast.stmt), source.extent(source.find(edit.span, ast.expr))
    indent = source.indent(anchor)

    def lines() -> str:
        code = draft.read(extent, Phase.SPELLING)
        try:
            ast.parse(code)
        except SyntaxError:
            code = f"({code})"  # It ran over lines within brackets that stay behind.
        return f"{indent}{edit.targets} = {code}\n{indented(edit.then, source, anchor)}"

    draft.rewrite(extent, Phase.EXPRESSION, lambda old: edit.code)
    layout.add(anchor, lines, after=False, below_comments=True)
