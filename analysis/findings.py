"""What the analysis and the tracer report."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Literal, NamedTuple

from . import messages
from .edits import Edit, Span

Severity = Literal["error", "warning", "note"]
ClaimKind = Literal[
    "tensor", "unread", "dtype", "gradient", "no-forward", "needless", "fails", "no-other-type"
]
ClaimPlace = Literal["expression", "variable", "write", "flag", "backward"]
Role = Literal["saved", "written", "backward", "used"]
EventKind = Literal["forward", "store", "detach", "split", "hook", "write", "backward", "use"]
# Why terms of a gradient were not meant; `safety/conventions.py` has the words.
Convention = Literal["state", "ratio", "target", "sum", "stored", "constants"]


@dataclass(frozen=True, order=True)
class Place:
    """What a finding points at: a `Span` with its file, and with columns that count from 1, as editors do.

    The path is absolute. A notebook is one text here; `Location` in the workspace adds its cells.
    """

    path: str
    line: int
    column: int
    end_line: int
    end_column: int


# A file and one of its lines. A function goes by the line of its `def`.
Line = tuple[str, int]


class LineRange(NamedTuple):
    """Whole lines of a file, such as those of a function."""

    path: str
    first: int
    last: int

    @classmethod
    def of(cls, path: str, node: ast.stmt | ast.expr) -> LineRange:
        return cls(path, node.lineno, node.end_lineno or node.lineno)

    def holds(self, path: str, line: int) -> bool:
        return path == self.path and self.first <= line <= self.last


@dataclass(frozen=True)
class Related:
    role: Role
    place: Place


class Event(NamedTuple):
    """A line of a finding's timeline."""

    kind: EventKind
    # None for the backward of a caller that was not seen.
    place: Place | None
    # What it does, from the verb on: "saves its output".
    effect: str
    # What does that, where the line holds more than one thing: "`relu`".
    actor: str = ""
    # A loop has gone round since the event before it.
    is_later_round: bool = False

    def clause(self, seen_from: Place) -> str:
        at = self.place and messages.line_seen_from(self.place.path, self.place.line, seen_from.path)
        actor = self.actor or f"the {self.kind}"
        clause = f"{actor} at {at} {self.effect}" if at else f"{actor} {self.effect}"
        return f"in a later round, {clause}" if self.is_later_round else clause


class Claim(NamedTuple):
    """An obligation that names only a place, so that any run which gets there can be asked about it."""

    kind: ClaimKind
    # The span is that of an expression, of a write, of a literal that is an inplace flag, or of a backward.
    # A variable is an expression that stands for all later loads of its name as well.
    at: ClaimPlace
    path: str
    span: Span


@dataclass(frozen=True)
class Repair:
    """A proposal that the gate has judged; nothing else makes one. All its edits are made, or none."""

    # What it does.
    summary: str
    edits: tuple[Edit, ...]
    # Why it is unsafe; None for a safe one.
    doubt: str | None
    # Whether it keeps every term of every gradient. One that does not is safe only by a convention.
    keeps_losses: bool = True
    claims: tuple[Claim, ...] = ()
    # It is unsafe only for doubts that a traced run can settle.
    awaits_run: bool = False
    # It is unsafe only since the program may work as it is.
    awaits_failure: bool = False
    conventions: tuple[Convention, ...] = ()
    # In a report: the repairs of faults that hid behind this one's, and have no finding of their own.
    also: tuple[Repair, ...] = ()

    @property
    def safe(self) -> bool:
        return self.doubt is None

    @property
    def summaries(self) -> list[str]:
        return [one.summary for one in (self, *self.also)]

    @property
    def text(self) -> str:
        return messages.repairs(messages.repair(one.summary, one.doubt) for one in (self, *self.also))


class Advice(NamedTuple):
    """For a finding without a repair."""

    # Why there is none.
    reason: str = ""
    # What to do by hand, from a small letter to the full stop.
    remedy: str = ""
    kind: messages.Withheld = "obstacle"
    # The one that was dropped or withdrawn.
    repair: Repair | None = None


NO_ADVICE = Advice()


class Fit(NamedTuple):
    """How well a finding agrees with a traceback."""

    score: int
    # What agrees, each as a noun phrase.
    signs: tuple[str, ...]
    # The frames agree, and so does something else.
    is_convincing: bool = False
    # The message agrees, and the frames do not tell of it, or there are none.
    is_possible: bool = False


class Candidate(NamedTuple):
    """A line that may be behind a traceback, though no fault was seen there."""

    score: int
    place: Place
    reason: str
    # It could give the very message, so that a fault elsewhere is not the only one to fit.
    is_rival: bool = False


