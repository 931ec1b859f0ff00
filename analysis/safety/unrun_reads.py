"""Where code that a run did not get to reads a variable or an attribute."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator

from ..project.source import Source, walk
from ..record.study import Study
from ..record.values import Frame, Holder

Read = tuple[Source, ast.expr]


def unrun_reads(study: Study, holder: Holder, key: Hashable) -> list[Read]:
    skipped = study.once(_skipped_code)
    found = []
    for source, node in _reads(study, holder, str(key)):
        around = [node, *source.ancestors(node)]
        end = next(at for at, outer in enumerate(around) if isinstance(outer, ast.stmt))
        if around[end] not in study.history.runs_of or not skipped.isdisjoint(around[:end]):
            found.append((source, node))
    return found


def _skipped_code(study: Study) -> set[ast.AST]:
    return {part for gap in study.gaps_of("branch") for part in gap.block}


def _reads(study: Study, holder: Holder, name: str) -> Iterator[Read]:
    if isinstance(holder, Frame):
        source, scope = holder.source, holder.function.node if holder.function else holder.source.tree
        for read in source.reads(scope, name):
            inner = source.scope_of(read)
            is_shadowed = (
                inner is not scope and name in source.bound_names(inner) and not _shares(inner, name)
            )
            if not is_shadowed:
                yield source, read
        return
    for source in study.record.sources:
        for node in walk(source.tree) if source.path in study.record.project.texts else ():
            if isinstance(node, ast.Attribute) and node.attr == name and isinstance(node.ctx, ast.Load):
                yield source, node


def _shares(scope: ast.AST, name: str) -> bool:
    return any(isinstance(node, ast.Global | ast.Nonlocal) and name in node.names for node in walk(scope))
