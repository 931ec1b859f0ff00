"""Torch refuses a write to one of several views that one op returns, but not to a single view."""

from __future__ import annotations

import ast

from ...analysis.edits import Reword
from ...analysis.findings import Repair
from ...analysis.project.source import is_pure, root_of
from ..report.syntax import File
from .measured import awaiting_proof
from .value_sites import binding, iterable_of


def single_views(file: File, written: ast.expr) -> Repair | None:
    """The write then reaches the whole tensor, which no rebinding and no clone does."""
    target = binding(file, root_of(written))
    if target is None:
        return None
    pieces, code = iterable_of(file, target), None
    outer = file.parent(target)
    if pieces and is_pure(pieces):
        index, whole = file.fresh_name("index", written), file.code(pieces)
        code = f"({whole}[{index}] for {index} in range(len({whole})))"
    elif isinstance(outer, ast.Tuple) and isinstance(statement := file.parent(outer), ast.Assign):
        pieces, code = statement.value, _unpacked(file, statement.value, len(outer.elts))
    if not (pieces and code):
        return None
    summary = f"take the pieces with `{code}`, which gives views that may be written."
    return awaiting_proof(summary, [Reword(file.path, file.span(pieces), (code,))], "repeat settings")


def _unpacked(file: File, pieces: ast.expr, count: int) -> str | None:
    if is_pure(pieces):
        return ", ".join(f"{file.code(pieces)}[{index}]" for index in range(count))
    if not (isinstance(pieces, ast.Call) and isinstance(pieces.func, ast.Attribute)):
        return None
    owner, given = file.code(pieces.func.value), [*pieces.args, *(one.value for one in pieces.keywords)]
    whole, *others = map(file.code, given) if owner == "torch" else [owner, *map(file.code, given)]
    if pieces.func.attr == "unbind":
        return ", ".join(f"{whole}.select({''.join(others) or 0}, {index})" for index in range(count))
    # The two part a length that does not divide differently. That of a batch may be another in the next run.
    if pieces.func.attr == "chunk" and (count == 2 or others[1:] not in ([], ["0"])):
        return f"{whole}.tensor_split({', '.join(others)})"
    return None
