"""Forward hooks that the project puts on a layer by name, in code that this run did not get to."""

from __future__ import annotations

import ast

from ..project import hooked_in
from ..record.graph import Handle
from ..record.study import Study
from .obligations import Objection


def unseen_hook(study: Study, cut: Handle) -> Objection | None:
    """For a write below the cut. Such a hook may have kept a layer's output from above the cut."""
    layers = study.once(_unfollowed)
    for handle in cut.lineage() if layers else ():
        if handle.tensor.storage.memory is not cut.tensor.storage.memory:
            break
        match handle.site:
            case ast.Call(func=ast.Attribute(attr=layer)) if layer in layers:
                return Objection(f"a forward hook on `{layer}` was not followed, and could read the write")
    return None


def _unfollowed(study: Study) -> set[str]:
    # A framework's model adds hooks that no statement spells out.
    runs = (hook.run for hook in study.record.hooks if hasattr(hook.run.node, "lineno"))
    statements = (run.frame.source.code(run.node) for run in runs)
    return study.record.project.hooked_layers() - hooked_in(statements)
