"""`v[mask] = 0` as `torch.where`."""

from __future__ import annotations

import ast
import re

from ..edits import Edit, Where
from ..record.graph import Handle, Write
from ..record.record import Record
from ..record.values import Const, Plain, Seq, Slice, is_number, options_of
from ..source import dotted
from .torch_name import torch_name

MASK_NAME = re.compile(r"mask|done|terminal|terminated|ended|finished|invalid|\bis_|pad|flag", re.IGNORECASE)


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
    return not is_number and bool(MASK_NAME.search(write.run.frame.source.code(index)))


def as_where(record: Record, writes: list[Write]) -> tuple[Edit, ...] | None:
    statement, source = writes[0].run.node, writes[0].run.frame.source
    target = writes[0].site
    if not (isinstance(statement, ast.Assign) and statement.targets == [target]):
        return None
    assert isinstance(target, ast.Subscript)
    fills_number = all(is_number(write.operands[0]) for write in writes) and not _may_be_array(
        statement.value
    )
    named = torch_name(source, statement)
    if not (named and dotted(target.value) and fills_number and all(map(is_mask, writes))):
        return None
    torch, imports = named
    missing = {_missing_dims(record, write) for write in writes}
    span = source.span(statement)
    if len(missing) == 1 and (dims := missing.pop()) is not None:
        return (Where(source.path, span, torch, dims), *imports)
    return (Where(source.path, span, torch, mask_name=source.fresh_name("hit", statement)), *imports)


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
