"""What to try on a traced program, and in which order: the static repairs, then those built from the run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..analysis.findings import Finding, Place, Repair
from ..analysis.project import Project
from ..codemods.apply import EditError, apply_edits
from ..workspace import runs
from ..workspace.loading import Workspace
from ..workspace.repair_loop import repair as repair_statically
from .events import Recording, TracedFault
from .matching import corresponds, own_lines
from .narrator import Narrator, Traced
from .origins import Origins
from .snapshots import snapshot
from .syntax import Files, earlier_lines
from .traced_repairs import Option, options_for


@dataclass(frozen=True)
class Attempt:
    # The new text of each file that changes.
    texts: Mapping[str, str]
    repairs: Sequence[tuple[Finding, Repair]]
    keeps_values: bool
    # Whether it may be kept where the run cannot be compared with a reference.
    by_construction: bool


def attempts(
    workspace: Workspace, origins: Origins, project: Project, run: Recording
) -> Iterator[Attempt | None]:
    """`run` is the traced run of `project`. None stands for a way that yields nothing here."""
    files = Files(project.text)
    traced = [
        one for one in Narrator(files, origins).tell(run.errors) if workspace.wants(one.finding, project)
    ]
    faults = [fault for one in traced for fault in one.faults]
    # A stale graph comes first: it also makes faults of writes that are harmless once it is gone.
    yield _static(workspace, project, faults, graphs=True)
    yield _static(workspace, project, faults, graphs=False)

    options = []
    for one in traced:
        # Of several writes to one saved tensor, the repair of the first often does for the rest.
        first = [
            fault for fault in one.faults if fault.is_first_write and fault.written and not fault.on_weights
        ]
        found = options_for(first, files, origins) if first else []
        options.append([(one, option) for option in found if option.repair.safe or workspace.settings.unsafe])
    yield _edited(project, [choices[0] for choices in options if choices])
    for choices in options:
        for choice in choices:
            yield _edited(project, [choice])

    on_weights = [one for one in traced if all(fault.on_weights for fault in one.faults)]
    if on_weights and workspace.settings.unsafe:
        stale = [fault for one in on_weights for fault in one.faults]
        if copying := snapshot(run, stale, files, origins):
            yield _edited(project, [(one, Option(copying, by_construction=True)) for one in on_weights])


def _static(
    workspace: Workspace, traced: Project, faults: Sequence[TracedFault], *, graphs: bool
) -> Attempt | None:
    def wanted(finding: Finding, current: Project) -> bool:
        def lines(place: Place) -> list[int]:
            texts = traced.texts.get(place.path, ""), current.texts.get(place.path, "")
            return [earlier for line in own_lines(place) for earlier in earlier_lines(*texts, line)]

        return (
            (finding.training_rank is not None) == graphs
            and runs.admits(workspace, finding, current, {})
            and any(corresponds(finding, fault, lines) for fault in faults)
        )

    outcome = repair_statically(traced, wanted=wanted, unsafe=workspace.settings.unsafe)
    return Attempt(outcome.changed, outcome.repaired, not graphs, True) if outcome.changed else None


def _edited(project: Project, chosen: Sequence[tuple[Traced, Option]]) -> Attempt | None:
    edits = [edit for _, option in chosen for edit in option.repair.edits]
    if not edits or any(edit.path not in project.texts for edit in edits):
        return None
    try:
        changed = {
            path: apply_edits(project.texts[path], [edit for edit in edits if edit.path == path])
            for path in sorted({edit.path for edit in edits})
        }
    except EditError:
        return None
    repairs = [(one.finding, option.repair) for one, option in chosen]
    return Attempt(changed, repairs, True, all(option.by_construction for _, option in chosen))
