"""Tries repairs on a traced program, and keeps those that a new run bears out. Writes no file."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from ..analysis.findings import Finding, Repair
from ..analysis.project import Project
from ..workspace.loading import Workspace
from . import comparison
from .attempts import Attempt, attempts
from .events import Recording, TracedFault
from .origins import Origins
from .process import Help
from .syntax import earlier_lines

MOST_TRIALS = 24

# The texts that differ from the files.
Texts = Mapping[str, str]


@dataclass
class Mended:
    project: Project
    # The traced run of `project`.
    run: Recording
    # Places refer to the texts as they were given.
    repaired: list[tuple[Finding, Repair]] = field(default_factory=list)
    rolled_back: list[tuple[Finding, Repair, str]] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Values:
    """A run whose values can be compared, and how to have it again."""

    run: Recording
    texts: Texts
    help: Help = "trace"


class Mender:
    def __init__(
        self,
        workspace: Workspace,
        origins: Origins,
        first: Recording,
        rerun: Callable[[Texts, Help], Recording],
        tell: Callable[[str], None],
    ) -> None:
        self._workspace, self._origins, self._rerun, self._tell = workspace, origins, rerun, tell
        self._original, self._first = workspace.project(), first
        self.state = Mended(self._original, first)
        # Its values must come out again. A repair of a graph changes them, and so sets a new one.
        self._reference = Values(first, {})
        self._repeatable: bool | None = None
        self._tried: list[Texts] = []

    def mend(self) -> Mended:
        state = self.state
        while state.run.errors:
            if not any(map(self._try, attempts(self._workspace, self._origins, state.project, state.run))):
                break
        if state.run.errors and len(self._tried) >= MOST_TRIALS:
            self._note(f"Gave up after {MOST_TRIALS} trial runs.")
        if state.repaired and not state.run.errors:
            self._confirm()
        return self.state

    def roll_back(self, reason: str) -> Mended:
        undone = [(finding, repair, reason) for finding, repair in self.state.repaired]
        self.state = Mended(self._original, self._first, rolled_back=self.state.rolled_back + undone)
        return self.state

    def _try(self, attempt: Attempt | None) -> bool:
        if attempt is None or len(self._tried) >= MOST_TRIALS:
            return False
        state = self.state
        texts = self._changed({**state.project.texts, **attempt.texts})
        if texts in self._tried:
            return False
        if attempt.keeps_values:
            self._reference = self._past_split(self._reference)
        if not attempt.by_construction and (why := self._why_not_comparable()):
            self._note_no_comparison(why)
            return False
        self._tried.append(texts)
        repairs = [(self._as_given(finding), repair) for finding, repair in attempt.repairs]
        self._tell(f"Trying {len(repairs)} {'repair' if len(repairs) == 1 else 'repairs'} in a new run.")
        trial = Values(self._run(texts, "trace"), texts)
        disproof = self._changed_values if attempt.keeps_values else self._lost_gradients
        objection = self._no_progress(trial) or disproof(attempt, trial)
        if objection:
            state.rolled_back += [(finding, repair, objection) for finding, repair in repairs]
            return False
        if not attempt.keeps_values or self._reference.run.ending == "fault":
            self._reference = trial
        state.project, state.run = state.project.with_texts(attempt.texts), trial.run
        state.repaired += repairs
        return True

    def _no_progress(self, trial: Values) -> str | None:
        before, after = self.state.run, trial.run
        if after.broke_off:
            return f"the program then failed with {after.detail}"
        if after.ending == "fault" and (before.ending != "fault" or after.backwards < before.backwards):
            return "the program then failed with another error of autograd's"
        got_further = self._end_of(before, self.state.project.texts) != self._end_of(after, trial.texts)
        return None if got_further or self._count(after) < self._count(before) else "the fault remained"

    def _lost_gradients(self, attempt: Attempt, trial: Values) -> str | None:
        keeps_losses = all(repair.keeps_losses for _, repair in attempt.repairs)
        lost = comparison.lost_gradients(self.state.run, trial.run, keeps_losses=keeps_losses)
        if not lost:
            self._note(
                "Every parameter that got a gradient at its optimizer's step still does."
                if self.state.run.steps
                else "No torch optimizer had stepped, so it was not checked which parameters still learn."
            )
        return lost

    def _changed_values(self, attempt: Attempt, trial: Values) -> str | None:
        reference = self._reference
        different = comparison.different_values(reference.run, self._past_split(trial).run)
        if different and self._is_repeatable():
            return different
        if why := self._why_not_comparable():
            self._note_no_comparison(why)
            return None if attempt.by_construction else "it could not be compared with the first run"
        whose = "those of the run before that repair" if reference.texts else "the first run's"
        if reference.help == "views":
            whose = "those of a run with ordinary views"
        self._note(
            f"Losses, gradients and the values read out equal {whose}, under the same seeds "
            f"(backward passes compared: {len(reference.run.passes)})."
        )
        return None

    def _past_split(self, values: Values) -> Values:
        """torch refuses a write to a piece of a split. What it should give is seen with ordinary views."""
        if values.help != "trace" or not any(fault.kind == "view" for fault in values.run.faults):
            return values
        self._tell("Running the program with the pieces of a split as ordinary views, for a reference.")
        return Values(self._run(values.texts, "views"), values.texts, "views")

    def _why_not_comparable(self) -> str | None:
        reference = self._reference.run
        if self._repeatable is False:
            return "The program is not repeatable"
        if (
            reference.ending == "fault" or reference.broke_off
        ):  # Perhaps before a repaired line had any effect.
            return "The error left no complete reference"
        return None if comparison.is_informative(reference) else "The gradients are zero or not finite"

    def _note_no_comparison(self, why: str) -> None:
        self._note(
            f"{why}, so comparing gradients was not possible; "
            "only repairs that are right by construction were kept."
        )

    def _is_repeatable(self) -> bool:
        if self._repeatable is None:
            self._tell("Running the program again as it was, to see whether it is repeatable.")
            again = self._run(self._reference.texts, self._reference.help)
            self._repeatable = comparison.different_values(self._reference.run, again) is None
        return self._repeatable

    def _confirm(self) -> None:
        self._tell("Running the repaired program without the tracer's help.")
        plain = self._run(self._changed(self.state.project.texts), "none")
        if plain.broke_off or plain.errors:
            self.roll_back(
                f"without the tracer the program failed with {plain.detail or 'an autograd error'}"
            )
            return
        different = comparison.different_values(self.state.run, plain, readouts=False)
        if different and self._is_repeatable():
            self.roll_back(f"without the tracer {different}")
            return
        extent = "to its end" if plain.ending == "finished" else "up to --max-backwards"
        clean = f"Without the tracer the program runs {extent} with no error"
        self.state.evidence.insert(0, f"{clean} (backward passes: {plain.backwards}).")

    def _run(self, texts: Texts, help: Help) -> Recording:
        run = self._rerun(texts, help)
        if run.ending == "interrupted":
            raise KeyboardInterrupt
        return run

    def _count(self, run: Recording) -> int:
        def lines(fault: TracedFault) -> tuple[tuple[str, int], ...]:
            frames = self._origins.own_frames(fault.written) + self._origins.own_frames(fault.saved)
            return tuple((frame.path, frame.line) for frame in frames)

        return len({lines(fault) for fault in run.errors})

    def _end_of(self, run: Recording, texts: Mapping[str, str]) -> object:
        """The error that ends a run, in terms that an edit does not change."""
        for fault in run.errors:
            if fault.ends_run and (frame := self._origins.nearest(fault.written or fault.backward)):
                return (
                    fault.kind,
                    run.backwards,
                    frame.path,
                    self._line_as_given(frame.path, frame.line, texts),
                )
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

    def _changed(self, texts: Mapping[str, str]) -> dict[str, str]:
        return {path: text for path, text in texts.items() if text != self._original.texts[path]}

    def _note(self, sentence: str) -> None:
        if sentence not in self.state.evidence:
            self.state.evidence.append(sentence)
