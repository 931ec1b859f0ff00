"""The files that are open in an editor. Their parsed projects stay in memory from edit to edit."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace

from ...analysis.findings import Finding
from ...analysis.pipeline.incremental import carry_over
from ...analysis.project.project import PARSE_ERRORS
from ...analysis.project.source import Source
from .. import runs
from ..errors import Refusal
from ..files.paths import project_root
from ..files.sources import SourceFile
from ..loading import Workspace, decode, read_source
from ..reports import Diagnostic, Report
from ..settings import Settings, load_settings
from .importers import ImporterAnalysis


class OpenFile:
    """One buffer's findings and repairs. `buffers` holds the text of all open files, by path."""

    def __init__(self, path: str, buffers: dict[str, str]) -> None:
        self.path = path
        self._buffers = buffers
        self.importers = ImporterAnalysis(path, self._current, self._state)
        self.clear()

    def clear(self) -> None:
        """Forget all that was found and parsed."""
        self.report = Report()
        self._text: str | None = None
        # The last text that parsed.
        self._parsed: Source | None = None
        self._findings: list[Finding] = []
        self.importers.reset(None)
        self._repairs: dict[int | None, str | None] = {}
        # Every other file that the analysis asked for, found or not, with its state at the time.
        self._imports: dict[str, object] = {}
        self._workspace = Workspace(project_root(os.path.dirname(self.path)), Settings(), self._read)
        self._project = self._workspace.project()

    def refresh(self) -> bool:
        """Bring `report` up to date, and tell whether that took a new analysis. Raises `SettingsError`."""
        settings = replace(load_settings(os.path.dirname(self.path)), jobs=1)
        self._forget_changed_imports()
        text = self._buffers[self.path]
        if (text, settings) == (self._text, self._workspace.settings):
            return False
        self.report, self._findings, self._repairs = Report(), [], {}
        self._text, self._workspace.settings = text, settings
        self.importers.reset(None)
        if settings.excludes(self.path):
            return True
        try:
            source = self._workspace.sources[self.path] = decode(self.path, text)
        except Refusal as refusal:
            self.report.skipped[self.path] = str(refusal)
            return True
        self._project = self._project.with_texts({self.path: source.text})
        with suppress(*PARSE_ERRORS):  # The analysis reports those.
            parsed = self._project.parse(self.path)
            if self._parsed and self._parsed is not parsed:
                carry_over([self._parsed], self._project)
            self._parsed = parsed
        self.report, self._findings = runs.find(self._workspace, self._project)
        self.report.findings = [finding.seen_from(self.path) for finding in self.report.findings]
        if not self.report.skipped:
            self.importers.reset((source, settings), self._findings)
        return True

    def repaired_text(self, index: int | None = None) -> str | None:
        """The buffer after the repair of `report.findings[index]`, or after all that `apply` makes."""
        if index not in self._repairs and self._findings:
            only = None if index is None else self._findings[index]
            change = runs.fix(self._workspace, project=self._project, only=only).changes.get(self.path)
            self._repairs[index] = change.after.decode() if change else None
        return self._repairs.get(index)

    @property
    def findings(self) -> list[Diagnostic]:
        """Those of the report, and then those that show only from a file that imports this one."""
        return self.report.findings + self.importers.diagnostics

    def quick_fix(self, index: int) -> tuple[str, str] | None:
        """The summary of the repair of `findings[index]`, and the buffer after it."""
        if index >= len(self._findings):
            return self.importers.quick_fix(index - len(self._findings))
        repair, text = self._findings[index].best_repair, self.repaired_text(index)
        return (self._workspace.name_lines(repair.text), text) if repair and text else None

    def _forget_changed_imports(self) -> None:
        for path, known in list(self._imports.items()):
            state = self._state(path)
            if state == known:
                continue
            if state is None or known is None:  # A file that came or went changes what imports mean.
                self.clear()
                return
            del self._imports[path]
            self._workspace.forget(path)
            self._text = None

    def _read(self, path: str) -> SourceFile:
        self._imports[path] = self._state(path)
        return self._current(path)

    def _current(self, path: str) -> SourceFile:
        return decode(path, self._buffers[path]) if path in self._buffers else read_source(path)

    def _state(self, path: str) -> object:
        if path in self._buffers:
            return self._buffers[path]
        try:
            status = os.stat(path)
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino
