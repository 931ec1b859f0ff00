"""Which code a claim is about, and which code a run got to."""

from __future__ import annotations

from collections.abc import Iterable

from ..findings import Claim, Finding, Line
from ..project.project import Project
from .entries import Entry, routines

# In place of a line, for what is in no function.
TOP_LEVEL = 0


def claims_of(findings: Iterable[Finding]) -> list[Claim]:
    return list(dict.fromkeys(c for finding in findings for repair in finding.repairs for c in repair.claims))


def code_at(project: Project, claim: Claim) -> Line:
    """The outermost function around the claim."""

    def extents() -> list[tuple[int, int]]:
        return [(r.node.lineno, r.node.end_lineno or 0) for r in routines(project.parse(claim.path))]

    known = project.remembered(("extents", claim.path), list[tuple[int, int]], extents)
    return claim.path, next((first for first, last in known if first <= claim.span.line <= last), TOP_LEVEL)


def code_run_by(entry: Entry, functions: Iterable[Line]) -> set[Line]:
    """A run that got to any function of a file may have run its top level too."""
    sites = set(functions)
    return sites | {(path, TOP_LEVEL) for path, _ in sites} | {(entry.path, TOP_LEVEL)}
