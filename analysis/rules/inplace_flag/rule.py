"""`inplace=True` on a layer or a function."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ...edits import FlagOff, Substitute
from ...safety.obligations import Proposal
from ..rule_parts import Rule
from ..writes.write_site import WriteSite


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


RULE = Rule("inplace-flag", 20, lambda write, faults: write.kind == "flag", _flags_off)
