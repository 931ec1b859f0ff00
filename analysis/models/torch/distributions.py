"""torch.distributions, with its transforms."""

from __future__ import annotations

import ast

from ...engine import api
from ...engine.api import Engine
from ...record.values import FALSE, NONE, Args, Instance, Method, Seq, Value, constant
from . import inference, tensor_members, tensors
from .autograd import Bound
from .ops import table

# The graph node of the constructor, which every member's result depends on.
BUILT = "<built>"
METHODS = {
    "sample", "rsample", "log_prob", "entropy", "cdf", "icdf", "sample_n", "expand",
    "inv", "log_abs_det_jacobian",
}  # fmt: skip
# The classes that are made of others, and so have no rows, with their constructors' parameters.
WRAPPERS = {
    "Independent": ("base_distribution",),
    "TransformedDistribution": ("base_distribution", "transforms"),
    "MixtureSameFamily": ("mixture_distribution", "component_distribution"),
    "ComposeTransform": ("parts",),
    "IndependentTransform": ("base_transform",),
}
# A subclass of a transform overrides these.
OVERRIDES = {"__call__": "_call", "inv": "_inverse"}


def initialise(m: Engine, instance: Instance, args: Args, site: ast.AST) -> None:
    instance.is_distribution = True
    row = table.distribution(instance.native)
    params = row.init.params if row else WRAPPERS.get(instance.native, ())
    given = {params[n] if params[n:] else str(n): value for n, value in enumerate(args.positional)}
    given |= args.keywords
    for name, value in given.items():
        inference.mark_torch(m, value)
        m.put(instance, ("<given>", name), value)
    if row and row.init.saves:
        m.put(instance, ("<given>", BUILT), tensors.apply(m, row.init, dict(given), site))


def _given(m: Engine, instance: Instance) -> Bound:
    return {key[1]: m.merge(options) for key, options in instance.slots.items() if isinstance(key, tuple)}


def attribute(m: Engine, instance: Instance, name: str, site: ast.AST) -> Value:
    return Method(instance, name) if name in METHODS else call_method(m, instance, name, Args(), site)


def call_method(m: Engine, instance: Instance, name: str, args: Args, site: ast.AST) -> Value:
    given = _given(m, instance)
    if name in OVERRIDES and (own := api.own_method(m, instance, OVERRIDES[name])):
        return api.call(m, own, args, site)
    if name in OVERRIDES and constant(given.get("cache_size", FALSE), 1):
        # It remembers its last pair of tensors, and the inverse of the one is the other.
        result = None if name == "inv" else _by_row(m, instance, name, args, site)
        result = result or _without_row(m, instance, name, args, site)
        m.gap("cache", site, result, *args.all())
        return result
    if name == "expand":
        return instance
    if name == "base_dist" and "base_distribution" in given:
        return given["base_distribution"]
    return (
        _by_row(m, instance, name, args, site)
        or _by_parts(m, instance, name, args, site)
        or _without_row(m, instance, name, args, site)
    )


def _by_row(m: Engine, instance: Instance, name: str, args: Args, site: ast.AST) -> Value | None:
    row, given = table.distribution(instance.native), _given(m, instance)
    if not (row and (op := row.members.get(name))):
        return None
    if op.shares and op.shares not in given:
        op = op._replace(result="fresh", shares=None)
    return tensors.apply(m, op, {**tensors.bind(op, args), **given}, site)


def _without_row(m: Engine, instance: Instance, name: str, args: Args, site: ast.AST) -> Value:
    if "sample" in name:
        m.effect("draw")
        if name != "rsample":
            return m.fresh(None, False)
    return tensor_members.without_row(m, name, args.after(*_given(m, instance).values()), site)


def _by_parts(m: Engine, wrapper: Instance, name: str, args: Args, site: ast.AST) -> Value | None:
    given, kind = _given(m, wrapper), wrapper.native
    parts = [_parts(m, given.get(param, NONE)) for param in WRAPPERS.get(kind, ())]
    if not parts or not parts[0] or None in parts:
        return None
    first, last = parts[0], parts[-1] or []

    def send(part: Instance, member: str, *values: Value) -> Value:
        return call_method(m, part, member, Args(list(values)), site)

    def total(*terms: Value) -> Value:
        return tensors.apply(m, table.row("torch.sum"), {"input": m.sequence(list(terms), "tuple")}, site)

    def through(transforms: list[Instance], member: str, value: Value) -> Value:
        for transform in transforms:
            value = send(transform, member, value)
        return value

    if kind.startswith("Independent"):
        result = call_method(m, first[0], name, args, site)
        return total(result) if name in ("log_prob", "entropy", "log_abs_det_jacobian") else result
    if kind == "ComposeTransform" and name in OVERRIDES:
        return through(first[::-1] if name == "inv" else first, name, args.first())
    if kind == "MixtureSameFamily" and name == "log_prob":
        return total(send(first[0], "logits"), send(last[0], name, args.first()))
    if kind == "TransformedDistribution" and name == "rsample":
        return through(last, "__call__", call_method(m, first[0], name, args, site))
    if kind == "TransformedDistribution" and name == "log_prob":
        y, terms = args.first(), []
        for transform in reversed(last):
            x = send(transform, "inv", y)
            terms.append(send(transform, "log_abs_det_jacobian", x, y))
            y = x
        return total(*terms, send(first[0], name, y))
    return None


def _parts(m: Engine, value: Value) -> list[Instance] | None:
    """None unless each is one of torch's, and the same in every branch."""
    items = api.exact(m, value) if isinstance(value, Seq) else [value]
    known = [item for item in items or () if isinstance(item, Instance) and item.is_distribution]
    return known if items is not None and len(known) == len(items) else None
