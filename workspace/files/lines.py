"""Compares texts line by line, and carries only the changed lines back into the original bytes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

# difflib is quadratic, so a longer text is cut where a run of lines agrees, and compared piece by piece.
_EXACT_LINES = 500
_RUN = 3


def with_lf(text: str) -> str:
    """The text with every line, the last too, ending in LF."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if not text or text.endswith("\n") else text + "\n"


def split_lines(text: str) -> list[str]:
    """Split on LF alone: `str.splitlines` also splits on form feeds and other characters."""
    return text.removesuffix("\n").split("\n") if text else []


def changed_blocks(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[range, range]]:
    """The stretches of `old` that give way, each with the stretch of `new` that takes its place."""
    from difflib import SequenceMatcher

    i = j = 0
    while i < len(old) or j < len(new):
        if i < len(old) and j < len(new) and old[i] == new[j]:
            i, j = i + 1, j + 1
            continue
        is_short = max(len(old) - i, len(new) - j) <= _EXACT_LINES
        old_stop, new_stop = (len(old), len(new)) if is_short else _next_agreement(old, new, i, j)
        matcher = SequenceMatcher(
            None, old[i:old_stop], new[j:new_stop], autojunk=new_stop - j > _EXACT_LINES
        )
        for tag, gone_start, gone_stop, come_start, come_stop in matcher.get_opcodes():
            if tag != "equal":
                yield range(i + gone_start, i + gone_stop), range(j + come_start, j + come_stop)
        i, j = old_stop, new_stop


def _next_agreement(old: Sequence[str], new: Sequence[str], i: int, j: int) -> tuple[int, int]:
    """The nearest places from `i` and `j` at which both go on with the same lines, or else their ends."""
    old_runs: dict[tuple[str, ...], int] = {}
    new_runs: dict[tuple[str, ...], int] = {}
    for step in range(max(len(old) - i, len(new) - j)):
        old_run, new_run = tuple(old[i + step : i + step + _RUN]), tuple(new[j + step : j + step + _RUN])
        old_runs.setdefault(old_run, i + step)
        new_runs.setdefault(new_run, j + step)
        for run in (old_run, new_run):
            if run and run in old_runs and run in new_runs:
                return old_runs[run], new_runs[run]
    return len(old), len(new)


def carry_lines(data: bytes, old: Sequence[str], new: Sequence[str], encoding: str) -> bytes:
    """`data` holds the lines `old`. Make it hold `new`; a new line ends as its neighbour does."""
    raw = data.splitlines(keepends=True)
    unterminated = not data.endswith((b"\n", b"\r"))
    if raw and unterminated:
        raw[-1] += _ending(raw[-2]) if len(raw) > 1 else b"\n"
    result: list[bytes] = []
    done = 0
    for gone, come in changed_blocks(old, new):
        result += raw[done : gone.start]
        done = gone.stop
        # A very long block may hold frequent lines that did not change.
        unchanged: dict[str, list[bytes]] = {}
        for index in reversed(gone):
            unchanged.setdefault(old[index], []).append(raw[index])
        for offset, index in enumerate(come):
            if unchanged.get(new[index]):
                result.append(unchanged[new[index]].pop())
            else:
                neighbour = max(min(gone.start + offset, gone.stop - 1), 0)
                ending = _ending(raw[neighbour]) if raw else b"\n"
                result.append(new[index].encode(encoding, "surrogatepass") + ending)
    result += raw[done:]
    if result and unterminated:
        result[-1] = result[-1].rstrip(b"\r\n")
    return b"".join(result)


def _ending(line: bytes) -> bytes:
    return b"\r\n" if line.endswith(b"\r\n") else line[-1:]
