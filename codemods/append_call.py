"""A value is converted where it is used, as by `.bool()` or `.item()`."""

from __future__ import annotations

from ..analysis.edits import AppendCall
from .draft import Draft, Layer
from .method_call import MethodCallTransformer, append_call


def plan(edit: AppendCall, draft: Draft) -> None:
    transformer = MethodCallTransformer()
    transformer.method = edit.method
    append_call(draft, edit.span, Layer.DETACH, transformer)
