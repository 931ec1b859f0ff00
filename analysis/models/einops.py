"""einops. It reshapes, permutes, reduces and expands with the tensor's own methods, as its pattern says."""

from __future__ import annotations

import ast
import re
from itertools import pairwise
from typing import NamedTuple

from ..engine import api
from ..engine.api import Engine
from ..record.graph import Handle
from ..record.values import NONE, Args, External, Instance, Partial, Plain, Seq, Value, constant
from .registry import Library
from .torch import tensors, unseen, views
from .torch.ops import table
from .torch.ops.schema import Op

LAYERS = {"Rearrange": "einops.rearrange", "Reduce": "einops.reduce"}
REDUCTIONS = {
    "max": "amax", "min": "amin", "prod": "prod", "sum": "sum", "mean": "mean", "any": "any", "all": "all",
}  # fmt: skip
ELLIPSIS = "..."
GROUP = re.compile(r"\([^)]*\)|[^\s()]+")


class Pattern(NamedTuple):
    """The axes of both sides, without those of length 1."""

    given: list[str]
    # One group for each axis of the result.
    groups: list[list[str]]
    # None where an ellipsis leaves it open.
    rank: int | None

    @property
    def made(self) -> list[str]:
        return [axis for group in self.groups for axis in group]

    @property
    def merged(self) -> list[list[str]]:
        return [group for group in self.groups if len(group) > 1]

    @property
    def merges_neighbours(self) -> bool:
        """Only axes that follow one another in memory become one without a copy."""
        neighbours = set(pairwise(self.given))
        return all(pair in neighbours for group in self.merged for pair in pairwise(group))


def _parse(text: object) -> Pattern | None:
    if not isinstance(text, str) or text.count("->") != 1:
        return None
    left, right = (GROUP.findall(side) for side in text.split("->"))
    given = [axis for group in left for axis in _axes(group, "given")]
    groups = [_axes(group, "made") for group in right]
    return Pattern(given, groups, None if ELLIPSIS in right else len(right))


def _axes(group: str, side: str) -> list[str]:
    """A number is an axis of its own on each side. An ellipsis is two, since it may stand for several."""
    names = group.strip("()").replace(ELLIPSIS, f" {ELLIPSIS} {ELLIPSIS}' ").split()
    names = names[:1] if group == ELLIPSIS and side == "made" else names
    return [f"{side} {name}" if name.isdecimal() else name for name in names if name != "1"]


def _row(like: str, name: str) -> Op:
    """Messages name the op, and the user wrote einops' name."""
    return table.row(f"torch.{like}")._replace(name=name)


def _view(m: Engine, method: str, source: Handle, site: ast.AST) -> Handle:
    view = views.of(m, table.row(f"Tensor.{method}"), source, {}, site)
    assert isinstance(view, Handle)
    return view


def _perhaps_copied(m: Engine, name: str, source: Handle, site: ast.AST) -> Handle:
    copy = views.perhaps_copied(m, _row("reshape", name), source, site)
    copy.tensor.reordered = True
    return copy


def _is_contiguous(source: Handle) -> bool:
    tensor = source.tensor
    is_product = tensor.node is not None and tensor.node.op == "einsum"
    return not (source.view or source.strided or source.piece or tensor.reordered or is_product)


def _rearranged(m: Engine, name: str, source: Handle, pattern: Pattern | None, site: ast.AST) -> Handle:
    # A value that was never used as an array may be a list, which einops stacks.
    if not (pattern and source.tensor.array_like):
        return _perhaps_copied(m, name, source, site)
    if pattern.merged and not (pattern.merges_neighbours and _is_contiguous(source)):
        return _perhaps_copied(m, name, source, site)
    view = _view(m, "reshape" if pattern.merged else "view", source, site)
    kept = [axis for axis in pattern.made if axis in pattern.given]
    if kept != [axis for axis in pattern.given if axis in kept]:
        view = _view(m, "permute", view, site)
    return _view(m, "expand", view, site) if kept != pattern.made else view


