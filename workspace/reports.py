"""The result of a run in the user's terms: lines within cells, finished messages, bytes.

Named tuples where they serve: a dataclass takes several times as long to define, on every start.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..analysis.findings import EventKind, Role, Severity
from ..analysis.messages import Help
from ..analysis.project.migration import Migration


class Location(NamedTuple):
    """A `Place` as the user sees it: within its cell in a notebook, and with its code.

    The path is absolute. All counts start at 1; columns count characters, and the end is exclusive.
    """

    path: str
    cell: int | None
    line: int
    column: int
    end_line: int
    end_column: int
    # The text of the first line and of the last.
    code: str = ""
    end_code: str = ""


class Event(NamedTuple):
    """A line of a finding's timeline."""

    kind: EventKind
    # None for the backward of a caller that was not seen.
    location: Location | None
    # What it does: "`relu` saves its output".
    text: str
    # A loop has gone round since the event before it.
    is_later_round: bool = False


class Diagnostic(NamedTuple):
    """`message` says in one paragraph what the headline, the timeline, the remarks and the help say."""

    location: Location
    rule: str
    severity: Severity
    message: str
    fix: Literal["safe", "unsafe"] | None
    related: tuple[tuple[Role, Location], ...] = ()
    # It is among those that fit a given traceback best.
    matches: bool = False
    # Empty where the message is all that there is.
    headline: str = ""
    timeline: tuple[Event, ...] = ()
    remarks: tuple[str, ...] = ()
    help: tuple[Help, ...] = ()

    def seen_from(self, path: str) -> Diagnostic:
        """A write in an imported file, moved to where it concerns the file at `path`."""
        own = next((location for _, location in self.related if location.path == path), None)
        if self.location.path == path or own is None:
            return self
        where = f"In {os.path.basename(self.location.path)}, line {self.location.line}: "
        return self._replace(
            location=own,
            message=where + self.message,
            headline=self.headline and where + self.headline,
            related=tuple(dict.fromkeys([("written", self.location), *self.related])),
        )


class Unexamined(NamedTuple):
    """A place where the work ran out, training code goes into a call out of sight, or a cell is not read."""

    location: Location
    kind: Literal["work", "limit", "call", "cell"]
    reason: str


class Change(NamedTuple):
    path: str
    before: bytes
    after: bytes


class Repaired(NamedTuple):
    location: Location
    rule: str
    summary: str
    # The files that the repair edits.
    paths: frozenset[str]
    matches: bool = False


class Answer(NamedTuple):
    """What became of a traceback."""

    kind: str
    is_matched: bool
    # Some of its frames lie in the project.
    is_located: bool
    meaning: str
    rules: tuple[str, ...]
    # Where no finding matches: the lines to look at, each with the reason.
    candidates: tuple[tuple[Location, str], ...]
    command: str | None
    # The number of warnings that were left out, since they are about other code.
    unrelated: int = 0
    # The log has frames that could be located.
    has_frames: bool = True
    # No finding matches, but some fit the message; and all those that fit it best were repaired.
    has_leads: bool = False
    are_leads_repaired: bool = False
    is_from_cpp: bool = False


# runs: it ends without an update, and has no optimizer's step in sight.  no-updates: it has one.
RunOutcome = Literal[
    "trains",
    "runs",
    "no-updates",
    "stops",
    "not-run",
    "needs-package",
    "needs-arguments",
    "needs-display",
    "needs-gpu",
    "needs-input",
    "needs-time",
]


class ScriptRun(NamedTuple):
    """What `migrate --verify` saw of one script, in its last run."""

    name: str
    command: str
    outcome: RunOutcome
    updates: int = 0
    # The error, or the package that it needs.
    detail: str = ""
    # The project's nearest line to the error.
    location: Location | None = None


@dataclass
class Report:
    """After repairs, `findings` are those that are left, at their lines in the repaired files."""

    file_count: int = 0
    findings: list[Diagnostic] = field(default_factory=list)
    # The notes that were counted but not asked for.
    hidden_notes: int = 0
    # By path: why a file could not be read, parsed or written.
    skipped: dict[str, str] = field(default_factory=dict)
    # By path: the traceback of a bug of ours.
    crashes: dict[str, str] = field(default_factory=dict)
    repaired: list[Repaired] = field(default_factory=list)
    changes: dict[str, Change] = field(default_factory=dict)
    unexamined: list[Unexamined] = field(default_factory=list)
    traceback: Answer | None = None
    migration: Migration | None = None
    # Outside `migrate`: what shows the code to be for the old libraries.
    legacy_signs: list[str] = field(default_factory=list)
    # None without `--verify`.
    scripts: list[ScriptRun] | None = None

    def linked_paths(self, path: str) -> set[str]:
        """The files that must change together with `path`, since repairs span them."""
        linked = {path}
        spanning = [repaired.paths for repaired in self.repaired if len(repaired.paths) > 1]
        while grown := [paths for paths in spanning if paths & linked and not paths <= linked]:
            linked.update(*grown)
        return linked

    def withdraw(self, path: str, reason: str) -> None:
        """Leave `path` as it was, and with it the files whose repairs need it."""
        linked = self.linked_paths(path)
        for other in linked:
            self.changes.pop(other, None)
            if other not in self.crashes:
                shared = f"left as it was, since it shares a repair with a file that failed: {reason}"
                self.skipped[other] = reason if other == path else shared
        if self.scripts:
            why = "what was run could not be written"
            self.scripts = [ScriptRun(one.name, one.command, "not-run", detail=why) for one in self.scripts]
        self.repaired = [repaired for repaired in self.repaired if not repaired.paths & linked]
        self.findings = [finding for finding in self.findings if finding.location.path not in linked]
        self.unexamined = [one for one in self.unexamined if one.location.path not in linked]
