"""Tells from a file's text where it names gym, and which of gym's names are environments."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ..project.source import Source, dotted, walk

IMPORTS_GYM = re.compile(r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+gym\b|import[ \t]+(?:[\w. ]+,[ \t]*)*gym\b)")
IMPORTS_GYMNASIUM = re.compile(
    r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+|import[ \t]+(?:[\w. ]+,[ \t]*)*)gymnasium\b"
)
# Text without which code has nothing to do with an environment's interface.
MAY_USE_ENVIRONMENT = re.compile(
    r"\._?(?:step\((?!\))|reset\(|render\()|(?<!random)\.seed\(|(?i:env)|\bgym\b"
)
USES_INTERFACE = re.compile(r"\.step\((?!\))|\.reset\(|\bgym\b")
# Before gym 0.10, a subclass defined these with an underscore.
CALLED_BY_USERS = ("step", "reset", "seed", "render", "close")
HOOKS = {
    "ActionWrapper": ("action", "reverse_action"),
    "ObservationWrapper": ("observation",),
    "RewardWrapper": ("reward",),
}
# What every wrapper of gymnasium has or hands on.
WRAPPER_API = {
    *(
        "action_space",
        "observation_space",
        "metadata",
        "spec",
        "unwrapped",
        "env",
        "np_random",
        "render_mode",
    ),
    *("class_name", "step", "reset", "render", "close"),
}
OF_TIME_LIMIT = ("_max_episode_steps", "_elapsed_steps")


def _lines_with(word: str, text: str) -> Iterator[str]:
    """Many times faster than a pattern that must try every position."""
    end = 0
    while (found := text.find(word, end)) >= 0:
        end = text.find("\n", found) % (len(text) + 1)
        yield text[text.rfind("\n", 0, found) + 1 : end]


def imports_gym(text: str) -> bool:
    return any(map(IMPORTS_GYM.search, _lines_with("gym", text)))


def imports_gymnasium(text: str) -> bool:
    return any(map(IMPORTS_GYMNASIUM.search, _lines_with("gymnasium", text)))


def is_for_gym(text: str) -> bool:
    """A file that imports both libraries is meant to serve both."""
    return imports_gym(text) and not imports_gymnasium(text)


def is_wrapper_class(qualified: str) -> bool:
    name = qualified.rpartition(".")[2]
    is_class = qualified.startswith("gym.") and name[:1].isupper() and name != "LazyFrames"
    return is_class and (name.endswith("Wrapper") or qualified.startswith("gym.wrappers."))


def is_environment_class(qualified: str) -> bool:
    name = qualified.rpartition(".")[2]
    is_concrete = (
        qualified.startswith("gym.envs.") and name[:1].isupper() and ".registration" not in qualified
    )
    return (
        is_wrapper_class(qualified) or is_concrete or (qualified.startswith("gym.") and name.endswith("Env"))
    )


def nodes_of(source: Source) -> list[ast.AST]:
    if "nodes" not in source.memo:
        source.memo["nodes"] = walk(source.tree)
    nodes: list[ast.AST] = source.memo["nodes"]
    return nodes


def qualified_name(source: Source, node: ast.AST) -> str:
    """What a name or a chain of attributes stands for, by the file's own imports; empty if by none."""
    if "imported names" not in source.memo:
        names = source.memo["imported names"] = {}
        for one in nodes_of(source):
            if isinstance(one, ast.Import):
                for alias in one.names:
                    top = alias.name.partition(".")[0]
                    names[alias.asname or top] = alias.name if alias.asname else top
            elif isinstance(one, ast.ImportFrom) and not one.level:
                names.update(
                    {alias.asname or alias.name: f"{one.module}.{alias.name}" for alias in one.names}
                )
    first, dot, rest = (dotted(node) or "").partition(".")
    # `from helpers import *` may bring gym along.
    meant = source.memo["imported names"].get(first, "gym" if first == "gym" and dot else "")
    return f"{meant}{dot}{rest}" if meant else ""


def registrations(source: Source) -> list[tuple[ast.Call, dict[str, ast.expr]]]:
    """The calls of gym's `register`, each with its arguments by name."""
    return [
        (
            call,
            dict(zip(("id", "entry_point"), call.args, strict=False))
            | {k.arg: k.value for k in call.keywords if k.arg},
        )
        for call in (nodes_of(source) if "register" in source.text else ())
        if isinstance(call, ast.Call)
        and re.fullmatch(r"gym\.(?:.*\.)?register", qualified_name(source, call.func))
    ]
