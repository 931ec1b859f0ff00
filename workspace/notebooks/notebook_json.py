"""Replaces the source of cells in a notebook's JSON text, and touches no other character."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping

_DECODER = json.JSONDecoder()
_BETWEEN_VALUES = re.compile(r"[ \t\r\n,:]*")


def replace_sources(document: str, sources: Mapping[int, str]) -> str:
    """`sources` has the new text of cells by number, counted from 1. `document` is valid JSON."""
    # A writer that escapes one character beyond ASCII escapes them all.
    escaped = document.isascii()
    cells_start, _ = _member(document, document.index("{"), "cells")
    pieces = []
    done = 0
    for number, (cell_start, _) in enumerate(_values(document, cells_start), 1):
        if number in sources:
            start, end = _member(document, cell_start, "source")
            pieces += [document[done:start], _spell(sources[number], document[start:end], escaped)]
            done = end
    return "".join(pieces) + document[done:]


def _values(document: str, opening: int) -> Iterator[tuple[int, int]]:
    """The extent of each item of the array at `opening`; of an object, keys and values in turn."""
    end = opening + 1
    while (gap := _BETWEEN_VALUES.match(document, end)) and document[gap.end()] not in "]}":
        _, end = _DECODER.raw_decode(document, gap.end())
        yield gap.end(), end


def _member(document: str, opening: int, key: str) -> tuple[int, int]:
    extents = _values(document, opening)
    pairs = zip(extents, extents, strict=True)
    return {json.loads(document[start:end]): value for (start, end), value in pairs}[key]


def _spell(source: str, old: str, escaped: bool) -> str:
    """`source` as JSON in the form of `old`, which is one string or a list of lines."""
    if old.startswith('"'):
        return json.dumps(source, ensure_ascii=escaped)
    extents = list(_values(old, 0))
    spellings = {json.loads(old[start:end]): old[start:end] for start, end in extents}
    opening, closing = old[: extents[0][0]], old[extents[-1][1] :]
    separator = old[extents[0][1] : extents[1][0]] if len(extents) > 1 else "," + opening[1:]
    lines = re.findall(r"[^\n]*\n|[^\n]+", source)
    items = (spellings.get(line) or json.dumps(line, ensure_ascii=escaped) for line in lines)
    return opening + separator.join(items) + closing
