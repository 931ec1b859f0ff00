"""Which releases a project's own files ask for."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .migration import Release
from .pin_files import included_by
from .project import Project

if TYPE_CHECKING:
    from .requirements import Pin


def torch_before(project: Project, release: Release, path: str) -> str | None:
    """A file that allows only earlier releases, in the nearest folder above `path` that pins torch."""
    pins = _nearest(project, "torch", os.path.dirname(path))
    # Several pins in one file are alternatives, as for different platforms.
    allow_it = {pin.path for pin in pins if not pin.is_before(release)}
    return next((pin.path for pin in pins if pin.path not in allow_it), None)


def lowest_release(project: Project, package: str, folder: str) -> tuple[Release, str] | None:
    """The release that is pinned or is the least allowed, with its file, from the nearest folder."""
    lowest: dict[str, Release] = {}
    for pin in _nearest(project, package, folder):
        if pin.lowest:
            lowest[pin.path] = min(pin.lowest, lowest.get(pin.path, pin.lowest))
    # Of two files that disagree, the one with the older pin is the leftover.
    return max(((release, path) for path, release in lowest.items()), default=None)


def _nearest(project: Project, package: str, folder: str) -> list[Pin]:
    for outer in folders_above(project, folder):
        if pins := [pin for pin in pins_in(project, outer, package) if pin.lowest or pin.limit]:
            return pins
    return []


def folders_above(project: Project, folder: str) -> Iterator[str]:
    """The folder itself comes first, and the project's root last."""
    while len(folder) >= len(project.root):
        yield folder
        if folder == (folder := os.path.dirname(folder)):
            break


def pins_in(project: Project, folder: str, package: str) -> list[Pin]:
    """Those of the folder's own files, and of the files that they include."""
    files = project.requirement_files(folder)
    pins: list[Pin] = []
    for path in files:
        text = project.text(path) or ""
        files += (other for other in included_by(path, text) if other not in files)
        if package in text.lower():
            from .requirements import read_pins  # It loads packaging, which is slow to import.

            pins += (pin for pin in read_pins(path, text) if pin.package == package)
    return pins
