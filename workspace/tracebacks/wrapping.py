"""Joins the lines of a log that a terminal, or one of rich's boxes, broke at its edge."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from unicodedata import east_asian_width

# How much of the log round its last error is read to find the width, in characters each way.
SAMPLE = 30_000
# Besides that of the longest line, since text that was not wrapped may stand round the log.
MOST_WIDTHS = 3

_ERROR = re.compile(r"RuntimeError|Traceback")
# After a line that happens to be full, these show that the next is one of its own.
_OWN_LINE = re.compile(r'  File "|Traceback \(|[A-Z]\w+(Error|Warning): |\[(rank|default)\d+\]|[│╭╰]')
# In a box, only the heading of a frame begins right at the margin.
_HEADING = re.compile(r"(?:^│ (?:[^\s❱│╭╰]| in ).*│\n){2,}", re.MULTILINE)


def unwrapped(text: str, legibility: Callable[[str], tuple[int, ...]]) -> str:
    """Nothing records the width, so the likely ones are tried, and the one that reads best is taken."""
    anchor = max((error.start() for error in _ERROR.finditer(text)), default=len(text))
    sample = text[max(0, anchor - SAMPLE) : anchor + SAMPLE]
    counts = Counter(map(_columns, sample.split("\n")))
    longest = max(counts)
    frequent = sorted(counts, key=lambda width: -width * counts[width])[:MOST_WIDTHS]
    # The first wins a tie. Several lines as long as the longest are a terminal's mark.
    widths = dict.fromkeys([longest if counts[longest] > 1 else 0, 0, longest, *frequent])
    return _joined(text, max(widths, key=lambda width: legibility(_joined(sample, width))))


def _joined(text: str, width: int) -> str:
    """A width of 0 joins nothing."""
    if not width:
        return text
    lines, parts = text.split("\n"), []
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        # Copying drops a space at the end of a line.
        joint = {0: "", 1: " "}.get(width - _columns(line), "\n")
        parts += [line, "\n" if joint == "\n" or _is_own_line(line, following) else joint]
    return "".join(parts[:-1])


def _is_own_line(line: str, following: str) -> bool:
    """Where a logger puts a prefix before a frame, the next line that it prints begins alike."""
    prefix, frame, _ = line.partition('  File "')
    has_prefix = bool(frame and prefix.strip()) and following.startswith(prefix[:4])
    return not following or has_prefix or bool(_OWN_LINE.match(following))


def _columns(line: str) -> int:
    return len(line) + (0 if line.isascii() else sum(east_asian_width(one) in "WF" for one in line))


def unboxed(text: str) -> str:
    """Puts the path, the line and the function of each of rich's frames on one line."""
    return _HEADING.sub(_heading, text) if "│" in text else text


def _heading(found: re.Match[str]) -> str:
    # A line that is not full keeps its padding, which then stands for the space at which it was broken.
    joined = " ".join("".join(line[2:-2] for line in found[0].splitlines()).split())
    whole = re.fullmatch(r"(.*\.py:\d+) ?in ?(\S+)", joined)
    return f"│ {whole[1]} in {whole[2]} │\n" if whole else found[0]
