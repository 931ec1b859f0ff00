"""`y[i] = x`, and the clone before a write, which serves any write that is a statement of its own."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ...edits import CloneBeforeWrite
from ...safety.obligations import Proposal
from ..registry import Rule
from ..writes.write_site import WriteSite, copy_claims


def _clone_first(site: WriteSite) -> Iterator[Proposal]:
    source, statement = site.source, site.statement
    if site.variable is None or not site.is_whole_statement:
        return
    if not site.uses_target or isinstance(statement, ast.Assign | ast.AugAssign):
        name = source.code(site.variable)
        wanted = f"new_{name.rpartition('.')[2].strip('_')}"
        temporary = source.fresh_name(wanted, statement) if site.uses_target else None
        clone = CloneBeforeWrite(source.path, source.span(statement), name, temporary)
        summary = f"put `{name} = {name}.clone()` before the write."
        if temporary:
            summary = f"compute the right side into `{temporary}` first, and then {summary}"
        yield Proposal(summary, (clone,), copy_claims(source, "expression", site.variable))


RULE = Rule("indexed-write", 70, lambda write, faults: write.kind == "indexed", _clone_first)
