"""A statement that writes to a tensor, as far as its rewrites need to know. The tracer makes the same."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ... import conventions
from ...edits import CloneAtSave
from ...findings import Claim, ClaimPlace
from ...project.source import Source, dotted, root_of
from ...record.graph import Handle, Write, WriteKind, tensors_in
from ...record.history import during
from ...record.record import Record
from ...record.values import Const, Origin, Plain, Seq, Slice, is_number, options_of
from ...safety.dtypes import keeps_dtype
from ...safety.obligations import Proposal

# These twins do not keep the layout in memory, on which a later `.view` or a random mask depends.
MAKES_CONTIGUOUS = re.compile(r"masked_|index_|scatter|tri[lu]|cum|add[bm]|baddbmm|put|renorm")


class Mask(NamedTuple):
    """The index of a write is known to be a mask, and what is written is a number."""

    # How many axes it lacks.
    missing_dims: int


@dataclass(eq=False, repr=False)
class WriteSite:
    source: Source
    statement: ast.AST
    # The augmented assignment, the subscript or the call.
    node: ast.AST
    kind: WriteKind
    # The variable or attribute that holds the tensor, where an assignment to it would rebind it.
    variable: ast.expr | None = None
    # The statement itself saves or writes the tensor before this write, so a clone above it is no help.
    uses_target: bool = False
    # The out-of-place op for each call in the statement that has one.
    twins: Mapping[ast.AST, str] = field(default_factory=dict)
    # The expressions that switch an `inplace` flag on, likeliest first. Each group is turned off together.
    flags: Sequence[Sequence[Origin]] = ()
    mask: Mask | None = None
    # Out of place, the result may get a wider dtype.
    may_be_promoted: bool = False

    @property
    def is_whole_statement(self) -> bool:
        statement = self.statement
        if isinstance(statement, ast.AugAssign):
            return self.node in (statement, statement.target)
        if isinstance(statement, ast.Assign):
            return statement.targets == [self.node]
        return isinstance(statement, ast.Expr) and statement.value is self.node


def copy_claims(source: Source, at: ClaimPlace, node: ast.AST) -> tuple[Claim, Claim]:
    """What an edit owes that gives this tensor new memory."""
    return source.claim("tensor", at, node), source.claim("unread", at, node)


def clone_expression(source: Source, node: ast.expr) -> Proposal:
    summary = f"clone `{source.code(node)}`, so that the write leaves the saved tensor alone."
    return Proposal(
        summary, (CloneAtSave(source.path, source.span(node)),), copy_claims(source, "expression", node)
    )


def combined(clones: Iterable[Proposal], summary: str) -> Proposal:
    distinct = list(dict.fromkeys(clones))
    edits = tuple(edit for clone in distinct for edit in clone.edits)
    return Proposal(summary, edits, tuple(owed for clone in distinct for owed in clone.obligations))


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
        mask=mask_of(record, writes),
        may_be_promoted=not all(map(keeps_dtype, writes)),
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
        return None if any(one.strided for one in record.handles if one.rank is mask.rank) else 0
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
    dims = missing.pop()
    return None if missing or dims is None else Mask(dims)
