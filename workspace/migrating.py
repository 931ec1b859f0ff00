"""What `migrate` must know of a workspace before it starts, and what it adds to the report."""

from __future__ import annotations

import re
from collections.abc import Callable

from ..analysis.migrate.era import migration_of
from ..analysis.migrate.gym_names import USES_INTERFACE, imports_gym, imports_gymnasium, is_for_gym
from ..analysis.project.imports import IMPORT
from ..analysis.project.migration import LAST_OLD_TORCH, Migration
from ..analysis.project.project import Project
from .files.discovery import discover
from .files.sources import SourceFile
from .reports import Report
from .settings import Settings

OLD_STEP_ORDER = (
    "Until torch 1.4 such code mixed old activations with new weights, so its old numbers do not come back."
)


def migration_for(
    project: Project, settings: Settings, read: Callable[[str], SourceFile | None]
) -> Migration:
    migration = migration_of(project, settings.from_torch)
    if not any(map(imports_gym, project.texts.values())):
        return migration
    had_gymnasium = any(map(imports_gymnasium, project.texts.values()))
    if not any(map(is_for_gym, project.texts.values())):
        return migration._replace(had_gym=True, had_gymnasium=had_gymnasium)
    paths = (path for path in discover([project.root], settings.excludes)[0] if path not in project.texts)
    others = (source for source in map(read, paths) if source and USES_INTERFACE.search(source.text))
    imports = tuple((source.path, _imported_words(source.text)) for source in others)
    return migration._replace(had_gym=True, had_gymnasium=had_gymnasium, other_files=imports)


def _imported_words(text: str) -> tuple[str, ...]:
    statements = " ".join(map(" ".join, IMPORT.findall(text)))
    return tuple(sorted(set(re.findall(r"\w+", statements))))


def note_old_step_order(report: Report) -> None:
    """Said once, with the first repair that it applies to."""
    if report.migration and report.migration.torch <= LAST_OLD_TORCH:
        for position, repaired in enumerate(report.repaired):
            if repaired.rule == "step-before-backward":
                report.repaired[position] = repaired._replace(summary=f"{repaired.summary} {OLD_STEP_ORDER}")
                return
