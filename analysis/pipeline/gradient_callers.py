"""Whether the callers in sight want the gradient that the finding in a plain function presumes."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence

from ..entrypoints.coverage import TOP_LEVEL
from ..entrypoints.entries import Entry, Start, body_text, routines
from ..findings import Place
from ..project.project import Project
from ..project.text_search import TextSearch, spelled
from .examiner import Outcome


class Callers:
    def __init__(
        self, project: Project, run: Callable[[Entry], Outcome | None], scripts: Sequence[Outcome]
    ) -> None:
        self._project, self._run, self._scripts = project, run, scripts

    def may_want(self, entry: Entry, place: Place, inner: frozenset[Entry] = frozenset()) -> bool:
        """False if some caller is seen to run the entry, and in none does a backward meet the write."""
        line, callers = self._project.remembered(
            ("callers", entry), tuple[int, list[tuple[str, Start]]], lambda: self._search(entry)
        )
        # A script that left it out has shown that no graph gets there.
        skipped = (lines for outcome in self._scripts for lines in outcome.passed_over)
        is_called = any(lines.holds(entry.path, line) for lines in skipped)
        for path, (names, _) in callers:
            caller = Entry(path, names, trains=not names)
            outcome = None if caller == entry or caller in inner else self._run(caller)
            if outcome is None or (entry.path, line) not in outcome.reached:
                continue
            is_called = True
            if place in outcome.presumed:
                if self.may_want(caller, place, inner | {entry}):
                    return True
            elif any(one.place == place and one.severity != "note" for one in outcome.findings):
                return True
        return not is_called

    def _search(self, entry: Entry) -> tuple[int, list[tuple[str, Start]]]:
        """The line of the function, and the functions and scripts whose text may call it."""
        project, search = self._project, TextSearch(self._project)
        *classes, name = entry.names
        line = next((r.node.lineno for r in routines(project.parse(entry.path)) if r.names == entry.names), 0)
        module = os.path.basename(entry.path).removesuffix(".py")
        owners = search.family(classes[-1]) | {module} if classes else {name}
        found: list[tuple[str, Start]] = []
        for path, _ in search.files_that_call({search.package_of(entry.path): {name}}):
            is_near = path == entry.path or search.spelled_in(path, owners)
            if is_near and (source := project.source(path)):
                rest = list(source.lines)
                for routine in routines(source):
                    first, last = routine.node.lineno - 1, routine.node.end_lineno or 0
                    rest[first:last] = [""] * (last - first)
                    if spelled(body_text(source, routine.node), {name}, "("):
                        found.append((path, routine.start))
                if spelled("\n".join(rest), {name}, "("):
                    found.append((path, ((), TOP_LEVEL)))
        return line, found