class Clues(NamedTuple):
    """What one run says about a traceback, besides its findings."""

    candidates: tuple[Candidate, ...] = ()
    # It ran the backward that the frames name, and whether none of that graph is out of sight.
    fails: bool = False
    sees_whole_graph: bool = False
    # Those that the program would meet no sooner than the fault that fits best.
    later_faults: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Finding:
    place: Place
    rule: str
    severity: Severity
    # One short sentence that says what is wrong.
    headline: str
    # The places by which it is matched with a traceback or a run. The user is shown the timeline.
    related: tuple[Related, ...] = ()
    # Best first. The repair loop keeps the first that a new analysis confirms.
    repairs: tuple[Repair, ...] = ()
    advice: Advice = NO_ADVICE
    # The faults behind the finding, by keys that outlast an edit. A key is only ever compared.
    faults: frozenset[str] = frozenset()
    # For a fault of the training loop: causes overlap, and those of lower rank are repaired first.
    # None for a write to a tensor, whose repairs keep every value.
    training_rank: int | None = None
    # It stands at the statement that keeps a graph, and not at the step.
    at_cause: bool = False
    # A framework runs the backward, so the place that is given for it is in no real stack.
    in_framework: bool = False
    # None without a traceback, or where it is about something else.
    fit: Fit | None = None
    # It is made on a traceback's word, and stands only if it fits.
    needs_traceback: bool = False
    # What happened, in the order in which it happened.
    timeline: tuple[Event, ...] = ()
    # Whole sentences: what is assumed, and what else the reader should know.
    remarks: tuple[str, ...] = ()
    # A plainer edit that would change what other code sees, and so is the user's to make.
    alternative: str = ""

    @property
    def best_repair(self) -> Repair | None:
        return max(self.repairs, key=lambda repair: repair.safe, default=None)

    @property
    def fix(self) -> Literal["safe", "unsafe"] | None:
        best = self.best_repair
        return None if best is None else "safe" if best.safe else "unsafe"

    def help(self, invocation: messages.Invocation = "apply") -> tuple[messages.Help, ...]:
        """The fix or why there is none, and what the user can do about that."""
        best, advice = self.best_repair, self.advice
        may_raise = bool(self.timeline) and self.rule != "silent-write"
        settles: dict[messages.Proof, bool] = {
            "traceback": best is not None and best.awaits_failure,
            "run": best is None or best.awaits_run,
        }
        proofs = [proof for proof in settles if may_raise and settles[proof]]
        if best is None:
            summaries = advice.repair.summaries if advice.repair else []
            return messages.advice(advice.kind, advice.reason, advice.remedy, summaries, proofs, invocation)
        doubts = (one.doubt for one in (best, *best.also) if one.doubt)
        return *messages.fix(best.summaries, doubts, proofs, invocation), *self.besides(best)

    def besides(self, made: Repair) -> tuple[messages.Help, ...]:
        """The plainer edit, unless the repair is one at the write itself."""
        here = LineRange(self.place.path, self.place.line, self.place.end_line)
        is_here = bool(made.claims) and all(here.holds(claim.path, claim.span.line) for claim in made.claims)
        return (messages.Help("Or by hand", self.alternative),) * bool(self.alternative and not is_here)

    def text(self, invocation: messages.Invocation = "apply") -> str:
        """All of it as one paragraph, with a placeholder for each line, as in all other fields."""
        story = messages.sentence(event.clause(self.place) for event in self.timeline)
        parts = self.headline, story, *self.remarks, *map(str, self.help(invocation))
        return " ".join(filter(None, parts))

    @property
    def message(self) -> str:
        """With plain line numbers. `Workspace.describe` knows the cells of notebooks too."""
        return messages.name_lines(self.text())


class Sighting(NamedTuple):
    """What the text, or one run, says about a site of a legacy rule."""

    rule: str
    place: Place
    verdict: Literal["legacy", "fine", "unknown", "unreached"]
    finding: Finding | None = None
    # Why a repair would harm this run, or why the run cannot tell.
    reason: str = ""


@dataclass(frozen=True, order=True)
class Unexamined:
    """A place where the analysis could not look, so that its silence says nothing."""

    place: Place
    # The work ran out there, another limit was reached, or training code goes into a call out of sight.
    kind: Literal["work", "limit", "call"]
    # A whole sentence.
    reason: str


class Term(NamedTuple):
    """One weight learns from one loss."""

    weights: str
    loss: str
    # Through how many statements the weight enters the loss: in the update with the fewest, and the most.
    fewest: int
    most: int
    # The same in the weight's first step, if that is taken before any fault. Otherwise 0.
    before_error: int


class Training(NamedTuple):
    """What one entry trains, in terms that outlast an edit. `safety/training.py` compares two of these."""

    terms: frozenset[Term] = frozenset()
    # The losses on which an optimizer steps through nodes from before its last step, with no error to say so.
    stale: frozenset[str] = frozenset()
    # The faults of the findings about those losses, and those at which torch may raise.
    stale_faults: frozenset[str] = frozenset()
    raising_faults: frozenset[str] = frozenset()
    # It has an error that keeps it from getting to those losses.
    has_error: bool = False
    # It has an error that no setting avoids.
    always_fails: bool = False
    # Why a graph may be stale with what a caller out of sight passes.
    suspect: str = ""
    # Only a `retain_graph=True` would keep that graph, and all that is in sight does without it.
    is_retained_needlessly: bool = False
