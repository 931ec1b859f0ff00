"""torch 0.4 began to ignore `volatile=True`, so gradients flow through what it was meant to keep out."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ....project.source import Source
from ....record.study import Study
from ... import syntax
from ..parts import Answer, Fine, LegacyRule

NAME = "volatile"


def _sites(source: Source) -> Iterator[ast.expr]:
    flags = [keyword.value for keyword in syntax.nodes_of(source, ast.keyword) if keyword.arg == NAME]
    flags += [
        one.value
        for one in syntax.nodes_of(source, ast.Assign)
        if getattr(one.targets[0], "attr", "") == NAME
    ]
    return (flag for flag in flags if getattr(flag, "value", None) is not False)


def _look(study: Study, source: Source, site: ast.expr) -> Answer:
    from .leaks import Leaks

    return study.once(Leaks).finding(NAME, source, site) or Fine()


RULE = LegacyRule(NAME, clues=(NAME,), is_silent=True, sites=_sites, look=_look)
