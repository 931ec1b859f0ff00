"""Looks up what an op saves, views and writes. None means unknown, not harmless.

Where the overloads of one name differ, a suffix selects the row: "max.dim", "max.other", "where.condition".
"""

from __future__ import annotations

from functools import cache

from . import (
    casts,
    distributions,
    elementwise,
    factories,
    functional,
    layers,
    linear_algebra,
    reductions,
    shapes,
)
from .notation import in_place, lines, parse_condition, parse_layer, parse_op
from .schema import Condition, Distribution, Layer, Op, Saved
from .special_cases import SPECIAL_CASES

TOPICS = (elementwise, reductions, shapes, linear_algebra, factories, functional, distributions)


def function(qualified: str) -> Op | None:
    """A function by its full name: "torch.relu", "torch.nn.functional.relu"."""
    prefix, _, name = qualified.rpartition(".")
    if prefix == "torch.Tensor" and (unbound := method(name)):
        return unbound
    return _op(qualified) if qualified.startswith("torch.") else None


def method(name: str) -> Op | None:
    """A method or view property of Tensor. The receiver is the first parameter."""
    return _op(f"Tensor.{name}")


def operator(name: str) -> Op | None:
    """An operator by its ast class name, "Mult", or its augmented form, "Mult="."""
    return _op(f"operator.{name}")


@cache
def inplace_form(qualified: str) -> Op | None:
    """What a function that has an `inplace` parameter does under inplace=True."""
    op = function(qualified)
    return _flag_on(op, op.name) if op and "inplace" in op.params else None


@cache
def layer(name: str) -> Layer | None:
    """A class in torch.nn, by its bare name."""
    columns = layer_index().get(name)
    if columns is None:
        return None
    found = parse_layer(name, columns)
    return found._replace(inplace=_flag_on(found.forward, None)) if "inplace" in found.init else found


@cache
def distribution(name: str) -> Distribution | None:
    """A class in torch.distributions, by its bare name."""
    rows = distribution_index().get(name)
    if rows is None:
        return None
    members = {member: parse_op(member, columns) for member, columns in rows.items() if member != "init"}
    return Distribution(parse_op(name, rows["init"]), members)


@cache
def special_cases(name: str) -> list[tuple[list[Condition], list[str]]]:
    """The conditions under which an op or a layer departs from its row, each with the changes."""
    rows = (columns.split("|") for names, columns in _special_rows() if name in names)
    return [([*map(parse_condition, tests.split())], changes.split()) for tests, changes in rows]


@cache
def _special_rows() -> list[tuple[list[str], str]]:
    return [(names, columns) for _, names, columns in lines(SPECIAL_CASES)]


def cast(name: str, device: str) -> str | None:
    """What autocast converts the operands of an op or a layer to, by its bare name."""
    return cast_index().get((name, device))


@cache
def cast_index() -> dict[tuple[str, str], str]:
    rows = lines(casts.CASTS)
    return {(name, device): to.strip() for devices, names, to in rows for name in names for device in devices}


@cache
def op_index() -> dict[str, tuple[str, str, str | None]]:
    """By full name: the bare name, the unparsed columns, and the twin if the row is derived from one."""
    index: dict[str, tuple[str, str, str | None]] = {}
    for topic in TOPICS:
        for prefixes, names, columns in lines(topic.OPS):
            for marked in names:
                name = marked.rstrip("+")
                for prefix in prefixes:
                    index[f"{prefix}.{name}"] = (name, columns, None)
                if name != marked:
                    bare, dot, overload = name.partition(".")
                    written = bare + ("=" if prefixes == ["operator"] else "_") + dot + overload
                    for prefix in prefixes if marked.endswith("++") else prefixes[-1:]:
                        index[f"{prefix}.{written}"] = (written, columns, name)
    return index


@cache
def layer_index() -> dict[str, str]:
    return {name: columns for _, names, columns in lines(layers.LAYERS) for name in names}


@cache
def distribution_index() -> dict[str, dict[str, str]]:
    index: dict[str, dict[str, str]] = {}
    for classes, members, columns in lines(distributions.CLASSES + distributions.TRANSFORMS):
        for name in classes:
            index.setdefault(name, {}).update(dict.fromkeys(members, columns))
    return index


def _op(key: str) -> Op | None:
    return row(key) if key in op_index() else None


@cache
def row(key: str) -> Op:
    """One that is known to be there, by its full name: "torch.sum", "Tensor.view", "operator.Add"."""
    name, columns, twin = op_index()[key]
    op = parse_op(name.partition(".")[0], columns)
    return in_place(op, op.name, twin) if twin else op


def _flag_on(op: Op, twin: str | None) -> Op:
    written = in_place(op, op.name, op.name)._replace(twin=twin)
    if op.name.lower().replace("_", "") in functional.SAVE_RESULT_IN_PLACE:
        return written._replace(saves=(Saved("result"),))
    return written
