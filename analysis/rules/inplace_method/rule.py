"""`y.tanh_()` as `y = y.tanh()`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ...edits import OutOfPlace
from ...project.source import Source
from ...safety.obligations import Proposal
from ..registry import Rule
from ..writes.write_site import WriteSite, copy_claims


def _out_of_place(site: WriteSite) -> Iterator[Proposal]:
    source, call, statement = site.source, site.node, site.statement
    if not isinstance(call, ast.Call) or call not in site.twins:
        return
    keeps_dtype = source.claim("dtype", "write", call)
    outer = _end_of_chain(source, call)
    name = getattr(call.func, "attr", None) or source.code(call.func)
    summary = (
        f"use `{site.twins[call]}` instead of `{name}`" if name.endswith("_") else "compute it out of place"
    )
    if not (isinstance(statement, ast.Expr) and statement.value is outer):
        edit = OutOfPlace(source.path, source.span(call), (site.twins[call],))
        yield Proposal(f"{summary}.", (edit,), (*copy_claims(source, "write", call), keeps_dtype))
        return
    twins: list[str | None] = []
    link: ast.expr = outer
    while isinstance(link, ast.Call) and isinstance(link.func, ast.Attribute):
        twins.append(site.twins.get(link))
        link = link.args[0] if link is call and site.kind == "function" and link.args else link.func.value
    if None not in twins and link is site.variable:
        edit = OutOfPlace(source.path, source.span(outer), tuple(twins), source.code(link))
        owed = (*copy_claims(source, "expression", link), keeps_dtype)
        yield Proposal(f"{summary}, and assign the result to `{source.code(link)}`.", (edit,), owed)


def _end_of_chain(source: Source, call: ast.Call) -> ast.Call:
    while isinstance(member := source.parent(call), ast.Attribute) and member.attr.endswith("_"):
        following = source.parent(member)
        if not (isinstance(following, ast.Call) and following.func is member):
            break
        call = following
    return call


RULE = Rule("inplace-method", 60, lambda write, faults: write.kind in ("method", "function"), _out_of_place)
