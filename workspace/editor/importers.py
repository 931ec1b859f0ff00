"""An open file as the files that import it run it. That costs too much to do at every keystroke."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from ...analysis.findings import Finding
from ...analysis.project.cache import ResultCache
from ...analysis.project.project import Project
from .. import runs
from ..errors import Refusal
from ..files.sources import SourceFile
from ..loading import Workspace, with_importers
from ..reports import Diagnostic
from ..settings import Settings


class _OutOfTime(Exception):
    pass


class ImporterAnalysis:
    def __init__(self, path: str, read: Callable[[str], SourceFile], state: Callable[[str], object]) -> None:
        """`state` gives something that changes whenever a file does."""
        self._path, self._read, self._state = path, read, state
        self._texts: dict[str, tuple[object, str]] = {}
        self._cache = ResultCache()
        self._is_scheduled = False
        # The faults that only the importers show.
        self._found: list[tuple[Finding, Diagnostic]] = []
        self.reset(None)

    def reset(self, file: tuple[SourceFile, Settings] | None, own: Sequence[Finding] = ()) -> None:
        """The buffer has changed. `file` is None unless it parses, and `own` is what it shows alone."""
        # A fault that was on show is looked for again after each edit.
        self._is_scheduled |= bool(self._found)
        self._file, self._found = file, []
        self._known = {finding.place for finding in own if finding.severity != "note"}
        self._loaded: tuple[Workspace, Project] | None = None
        self._fixes: dict[int, tuple[str, str] | None] = {}

    def schedule(self) -> None:
        self._is_scheduled, self._loaded = True, None

    def cancel(self) -> None:
        self._is_scheduled = False

    @property
    def is_due(self) -> bool:
        return self._is_scheduled and self._file is not None

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [diagnostic for _, diagnostic in self._found]

    def advance(self, seconds: float) -> None:
        """Works for about this long. Results are kept, so while `is_due` the next call goes on from there."""
        workspace, project = self._loaded = self._loaded or self._load()
        deadline, learned = time.monotonic() + seconds, self._cache.learned

        def progress(done: float, total: int) -> None:
            if self._cache.learned > learned and time.monotonic() > deadline:
                raise _OutOfTime

        with suppress(_OutOfTime):
            found: list[tuple[Finding, Diagnostic]] = []
            if len(workspace.sources) > 1:
                report, findings = runs.find(workspace, project, progress)
                found = list(zip(findings, report.findings, strict=True))
            self._found = [pair for pair in found if self._is_new(pair[0])]
            self._is_scheduled, self._fixes = False, {}
            project.forget_trees(0)

    def quick_fix(self, index: int) -> tuple[str, str] | None:
        """The summary of the repair of `diagnostics[index]`, and the buffer after it."""
        from ..line_rewrites import own_repair

        if index not in self._fixes:
            made = own_repair(self._load()[0], self._path, self._found[index][0])
            self._fixes[index] = (made.repaired.summary, made.after.decode()) if made else None
        return self._fixes[index]

    def rewrites(self, line: int) -> list[tuple[str, str]]:
        """The same for each rewrite that the line allows."""
        from ...analysis.project.source import Source
        from ...analysis.requests.by_syntax import forms_at
        from ..line_rewrites import rewrites_at

        if self._file and forms_at(Source(self._path, self._file[0].text), line):
            with suppress(Refusal):
                offered, _ = rewrites_at(self._load()[0], self._path, line)
                return [(made.repaired.summary, made.after.decode()) for made in offered]
        return []

    def _is_new(self, finding: Finding) -> bool:
        place = finding.place
        return place.path == self._path and finding.severity != "note" and place not in self._known

    def _load(self) -> tuple[Workspace, Project]:
        assert self._file
        workspace = with_importers(*self._file, self._cache, self._read, self._text_of)
        return workspace, workspace.project()

    def _text_of(self, path: str) -> str:
        state = self._state(path)
        if path not in self._texts or self._texts[path][0] != state:
            self._texts[path] = state, self._read(path).text
        return self._texts[path][1]
