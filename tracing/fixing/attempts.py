"""What to try on a traced program, and in which order: the static repairs, then those built from the run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ...analysis.findings import Convention, Finding, Place, Repair
from ...analysis.pipeline.analyse import Analysis, analyse
from ...analysis.project.project import Project
from ...analysis.safety import gate
from ...codemods.apply import EditError, apply_edits
from ...workspace import runs
from ...workspace.fixing.repair_loop import fails_a_test
from ...workspace.fixing.repair_loop import repair as repair_statically
from ...workspace.loading import Workspace
from ..process import Mode
from ..recording import Recording
from ..report.findings import Reporter, corresponds, own_lines
from ..report.syntax import Files, earlier_lines
from ..report.user_code import UserCode
from .graph_repairs import GraphRepairs
from .snapshots import may_step_on_old_graphs, snapshot
from .write_repairs import Option, options_for

# Given a static finding, and the lines of the traced text that each of its places stands for.
Wanted = Callable[[Finding, Callable[[Place], list[int]]], bool]
Runs = Callable[[Mapping[str, str], Mode], Recording]


@dataclass(frozen=True)
class Attempt:
    # The new text of each file that changes.
    texts: Mapping[str, str]
    repairs: Sequence[tuple[Finding, Repair]]
    keeps_values: bool
    # Whether it is dropped unless a run proves it. The others are dropped only if a run refutes them.
    needs_proof: bool
    # Whether `apply` would make it too.
    is_static: bool = False

    @property
    def cuts(self) -> bool:
        """Whether it claims to drop what is stale, and not to compute it again."""
        return not all(made.keeps_losses for _, made in self.repairs)

    @property
    def conventions(self) -> set[Convention]:
        return {convention for _, made in self.repairs for convention in made.conventions}

    @property
    def is_safe(self) -> bool:
        return all(made.safe for _, made in self.repairs)

    @property
    def is_guess(self) -> bool:
        """Whether only `--unsafe-fixes` asks for it. Its message has then said what it may change."""
        return not self.needs_proof and not self.is_safe


class Attempts:
    """`runs` gives a run of `project`, with these texts changed, in any mode."""

    def __init__(self, workspace: Workspace, user_code: UserCode, project: Project, runs: Runs) -> None:
        self._runs, run = runs, runs({}, "trace")
        self._workspace, self._user_code, self._project, self._run = workspace, user_code, project, run
        self._files = Files(project.text)
        described = Reporter(self._files, user_code).describe(run.errors)
        self._traced = [one for one in described if workspace.wants(one.finding, project)]
        self._faults = [fault for one in self._traced for fault in one.faults]

    def for_faults(self, *, unsafe: bool) -> Iterator[Attempt]:
        return filter(None, self._in_order(unsafe))

    def _in_order(self, unsafe: bool) -> Iterator[Attempt | None]:
        # A stale graph comes first: it also makes faults of writes that are harmless once it is gone.
        yield from self._static_repairs(graphs=True, unsafe=unsafe)
        yield from self._static_repairs(graphs=False, unsafe=unsafe)
        options = []
        for one in self._traced:
            # Of several writes to one saved tensor, the repair of the first often does for the rest.
            first = [f for f in one.faults if f.is_first_write and f.written and not f.on_weights]
            found = options_for(first, self._files, self._user_code) if first else []
            options.append([(one.finding, option) for option in found if option.repair.safe or unsafe])
        yield self._edited([choices[0] for choices in options if choices])
        for choices in options:
            for choice in choices:
                yield self._edited([choice])
        yield from self._of_old_graphs(unsafe)
        yield from self._copying()

    def _of_old_graphs(self, unsafe: bool) -> Iterator[Attempt | None]:
        old = [one for one in self._traced if any(f.kind == "freed" or f.on_weights for f in one.faults)]
        faults = [fault for one in old for fault in one.faults]
        repairs = GraphRepairs(faults, self._files, self._user_code)
        is_stale = may_step_on_old_graphs(self._run)
        if any(fault.kind == "freed" or fault.outlives_round for fault in faults) or (old and is_stale):
            for made in repairs.for_old_values(
                self._runs({}, "old-values").old_values, steps_on_them=is_stale
            ):
                if made.safe or made.awaits_run or unsafe:
                    option = Option(made, by_construction=not made.awaits_run)
                    yield self._edited([(one.finding, option) for one in old], keeps_values=False)
        for made in () if is_stale else repairs.retained():
            freed = [(one.finding, Option(made)) for one in old if one.faults[0].kind == "freed"]
            if retained := self._edited(freed):
                yield retained
                yield from self._with_copies(retained)

    def _with_copies(self, first: Attempt) -> Iterator[Attempt]:
        """A graph that is kept past a step then needs the weights that it saved."""
        project = self._project.with_texts(first.texts)
        later = Attempts(
            self._workspace, self._user_code, project, lambda _, mode: self._runs(first.texts, mode)
        )
        for second in filter(None, later._copying()):
            # Lines have not moved, so the findings of both stand in the same text.
            yield replace(
                first, texts={**first.texts, **second.texts}, repairs=[*first.repairs, *second.repairs]
            )

    def _copying(self) -> Iterator[Attempt | None]:
        for on_weights in (False, True):
            chosen = [one for one in self._traced if all(f.kind == "overwritten" for f in one.faults)]
            chosen = [one for one in chosen if any(f.on_weights for f in one.faults) == on_weights]
            faults = [fault for one in chosen for fault in one.faults]
            if faults and (copying := snapshot(self._run, faults, self._files, self._user_code)):
                yield self._edited([(one.finding, Option(copying, by_construction=True)) for one in chosen])

    def as_apply(self, wanted: Wanted, *, unsafe: bool, fails: bool = False) -> Attempt | None:
        traced = self._project

        def admits(finding: Finding, current: Project) -> bool:
            def lines(place: Place) -> list[int]:
                texts = traced.texts.get(place.path, ""), current.texts.get(place.path, "")
                return [earlier for line in own_lines(place) for earlier in earlier_lines(*texts, line)]

            return runs.admits(self._workspace, finding, current, {}) and wanted(finding, lines)

        outcome = repair_statically(traced, wanted=admits, unsafe=unsafe, fails=fails)
        keeps_values = all(finding.training_rank is None for finding, _ in outcome.repaired)
        attempt = Attempt(outcome.changed, outcome.repaired, keeps_values, needs_proof=False, is_static=True)
        return attempt if outcome.changed else None

    def _static_repairs(self, *, graphs: bool, unsafe: bool) -> Iterator[Attempt | None]:
        def is_met(finding: Finding, lines: Callable[[Place], Sequence[int]]) -> bool:
            fits = (finding.training_rank is not None) == graphs
            return fits and any(corresponds(finding, fault, lines) for fault in self._faults)

        yield self.as_apply(is_met, unsafe=False, fails=True)
        if unsafe:
            yield self.as_apply(is_met, unsafe=True, fails=True)
        # One by one: each repair that the run may yet show to be safe, and the alternatives to those above.
        for finding in (one for one in self._findings if is_met(one, own_lines)):
            for made in map(gate.shown_to_fail, finding.repairs):
                if made.safe or made.awaits_run or unsafe:
                    option = Option(made, made.safe or unsafe)
                    attempt = self._edited([(finding, option)], keeps_values=not graphs)
                    plan = finding, made if unsafe else gate.proved_by_run(made)
                    if attempt and not fails_a_test(self._project, self._analysis, attempt.texts, plan):
                        yield attempt

    @cached_property
    def _analysis(self) -> Analysis:
        return analyse(self._project, fails=True)

    @cached_property
    def _findings(self) -> list[Finding]:
        found = self._analysis.findings
        admitted = (one for one in found if runs.admits(self._workspace, one, self._project, {}))
        return sorted(admitted, key=lambda one: one.training_rank or 0)

    def _edited(self, chosen: Sequence[tuple[Finding, Option]], keeps_values: bool = True) -> Attempt | None:
        edits = list(dict.fromkeys(edit for _, option in chosen for edit in option.repair.edits))
        texts = self._project.texts
        if not edits or any(edit.path not in texts for edit in edits):
            return None
        try:
            changed = {
                path: apply_edits(texts[path], [edit for edit in edits if edit.path == path])
                for path in sorted({edit.path for edit in edits})
            }
        except EditError:
            return None
        repairs = [(finding, option.repair) for finding, option in chosen]
        return Attempt(
            changed, repairs, keeps_values, not all(option.by_construction for _, option in chosen)
        )
