"""The runs that a proof asks for, each made once, and what a proof concludes."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

from ..process import Mode
from ..recording import UNTRACED, Recording
from .comparison import different_values

# The texts that differ from the files.
Texts = Mapping[str, str]

_PURPOSES: dict[Mode, str] = {
    "plain": "without the tracer",
    "trace": "under the tracer",
    "permissive": "past its error, for a comparison",
    "old-values": "to see where it uses values of earlier iterations",
    "frozen": "with its weights frozen",
    "frozen-cut": "with its weights frozen and its old graphs cut off",
    "frozen-draws": "with its weights and its random numbers frozen",
}


class Verdict(NamedTuple):
    # open: a comparison was not possible, or showed a change that such a repair may be meant to make.
    # suspect: it showed one that a better repair would avoid.
    outcome: Literal["proved", "open", "suspect", "refuted"]
    # What was compared, or why that proves nothing.
    reason: str
    # It is refuted, but may yet be right together with another repair.
    is_incomplete: bool = False
    # It is open since the repair draws other random numbers.
    redraws: bool = False


NO_BACKWARD = Verdict("open", "no backward pass was traced")
NO_REFERENCE = Verdict(
    "open", "the original program cannot get past its error, so there is nothing to compare with"
)
NOT_REPEATABLE = Verdict("open", "two runs of the same program differ, so no comparison was possible")


class Trials:
    def __init__(
        self, first: Recording, rerun: Callable[[Texts, Mode], Recording], notify: Callable[[str], None]
    ) -> None:
        self._rerun, self._notify = rerun, notify
        self._runs: dict[tuple[frozenset[tuple[str, str]], Mode], Recording] = {(frozenset(), "trace"): first}
        self.repeatable: bool | None = None

    def run(self, texts: Texts, mode: Mode = "trace") -> Recording:
        key = (frozenset(texts.items()), mode)
        if mode == "permissive":
            traced = self.run(texts)
            # Where nothing is refused and nothing is compiled, the help changes nothing.
            if traced.helped or not (_needs_help(traced) or UNTRACED["compile"] in traced.untraced):
                return traced.helped or traced
        if key not in self._runs:
            self._notify(f"Running the {'changed' if texts else 'unchanged'} program {_PURPOSES[mode]}.")
            run = self._anew(texts, mode)
            if mode == "trace":
                run = past_its_error(run, lambda: self._anew(texts, "permissive"), self._notify)
            self._runs[key] = run
        return self._runs[key]

    def furthest_mode(self, *versions: Texts) -> Mode:
        """The mode in which these versions of the program get furthest."""
        return "permissive" if any(_needs_help(self.run(texts)) for texts in versions) else "trace"

    def refutes(self, difference: str, texts: Texts, mode: Mode) -> Verdict:
        """A difference from this run counts only if the run gives the same twice."""
        if self.repeatable is None:
            self._notify("Running the program again as it was, to see whether it is repeatable.")
            self.repeatable = different_values(self.run(texts, mode), self._anew(texts, mode)) is None
        return Verdict("refuted", difference) if self.repeatable else NOT_REPEATABLE

    def _anew(self, texts: Texts, mode: Mode) -> Recording:
        run = self._rerun(texts, mode)
        if run.ending == "interrupted":
            raise KeyboardInterrupt
        return run


def past_its_error(
    run: Recording, rerun: Callable[[], Recording], notify: Callable[[str], None]
) -> Recording:
    """With the faults that lie behind a second backward or a refused write, which `rerun` gets past.

    Graphs are kept only once the program is known to need them, since they may not fit in memory.
    """
    if run.ending != "fault" or not any(fault.kind in ("freed", "view") for fault in run.faults):
        return run
    notify("Running the program again, past that error, to find the faults behind it.")
    helped = rerun()
    if helped.ending == "interrupted":
        return replace(run, ending="interrupted")
    # A write that torch refused is one fault, whatever it spoils when it is let through.
    refused = {fault.written for fault in run.faults if fault.kind == "view"}
    hidden = [fault for fault in helped.faults if fault.written not in refused and fault not in run.faults]
    files = list(dict.fromkeys([*run.files, *helped.files]))
    return replace(run, faults=run.faults + hidden, files=files, helped=helped)


def _needs_help(run: Recording) -> bool:
    compiled = UNTRACED["compile"] in run.untraced
    return any(
        one.kind in ("view", "freed") or (one.kind == "unseen-write" and compiled) for one in run.faults
    )


def fail_alike(earlier: Recording, later: Recording) -> bool:
    """Both crash with one message, whatever numbers it holds, and the later no sooner."""
    first, second = (re.sub(r"0x\w+|\d+", "", run.detail) for run in (earlier, later))
    crashed = earlier.ending == later.ending == "crashed"
    return crashed and first == second and later.backwards >= earlier.backwards


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"
