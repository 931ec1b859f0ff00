"""Which repairs cannot affect one another, and may be made and confirmed together."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from ...analysis.edits import CloneAtSave, Edit, ImportTorch, Insert, Relocate
from ...analysis.findings import Finding, Line, Repair
from ...analysis.project.project import Project
from ...analysis.project.source import Definition, Source
from ...analysis.rules import LEGACY_RULES

Plan = tuple[Finding, Repair]


class Footprint(NamedTuple):
    """Plans may share what they only rely on."""

    owned: set[Hashable]
    relied_on: set[Hashable]


def independent(project: Project, plans: Iterable[Plan]) -> list[Plan]:
    """Of two plans that meet, the first is taken."""
    chosen: list[Plan] = []
    taken, waiting = Footprint(set(), set()), Footprint(set(), set())
    for finding, made in plans:
        own = _footprint(project, finding, made)
        is_free = _is_apart(own, taken)
        if not is_free and _only_clones(finding, made):
            # Writes that spoil the same saves ask for the same clones, and so need no round each.
            met = (plan for plan in chosen if not _is_apart(own, _footprint(project, *plan)))
            is_free = _is_apart(own, waiting) and all(_extends(made, *plan) for plan in met)
        if is_free:
            chosen.append((finding, made))
        # The causes in a training loop are repaired in order, so one that waits holds back those after it.
        if is_free or finding.training_rank is not None:
            taken.owned.update(own.owned)
            taken.relied_on.update(own.relied_on)
        if not is_free and finding.training_rank is not None:
            waiting.owned.update(own.owned)
            waiting.relied_on.update(own.relied_on)
    return chosen


def _is_apart(one: Footprint, other: Footprint) -> bool:
    return other.owned.isdisjoint(one.owned | one.relied_on) and other.relied_on.isdisjoint(one.owned)


def _only_clones(finding: Finding, made: Repair) -> bool:
    return finding.training_rank is None and all(isinstance(edit, CloneAtSave) for edit in _code_edits(made))


def _code_edits(made: Repair) -> set[Edit]:
    """Without the comment that a distant clone gets."""
    return {
        edit for edit in made.edits if not (isinstance(edit, Insert) and edit.statements[-1].startswith("#"))
    }


def _extends(made: Repair, finding: Finding, other: Repair) -> bool:
    return _only_clones(finding, other) and set(other.edits) <= set(made.edits)


def _footprint(project: Project, finding: Finding, made: Repair) -> Footprint:
    """The repair of a write owns its lines and its saves. That of a training loop owns whole functions."""
    if finding.rule in LEGACY_RULES:
        # Edits of one line nest, so only those of the very same code wait for one another.
        return Footprint(
            {(edit.path, edit.span) for edit in made.edits if not isinstance(edit, ImportTorch)}, set()
        )
    edited = {(edit.path, line) for edit in made.edits for line in _lines(edit)}
    if finding.training_rank is None:
        saves = {related.place for related in finding.related if related.role == "saved"}
        return Footprint({*edited, *saves}, _parts(project, edited))
    related = {(related.place.path, related.place.line) for related in finding.related}
    owned = _parts(project, {*edited, (finding.place.path, finding.place.line)})
    return Footprint(owned | finding.faults, _parts(project, related))


def _lines(edit: Edit) -> Iterator[int]:
    if not isinstance(edit, ImportTorch):
        for span in (edit.span, *(edit.statements if isinstance(edit, Relocate) else ())):
            yield from range(span.line, span.end_line + 1)


def _parts(project: Project, lines: Iterable[Line]) -> set[Hashable]:
    """The functions that hold these lines, and in a script all statements from the first to the last."""
    parts: set[Hashable] = set()
    in_script: dict[str, list[int]] = {}
    for path, line in lines:
        source = project.parse(path)
        position, statement = _statement_at(source.tree.body, line)
        if function := _function_at(source, statement, line):
            parts.add(function)
        else:
            in_script.setdefault(path, []).append(position)
    for path, positions in in_script.items():
        parts.update((path, "statement", n) for n in range(min(positions), max(positions) + 1))
    return parts


def _function_at(source: Source, statement: ast.stmt, line: int) -> Hashable | None:
    while isinstance(statement, ast.ClassDef):
        statement = _statement_at(statement.body, line)[1]
    return (source.path, "function", statement.lineno) if isinstance(statement, Definition) else None


def _statement_at(block: list[ast.stmt], line: int) -> tuple[int, ast.stmt]:
    position = min(bisect_left(block, line, key=lambda statement: statement.end_lineno or 0), len(block) - 1)
    return position, block[position]
