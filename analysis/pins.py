"""Which releases a project's own files ask for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from .project import Project

BOUND = re.compile(r"([=<>~^!]*) *(\d+)\.(\d+)(\.\d+)?")
COMMENT = re.compile(r"#.*")


def requirement(package: str) -> re.Pattern[str]:
    """As pip, conda and Poetry write it: the name, then one or more bounds."""
    name = "(?:py)?torch" if package == "torch" else package
    return re.compile(
        rf"""(?:^|["'])[ \t-]*(?:\w+::)?{name}(?:\[[\w,-]*\])? *(= *["']|[=<>~!])([^\n#;"']*)""", re.M
    )


def torch_before(project: Project, release: tuple[int, int], path: str) -> str | None:
    """A file that allows only earlier releases, in the nearest folder above `path` that names torch."""
    folder = path
    while len(folder) > len(project.root):
        folder = os.path.dirname(folder)
        answers = {
            file: _is_before(_bounds(first, rest), release)
            for file in project.requirement_files(folder)
            for first, rest in requirement("torch").findall(COMMENT.sub("", project.text(file) or ""))
        }
        if answers:
            return next((file for file, is_before in answers.items() if is_before), None)
    return None


def lowest_release(project: Project, package: str, folder: str) -> tuple[tuple[int, int], str] | None:
    """The release that is pinned or is the least allowed, with its file, from the nearest folder."""
    for file in files_above(project, folder):
        for first, rest in requirement(package).findall(COMMENT.sub("", project.text(file) or "")):
            for operator, major, minor, _ in BOUND.findall(first.rstrip("\"'") + rest):
                if not operator.startswith(("<", "!")):
                    return (int(major), int(minor)), file
    return None


def files_above(project: Project, folder: str) -> Iterator[str]:
    """The files of requirements in the folder and in those above it, the nearest first."""
    while len(folder) >= len(project.root):
        yield from project.requirement_files(folder)
        if folder == (folder := os.path.dirname(folder)):
            break


def allows_only_before(line: str, package: str, release: tuple[int, int]) -> bool:
    return any(_is_before(_bounds(*found), release) for found in requirement(package).findall(line))


def _bounds(first: str, rest: str) -> str:
    return first.strip("= \"'") + rest if first[-1] in "\"'" else first + rest


def _is_before(bounds: str, release: tuple[int, int]) -> bool:
    for operator, major, minor, patch in BOUND.findall(bounds):
        version = int(major), int(minor)
        if operator == "^" or (operator == "~=" and not patch):
            is_before = version[0] < release[0]
        elif operator == "<":
            is_before = (*version, int(patch[1:] or 0)) <= (*release, 0)
        else:
            is_before = operator in ("", "=", "==", "===", "<=", "~=", "~") and version < release
        if is_before:
            return True
    return False
