"""Tells from a file's text where it names gym, and which of gym's names are environments."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ..project.source import Source
from . import syntax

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
    "action_space", "observation_space", "metadata", "spec", "unwrapped", "env", "np_random", "render_mode",
    "class_name", "step", "reset", "render", "close",
}  # fmt: skip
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


def registrations(source: Source) -> Iterator[tuple[ast.Call, dict[str, ast.expr]]]:
    """The calls of gym's `register`, each with its arguments by name."""
    for call in syntax.nodes_of(source, ast.Call) if "register" in source.text else ():
        if re.fullmatch(r"gym\.(?:.*\.)?register", syntax.qualified_name(source, call.func)):
            given = dict(zip(("id", "entry_point"), call.args, strict=False))
            yield call, given | {k.arg: k.value for k in call.keywords if k.arg}
