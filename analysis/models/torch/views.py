"""Ops and subscripts whose result shares a tensor's storage, or may.

Arrays are not followed, so one that shares a tensor's memory is a gap: it may read any write.
"""

from __future__ import annotations

import ast
import re

from ...engine import api
from ...engine.api import Engine
from ...record.dtypes import Dtype
from ...record.graph import Handle, Tensor
from ...record.record import Guess
from ...record.values import (
    Choice,
    Const,
    Counter,
    External,
    Plain,
    Seq,
    Slice,
    Value,
    is_none,
    is_number,
    options_of,
)
from . import autograd, inference, unseen, writes
from .autograd import Bound
from .ops.schema import Op, Saved

REORDERS_AXES = {
    "t", "T", "mT", "H", "mH", "transpose", "permute", "swapaxes", "swapdims", "movedim", "moveaxis",
}  # fmt: skip
COPIES_IF_REORDERED = {"reshape", "reshape_as", "contiguous", "flatten", "ravel", "Flatten"}
FROM_ARRAY = {*inference.FROM_DATA, "from_numpy", "from_dlpack", "frombuffer"}
# Networks or strings take these too.
NOT_ONLY_OF_ARRAYS = {"to", "cuda", "cpu", "split", "Identity", "type", "float", "half"}
EXPANDS = {"expand", "expand_as", "broadcast_to"}


# The constructors share it too, if the dtype is theirs.
TAKES_OVER = re.compile(r"from_numpy|as_tensor|asarray|from_dlpack|frombuffer|\w*Tensor")
# Functions and methods of numpy whose result has memory of its own.
MAKES_NEW = re.compile(
    r"array|copy|astype|flatten|tolist|item|sum|mean|min|max|arg(min|max)|(zeros|ones|empty|full)(_like)?|eye"
    r"|[hv]?stack|concatenate|arange|linspace|randn?|randint|random|normal|uniform|where"
)


def of(m: Engine, op: Op, source: Handle, bound: Bound, site: ast.AST) -> Value:
    if op.name in FROM_ARRAY and not source.tensor.is_torch(m.condition):
        # It may share the memory of an array, which stays an array.
        m.read(source)
        made = m.fresh(source.tensor.node, source.tensor.grad, alias_of=source)
        made.tensor.dtype = _converted_dtype(op, bound) or (
            source.tensor.dtype if source.tensor.node else "other"
        )
        made.rank = made.tensor
        return made
    source.tensor.array_like |= op.name not in NOT_ONLY_OF_ARRAYS
    wanted = _converted_dtype(op, bound)
    if wanted == "float" and source.tensor.dtype == "unseen":
        source.tensor.dtype = ""  # Most likely it was, and is returned as it is.
    converts = wanted != "" and wanted != (source.tensor.dtype or "float")
    is_scattered = source.strided or source.view == "expanded"
    may_be_view = is_scattered and op.name == "reshape" and _may_stay_view(source, op, bound)
    reordered = is_scattered and op.name in COPIES_IF_REORDERED and not may_be_view
    if op.result == "maybe-view" and (converts or reordered or op.draws):
        copy = perhaps_copied(m, op, source, site, wanted)
        copy.rank = source.rank if op.rank == "same" else inference.rank_of(op, bound, {}) or copy.tensor
        return copy
    view = m.handle(source.tensor, source)
    if op.result == "maybe-view":
        m.record.maybe_views.add(view)
    if op.rank != "same":
        view.rank = inference.rank_of(op, bound, {}) or object()
    if op.name in REORDERS_AXES:
        view.strided, view.rank = True, source.rank
    view.may_be_copy |= may_be_view
    if op.result != "maybe-view" and op.name != "Identity":
        view.view = "expanded" if op.name in EXPANDS else source.view or "plain"
    elif source.piece and view.refusal and op.name in COPIES_IF_REORDERED:
        # These copy a piece, unless the split was along the first axis, or they only split its axes.
        may_split = op.name == "reshape" and isinstance(view.rank, int) and view.rank > 2
        view.refusal = view.refusal._replace(certain=False) if may_split else None
    if op.several:
        # Which items each covers is not known, so a write to one counts for all.
        return m.sequence([view, m.handle(source.tensor, view)], "tuple", vague=True)
    if op.result != "pieces":
        return view
    pieces = Seq(m.tick(), "pieces", [], vague=True)
    for position in range(2):
        pieces.entries.append((0, part := writes.protected(m, view, "piece")))
        part.piece = (pieces, position)
    return pieces


