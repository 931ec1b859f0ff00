"""Forward hooks that the project spells out, in code that this run did not get to."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..project.forward_hooks import ANY_LAYER, layer_of
from ..record.graph import Handle
from ..record.study import Study
from ..record.values import Dict, Holder, Instance, Seq, Value
from .obligations import Objection


def unseen_hook(study: Study, cut: Handle) -> Objection | None:
    """For a write below the cut. Such a hook may have kept what a layer took or gave above the cut."""
    hooked = study.once(_unfollowed)
    # A script shows which hooks its own networks get.
    is_any = study.record.is_open and any(layer.startswith(ANY_LAYER) for layer in hooked)
    for layer in _layers_passed(study, cut) if hooked else ():
        if is_any or layer in hooked:
            return Objection(f"a forward hook on `{layer}` was not followed, and could read the write")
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
