"""Changes that no edit can undo. Each is told once, at the first place where it applies."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ....findings import Finding
from ....project.migration import Migration
from ....project.project import Project
from ....project.source import Source, dotted
from ... import gym_names, syntax
from ..gym_tables import OLDEST
from ..parts import LegacyRule, finding_at

NAME = "old-numbers"
# Below this, the two ways to add `eps` differ only for tiny gradients.
LARGE_EPS = 1e-6
NEWER_IDS = re.compile(
    "|".join(f"{name}-v{version}" for name, version in OLDEST.items() if version and name != "Acrobot")
)


class Notice(NamedTuple):
    applies: Callable[[Migration], bool]
    clue: re.Pattern[str]
    is_at: Callable[[Source, ast.AST], bool]
    story: str


def _has_moved(migration: Migration) -> bool:
    return migration.leaves_gym


def _has_large_eps(source: Source, node: ast.AST) -> bool:
    eps = syntax.keyword(node, "eps") if syntax.called_name(node) == "Adam" else None
    return bool(eps) and not (
        isinstance(eps, ast.Constant) and isinstance(eps.value, float) and eps.value < LARGE_EPS
    )


def _breaks_ties(source: Source, node: ast.AST) -> bool:
    """`argmax` of a row of a table that starts with equal values."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
        return False
    is_function = dotted(node.func.value) == "torch"
    if not (
        node.func.attr == "argmax" or (node.func.attr == "max" and (node.args[is_function:] or node.keywords))
    ):
        return False
    table = node.args[0] if is_function and node.args else node.func.value
    while isinstance(table, ast.Subscript):
        table = table.value
    name = dotted(table)
    return bool(
        name and re.search(rf"(?<![\w.]){re.escape(name)} *= *torch\.(?:zeros|ones|full)\(", source.text)
    )


NOTICES = (
    Notice(
        _has_moved,
        re.compile(r"reset\(\s*seed="),
        lambda source, node: (
            syntax.called_name(node) == "reset"
            and bool(syntax.keyword(node, "seed"))
            and isinstance(source.parent(node), ast.Expr)
        ),
        "The same seed gives other start states in gymnasium than in gym, so a seeded run cannot repeat "
        "its old numbers.",
    ),
    Notice(
        _has_moved,
        NEWER_IDS,
        lambda source, node: isinstance(node, ast.Constant) and bool(NEWER_IDS.fullmatch(str(node.value))),
        "The versions that gym had of such environments are retired, and the later ones differ in "
        "details. Compare returns only within one version.",
    ),
    Notice(
        _has_moved,
        re.compile(r"\.render\(\)"),
        lambda source, node: (
            syntax.called_name(node) == "render"
            and "render_mode" not in source.text
            and isinstance(source.parent(node), ast.Expr)
        ),
        "`render()` opens no window unless `make` was given `render_mode='human'`, and then every step is "
        "drawn.",
    ),
    Notice(
        _has_moved,
        re.compile(r"set_default_(?:tensor_type|dtype)"),
        lambda source, node: (
            syntax.called_name(node).startswith("set_default_")
            and bool(re.search("(?i)double|float64", source.code(node)))
        ),
        "Classic-control observations are now float32. Convert one that goes to a double network as it is.",
    ),
    Notice(
        lambda migration: migration.torch < (1, 3) or not migration.reason,
        re.compile(r"Adam\("),
        _has_large_eps,
        "Adam in torch 1.1 added `eps` before its bias correction, and now adds it after. With a large "
        "`eps`, the first steps are larger than they were.",
    ),
    Notice(
        lambda migration: migration.torch < (1, 7),
        re.compile(r"= *torch\.(?:zeros|ones|full)\("),
        _breaks_ties,
        "Among equal values, torch 1.1 chose the last and today's chooses the first. This table starts "
        "with equal values, so the first actions differ.",
    ),
)


def _notices(project: Project) -> Iterator[Finding]:
    assert project.migration
    texts = dict(sorted(project.texts.items()))
    has_moved = any(map(gym_names.imports_gymnasium, texts.values())) if project.migration.had_gym else False
    for notice in NOTICES:
        if not notice.applies(project.migration) or (notice.applies is _has_moved and not has_moved):
            continue
        sources = filter(
            None, (project.source(path) for path, text in texts.items() if notice.clue.search(text))
        )
        places = (
            (source, node)
            for source in sources
            for node in syntax.nodes(source)
            if notice.is_at(source, node)
        )
        if first := next(places, None):
            yield finding_at(NAME, *first, notice.story, severity="note")


RULE = LegacyRule(NAME, clues=(), whole=_notices)
