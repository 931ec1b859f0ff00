"""Tries repairs on a traced program, and keeps those that a new run bears out. Writes no file."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from ...analysis.findings import Finding, Place, Repair
from ...analysis.project.project import Project
from ...analysis.safety import gate
from ...workspace.files.paths import display_path
from ...workspace.loading import Workspace
from ...workspace.reports import Location
from ..process import Help
from ..recording import Recording, TracedFault
from ..report.syntax import earlier_lines
from ..report.user_code import Origins
from . import proofs
from .attempts import Attempt, Attempts
from .comparison import different_values
from .graph_proof import prove_graph
from .proofs import measured_breach
from .trials import Texts, Trials, Verdict, fail_alike

MOST_TRIALS = 24


@dataclass
class Mended:
    project: Project
    # The traced run of `project`.
    run: Recording
    # Places refer to the texts as they were given.
    repaired: list[tuple[Finding, Repair]] = field(default_factory=list)
    rolled_back: list[tuple[Finding, Repair, Verdict]] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)


class Mender:
    def __init__(
        self,
        workspace: Workspace,
        origins: Origins,
        first: Recording,
        rerun: Callable[[Texts, Help], Recording],
        tell: Callable[[str], None],
    ) -> None:
        self._workspace, self._origins = workspace, origins
        self._original, self._first = workspace.project(), first
        self._trials = Trials(first, rerun, tell)
        self.state = Mended(self._original, first)
        self._tried: dict[frozenset[tuple[str, str]], Verdict] = {}
        # The rule, the file and the line as given of each finding whose repair was seen to do harm.
        self._refuted: set[tuple[str, str, int]] = set()

    def mend(self) -> Mended:
        self._mend_faults()
        if self._mend_the_rest():
            self._mend_faults()
        state = self.state
        if state.run.errors and len(self._tried) >= MOST_TRIALS:
            self._note(f"Gave up after {MOST_TRIALS} trial runs.")
        if state.repaired and not state.run.errors:
            self._confirm()
        if self.state.run.errors and not self._workspace.settings.unsafe:
            self._tell_of_unsafe_fixes()
        return self.state

    def roll_back(self, reason: str) -> Mended:
        undone = [(finding, repair, Verdict("refuted", reason)) for finding, repair in self.state.repaired]
        self.state = Mended(self._original, self._first, rolled_back=self.state.rolled_back + undone)
        return self.state

    def _attempts(self) -> Attempts:
        return Attempts(self._workspace, self._origins, self.state.project, self.state.run)

    def _mend_faults(self) -> None:
        while self._mend_a_fault():
            pass

    def _mend_a_fault(self) -> bool:
        if not self.state.run.errors:
            return False
        unsafe = self._workspace.settings.unsafe
        fallbacks = []
        for attempt in filter(None, self._attempts().for_faults(unsafe=unsafe)):
            if len(self._tried) >= MOST_TRIALS:
                break
            verdict = self._judged(attempt, must_progress=True)
            if verdict.outcome == "refuted" or (verdict.outcome != "proved" and attempt.needs_proof):
                self._drop(attempt, verdict)
            elif verdict.outcome == "suspect" and not all(repair.safe for _, repair in attempt.repairs):
                fallbacks.append((attempt, verdict))
            else:
                return self._keep(attempt, verdict)
        return bool(fallbacks) and self._keep(*fallbacks[0])

    def _mend_the_rest(self) -> bool:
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
            verdict = Verdict("open", f"the run did not show this fault; {verdict.reason}")
        return self._keep(attempt, verdict)

    def _judged(self, attempt: Attempt, *, must_progress: bool) -> Verdict:
        before, after = self._texts(), self._texts(attempt)
        if attempt.keeps_values and attempt.needs_proof and (why := proofs.obstacle(self._trials, before)):
            return why
        key = frozenset(after.items())
        verdict = self._failure(attempt, before, after)
        if verdict is None and must_progress and not self._makes_progress(after):
            verdict = Verdict("refuted", "the fault remained", is_incomplete=True)
        elif verdict is None and (breach := measured_breach(self._trials, before, after, attempt)):
            verdict = breach
        elif verdict is None and attempt.keeps_values:
            verdict = proofs.prove_values(self._trials, before, after)
        elif verdict is None:
            verdict = prove_graph(self._trials, before, after, attempt)
        self._tried[key] = verdict
        return verdict

    def _failure(self, attempt: Attempt, before: Texts, after: Texts) -> Verdict | None:
        """A crash counts against a repair unless the program comes to it anyway."""
        old, new = self.state.run, self._trials.run(after)
        if new.ending == "fault" and (old.ending != "fault" or new.backwards < old.backwards):
            return Verdict("refuted", "the program then failed with another error of autograd's")
        if not new.broke_off:
            return None
        reference = self._trials.run(before, self._trials.fullest_help(before))
        if fail_alike(reference, new):
            return None
        failed = f"the program then failed with {new.detail}"
        is_later = new.backwards > old.backwards - attempt.is_static
        return Verdict("open" if reference.ending == "fault" and is_later else "refuted", failed)

    def _makes_progress(self, texts: Texts) -> bool:
        before, after = self.state.run, self._trials.run(texts)
        # `retain_graph=True` across a step only trades one error for the other.
        freed = {self._way(one, self.state.project.texts) for one in before.errors if one.stepped}
        if any(self._way(one, texts) in freed for one in after.errors if one.on_weights):
            return False
        got_further = self._end_of(before, self.state.project.texts) != self._end_of(after, texts)
        return got_further or self._count(after) < self._count(before)

    def _keep(self, attempt: Attempt, verdict: Verdict) -> bool:
        state, proved = self.state, verdict.outcome == "proved"
        repairs = [
            (self._as_given(finding), gate.proved_by_run(repair) if proved else repair)
            for finding, repair in attempt.repairs
        ]
        places = self._places([finding for finding, _ in repairs])
        self._note(
            f"Proved for {places}: {verdict.reason}."
            if proved
            else f"Not proved for {places}: {verdict.reason}."
        )
        state.run = self._trials.run(self._texts(attempt))
        state.project = state.project.with_texts(attempt.texts)
        state.repaired += repairs
        kept = {repair.summary for _, repair in attempt.repairs}
        mended = {finding.place for finding, _ in repairs}
        state.rolled_back = [
            (finding, repair, why)
            for finding, repair, why in state.rolled_back
            if not (why.is_incomplete and repair.summary in kept and finding.place in mended)
        ]
        return True

    def _drop(self, attempt: Attempt, verdict: Verdict) -> None:
        reason = verdict.reason if verdict.outcome == "refuted" else f"it is not proved ({verdict.reason})"
        for finding, repair in attempt.repairs:
            given = self._as_given(finding)
            self.state.rolled_back.append((given, repair, verdict._replace(reason=reason)))
            if verdict.outcome == "refuted" and not verdict.is_incomplete:
                self._refuted.add((given.rule, given.place.path, given.place.line))

    def _tell_of_unsafe_fixes(self) -> None:
        for attempt in filter(None, self._attempts().for_faults(unsafe=True)):
            verdict = self._tried.get(frozenset(self._texts(attempt).items()))
            is_hopeless = verdict is not None and (verdict.outcome == "refuted" or attempt.needs_proof)
            if not is_hopeless and not all(repair.safe for _, repair in attempt.repairs):
                places = self._places([self._as_given(finding) for finding, _ in attempt.repairs])
                summary = self._workspace.name_lines(attempt.repairs[0][1].text)
                self._note(f"--unsafe-fixes would try more, for {places}: {summary}")
                return

    def _confirm(self) -> None:
        texts, traced = self._texts(), self.state.run
        plain = self._trials.run(texts, "none")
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
        clean = f"Without the tracer the program runs {extents.get(plain.ending, 'up to --max-backwards')}"
        self.state.evidence.insert(
            0, f"{clean} with no error of autograd's (backward passes: {plain.backwards})."
        )

    def _count(self, run: Recording) -> int:
        def lines(fault: TracedFault) -> tuple[tuple[str, int], ...]:
            frames = self._origins.own_frames(fault.written) + self._origins.own_frames(fault.saved)
            return tuple((frame.path, frame.line) for frame in frames)

        return len({lines(fault) for fault in run.errors})

    def _way(self, fault: TracedFault, texts: Mapping[str, str]) -> tuple[tuple[str, int], ...]:
        """The lines of the save and the backward, as given."""
        frames = filter(None, map(self._origins.nearest, (fault.saved, fault.backward)))
        return tuple((frame.path, self._line_as_given(frame.path, frame.line, texts)) for frame in frames)

    def _end_of(self, run: Recording, texts: Mapping[str, str]) -> object:
        """The error that ends a run, in terms that an edit does not change."""
        for fault in run.errors:
            if fault.ends_run and (frame := self._origins.nearest(fault.written or fault.backward)):
                line = self._line_as_given(frame.path, frame.line, texts)
                return fault.kind, run.backwards, frame.path, line
        return None

    def _as_given(self, finding: Finding) -> Finding:
        place = finding.place
        shift = self._line_as_given(place.path, place.line, self.state.project.texts) - place.line
        return replace(
            finding, place=replace(place, line=place.line + shift, end_line=place.end_line + shift)
        )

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
