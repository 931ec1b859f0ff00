"""Gymnasium 1.0 has nothing that does just what these did, so a person must choose."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ....findings import Finding
from ....project.project import Project
from ....project.source import Source
from ... import syntax
from ..gym_tables import ATARI_ID, REMOVED
from ..parts import LegacyRule, finding_at

NAME = "gym-removed"
# Code for gymnasium 0.29 may use these, and is no legacy code.
UNTIL_LATELY = (
    "wrappers.FrameStack", "wrappers.frame_stack", "wrappers.LazyFrames", "wrappers.GrayScale", "logger.",
    "wrappers.monitoring",
)  # fmt: skip
VERSIONED = re.compile(r"-v[04]")


def _names(source: Source, node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom) and not node.level:
        return [f"{node.module}.{alias.name}" for alias in node.names]
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    return [syntax.qualified_name(source, node)] if isinstance(node, ast.Attribute) else []


def _read(project: Project, source: Source) -> Iterator[Finding]:
    assert project.migration
    is_moving = project.migration.leaves_gym
    told = set()
    last_words = (old.rpartition(".")[2] for old in (*REMOVED, "reward_range"))
    for node in syntax.nodes(source) if any(word in source.text for word in last_words) else ():
        for name in (name for name in _names(source, node) if name.startswith("gymnasium.")):
            gone = next((old for old in REMOVED if f"{name}.".startswith(f"gymnasium.{old}.")), None)
            if not gone or gone in told or (gone.startswith(UNTIL_LATELY) and not is_moving):
                continue
            if not any(isinstance(outer, ast.Try) and outer.handlers for outer in source.ancestors(node)):
                told.add(gone)
                yield finding_at(NAME, source, node, f"Gymnasium has no `{gone}`.", advice=REMOVED[gone])
        is_read = (
            isinstance(node, ast.Attribute) and node.attr == "reward_range" and isinstance(node.ctx, ast.Load)
        )
        if is_moving and is_read and not any("reward_range =" in text for text in project.texts.values()):
            story = "Gymnasium's environments have no `reward_range`."
            yield finding_at(
                NAME, source, node, story, advice="It was minus to plus infinity for nearly all."
            )


def _atari(project: Project) -> Iterator[Finding]:
    assert project.migration
    texts = project.texts
    if not project.migration.had_gym or any("ale_py" in text for text in texts.values()):
        return
    sources = (project.source(path) for path in sorted(texts) if VERSIONED.search(texts[path]))
    for source in filter(None, sources):
        for node in syntax.nodes_of(source, ast.Constant):
            if isinstance(node.value, str) and ATARI_ID.fullmatch(node.value):
                story = f"Gymnasium does not bring Atari games such as `{node.value}` along."
                advice = "Install ale-py, add `import ale_py`, and check that your version of it has this id."
                yield finding_at(NAME, source, node, story, advice=advice, severity="warning")
                return


RULE = LegacyRule(NAME, clues=("gymnasium",), read=_read, whole=_atari)
