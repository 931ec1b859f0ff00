"""Gymnasium took gym's place in 2022, with other results from `reset` and `step`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ....findings import Finding
from ....project.project import Project
from ...survey.contacts import Survey
from ..parts import LegacyRule


def _surveyed(project: Project, surveys: Mapping[str, Survey]) -> Iterable[Finding]:
    from .report import findings

    return findings(project, surveys)


RULE = LegacyRule("gym-interface", clues=(), surveyed=_surveyed)
