"""In numpy 2, `np.array(x, copy=False)` raises where it would have to copy."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ....edits import Edit, SetKeyword
from ....findings import Finding
from ....project.migration import LAST_OLD_TORCH
from ....project.project import Project
from ....project.source import Source
from ....record.study import Study
from ... import syntax
from ..operations import facts_at
from ..parts import Answer, Fine, LegacyRule, finding_at, propose, reword

NAME = "numpy-copy"


def _sites(source: Source) -> Iterator[ast.expr]:
    names = syntax.imported_as(source, "numpy")
    for call in syntax.calls_of(source, "array"):
        if syntax.owner_name(call) in names and getattr(syntax.keyword(call, "copy"), "value", None) is False:
            yield call


def _finding(source: Source, call: ast.expr, is_certain: bool) -> Finding:
    assert isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
    span = source.span(call)
    edits: tuple[Edit, ...] = (SetKeyword(source.path, span, "copy", "None"),)
    summary = "pass `copy=None`, which copies only if it must."
    if call.args and all(keyword.arg in ("copy", "dtype", "order") for keyword in call.keywords):
        renamed = reword(source, call.func, call.func.value, ".asarray")
        edits = renamed, SetKeyword(source.path, span, "copy", None)
        summary = "use `asarray`, which copies only if it must."
    story = (
        "`copy=False` once copied where it had to. It now raises, for anything but an array of that dtype."
    )
    proposal = propose(summary, *edits)
    return finding_at(NAME, source, call, story, [proposal], severity="error" if is_certain else "warning")


def _if_old(project: Project, source: Source, site: ast.expr) -> Finding | None:
    """Later code may have been written for the new meaning, and be sure of its argument."""
    is_old = project.migration and project.migration.torch <= LAST_OLD_TORCH
    return _finding(source, site, is_certain=False) if is_old else None


def _look(study: Study, source: Source, site: ast.expr) -> Answer:
    assert isinstance(site, ast.Call)
    kinds = {fact.kind for fact in facts_at(study, site, 0, "object")}
    if kinds & {"list", "number", "scalar"}:
        return _finding(source, site, is_certain=True)
    if kinds == {"array"} and not syntax.argument(site, 1, "dtype"):
        return Fine()
    return _if_old(study.record.project, source, site) or Fine()


RULE = LegacyRule(NAME, clues=("copy=False", "copy = False"), sites=_sites, look=_look, unreached=_if_old)
