"""`y += x` as `y = y + x`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ...edits import Rebind
from ...safety.obligations import Proposal
from ...source import is_pure
from ..rule_parts import Rule
from ..writes.write_site import WriteSite, parting


def _rebind(site: WriteSite) -> Iterator[Proposal]:
    source, node = site.source, site.node
    if isinstance(node, ast.AugAssign) and is_pure(node.target):
        yield Proposal(
            f"compute a new `{source.code(node.target)}` instead.",
            (Rebind(source.path, source.span(node)),),
            (*parting(source, "write", node), source.claim("dtype", "write", node)),
        )


RULE = Rule("augmented-assignment", 50, lambda write, faults: write.kind == "augmented", _rebind)
