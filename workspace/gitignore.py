"""One .gitignore file.

Loading pathspec and compiling the usual hundred patterns takes as long as checking a small project, and
most of them are about files that are no source. So only those that may match a path are given to pathspec.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_WILDCARD = re.compile(r"\[.*\]|[*?]")
# With any of these, git may read a pattern otherwise than fnmatch does.
_INTRICATE = re.compile(r"[\\^\s]|\[.*[\[/]|\[!?\]")


class _Pattern(NamedTuple):
    line: str
    # A glob that some name in a path must match, if the line is to match the path, and a piece of that name.
    last_name: str = "*"
    piece: str = ""


class IgnoreFile:
    def __init__(self, folder: str, text: str) -> None:
        self._folder = os.path.join(folder, "")
        self._patterns = [_read(line) for line in text.split("\n") if line.strip() and line[0] != "#"]

    def verdict(self, path: str) -> bool | None:
        """Whether it ignores the path; None if it says nothing of it. A folder ends in a separator."""
        relative = path.removeprefix(self._folder)
        names = relative.split(os.sep)
        lines = tuple(
            line
            for line, last_name, piece in self._patterns
            if piece in relative and any(fnmatchcase(name, last_name) for name in names)
        )
        return _compiled(lines).check_file(relative).include if lines else None


def _read(line: str) -> _Pattern:
    last_name = line.removeprefix("!").rstrip("/").rpartition("/")[2]
    if _INTRICATE.search(line) or not last_name:
        return _Pattern(line)
    return _Pattern(line, last_name, max(_WILDCARD.split(last_name), key=len))


@lru_cache(256)
def _compiled(lines: tuple[str, ...]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    valid = []
    for line in lines:
        with suppress(ValueError, re.error):  # Git passes over a malformed pattern, too.
            GitIgnoreSpec.from_lines([line])
            valid.append(line)
    return GitIgnoreSpec.from_lines(valid)
