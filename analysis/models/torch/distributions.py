"""torch.distributions."""

from __future__ import annotations

import ast

from ...engine.machine import Machine
from ...record.values import Args, Instance, Method, Value
from . import tensor_members, tensorhood, tensors
from .ops import table

# The graph node of the constructor, which every member's result depends on.
BUILT = "<built>"
# A wrapper, or a class that the table lacks.
OTHER = "Distribution"
METHODS = {"sample", "rsample", "log_prob", "entropy", "cdf", "icdf", "sample_n", "expand"}


def initialise(m: Machine, instance: Instance, args: Args, site: ast.AST) -> None:
    instance.is_distribution = True
    row = table.distribution(instance.native)
    given = tensors.bind(row.init, args) if row else {str(n): value for n, value in enumerate(args.all())}
    for name, value in given.items():
        tensorhood.show(m, value)
        m.put(instance, ("<given>", name), value)
    if row and row.init.saves:
        m.put(instance, ("<given>", BUILT), tensors.apply(m, row.init, dict(given), site))


def _given(m: Machine, instance: Instance) -> tensors.Bound:
    return {key[1]: m.merge(options) for key, options in instance.slots.items() if isinstance(key, tuple)}


def attribute(m: Machine, instance: Instance, name: str, site: ast.AST) -> Value:
    return Method(instance, name) if name in METHODS else call_method(m, instance, name, Args(), site)


def call_method(m: Machine, instance: Instance, name: str, args: Args, site: ast.AST) -> Value:
    given = _given(m, instance)
    row = table.distribution(instance.native)
    op = row.members.get(name) if row else None
    if op is not None:
        if op.shares and op.shares not in given:
            op = op._replace(result="fresh", shares=None)
        return tensors.apply(m, op, {**tensors.bind(op, args), **given}, site)
    inner = next(iter(given.values()), None)
    if isinstance(inner, Instance) and inner.is_distribution and name != "base_dist":
        result = call_method(m, inner, name, args, site)
        summed = table.function("torch.sum")
        assert summed
        return result if "sample" in name else tensors.apply(m, summed, {"input": result}, site)
    if name in ("base_dist", "expand"):
        return inner if name == "base_dist" and inner else instance
    if "sample" in name:
        m.effect("draw")
        if name != "rsample":
            return m.fresh(None, False)
    return tensor_members.without_row(m, name, args.after(*given.values()), site)
