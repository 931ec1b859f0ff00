"""Limits on size and nesting. Beyond them parsers overflow the stack, and libcst's kills the process."""

from __future__ import annotations

from dataclasses import dataclass

from ..errors import Refusal
from .tokens import line_at, scan

MEGABYTE = 1_000_000
MAX_CODE_BYTES = 10 * MEGABYTE
MAX_NOTEBOOK_BYTES = 200 * MEGABYTE
MAX_LOG_BYTES = 20 * MEGABYTE
MAX_BRACKETS = 50
MAX_CHAIN = 200

_CHAINING_WORDS = frozenset({"and", "or", "not", "if", "lambda", "await", "for"})
_SEPARATORS = frozenset(",;=")


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(f"too large: the limit is {limit // MEGABYTE} MB")


@dataclass
class _Chain:
    """The expression being read inside one pair of brackets."""

    outer: int = 0
    operators: int = 0
    # Attributes, calls, subscripts and adjacent strings since the last operator.
    trailers: int = 0

    @property
    def length(self) -> int:
        return self.outer + self.operators + self.trailers


def find_deep_nesting(text: str) -> tuple[int, str] | None:
    """The first line that nests beyond the limits, and how."""
    chains = [_Chain()]
    branches: dict[int, int] = {}  # The `elif`s so far, by indentation: each nests in the one before.
    line_start: int | None = 0
    for kind, match in scan(text):
        token, chain = match.group(), chains[-1]
        if kind == "newline":
            chains, line_start = [_Chain()], match.end()
            continue
        if kind == "comment":
            continue
        if line_start is not None:
            indent, line_start = match.start() - line_start, None
            branches[indent] = branches.get(indent, 0) + 1 if token == "elif" else 0
            chain.outer = branches[indent]
        if kind == "open":
            chain.trailers += 1
            chains.append(_Chain(chain.length))
        elif kind == "close":
            chains = chains[:-1] or chains
        elif kind == "string" or token == ".":
            chain.trailers += 1
        elif token in _SEPARATORS:
            chain.operators = chain.trailers = 0
        elif kind == "symbol" or token in _CHAINING_WORDS:
            chain.operators, chain.trailers = chain.operators + 1, 0
        if len(chains) - 1 > MAX_BRACKETS:
            return line_at(text, match.start()), f"more than {MAX_BRACKETS} brackets are open"
        if chains[-1].length > MAX_CHAIN:
            return line_at(text, match.start()), f"more than {MAX_CHAIN} operations or branches are chained"
    return None
