"""Tries repairs on a traced program, and keeps those that a new run confirms. Writes no file."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from ...analysis.findings import Finding, Place, Repair
from ...analysis.project.project import Project
from ...analysis.safety import gate
from ...workspace.files.paths import display_path
from ...workspace.loading import Workspace
from ...workspace.reports import Location
from ..process import Mode
from ..recording import Recording, TracedFault
from ..report.syntax import as_given, earlier_lines
from ..report.user_code import UserCode
from . import proofs
from .attempts import Attempt, Attempts
from .comparison import different_values
from .snapshots import may_step_on_old_graphs
from .trials import Texts, Trials, Verdict, counted, fail_alike

MOST_TRIALS = 24


@dataclass
class LoopState:
    project: Project
    # The traced run of `project`.
    run: Recording
    # Places refer to the texts as they were given.
    repaired: list[tuple[Finding, Repair]] = field(default_factory=list)
    rolled_back: list[tuple[Finding, Repair, Verdict]] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)


class RepairLoop:
    def __init__(
        self,
        workspace: Workspace,
        user_code: UserCode,
        first: Recording,
        rerun: Callable[[Texts, Mode], Recording],
        notify: Callable[[str], None],
    ) -> None:
        self._workspace, self._user_code = workspace, user_code
        self._original, self._first = workspace.project(), first
        self._trials = Trials(first, rerun, notify)
        self.state = LoopState(self._original, first)
        self._tried: dict[frozenset[tuple[str, str]], Verdict] = {}
        # The rule, the file and the line as given of each finding whose repair was seen to do harm.
        self._refuted: set[tuple[str, str, int]] = set()

    def run(self) -> LoopState:
        self._fix_faults()
        if self._fix_static_findings():
            self._fix_faults()
        state = self.state
        if state.run.errors and len(self._tried) >= MOST_TRIALS:
            self._note(f"Gave up after {MOST_TRIALS} trial runs.")
        if state.repaired and not state.run.errors:
            self._confirm()
        if self.state.run.errors and not self._workspace.settings.unsafe:
            self._suggest_unsafe_fixes()
        return self.state

    def roll_back(self, reason: str) -> LoopState:
        undone = [(finding, repair, Verdict("refuted", reason)) for finding, repair in self.state.repaired]
        self.state = LoopState(self._original, self._first, rolled_back=self.state.rolled_back + undone)
        return self.state

    def _attempts(self) -> Attempts:
        def runs(changed: Texts, mode: Mode) -> Recording:
            return self._trials.run({**self._texts(), **changed}, mode)

        return Attempts(self._workspace, self._user_code, self.state.project, runs)

    def _fix_faults(self) -> None:
        while self.state.run.errors and (best := self._best_attempt()):
            self._keep(*best)

    def _best_attempt(self) -> tuple[Attempt, Verdict] | None:
        fallback, dropped = None, set[object]()
        for attempt in self._attempts().for_faults(unsafe=self._workspace.settings.unsafe):
            if len(self._tried) >= MOST_TRIALS:
                break
            if (texts := frozenset(self._texts(attempt).items())) in dropped:
                continue
            verdict = self._judged(attempt, must_progress=True)
            if verdict.outcome == "refuted" or (verdict.outcome != "proved" and attempt.needs_proof):
                self._drop(attempt, verdict)
                dropped.update([texts] * (verdict.outcome == "refuted"))
            # A value that outlives its round may have been drawn once on purpose.
            elif verdict.outcome == "suspect" or (verdict.redraws and may_step_on_old_graphs(self.state.run)):
                fallback = fallback or (attempt, verdict)
            else:
                return attempt, verdict
        return fallback

    def _fix_static_findings(self) -> bool:
        """What `apply` would repair, also where the run could not see the fault."""
        texts = self.state.project.texts

        def is_unrefuted(finding: Finding, lines: Callable[[Place], list[int]]) -> bool:
            path = finding.place.path
            given = (self._line_as_given(path, line, texts) for line in lines(finding.place))
            return not any((finding.rule, path, line) in self._refuted for line in given)

        attempts, unsafe = self._attempts(), self._workspace.settings.unsafe
        attempt = attempts.as_apply(is_unrefuted, unsafe=unsafe)
        if attempt is None:
            return False
        if not self.state.run.errors and not unsafe:  # A program that works must compute the same.
            attempt = replace(attempt, keeps_values=True)
        verdict = self._judged(attempt, must_progress=False)
        if verdict.outcome == "refuted":
            self._drop(attempt, verdict)
            return False
        if verdict.outcome == "proved" and not self._makes_progress(self._texts(attempt)):
            verdict = Verdict("open", f"the run did not show this fault. Still, {verdict.reason}")
        self._keep(attempt, verdict)
        return True

    def _judged(self, attempt: Attempt, *, must_progress: bool) -> Verdict:
        before, after = self._texts(), self._texts(attempt)
        if attempt.keeps_values and attempt.needs_proof and (why := proofs.obstacle(self._trials, before)):
            return why
        verdict = self._failure(attempt, before, after)
        if not verdict and must_progress and not self._makes_progress(after):
            verdict = Verdict("refuted", "the fault remained", is_incomplete=True)
        verdict = verdict or proofs.prove(self._trials, before, after, attempt)
        self._tried[frozenset(after.items())] = verdict
        return verdict

    def _failure(self, attempt: Attempt, before: Texts, after: Texts) -> Verdict | None:
        """A crash counts against a repair unless the program comes to it anyway."""
        old, new = self.state.run, self._trials.run(after)
        if new.ending == "fault" and (old.ending != "fault" or new.backwards < old.backwards):
            return Verdict("refuted", "the program then failed with another autograd error")
        if not new.broke_off:
            return None
        reference = self._trials.run(before, self._trials.furthest_mode(before))
        if fail_alike(reference, new):
            return None
        failed = f"the program then failed with {new.detail}"
        is_later = new.backwards > old.backwards - attempt.is_static
        return Verdict("open" if reference.ending == "fault" and is_later else "refuted", failed)

    def _makes_progress(self, texts: Texts) -> bool:
        before, after = self.state.run, self._trials.run(texts)
        # `retain_graph=True` across a step only trades one error for the other.
        freed = {
            self._save_and_backward(one, self.state.project.texts) for one in before.errors if one.stepped
        }
        if any(self._save_and_backward(one, texts) in freed for one in after.errors if one.on_weights):
            return False
        got_further = self._end_of(before, self.state.project.texts) != self._end_of(after, texts)
        return got_further or self._count(after) < self._count(before)

    def _keep(self, attempt: Attempt, verdict: Verdict) -> None:
        state, proved = self.state, verdict.outcome == "proved"
        repairs = [
            (self._as_given(finding), gate.proved_by_run(repair) if proved else repair)
            for finding, repair in attempt.repairs
        ]
        places = self._places([finding for finding, _ in repairs])
        self._note(f"{'Proved' if proved else 'Not proved'} for {places}: {verdict.reason}.")
        state.run = self._trials.run(self._texts(attempt))
        state.project = state.project.with_texts(attempt.texts)
        state.repaired += repairs
        kept = {(finding.place, *map(type, repair.edits)) for finding, repair in repairs}
        state.rolled_back = [
            (finding, repair, why)
            for finding, repair, why in state.rolled_back
            if not (why.is_incomplete and (finding.place, *map(type, repair.edits)) in kept)
        ]

    def _drop(self, attempt: Attempt, verdict: Verdict) -> None:
        reason = verdict.reason if verdict.outcome == "refuted" else f"it is not proved: {verdict.reason}"
        for finding, repair in attempt.repairs:
            given = self._as_given(finding)
            self.state.rolled_back.append((given, repair, verdict._replace(reason=reason)))
            if verdict.outcome == "refuted" and not verdict.is_incomplete:
                self._refuted.add((given.rule, given.place.path, given.place.line))

    def _suggest_unsafe_fixes(self) -> None:
        for attempt in self._attempts().for_faults(unsafe=True):
            verdict = self._tried.get(frozenset(self._texts(attempt).items()))
            is_hopeless = verdict is not None and (verdict.outcome == "refuted" or attempt.needs_proof)
            if not is_hopeless and not attempt.is_safe:
                places = self._places([self._as_given(finding) for finding, _ in attempt.repairs])
                summary = self._workspace.name_lines(attempt.repairs[0][1].text)
                self._note(f"--unsafe-fixes would try more, for {places}: {summary}")
                return

    def _confirm(self) -> None:
        texts, traced = self._texts(), self.state.run
        plain = self._trials.run(texts, "plain")
        if plain.errors or (plain.broke_off and not fail_alike(traced, plain)):
            self.roll_back(
                f"without the tracer the program failed with {plain.detail or 'an autograd error'}"
            )
            return
        different = different_values(traced, plain, readouts=False)
        if different and self._trials.refutes(different, texts, "trace").outcome == "refuted":
            self.roll_back(f"without the tracer {different}")
            return
        extents = {"finished": "to its end", "crashed": "up to its other failure"}
        extent = extents.get(plain.ending, "up to --max-backwards")
        passes = counted(plain.backwards, "backward pass")
        self.state.evidence.insert(0, f"Without the tracer, the repaired program runs {extent} ({passes}).")

    def _count(self, run: Recording) -> int:
        def lines(fault: TracedFault) -> tuple[tuple[str, int], ...]:
            frames = self._user_code.own_frames(fault.written) + self._user_code.own_frames(fault.saved)
            return tuple((frame.path, frame.line) for frame in frames)

        return len({lines(fault) for fault in run.errors})

    def _save_and_backward(self, fault: TracedFault, texts: Mapping[str, str]) -> tuple[tuple[str, int], ...]:
        """The lines of the save and the backward, as given."""
        frames = filter(None, map(self._user_code.nearest, (fault.saved, fault.backward)))
        return tuple((frame.path, self._line_as_given(frame.path, frame.line, texts)) for frame in frames)

    def _end_of(self, run: Recording, texts: Mapping[str, str]) -> object:
        """The error that ends a run, in terms that an edit does not change."""
        for fault in run.errors:
            if fault.ends_run and (frame := self._user_code.nearest(fault.written or fault.backward)):
                line = self._line_as_given(frame.path, frame.line, texts)
                return fault.kind, run.backwards, frame.path, line
        return None

    def _as_given(self, finding: Finding) -> Finding:
        return as_given(finding, self._original.texts, self.state.project.texts)

    def _line_as_given(self, path: str, line: int, texts: Mapping[str, str]) -> int:
        given = self._original.texts.get(path, "")
        return earlier_lines(given, texts.get(path, given), line)[0]

    def _texts(self, attempt: Attempt | None = None) -> Texts:
        """With the repairs that are kept, and those of the attempt."""
        texts = {**self.state.project.texts, **(attempt.texts if attempt else {})}
        return {path: text for path, text in texts.items() if text != self._original.texts[path]}

    def _note(self, sentence: str) -> None:
        if sentence not in self.state.evidence:
            self.state.evidence.append(sentence)

    def _places(self, findings: list[Finding]) -> str:
        def named(place: Location) -> str:
            cell = "" if place.cell is None else f" (cell {place.cell})"
            return f"{display_path(place.path)}:{place.line}{cell}"

        return ", ".join(dict.fromkeys(named(self._workspace.locate(one.place)) for one in findings))