def perhaps_copied(m: Engine, op: Op, source: Handle, site: ast.AST, dtype: Dtype = "") -> Handle:
    """A write to either of the two spoils no save of the other, but its readers may see it."""
    m.read(source)
    is_tracked = dtype in ("", "float", "other")
    node = autograd.record(m, op, {"input": [(0, source)]}, site) if is_tracked else None
    copy = autograd.result_of(m, node, alias_of=source)
    copy.tensor.dtype = dtype or source.tensor.dtype
    inference.derive(m, copy.tensor, [source.tensor])
    return copy


def _may_stay_view(source: Handle, op: Op, bound: Bound) -> bool:
    """To keep or to split reordered axes needs no copy. Nor does any reshape after one that copied."""
    rank = inference.rank_of(op, bound, {})
    return source.may_be_copy or (
        isinstance(rank, int) and isinstance(source.rank, int) and rank >= source.rank
    )


def _converted_dtype(op: Op, bound: Bound) -> Dtype:
    given = bound.get("args")
    for value in (bound.get("dtype"), *(v for _, v in (given.entries if isinstance(given, Seq) else ()))):
        if dtype := inference.named_dtype(value):
            return dtype
    return "" if op.dtype == "same" else op.dtype


def piece(m: Engine, pieces: Seq, position: int) -> Value:
    first = pieces.entries[0][1]
    if not (isinstance(first, Handle) and first.parent and first.piece):
        return m.merge(m.live(pieces.entries))  # The program has set an item, so it split a string.
    part = writes.protected(m, first.parent, "piece")
    part.piece = (pieces, position if isinstance(position, int) else -1)
    return part


def index_parts(m: Engine, index: Value) -> list[Value]:
    """A tuple of unknown length gives a sample of its parts."""
    if isinstance(index, Seq) and index.kind == "tuple":
        parts = [part for _, part in api.entries(m, index)]
        if not index.vague or any(isinstance(part, Slice) for part in parts):
            return parts
    return [index]


def _is_basic(part: Value) -> bool | None:
    """Whether this part of an index gives a view."""
    if isinstance(part, Choice):
        answers = {_is_basic(option) for _, option in part.options}
        return answers.pop() if len(answers) == 1 else None
    if isinstance(part, Handle):
        if part.rank == 0 and part.tensor.dtype == "int":
            return True
        return False if part.tensor.array_like and part.rank != 0 else None
    if isinstance(part, Plain):
        return None if part.kind == "other" else part.kind == "number"
    return isinstance(part, Const | Slice | Counter | External)


ADVANCED_INDEX = Op("indexing", ("input", "index"), (Saved("index"),), constants=("index",))


def index(m: Engine, owner: Handle, at: Value, site: ast.AST) -> Value:
    parts = index_parts(m, at)
    owner.tensor.array_like |= (
        len(parts) > 1 and any(isinstance(part, Slice) for part in parts) and bool(owner.tensor.node)
    )
    kinds = {_is_basic(part) for part in parts}
    if owner.tensor.node and all(map(is_number, parts)) and not inference.is_used_as_array(owner):
        return _item_of_unknown(m, owner)
    if kinds <= {True}:
        view = m.handle(owner.tensor, owner)
        view.view = owner.view or "plain"
        if not all(isinstance(part, Slice) for part in parts):
            view.rank = object() if isinstance(at, Seq) and at.vague else _indexed_rank(owner.rank, parts)
        return view
    m.read(owner)
    m.read(at)
    node = autograd.record(
        m, ADVANCED_INDEX, autograd.gather_operands(m, {"input": owner, "index": at}), site
    )
    result = autograd.result_of(m, node, owner.tensor.array_like, alias_of=None if False in kinds else owner)
    result.tensor.dtype, result.rank = owner.tensor.dtype, result.tensor
    result.tensor.from_network = owner.tensor.from_network
    result.tensor.torch_on, result.tensor.kin = (), (owner.tensor,)
    return result


