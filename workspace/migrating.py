"""What `migrate` must know of a workspace before it starts, and what it adds to the report."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ..analysis.migrate.era import migration_of
from ..analysis.migrate.gym_names import USES_INTERFACE, imports_gym, imports_gymnasium, is_for_gym
from ..analysis.project.imports import IMPORT
from ..analysis.project.migration import LAST_OLD_TORCH, Migration
from ..analysis.project.project import Project
from .files.discovery import discover
from .reports import Report

if TYPE_CHECKING:
    from .loading import Workspace

OLD_STEP_ORDER = (
    "Until torch 1.4 such code mixed old activations with new weights, so its old numbers do not come back."
)


def migration_for(workspace: Workspace, project: Project) -> Migration:
    migration = migration_of(project, workspace.settings.from_torch)
    if not any(map(imports_gym, project.texts.values())):
        return migration
    had_gymnasium = any(map(imports_gymnasium, project.texts.values()))
    if not any(map(is_for_gym, project.texts.values())):
        return migration._replace(had_gym=True, had_gymnasium=had_gymnasium)
    paths = (
        path for path in discover([workspace.root], workspace.settings)[0] if path not in workspace.sources
    )
    others = [
        source for source in map(workspace.source, paths) if source and USES_INTERFACE.search(source.text)
    ]
    bystanders = tuple(
        (
            source.path,
            tuple(sorted(set(re.findall(r"\w+", " ".join(map(" ".join, IMPORT.findall(source.text))))))),
        )
        for source in others
    )
    return migration._replace(had_gym=True, had_gymnasium=had_gymnasium, bystanders=bystanders)


def tell_old_step_order(report: Report) -> None:
    """Said once, with the first repair that it applies to."""
    if report.migration and report.migration.torch <= LAST_OLD_TORCH:
        for position, repaired in enumerate(report.repaired):
            if repaired.rule == "step-before-backward":
                report.repaired[position] = repaired._replace(summary=f"{repaired.summary} {OLD_STEP_ORDER}")
                return
