"""Gives the lines that edits have changed the file's own quotes, alignment and line length."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, pairwise

from ..analysis.project.text_search import STRING_OR_COMMENT
from .errors import EditError
from .source import parse
from .wrapping import Line, Wrapping, unclosed

_PLAIN_STRING = re.compile(r"""(?<!\w)(["'])[^"'\\]*\1""")
USUAL_LENGTHS = (79, 88, 100, 120)
# A file that never breaks a line shows nothing by its short ones.
LEAST_WITHOUT_EVIDENCE = 100
# One line in so many may be too long, as a URL is.
LINES_PER_OUTLIER = 100


def lines_of(text: str) -> list[Line]:
    def hidden(found: re.Match[str]) -> str:
        return " " * len(found[0]) if found[0][0] == "#" else re.sub(".", "_", found[0])

    return list(map(Line, text.split("\n"), STRING_OR_COMMENT.sub(hidden, text).split("\n")))


class _Style:
    """What a file does, as far as its text shows."""

    def __init__(self, text: str, line_length: int | None) -> None:
        self.text, self._line_length = text, line_length
        self.lines = lines_of(text)

    @cached_property
    def quote(self) -> str:
        """Empty if it uses both alike."""
        quotes = [found[0][0] for found in STRING_OR_COMMENT.finditer(self.text) if not found[1]]
        single, double = quotes.count("'"), quotes.count('"')
        return "'" if single > double else '"' if double > single else ""

    @cached_property
    def wrapping(self) -> Wrapping:
        opening = [line for line in self.lines if unclosed(line) is not None]
        hanging = sum(line.bare.rstrip().endswith(("(", "[")) for line in opening)
        aligned = sum(not line.bare.rstrip().endswith(("(", "[", "{")) for line in opening)
        closed_alone = sum(line.bare.lstrip().startswith((")", "]")) for line in self.lines)
        headers = (pair for pair in pairwise(self.lines) if pair[0].bare.rstrip().endswith(":"))
        units = (body.indent[len(header.indent) :] for header, body in headers if body.bare.strip())
        unit = next(filter(None, units), "    ")
        limit = self._line_length or self._own_length(bool(opening))
        return Wrapping(limit, unit, aligned > hanging and "\t" not in unit, 2 * closed_alone >= hanging)

    def _own_length(self, wraps: bool) -> int:
        widths = sorted(line.width for line in self.lines)
        longest = widths[-1 - len(widths) // LINES_PER_OUTLIER]
        least = max(longest, 0 if wraps else LEAST_WITHOUT_EVIDENCE)
        return next((usual for usual in USUAL_LENGTHS if usual >= least), max(least, USUAL_LENGTHS[-1]))


def restyled(before: str, after: str, line_length: int | None) -> str:
    """`after` as the author of `before` would have typed it. `line_length` is a formatter's setting."""
    style, lines = _Style(before, line_length), lines_of(after)
    old, new = ({line.text for line in side} for side in (style.lines, lines))
    gone = [line for line in style.lines if line.text not in new]
    # The old line above each one that is still there.
    above = {second.text: first for first, second in pairwise(style.lines) if first.text not in new}
    depths = [0, *accumulate(line.opened for line in lines)]
    changed = [index for index, line in enumerate(lines) if line.text not in old]
    for index in changed:
        lines[index] = _requoted(lines[index], style, gone)
        if index + 1 < len(lines) and lines[index + 1].text in above:
            _realign(lines, index, above[lines[index + 1].text], depths)
    for index in reversed(changed):
        line = lines[index]
        if line.width > min(USUAL_LENGTHS[0], line_length or line.width) and not _was_long(line, gone, style):
            lines[index : index + 1] = style.wrapping.wrapped(line, is_inside=depths[index] > 0)
    result = "\n".join(line.text for line in lines)
    # Strings are found by a pattern, which an f-string with nested quotes can mislead.
    with suppress(EditError):
        if result == after or ast.dump(parse(result, "the result")) == ast.dump(parse(after, "the result")):
            return result
    return after


def _requoted(line: Line, style: _Style, gone: list[Line]) -> Line:
    def requote(found: re.Match[str]) -> str:
        is_whole = found.start() in starts
        is_theirs = found[0] in style.text or any(found[0][:4] in old.text for old in gone)
        quote = style.quote if is_whole and not is_theirs else ""
        return f"{quote}{found[0][1:-1]}{quote}" if quote else found[0]

    starts = {found.start() for found in STRING_OR_COMMENT.finditer(line.text) if not found[1]}
    return Line(_PLAIN_STRING.sub(requote, line.text), line.bare)


def realigned(before: str, after: str) -> str:
    """For code in which only names have changed."""
    old, lines = lines_of(before), lines_of(after)
    depths = [0, *accumulate(line.opened for line in lines)]
    for index in range(len(lines) - 1) if len(old) == len(lines) else ():
        _realign(lines, index, old[index], depths)
    return "\n".join(line.text for line in lines)


def _realign(lines: list[Line], index: int, old: Line, depths: list[int]) -> None:
    """Lines that stood under an open bracket follow it to its new column."""
    was, now = unclosed(old), unclosed(lines[index])
    if was is None or now is None or lines[index + 1].indent != " " * (was + 1):
        return
    following = index + 1
    while depths[following] >= depths[index + 1] and lines[following].indent.startswith(" " * (was + 1)):
        lines[following] = lines[following][was + 1 :].after(" " * (now + 1))
        following += 1


def _was_long(line: Line, gone: list[Line], style: _Style) -> bool:
    """Its author let it be too long."""
    words = set(re.findall(r"\w+", line.bare))
    long = (set(re.findall(r"\w+", old.bare)) for old in gone if old.width > style.wrapping.limit)
    return any(2 * len(words & own) > len(words | own) for own in long)
