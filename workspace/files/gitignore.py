"""One .gitignore file, read as git reads it.

Git asks about each entry of a folder in turn, and a pattern speaks only of that entry. pathspec lets one
that matches a folder speak for all below it, which gives other answers once a line starts with `!`.
"""

from __future__ import annotations

import os
import re
from functools import lru_cache
from typing import NamedTuple

_TOKEN = r"(?s)\*+|\\.|\[(?:[!^]|(?![!^]))(?:\]|(?!\]))(?:\[:[^\]]*:\]|\\.|(?!\[:[^\]]*:\])[^\]\\])*\]|."
_RANGE = r"(?s)\[:([^\]]*):\]|(\\.|.)(?:-(\\.|.))?"
_CLASSES = {
    "alnum": "0-9A-Za-z", "alpha": "A-Za-z", "blank": r" \t", "cntrl": r"\x00-\x1f\x7f", "digit": "0-9",
    "graph": "!-~", "lower": "a-z", "print": " -~", "punct": r"!-/:-@\[-`{-~", "space": r" \t\n\r",
    "upper": "A-Z", "xdigit": "0-9A-Fa-f",
}  # fmt: skip
_NEVER = "(?!)"
_WILDCARD = re.compile(r"\[.*|\\.?|[*?/]", re.S)


class _Pattern(NamedTuple):
    glob: str
    ignores: bool
    only_folders: bool
    # It is matched against the path from the file's folder, and not against the name alone.
    is_anchored: bool
    # Text that every match holds. Most patterns are about other files, and need never be compiled.
    piece: str


class IgnoreFile:
    def __init__(self, folder: str, data: bytes) -> None:
        self._folder = os.path.join(folder, "")
        # Git compares bytes, so one character stands for each.
        lines = data.removeprefix(b"\xef\xbb\xbf").decode("latin-1").split("\n")
        self._patterns = [_read(line.removesuffix("\r")) for line in reversed(lines) if line[:1] not in "#"]

    def verdict(self, path: str) -> bool | None:
        """Whether it ignores the path; None if it says nothing of it. A folder ends in a separator."""
        given = os.fsencode(path.removeprefix(self._folder)).decode("latin-1").replace(os.sep, "/")
        relative = given.removesuffix("/")
        name = relative.rpartition("/")[2]
        for glob, ignores, only_folders, is_anchored, piece in self._patterns:
            subject = relative if is_anchored else name
            if piece in subject and not (only_folders and given == relative) and _regex(glob).match(subject):
                return ignores
        return None


def _read(line: str) -> _Pattern:
    glob = line.rstrip(" ")
    if (len(glob) - len(glob.rstrip("\\"))) % 2:
        glob = line[: len(glob) + 1]  # An escaped space stays.
    ignores, only_folders = not glob.startswith("!"), glob.endswith("/")
    glob = glob.removeprefix("!").removesuffix("/")
    return _Pattern(
        glob.removeprefix("/"), ignores, only_folders, "/" in glob, max(_WILDCARD.split(glob), key=len)
    )


@lru_cache(1024)
def _regex(glob: str) -> re.Pattern[str]:
    tokens = ["/", *re.findall(_TOKEN, glob), ""]
    parts = []
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if token.startswith("**") and before in ("/", "\\/") and after in ("/", "\\/", ""):
            # With its slash, it may stand for no folder at all.
            parts.append("(?:.*/)?" if after == "/" else ".*")
        elif not (token == "/" and parts[-1:] == ["(?:.*/)?"] and before != "/"):
            parts.append(_translated(token))
    return re.compile("".join(parts) + r"\Z", re.S)


def _translated(token: str) -> str:
    if token in ("[", "\\"):
        return _NEVER  # Git passes over a malformed pattern.
    if token[0] in "*?":
        return "[^/]" if token == "?" else "[^/]*"
    return _one_of(token[1:-1]) if token[0] == "[" else re.escape(token[-1])


def _one_of(items: str) -> str:
    is_negated = items[0] in "!^"
    ranges = []
    for name, first, last in re.findall(_RANGE, items[is_negated:]):
        if first:
            ranges.append(f"{re.escape(first[-1])}-{re.escape(max(first[-1], last[-1:]))}")
        elif name in _CLASSES:
            ranges.append(_CLASSES[name])
        else:
            return _NEVER
    return f"(?!/)[{'^' * is_negated}{''.join(ranges)}]"
