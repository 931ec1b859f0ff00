"""What code that the run did not follow could do: call a function, hook a layer, or train weights."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .. import messages
from ..project.forward_hooks import ANY_LAYER, layer_of
from ..project.source import last_name
from ..record.gaps import Gap
from ..record.graph import Backward, Edge, Handle, Node, Tensor, items_of, tensors_in
from ..record.record import Record
from ..record.study import Study
from ..record.values import Dict, Frame, Holder, Instance, Seq, Value
from ..record.weights import optimized_leaves
from .obligations import Objection
from .skipped_code import skipped_reads


def unfollowed_callers(record: Record, frame: Frame) -> Objection | None:
    """For a tensor that the function was handed: each call that the project spells out must be seen."""
    function = frame.function
    if not function or function.name in ("forward", "__call__"):
        return None
    name = function.name
    pattern = re.compile(rf"(?<!def )\b{re.escape(name)}\(")
    spelled = sum(len(pattern.findall(text)) for text in record.project.texts.values() if name in text)
    callees = (site.func for site in record.call_sites if isinstance(site, ast.Call))
    if spelled > sum(last_name(f) == name for f in callees):
        return Objection(
            f"not every call of `{name}` could be checked, and one may rely on the in-place change"
        )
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
    # An import runs only the statements that bind a wanted name.
    for source, read in skipped_reads(study, function.scope, function.name) if not function.owner else ():
        call = source.parent(read)
        if isinstance(call, ast.Call) and read is not call.func and source.scope_of(read) is source.tree:
            line = messages.line_of_file(source.path, read.lineno)
            return Objection(f"`{function.name}` is handed on at {line}, and may be called with other values")
    return None


def unseen_hook(study: Study, cut: Handle) -> Objection | None:
    """For a write below the cut. A forward hook may have kept what a layer took or gave above it."""
    hooked = study.once(_unfollowed)
    # A script shows which hooks its own networks get.
    is_any = study.record.is_open and any(layer.startswith(ANY_LAYER) for layer in hooked)
    for layer in _layers_passed(study, cut) if hooked else ():
        if is_any or layer in hooked:
            return Objection(f"a forward hook on `{layer}` may rely on the in-place change")
    return None


def _layers_passed(study: Study, cut: Handle) -> Iterator[str]:
    memory = cut.tensor.storage.memory
    for handle in study.record.handles:
        if handle.time <= cut.time and handle.site and handle.tensor.storage.memory is memory:
            frame = handle.run.frame
            user = frame.source.parent(handle.site) if handle is not cut else None
            for call in (handle.site, user if handle.site in getattr(user, "args", ()) else None):
                if isinstance(call, ast.Call) and _may_be_layer(handle, call.func):
                    yield getattr(call.func, "attr", None) or frame.source.code(call.func)


def _may_be_layer(handle: Handle, callee: ast.expr) -> bool:
    """It is held by an object or a variable, and is neither a method of the tensor nor imported."""
    root = callee
    while isinstance(root, ast.Attribute | ast.Subscript):
        root = root.value
    held = [value for _, value in handle.run.frame.slots.get(getattr(root, "id", ""), ())]
    if isinstance(callee, ast.Attribute) and callee.value is root:
        held = [part for owner in held for part in _members(owner, callee.attr)]
    return any(isinstance(value, Instance | Handle | Seq | Dict) for value in held)


def _members(owner: Value, name: str) -> list[Value]:
    unknown = owner.hidden if isinstance(owner, Instance) else owner
    holders = owner, unknown.tensor.members if isinstance(unknown, Handle) else None
    return [value for one in holders if isinstance(one, Holder) for _, value in one.slots.get(name, ())]


def _unfollowed(study: Study) -> set[str]:
    followed = {layer_of(node) for hook in study.record.hooks for node in ast.walk(hook.run.node)}
    return study.record.project.hooked_layers() - followed


class UnseenUpdate(NamedTuple):
    root: Edge
    gap: Gap
    leaves: set[Tensor]


def unseen_updates(study: Study) -> list[UnseenUpdate]:
    """A call may step the optimizers that it is given, and may feed those that no backward in sight feeds."""
    held = {optimizer: set(optimized_leaves(optimizer)) for optimizer in study.record.optimizers}
    fed = {leaf for backward in study.passes.real for leaf in _stepped_on(study, backward)}
    unfed = {leaf for leaves in held.values() if fed.isdisjoint(leaves) for leaf in leaves}
    updates = []
    for gap in study.gaps_of("call"):
        given = [held[value] for value in _objects(gap.values) if value in held]
        leaves = set().union(*given, () if study.trust.only_computes(gap) else unfed)
        for _, handle in (found for value in gap.values for found in tensors_in(value)) if leaves else ():
            node = handle.tensor.node
            if node and node.edges and not _is_freed(study, node, gap):
                updates.append(UnseenUpdate(Edge(0, handle, node), gap, leaves))
    return updates


def _stepped_on(study: Study, backward: Backward) -> Iterator[Tensor]:
    return (leaf for leaves in study.passes.consumers(backward).values() for leaf in leaves)


def _objects(values: Sequence[Value]) -> Iterator[Instance]:
    """Also those in a list or a dictionary, or in the attributes of an object."""
    pending, seen = list(values), set(values)
    for value in pending:
        inner = [item for _, item in items_of(value)]
        if isinstance(value, Instance):
            yield value
            inner += [item for options in value.slots.values() for _, item in options]
        pending += [item for item in dict.fromkeys(inner) if item not in seen]
        seen.update(inner)


def _is_freed(study: Study, node: Node, gap: Gap) -> bool:
    runners = study.passes.runners.get(node, ())
    return any(backward.retains is False and backward.time < gap.time for backward in runners)
