"""From the executions of a write to what its rewrites need to know."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from ...project.source import dotted, root_of
from ...record.graph import Write, tensors_in
from ...record.history import during
from ...record.record import Record
from ...record.values import Const, Origin
from ...safety.dtypes import may_be_promoted
from . import masks
from .write_site import WriteSite

# These twins do not keep the layout in memory, on which a later `.view` or a random mask depends.
MAKES_CONTIGUOUS = re.compile(r"masked_|index_|scatter|tri[lu]|cum|add[bm]|baddbmm|put|renorm")


def describe(record: Record, writes: list[Write], harmful: list[Write]) -> WriteSite:
    write = writes[0]
    site = WriteSite(write.run.frame.source, write.run.node, write.site, write.kind)
    if write.kind == "flag":
        return replace(site, flags=list(_flags(record, writes, harmful)))
    root = written_variable(write)
    # Not at every execution does the statement write to a tensor, or the variable name a slot of its own.
    rebinds = root not in record.not_rebindable and not record.not_tensors & {root, write.run.node}
    return replace(
        site,
        variable=root if rebinds else None,
        uses_target=any(map(_uses_target, writes)),
        twins=_twins(record, write),
        mask=masks.mask_of(record, writes),
        may_be_promoted=any(map(may_be_promoted, writes)),
    )


def _flags(record: Record, writes: list[Write], harmful: list[Write]) -> Iterator[list[Origin]]:
    flag = writes[0].flag
    if flag and flag.origin and all(w.flag and _is_only_a_flag(record, w.flag) for w in writes):
        yield [flag.origin]
    # One flag may serve several layers, of which others must go on writing.
    passed = dict.fromkeys(write.flag_argument for write in harmful)
    if passed and None not in passed:
        yield [origin for origin in passed if origin]


def _is_only_a_flag(record: Record, flag: Const) -> bool:
    """The literal must not also choose a branch."""
    return not any(other.tested for other, _ in [(flag, None), *record.flags] if other.origin == flag.origin)


def _twins(record: Record, write: Write) -> dict[ast.AST, str]:
    is_reordered = write.handle.strided or write.handle.tensor.reordered
    return {
        other.site: other.twin
        for other in during(record.writes, write.run)
        if other.twin
        and other.run is write.run
        and isinstance(getattr(other.site, "func", None), ast.Attribute)
        and not (is_reordered and MAKES_CONTIGUOUS.match(other.twin))
    }


def written_variable(write: Write) -> ast.expr | None:
    site = write.site
    target: ast.expr
    if isinstance(site, ast.AugAssign):
        target = site.target
    elif isinstance(site, ast.Call) and write.kind == "function":
        target = site.args[0] if site.args and not any(k.arg == "out" for k in site.keywords) else site
    else:
        target = site if isinstance(site, ast.expr) else ast.Constant(None)
    root = root_of(target)
    on_route = any(handle.site is root for handle in write.handle.lineage())
    return root if dotted(root) and on_route else None


def _uses_target(write: Write) -> bool:
    """Whether the statement itself saves or writes the tensor, so that a clone above it is no help."""
    storage = write.handle.tensor.storage
    if any(other is not write for other in during(storage.memory.writes, write.run)):
        return True
    pending = [write.handle.tensor.node] if write.handle.tensor.node else []
    pending += [h.tensor.node for value in write.operands for _, h in tensors_in(value) if h.tensor.node]
    seen = set(pending)
    while pending:
        node = pending.pop()
        spoiled = (save for save in node.saves if write.run.start < save.time < write.time)
        if any(save.handle.tensor.storage is storage for save in spoiled):
            return True
        fresh = {edge.node for edge in node.edges if edge.node.time > write.run.start} - seen
        seen |= fresh
        pending += fresh
    return False
