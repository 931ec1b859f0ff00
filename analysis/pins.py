"""Which release of torch a project's own files ask for."""

from __future__ import annotations

import os
import re

from .project import Project

# As pip, conda and Poetry write it: the name, then one or more bounds.
TORCH = re.compile(
    r"""(?:^|["'])[ \t-]*(?:\w+::)?(?:py)?torch(?:\[\w*\])? *(= *["']|[=<>~!])([^\n#;"']*)""", re.M
)
BOUND = re.compile(r"([=<>~^!]*) *(\d+)\.(\d+)(\.\d+)?")
COMMENT = re.compile(r"#.*")


def torch_before(project: Project, release: tuple[int, int], path: str) -> str | None:
    """A file that allows only earlier releases, in the nearest folder above `path` that names torch."""
    folder = path
    while len(folder) > len(project.root):
        folder = os.path.dirname(folder)
        answers = {
            file: _is_before(first.strip("= \"'") + rest if first[-1] in "\"'" else first + rest, release)
            for file in project.requirement_files(folder)
            for first, rest in TORCH.findall(COMMENT.sub("", project.text(file) or ""))
        }
        if answers:
            return next((file for file, is_before in answers.items() if is_before), None)
    return None


def lowest_torch(project: Project, folder: str) -> tuple[tuple[int, int], str] | None:
    """The release that is pinned or is the least allowed, with its file, from the nearest folder."""
    while len(folder) >= len(project.root):
        for file in project.requirement_files(folder):
            for first, rest in TORCH.findall(COMMENT.sub("", project.text(file) or "")):
                for operator, major, minor, _ in BOUND.findall(first.rstrip("\"'") + rest):
                    if not operator.startswith(("<", "!")):
                        return (int(major), int(minor)), file
        if folder == (folder := os.path.dirname(folder)):
            break
    return None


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