def _reduced(m: Engine, source: Value, pattern: Pattern | None, how: object, site: ast.AST) -> Value | None:
    if not pattern or not isinstance(how, str) or how not in REDUCTIONS:
        return None
    gone = {axis for axis in pattern.given if axis.rstrip("'") not in pattern.made}
    if not isinstance(source, Handle) or any(not axis.startswith(ELLIPSIS) for axis in gone):
        return tensors.apply(m, _row(REDUCTIONS[how], "reduce"), {"input": source}, site)
    if not gone:
        return _rearranged(m, "reduce", source, pattern, site)
    # An ellipsis may stand for no axis, and then nothing is computed.
    return _perhaps_copied(m, "reduce", source, site) if how in ("sum", "mean") else None


def _transform(m: Engine, name: str, source: Value, args: Args, site: ast.AST) -> Value | None:
    """`rearrange`, `repeat` and `reduce`."""
    pattern = _parse(constant(args.get(1, "pattern")))
    if isinstance(source, Seq) and m.tensors_in(source):
        source = tensors.apply(m, _row("stack", name), {"tensors": source}, site)
    if not isinstance(source, Handle):
        return None
    if name == "reduce":
        result = _reduced(m, source, pattern, constant(args.get(2, "reduction")), site)
    else:
        result = _rearranged(m, name, source, pattern, site)
    if isinstance(result, Handle):
        result.rank = pattern.rank if pattern and pattern.rank is not None else object()
    return result


def _einsum(m: Engine, args: Args, site: ast.AST) -> Value | None:
    operands = args.positional[:-1]
    if args.vague or not any(map(m.tensors_in, operands)):
        return None
    if len(operands) == 1:
        return _perhaps_copied(m, "einsum", only, site) if isinstance(only := operands[0], Handle) else None
    if len(operands) == 2:
        # Each is saved only for the gradient of the other.
        return tensors.apply(m, _row("tensordot", "einsum"), {"a": operands[0], "b": operands[1]}, site)
    return tensors.apply(m, _row("einsum", "einsum"), {"operands": m.sequence(operands, "tuple")}, site)


def _pack(m: Engine, given: Value, site: ast.AST) -> Value | None:
    if not m.tensors_in(given):
        return None
    items = api.exact(m, given) if isinstance(given, Seq) else None
    shapes = m.sequence([Plain() for _ in items]) if items else Plain()
    return m.sequence([tensors.apply(m, _row("stack", "pack"), {"tensors": given}, site), shapes], "tuple")


def _unpack(m: Engine, source: Value, shapes: Value | None, site: ast.AST) -> Value | None:
    """These are slices, which may be written, unlike the pieces of a split."""
    if not isinstance(source, Handle):
        return None
    known = api.exact(m, shapes) if isinstance(shapes, Seq) else None
    parts: list[Value] = [_view(m, "view", source, site) for _ in known or range(2)]
    return m.sequence(parts, vague=not known)


def _layer(m: Engine, name: str, args: Args) -> Instance | None:
    if args.get(0, "pattern") is None:
        return None
    layer = api.new_object(m, name, is_module=True)
    settings = {"pattern": args.get(0, "pattern") or NONE, "reduction": args.get(1, "reduction") or NONE}
    layer.slots["forward"] = [(0, Partial(External(LAYERS[name]), Args([], settings)))]
    return layer


def _call(m: Engine, qualified: str, args: Args, site: ast.AST) -> Value | None:
    module, _, name = qualified.rpartition(".")
    if module == "einops.layers.torch" and name in LAYERS:
        return _layer(m, name, args)
    if not _exports(module, name):
        return None
    if name == "einsum":
        return _einsum(m, args, site)
    if name == "pack":
        return _pack(m, args.get(0, "tensors") or NONE, site)
    for key, length in args.keywords.items():
        if key != "tensor":
            m.read(length)

    def on(source: Value) -> Value:
        if name == "unpack":
            result = _unpack(m, source, args.get(1, "packed_shapes"), site)
        else:
            result = _transform(m, name, source, args, site)
        return unseen.call_by_name(m, qualified, args, site) if result is None else result

    return m.fork(args.get(0, "tensor") or NONE, on)


def _exports(module: str, name: str) -> bool:
    functions = ("rearrange", "repeat", "reduce", "einsum", "pack", "unpack")
    return module in ("einops", "einops.einops", "einops.packing") and name in functions


LIBRARY = Library(_call, exports=_exports)
