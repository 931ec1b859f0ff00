"""The files of a project that import a given one, directly or through others."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from ..analysis.project.cache import ResultCache
from ..analysis.project.imports import imported_files
from ..analysis.project.project import Project
from .errors import Refusal
from .files.discovery import walk
from .files.paths import folders_upward, is_below, is_project, project_root
from .files.sources import SourceFile
from .loading import Workspace, read_source
from .settings import Settings

MOST_IMPORTERS = 30
MOST_FILES = 5000


def with_importers(
    source: SourceFile,
    settings: Settings,
    cache: ResultCache,
    read: Callable[[str], SourceFile] = read_source,
    text_of: Callable[[str], str] = lambda path: read_source(path).text,
) -> Workspace:
    """A workspace of the file and its nearest importers. Only the file's own changes should be written."""
    workspace = Workspace(project_root(os.path.dirname(source.path)), settings, read)
    workspace.cache = cache
    workspace.sources[source.path] = source
    texts = {source.path: source.text}
    for path in _files_around(source.path, workspace.root, settings):
        with suppress(Refusal):
            texts.setdefault(path, text_of(path))
    project = Project(workspace.root, texts, cache=cache)
    for path in islice(_importers(project, texts, source.path), MOST_IMPORTERS):
        workspace.add(path)
    return workspace


def _files_around(path: str, root: str, settings: Settings) -> list[str]:
    if is_project(root):
        return sorted(islice(walk(root, settings.excludes, {}), MOST_FILES))
    # The root is then only a guess, and may be a whole home folder.
    folders = [folder for folder in folders_upward(os.path.dirname(path)) if is_below(folder, root)]
    return sorted(islice(walk(root, settings.excludes, {}, folders.__contains__), MOST_FILES))


def _importers(project: Project, texts: dict[str, str], start: str) -> Iterator[str]:
    """Nearest first."""
    reached = [start]
    for target in reached:
        folder, file = os.path.split(target)
        is_package = file == "__init__.py"
        name = os.path.basename(folder) if is_package else file.removesuffix(".py")
        for path, text in texts.items():
            # A relative import need not name the package.
            may_import = name in text or (is_package and is_below(path, folder))
            if may_import and path not in reached and target in imported_files(project, path):
                reached.append(path)
                yield path
