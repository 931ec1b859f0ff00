"""Whether the index of a write is a mask, and how it lines up with the tensor."""

from __future__ import annotations

import ast

from ... import conventions
from ...project.source import dotted
from ...record.graph import Handle, Write
from ...record.record import Record
from ...record.values import Const, Plain, Seq, Slice, is_number, options_of
from .write_site import Mask


def is_mask(write: Write) -> bool:
    if write.kind != "indexed" or write.index is None or not isinstance(write.site, ast.Subscript):
        return False
    index = write.site.slice
    options = [option for _, option in options_of(write.index)]
    if any(isinstance(option, Seq | Slice | Const) or isinstance(index, ast.Tuple) for option in options):
        return False
    if all(isinstance(option, Handle) and option.tensor.dtype == "bool" for option in options):
        return True
    if isinstance(index, ast.Compare):
        return True
    is_number = any(isinstance(option, Plain) and option.kind == "number" for option in options)
    return not is_number and bool(conventions.MASK_NAME.search(write.run.frame.source.code(index)))


def _may_be_array(fill: ast.expr) -> bool:
    """A call that is taken to give a number, `np.clip(...)` say, need not."""
    return any(
        isinstance(node, ast.Call) and dotted(node.func) not in ("float", "int") for node in ast.walk(fill)
    )


def _missing_dims(record: Record, write: Write) -> int | None:
    """Indexing aligns a mask from the left and `where` from the right. None where that is not proven."""
    mask, target = write.index, write.handle
    if not isinstance(mask, Handle) or mask.tensor.dtype != "bool" or mask.strided or target.strided:
        return None
    if mask.rank is target.rank and not isinstance(mask.rank, int):
        return (
            0 if not any(earlier.strided for earlier in record.handles if earlier.rank is mask.rank) else None
        )
    if "uses-devices" in record.traits or record.is_open or not isinstance(target.rank, int):
        return None
    if target.rank == 1:
        return 0
    if isinstance(mask.rank, int) and not any(handle.strided for handle in record.handles):
        return target.rank - mask.rank if target.rank >= mask.rank else None
    return None


def mask_of(record: Record, writes: list[Write]) -> Mask | None:
    statement = writes[0].run.node
    if not isinstance(statement, ast.Assign) or _may_be_array(statement.value):
        return None
    if not all(is_mask(write) and is_number(write.operands[0]) for write in writes):
        return None
    missing = {_missing_dims(record, write) for write in writes}
    return Mask(missing.pop() if len(missing) == 1 else None)
