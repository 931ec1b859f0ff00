"""`inplace=True` on a layer or a function."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from itertools import chain

from ...edits import FlagOff, Substitute
from ...safety.obligations import Proposal
from ..rule_parts import Rule
from ..writes.planner import Planner
from ..writes.write_site import WriteSite

BY_HAND = (
    "Not repaired, since the network has no name here. Set `inplace = False` on its modules that have it."
)


def _flags_off(site: WriteSite) -> Iterator[Proposal]:
    for group in site.flags:
        are_literals = all(isinstance(node, ast.Constant) for _, node in group)
        edits = tuple(
            FlagOff(home.path, home.span(node))
            if are_literals
            else Substitute(home.path, home.span(node), "False")
            for home, node in group
        )
        summary = "turn `inplace` off." if are_literals else "turn `inplace` off for this layer."
        yield Proposal(summary, edits, tuple(home.claim("unread", "flag", node) for home, node in group))


def _plan(planner: Planner) -> tuple[Iterable[Proposal], str]:
    if not planner.site.source.is_framework:
        return planner.proposals(), ""
    from .installed import flags_off

    has_layer = any(flag is planner.writes[0].flag for flag, _ in planner.record.flags)
    loops = list(flags_off(planner))
    return chain(loops, planner.proposals()), BY_HAND if has_layer and not loops else ""


RULE = Rule("inplace-flag", 20, lambda write, faults: write.kind == "flag", _flags_off, _plan)
