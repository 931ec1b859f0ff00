"""The places where a run did not see what the program does."""

from __future__ import annotations

import ast
from bisect import insort_left
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from ..findings import LineRange
from ..limits import Limit
from .graph import Node, Tensor
from .values import StatementRun, Value

GapKind = Literal[
    "call", "library", "op", "outside", "cache", "handler", "branch", "lazy", "work", "shortened",
    "test", "count", "length", "shown", "context", "name", "summary", "steered", "accumulation", "limit",
    "kept",
]  # fmt: skip

# How a message tells each kind; `{}` is the code and its line.
WORDS: dict[GapKind, str] = {
    "call": "{} runs code that inplacefix cannot see",
    "library": "{} is a library call that inplacefix does not know",
    "op": "{} is an op that inplacefix does not know",
    "outside": "code that inplacefix cannot see has access to {}",
    "cache": "{} is cached",
    "handler": "the exception handler {} was not checked",
    "branch": "another setting would run {}",
    "kept": "another setting would keep {}",
    "lazy": "{} is evaluated lazily",
    "work": "{} was too long to check in full",
    "limit": "{} was too complex to check in full",
    "shortened": "{} was not checked for every value",
    "test": "the condition {} may go either way",
    "count": "the loop over {} may run only once",
    "length": "the loop over {} may run only once",
    "shown": "{} may inspect the network",
    "context": "{} may switch autograd off",
    "name": "{} is not defined in this code",
    "accumulation": "gradients may be accumulated over several batches",
    "summary": "{} was not checked at every call",
    "steered": "{} may call other code in another run",
}


@dataclass(eq=False, slots=True)
class Gap:
    kind: GapKind
    run: StatementRun
    site: ast.AST | None
    time: int
    condition: int
    # What it was given. It could reach whatever these hold, then or later.
    values: Sequence[Value]
    # It lasts until then, where code in sight runs under it.
    until: int
    # What a call gave back, its node, and the weights that stand for its callee's.
    result: Value | None = None
    node: Node | None = None
    weights: Tensor | None = None
    # The code that was not run.
    block: Sequence[ast.stmt | ast.expr] = ()
    # The limit that made it.
    limit: Limit | None = None
    # It stands for a call of code in sight, which a limit kept the run from following.
    for_want_of_work: bool = False
    # The outcomes of a test, and those of the tests on the same value that it was not compared with; and
    # whether all are for equality with constants.
    uncompared: tuple[int, int, bool] | None = None
    # Code in sight that it may have run, and of whose expressions the record has nothing this time.
    passed_over: frozenset[LineRange] = frozenset()
    # The functions that built a graph in a summarised call. A cut in them would change this call too.
    summarised: frozenset[LineRange] = frozenset()
    # It stands for a backward hook, which runs only after a forward that was recorded.
    in_backward: bool = False
    # It began earlier than it was recorded.
    since: int | None = None

    def covers(self, time: int) -> bool:
        return (self.since or self.time) <= time <= self.until


def cut(
    gaps: list[Gap],
    limit: Limit,
    run: StatementRun,
    site: ast.AST | None,
    time: int,
    condition: int,
    *lost: Value,
) -> Gap:
    """The one way for a limit to end a walk. The place is named as unexamined, and `lost` as out of sight."""
    gap = Gap("limit", run, site, time, condition, lost, time, limit=limit)
    insort_left(gaps, gap, key=attrgetter("time"))
    return gap
