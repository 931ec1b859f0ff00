"""From torch 1.5 to 1.7, ops began to keep their input's strides, which `view` may refuse."""

from __future__ import annotations

import ast
import re

from ....edits import Reword
from ....project.source import Source
from ....record.facts import Sight
from ....record.graph import tensors_in
from ....record.study import Study
from ....safety.obligations import Proposal
from .. import values
from ..parts import Answer, Fine, LegacyRule, Shown, finding_at

NAME = "strided-view"
REORDERS = re.compile(r"permute\(|transpose\(|\.t\(\)")


def _sites(source: Source) -> list[ast.expr]:
    calls = values.calls_of(source, "view", "view_as")
    return [call for call in calls if isinstance(call.func, ast.Attribute) and call.args]


def _joins_axes(sight: Sight) -> bool:
    """A view that only splits axes, or adds some, suits any strides."""
    for before in sight.operand(0):
        if before.kind == "tensor" and before.layout == "kept":
            ranks = [after.rank for after in sight.result]
            if before.rank is None or any(rank is None or rank < before.rank for rank in ranks):
                return True
    return False


def _is_written(study: Study, sights: list[Sight]) -> bool:
    views = {handle for sight in sights for _, handle in tensors_in(sight.value)}
    return any(not views.isdisjoint(write.handle.lineage()) for write in study.record.writes)


def _look(study: Study, source: Source, site: ast.expr) -> Answer:
    assert isinstance(site, ast.Call) and isinstance(site.func, ast.Attribute)
    # Wherever `view` works, `reshape` gives the same view, so no other caller can be harmed.
    if not (sights := list(filter(_joins_axes, values.sights_at(study, site)))):
        return Fine()
    name = site.func.attr.replace("view", "reshape")
    edit = Reword(
        source.path, source.span(site.func), (*values.as_primary(source, site.func.value), f".{name}")
    )
    doubt = (
        "the result is written to, and a copy would not pass that on" if _is_written(study, sights) else ""
    )
    story = (
        f"`{source.code(site.func.value)}` now keeps the strides of an input whose axes were reordered, "
        "so `view` cannot join them."
    )
    return finding_at(NAME, source, site, story, [Proposal(f"use `{name}`.", (edit,), (Shown(doubt),))])


RULE = LegacyRule(
    NAME, clues=(".view",), changed_in=(1, 7), sites=_sites, seeks=values.is_near(REORDERS), look=_look
)
