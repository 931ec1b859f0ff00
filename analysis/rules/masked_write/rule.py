"""`v[mask] = 0` as `torch.where`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ...edits import Where
from ...project.torch_name import torch_name
from ...safety.obligations import Proposal
from ..registry import Rule
from ..writes.write_site import WriteSite, copy_claims, is_mask


def _where(site: WriteSite) -> Iterator[Proposal]:
    source, statement, variable = site.source, site.statement, site.variable
    if not (site.mask and variable and site.is_whole_statement and isinstance(site.node, ast.Subscript)):
        return
    if site.node.value is variable and (named := torch_name(source, statement)):
        torch, imports = named
        dims = site.mask.missing_dims
        if dims is None and getattr(getattr(statement, "value", None), "value", None) != 0:
            return  # Both a mask and a fill would have to be built, where a clone takes one line.
        mask_name = source.fresh_name("hit", statement) if dims is None else None
        where = Where(source.path, source.span(statement), torch, dims or 0, mask_name)
        yield Proposal(
            "select with `where` instead.", (where, *imports), copy_claims(source, "expression", variable)
        )


RULE = Rule("masked-write", 40, lambda write, faults: is_mask(write), _where)
