"""From torch 1.5 to 1.7, ops began to keep their input's strides, which `view` may refuse."""

from __future__ import annotations

import ast
import re
from functools import partial

from ....project.source import Source
from ....record.facts import Operation
from ....record.graph import tensors_in
from ....record.study import Study
from ... import syntax
from ..operations import operations_at
from ..parts import Answer, Fine, LegacyRule, finding_at, propose, reword

NAME = "strided-view"
REORDERS = re.compile(r"permute\(|transpose\(|\.t\(\)")


def _sites(source: Source) -> list[ast.expr]:
    calls = syntax.calls_of(source, "view", "view_as")
    return [call for call in calls if isinstance(call.func, ast.Attribute) and call.args]


def _joins_axes(op: Operation) -> bool:
    """A view that only splits axes, or adds some, suits any strides."""
    for before in op.operand(0):
        if before.kind == "tensor" and before.layout == "kept":
            ranks = [after.rank for after in op.result]
            if before.rank is None or any(rank is None or rank < before.rank for rank in ranks):
                return True
    return False


def _is_written(study: Study, ops: list[Operation]) -> bool:
    views = {handle for op in ops for _, handle in tensors_in(op.value)}
    return any(not views.isdisjoint(write.handle.lineage()) for write in study.record.writes)


def _look(study: Study, source: Source, site: ast.expr) -> Answer:
    assert isinstance(site, ast.Call) and isinstance(site.func, ast.Attribute)
    # Wherever `view` works, `reshape` gives the same view, so no other caller can be harmed.
    if not (ops := list(filter(_joins_axes, operations_at(study, site)))):
        return Fine()
    name = site.func.attr.replace("view", "reshape")
    edit = reword(source, site.func, *syntax.as_primary(source, site.func.value), f".{name}")
    doubt = "the result is written to, and a copy would not pass that on" if _is_written(study, ops) else ""
    story = (
        f"`{source.code(site.func.value)}` now keeps the strides of an input whose axes were reordered, "
        "so `view` cannot join them."
    )
    return finding_at(NAME, source, site, story, [propose(f"use `{name}`.", edit, doubt=doubt)])


RULE = LegacyRule(
    NAME,
    clues=(".view",),
    changed_in=(1, 7),
    sites=_sites,
    seeks=partial(syntax.is_near, REORDERS),
    look=_look,
)
