"""Reads the notation that the op table is written in. docs/ops.md describes it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any, get_args

from .schema import Condition, Layer, Op, Result, ResultDtype, Saved

_TRAITS: dict[str, tuple[str, object]] = {
    **{word: ("result", word) for word in get_args(Result)},
    **{word: ("dtype", word) for word in get_args(ResultDtype) if word != "same"},
    "draws": ("draws", True),
    "several": ("several", True),
    "same-rank": ("rank", "same"),
    "broadcast": ("rank", "broadcast"),
}


def lines(text: str) -> Iterator[tuple[list[str], list[str], str]]:
    """Each row's section heading, names and other columns, the last still unparsed."""
    heading: list[str] = []
    for line in text.replace("\n    ", " ").split("\n"):
        if line.startswith("["):
            heading = line[1:-1].split()
        elif line and not line.startswith("#"):
            names, _, columns = line.partition("|")
            yield heading, names.split(), columns


def parse_op(name: str, columns: str) -> Op:
    """Reads `params | saves | traits`."""
    params, saves, traits = (column.split() for column in _split(columns, 3))
    facts: dict[str, Any] = {"constants": tuple(p.lstrip("~*") for p in params if p[0] == "~")}
    for word in traits:
        key, _, value = word.partition("=")
        if word in _TRAITS:
            field, fact = _TRAITS[word]
            facts[field] = fact
        elif word.startswith("->"):
            facts["outputs"], _, fields = word[2:].partition(":")
            facts["fields"] = _items(fields)
        elif key == "constants":
            facts[key] += _items(value)
        elif key == "mutates":
            facts.update(mutates=value, result="view", rank="same")
        elif key in ("twin", "shares"):
            facts[key] = value
        elif word == "new-rank":
            facts["rank"] = "unknown"
        else:
            raise ValueError(f"op table, row {name}: unknown trait {word!r}")
    return Op(name, tuple(p.lstrip("~") for p in params), tuple(map(_saved, saves)), **facts)


def parse_layer(name: str, columns: str) -> Layer:
    """Reads `constructor's params | weights | forward's params | saves | traits`."""
    init, state, forward = columns.split("|", 2)
    weights = tuple(word for word in state.split() if word[0] != "~")
    buffers = tuple(word[1:] for word in state.split() if word[0] == "~")
    op = parse_op(name, forward)
    op = op._replace(constants=(*op.constants, *buffers))
    return Layer(tuple(init.split()), weights, op, buffers=buffers)


def parse_condition(word: str) -> Condition:
    param, relation, values = re.split("(!=|==|=)", word)
    is_text = re.compile("[a-z]").match
    return Condition(param, relation, tuple(v if is_text(v) else ast.literal_eval(v) for v in _items(values)))


def in_place(op: Op, name: str, twin: str) -> Op:
    """The form of `op` that writes its first operand. Where backward needs the old value, torch copies it."""
    target = op.params[0]
    return op._replace(
        name=name,
        saves=tuple(saved for saved in op.saves if saved.what != target),
        result="view",
        mutates=target,
        twin=twin,
        dtype="same",
        rank="same" if op.rank == "broadcast" else op.rank,
    )


def _split(columns: str, count: int) -> list[str]:
    found = columns.split("|")
    return found + [""] * (count - len(found))


def _items(text: str) -> tuple[str, ...]:
    return tuple(text.split(",")) if text else ()


def _saved(word: str) -> Saved:
    what, _, when = word.partition("?")
    return Saved(what, _items(when))