def _item_of_unknown(m: Engine, owner: Handle) -> Handle:
    """A view if the whole is a tensor. But it may be a list, so no use of the item shows what it is."""
    whole = owner.tensor
    tensor = Tensor(whole.storage, whole.node, whole.grad, array_like=False)
    tensor.dtype, tensor.from_network, tensor.kin = whole.dtype, whole.from_network, (whole,)
    item = m.handle(tensor, owner)
    item.rank = tensor
    m.record.guessed[item] = Guess(None, True, whole)
    return item


def _indexed_rank(rank: object, parts: list[Value]) -> object:
    if not isinstance(rank, int):
        return object()
    return rank - sum(map(is_number, parts)) + sum(is_none(part) for part in parts)


def row(m: Engine, owner: Handle, position: int, unpacking: bool = False, selected: bool = False) -> Value:
    """An item that iteration or unpacking takes from a tensor, or from something unknown."""
    tensor = owner.tensor
    if tensor.array_like:
        part = writes.protected(m, owner, "piece")
        part.piece, part.rank = (owner, position), _indexed_rank(owner.rank, [Const(0)])
        return part
    m.read(owner)
    if tensor.owner and not (tensor.from_network or unpacking):
        return unseen.member(m, owner, f"[{position}]")  # A second loop over it meets the same items.
    # Until an item is set, one position of the same whole gives the same item.
    known = tensor.derived = tensor.derived or {}
    key = "item", position, len(tensor.storage.writes)
    is_whole = selected and not owner.view
    if is_whole and isinstance(earlier := known.get(key), Handle):
        return m.handle(earlier.tensor, owner)
    item = m.fresh(tensor.node, tensor.grad, array_like=False, alias_of=None if unpacking else owner)
    if is_whole:
        known[key] = item
    item.parent, item.tensor.from_network, item.tensor.kin = owner, tensor.from_network, (tensor,)
    item.tensor.dtype = tensor.dtype
    if tensor.node and tensor.from_network and tensor.node.unseen and (unpacking or selected):
        autograd.save(m, tensor.node, item, "output", certain=False)
    if not tensor.node and not unpacking:
        item.tensor.label = f"{tensor.label}[{position}]"
    return item


def from_array(m: Engine, op: Op, source: Value, result: Value, site: ast.AST) -> None:
    if not TAKES_OVER.fullmatch(op.name) or not any(_may_be_array(m, one) for _, one in options_of(source)):
        return
    given = next(iter(getattr(site, "args", ())), None)
    if not (isinstance(given, ast.BinOp | ast.UnaryOp) or _makes_new(given)):
        m.gap("outside", site, result)


def to_array(m: Engine, tensor: Handle, site: ast.AST) -> None:
    source = m.frame.source
    user = source.parent(site)
    is_copied = isinstance(user, ast.Attribute) and _makes_new(source.parent(user))
    if not (is_copied or isinstance(user, ast.BinOp | ast.UnaryOp | ast.Compare | ast.FormattedValue)):
        m.gap("outside", site, tensor)


def _may_be_array(m: Engine, value: Value) -> bool:
    if isinstance(value, Handle):
        return not value.tensor.is_torch(m.condition)
    return isinstance(value, Plain) and value.kind != "number"


def _makes_new(node: ast.AST | None) -> bool:
    if not isinstance(node, ast.Call) or any(keyword.arg == "copy" for keyword in node.keywords):
        return False
    return bool(MAKES_NEW.fullmatch(getattr(node.func, "attr", "")))
