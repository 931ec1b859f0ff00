"""Which files of the project a file imports, from its text alone."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from .project import Project

IMPORT = re.compile(r"^[ \t]*(?:from|import) +(\.*)([\w.]*)(.*)", re.M)


def import_closure(project: Project, path: str) -> Iterator[str]:
    """The file, and those that it imports at any remove."""
    pending, seen = [path], {path}
    while pending:
        yield (importer := pending.pop())
        fresh = [file for file in imported_files(project, importer) if file not in seen]
        seen.update(fresh)
        pending += fresh


def imports_text(project: Project, path: str, is_wanted: Callable[[str], bool]) -> bool:
    return any(is_wanted(project.text(file) or "") for file in import_closure(project, path))


def imported_files(project: Project, importer: str) -> list[str]:
    def search() -> list[str]:
        found = set()
        for dots, module, rest in IMPORT.findall(project.text(importer) or ""):
            members = (f"{module}.{word}".lstrip(".") for word in re.findall(r"\w+", rest)[1:12])
            found |= {project.find_module(name, importer, len(dots)) for name in (module, *members) if name}
        return sorted(path for path in found if path and path.endswith(".py"))

    return project.remembered(("imports", importer), list[str], search)
