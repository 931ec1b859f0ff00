"""Unified diffs that `git apply` and `patch -p1` accept, whatever the line ends and the encoding."""

from __future__ import annotations

import os
import re

from .lines import changed_blocks

_CONTEXT = 3
_NO_NEWLINE = "\n\\ No newline at end of file\n"


def make_patch(name: str, before: bytes, after: bytes) -> bytes:
    """The patch for one file, whose `name` is relative and has forward slashes."""
    from unidiff.patch import PatchSet

    if before == after:
        return b""
    old, new = _lines(before), _lines(after)
    # No `diff --git` header: with one, git takes paths from the top of the repository, not from here.
    pieces = [f"--- {_quoted('a/' + name)}\n", f"+++ {_quoted('b/' + name)}\n"]
    for blocks in _hunks(old, new):
        lead = min(_CONTEXT, blocks[0][0].start)
        trail = min(_CONTEXT, len(old) - blocks[-1][0].stop)
        old_span, new_span = (range(blocks[0][i].start - lead, blocks[-1][i].stop + trail) for i in (0, 1))
        pieces.append(f"@@ -{_extent(old_span)} +{_extent(new_span)} @@\n")
        done = old_span.start
        for gone, come in blocks:
            pieces += _marked(" ", old[done : gone.start])
            pieces += _marked("-", old[gone.start : gone.stop]) + _marked("+", new[come.start : come.stop])
            done = gone.stop
        pieces += _marked(" ", old[done : old_span.stop])
    # unidiff refuses a hunk that does not match its header.
    return str(PatchSet("".join(pieces))).encode("latin-1")


def _lines(data: bytes) -> list[str]:
    # Latin-1 maps bytes to characters one to one, so any encoding passes through.
    return re.findall(r"[^\n]*\n|[^\n]+", data.decode("latin-1"))


def _hunks(old: list[str], new: list[str]) -> list[list[tuple[range, range]]]:
    hunks: list[list[tuple[range, range]]] = []
    for gone, come in changed_blocks(old, new):
        if not hunks or gone.start - hunks[-1][-1][0].stop > 2 * _CONTEXT:
            hunks.append([])
        hunks[-1].append((gone, come))
    return hunks


def _extent(span: range) -> str:
    return f"{span.start + bool(span)},{len(span)}"


def _marked(sign: str, lines: list[str]) -> list[str]:
    return [sign + line + ("" if line.endswith("\n") else _NO_NEWLINE) for line in lines]


def _quoted(path: str) -> str:
    path = os.fsencode(path).decode("latin-1")
    escaped = re.sub(r'[\x00-\x1f\x7f"\\]', lambda match: f"\\{ord(match[0]):03o}", path)
    return f'"{escaped}"' if escaped != path or " " in path else path
