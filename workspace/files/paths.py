"""Where a project starts, and how its paths are shown."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

_ROOT_MARKERS = (".git", "pyproject.toml", "setup.py")


def folders_upward(folder: str) -> Iterator[str]:
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        folder = parent
        yield folder


def is_below(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def is_package(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "__init__.py"))


def is_project(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, marker)) for marker in _ROOT_MARKERS)


def display_path(path: str, start: str = os.curdir) -> str:
    """Relative to `start`, with forward slashes."""
    try:
        return os.path.relpath(path, start).replace(os.sep, "/")
    except ValueError:  # On another drive.
        return path


def common_folder(paths: Iterable[str]) -> str:
    real = [os.path.realpath(path) for path in paths]
    folders = [path if os.path.isdir(path) else os.path.dirname(path) for path in real]
    try:
        return os.path.commonpath(folders)
    except ValueError:  # No paths, or several drives.
        return os.getcwd()


def project_root(folder: str) -> str:
    """The folder below which the imports of files in `folder` are looked for."""
    for candidate in folders_upward(folder):
        if is_project(candidate):
            return candidate
    top = next((candidate for candidate in folders_upward(folder) if not is_package(candidate)), folder)
    working = os.getcwd()
    return working if is_below(top, working) and os.path.dirname(working) != working else top
