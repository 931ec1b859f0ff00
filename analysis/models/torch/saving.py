"""How a tensor is saved where the op table alone does not say: under hooks, and in earlier releases."""

from __future__ import annotations

import ast
import os

from ...engine import calls
from ...engine.machine import Machine
from ...record.graph import tensors_in
from ...record.values import FALSE, Args, Context, Function, constant

COPIES = Context(lambda outer: outer._replace(copies_saves=True))
# Any hook switches the version check off, so one that keeps the tensor itself lets a write through.
KEEPS = Context(lambda outer: outer._replace(copies_saves=False, checks_saves=False))


def on_cpu(m: Machine, args: Args) -> Context:
    """`save_on_cpu` copies only what is on another device, or is to be pinned."""
    may_pin = constant(args.get(0, "pin_memory") or FALSE, True)
    return COPIES if may_pin or "uses-devices" in m.record.traits else KEEPS


def hooks(m: Machine, args: Args, site: ast.AST) -> Context:
    """`saved_tensors_hooks` is taken to copy, unless its first hook is seen to give back what it is given."""
    pack = args.get(0, "pack_hook")
    if not isinstance(pack, Function):
        return COPIES
    saved = m.fresh(None, False)
    packed = tensors_in(calls.call(m, pack, Args([saved]), site))
    keeps = any(not guard and handle.tensor.storage is saved.tensor.storage for guard, handle in packed)
    return KEEPS if keeps and "uses-devices" not in m.record.traits else COPIES


def pinned_before(m: Machine, release: tuple[int, int]) -> str:
    """Names the releases, if the project asks for one of torch 2 that is earlier than this."""
    key = "pinned before", release, m.frame.source.path
    if key not in m.memo:
        from ...project.pins import torch_before
        from .ops.releases import FIRST

        project, path = m.record.project, m.frame.source.path
        pin = torch_before(project, release, path)
        is_pinned = pin and not torch_before(project, FIRST, path)
        m.memo[key] = (
            f"torch before {release[0]}.{release[1]}, which {os.path.basename(pin)} asks for"
            if pin and is_pinned
            else ""
        )
    return str(m.memo[key])
