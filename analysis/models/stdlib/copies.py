"""copy.copy and copy.deepcopy."""

from __future__ import annotations

from ...engine import api
from ...engine.api import Engine
from ...record.graph import Handle
from ...record.values import Args, Dict, Instance, Seq, Value, options_of
from ..torch import autograd

# In statements, for each value.
COST_OF_A_COPY = 0.1


def shallow_copy(m: Engine, value: Value) -> Value:
    if isinstance(value, Seq):
        return api.copy_of(m, value, value.kind)
    if isinstance(value, Instance):
        m.gap("library", None, value)  # The copy goes on holding what the original lets go of.
    return api.new_dict(m, Args([value])) if isinstance(value, Dict) else value


def duplicate(m: Engine, value: Value, made: dict[object, Value]) -> Value:
    key = value.tensor if isinstance(value, Handle) else value
    if key in made:
        return made[key]
    m.spend(COST_OF_A_COPY)
    if isinstance(value, Handle):
        m.read(value)
        copy = made[key] = m.fresh(None, False, value.tensor.array_like)
        copy.tensor.dtype = value.tensor.dtype
        if value.tensor.is_leaf:
            autograd.make_leaf(m, copy, value.tensor.is_parameter).tensor.grad = value.tensor.grad
        return copy
    if isinstance(value, Seq):
        sequence = made[key] = Seq(m.tick(), value.kind, [], value.vague)
        sequence.fields, sequence.record = value.fields, value.record
        sequence.entries = [(guard, duplicate(m, item, made)) for guard, item in m.live(value.entries)]
        return sequence
    if not isinstance(value, Instance | Dict):
        return (
            m.fork(value, lambda option: duplicate(m, option, made)) if len(options_of(value)) > 1 else value
        )
    twin: Instance | Dict
    if isinstance(value, Dict):
        twin = made[key] = Dict(m.tick())
        twin.keys, twin.vague = dict(value.keys), value.vague
    else:
        twin = made[key] = Instance(m.tick(), value.cls, m.run, value.native)
        twin.is_module, twin.is_distribution = value.is_module, value.is_distribution
        content = duplicate(m, value.content, made) if value.content else None
        twin.content = content if isinstance(content, Seq | Dict) else None
    for name, options in value.slots.items():
        twin.slots[name] = [(guard, duplicate(m, item, made)) for guard, item in m.live(options)]
    return twin
