"""`y += x` as `y = y + x`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ...edits import Rebind, RebindAndCast
from ...project.source import is_pure
from ...record.wording import LONGEST_QUOTE
from ...safety.obligations import Proposal
from ..registry import Rule
from ..writes.write_site import WriteSite, copy_claims


def _rebind(site: WriteSite) -> Iterator[Proposal]:
    source, node = site.source, site.node
    if not (isinstance(node, ast.AugAssign) and is_pure(node.target)):
        return
    span, owed = source.span(node), copy_claims(source, "write", node)
    operator = ast.unparse(ast.BinOp(ast.Name("a"), node.op, ast.Name("b"))).split()[1]
    name, value = source.code(node.target), ast.unparse(ast.BinOp(node.target, node.op, node.value))
    value = value if len(name + value) < LONGEST_QUOTE else f"{name} {operator} (...)"
    summary = f"write `{name} = {value}` instead of `{operator}=`."
    yield Proposal(summary, (Rebind(source.path, span),), (*owed, source.claim("dtype", "write", node)))
    if not site.may_be_promoted:
        return
    summary = f"write `{name} = ({value}).to({name}.dtype)`. The cast keeps the dtype, as `{operator}=` did."
    # Only torch has `.to`.
    is_torch = [source.claim("tensor", "expression", node.target)] * (node.target is site.variable)
    yield Proposal(summary, (RebindAndCast(source.path, span),), (*owed, *is_torch))


RULE = Rule("augmented-assignment", 50, lambda write, faults: write.kind == "augmented", _rebind)
