"""The running statistics of norm layers.

Networks hold many and programs seldom touch one, so each is made only once the program asks for it. The
forward passes that came before then get their saves.
"""

from __future__ import annotations

from ...engine.machine import Machine
from ...record.graph import Handle, Save
from ...record.values import NONE, Instance, Value, constant
from .ops import table

NAMES = ("running_mean", "running_var")


def are_tracked(norm: Instance) -> bool:
    options = norm.slots.get("track_running_stats")
    return bool(constant(options[-1][1], True)) if options else not norm.native.startswith("InstanceNorm")


def note_forward(m: Machine, norm: Instance, result: Value) -> None:
    if isinstance(result, Handle) and (node := result.tensor.node) and not m.modes.copies_saves:
        m.memo.setdefault(("forwards", norm), []).append((node, m.time, m.condition, m.modes.checks_saves))


def make(m: Machine, module: Instance) -> None:
    """Gives the module its statistics, if it is a layer that has any."""
    row = table.layer(module.native)
    if not (row and row.statistics):
        return
    for name in (name for name in NAMES if name not in module.slots):
        module.slots[name] = [(0, NONE)]
        if are_tracked(module):
            statistic = m.fresh(None, False)
            storage = statistic.tensor.storage
            statistic.tensor.torch_on, storage.born, storage.memory.born = (0,), module.born, module.born
            module.slots[name], module.slots["<buffer>", name] = [(0, statistic)], []
            m.structure += 1
            is_saved = any(saved.what == name for saved in row.forward.saves)
            for node, time, path, checked in m.memo.get(("forwards", module), ()) if is_saved else ():
                storage.is_saved = True
                node.saves.append(Save(statistic, "input", time, path, True, checked))
