"""Calls of a function that the run did not follow. They may hand it anything, and rely on its writes."""

from __future__ import annotations

import ast
import re

from ..record.graph import Handle, Write
from ..record.record import Record
from ..record.study import Study
from .obligations import Objection


def unfollowed_callers(record: Record, write: Write) -> Objection | None:
    """For a tensor that the function was handed: each call that the project spells out must be seen."""
    function = write.run.frame.function
    if not (function and write.is_borrowed) or function.name in ("forward", "__call__"):
        return None
    name = function.name
    pattern = re.compile(rf"(?<!def )\b{re.escape(name)}\(")
    spelled = sum(len(pattern.findall(text)) for text in record.project.texts.values() if name in text)
    callees = (site.func for site in record.call_sites if isinstance(site, ast.Call))
    if spelled > sum(getattr(f, "attr", getattr(f, "id", "")) == name for f in callees):
        return Objection(f"not every call of `{name}` was followed, and a caller may rely on the write")
    return None


def unseen_callers(study: Study, handle: Handle, needs_torch: bool) -> Objection | None:
    """For a function that is itself handed to code out of sight."""
    frame = handle.run.frame
    function = frame.function
    # By convention the arrays of a forward are tensors, whoever calls it.
    needs_torch &= bool(function and function.name != "forward")
    if function is None or not (handle.tensor.storage.born < frame.born or needs_torch):
        return None
    if gap := study.functions_handed_over.get(function.node):
        return Objection(f"{study.tell(gap)}, and may call `{function.name}` with other values")
    return None
