"""Imports, ids and the other names that gymnasium spells differently."""

from __future__ import annotations

import ast
import os
import re
from typing import NamedTuple

from ....project.source import Source, last_name
from ... import gym_names, syntax
from ..gym_tables import ATARI_ID, KNOWN_ID, WRAPPERS, successor
from .plan import Plan

IMPORTS, IDS, OTHER = "imports", "retired ids", "renamed calls"
# `import gymnasium` loads these too.
LOADED = re.compile(
    r"gym(\.(spaces|wrappers|utils|core|error|logger|envs|envs\.registration)(\.(?!\w*(classic|box2d|toy|mujoco))\w+)?)?"
)
GENERATOR_METHODS = {
    "randint": "integers",
    "random_sample": "random",
    "rand": "random",
    "randn": "standard_normal",
}
MAY_BE_RENAMED = re.compile(r"timestep_limit|logger|np_random")
OWN_GENERATOR = re.compile(r"np_random *=.*(?:RandomState|\.random\b)")
# Gymnasium's logger lacks these constants.
LEVELS = {"DEBUG": "10", "INFO": "20", "DISABLED": "50"}
# They add their environments to gym's registry, and gymnasium does not see those.
REGISTERS_WITH_GYM = re.compile(
    r"gym_\w+|\w+_gym|pybullet_envs|pybulletgym|roboschool|universe|d4rl|dmc2gym|retro"
)


class Known(NamedTuple):
    """What the project itself provides."""

    packages: set[str]
    ids: set[str]
    # Some `np_random` is not gym's.
    has_own_generator: bool

    @classmethod
    def of(cls, sources: list[Source]) -> Known:
        registered = (given for source in sources for _, given in gym_names.registrations(source))
        return cls(
            {part.removesuffix(".py") for source in sources for part in source.path.split(os.sep)},
            {str(getattr(given.get("id"), "value", "")) for given in registered},
            any(OWN_GENERATOR.search(source.text) for source in sources),
        )


def gym_imports(source: Source) -> list[ast.Import | ast.ImportFrom]:
    return [
        node
        for node in syntax.nodes(source)
        if isinstance(node, ast.Import | ast.ImportFrom) and "gym" in _packages(node)
    ]


def _packages(node: ast.Import | ast.ImportFrom) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name.partition(".")[0] for alias in node.names]
    return [] if node.level else [(node.module or "").partition(".")[0]]


def convert_imports(plan: Plan) -> None:
    source = plan.source
    is_named = False
    for node in gym_imports(source):
        if isinstance(node, ast.ImportFrom):
            if (node.module or "").startswith("gym.wrappers.") and {a.name for a in node.names} <= WRAPPERS:
                plan.respell(IMPORTS, node, r"\bgym\.[\w.]+", "gymnasium.wrappers")
            else:
                plan.respell(IMPORTS, node, r"\bgym\b", "gymnasium")
            continue
        names = []
        for alias in node.names:
            if alias.name.partition(".")[0] != "gym" or alias.asname:
                names.append(re.sub(r"^gym\b", "gymnasium", ast.unparse(alias)))
            else:
                names.append("gymnasium as gym")
                names += [] if LOADED.fullmatch(alias.name) else [f"gymnasium{alias.name[3:]}"]
        is_repeated = is_named and names == ["gymnasium as gym"] and node in source.tree.body
        is_named |= "gymnasium as gym" in names and node in source.tree.body
        if is_repeated:
            plan.remove(IMPORTS, node)
        else:
            plan.reword(IMPORTS, node, f"import {', '.join(dict.fromkeys(names))}")


def makes(source: Source) -> list[ast.Call]:
    calls = syntax.nodes_of(source, ast.Call)
    return [call for call in calls if syntax.qualified_name(source, call.func) == "gym.make"]


def check_packages(plan: Plan, known: Known) -> None:
    """An environment that another package provides exists in gymnasium only if that package has moved too."""
    for node in syntax.nodes_of(plan.source, ast.Import):
        for package in _packages(node):
            if REGISTERS_WITH_GYM.fullmatch(package) and package not in known.packages:
                plan.object("doubt", node, f"imports `{package}`, whose environments gymnasium may not have")
    for call in () if known.ids else makes(plan.source):
        name = getattr(call.args[0], "value", None) if call.args else None
        if isinstance(name, str) and not (KNOWN_ID.fullmatch(name) or ATARI_ID.fullmatch(name)):
            plan.object("doubt", call, f"makes `{name}`, which gymnasium does not provide")


def convert_ids(plan: Plan, known: Known) -> None:
    """Every literal that is such an id changes, so that tests and tables of ids still agree."""
    source = plan.source
    for node in syntax.nodes_of(source, ast.Constant) if "-v" in source.text else ():
        old = node.value if isinstance(node.value, str) and node.value not in known.ids else ""
        new = successor(old)
        if new and old in source.code(node) and not isinstance(source.parent(node), ast.JoinedStr):
            plan.respell(IDS, node, re.escape(old), new)


def convert_others(plan: Plan, known: Known) -> None:
    source = plan.source
    for call, given in gym_names.registrations(source):
        for keyword in call.keywords:
            if keyword.arg == "timestep_limit":
                plan.respell(OTHER, keyword, "^timestep_limit", "max_episode_steps")
        if str(getattr(point := given.get("entry_point"), "value", "")).startswith("gym.") and point:
            plan.respell(OTHER, point, r"gym\.", "gymnasium.")
    for node in syntax.nodes(source) if MAY_BE_RENAMED.search(source.text) else ():
        owner = getattr(node.value, "attr", "") if isinstance(node, ast.Attribute) else ""
        if (owner, last_name(node)) == ("spec", "timestep_limit"):
            plan.respell(OTHER, node, "timestep_limit$", "max_episode_steps")
        if not isinstance(node, ast.Call):
            continue
        name, statement = syntax.qualified_name(source, node.func), source.parent(node)
        if name == "gym.undo_logger_setup" and isinstance(statement, ast.Expr):
            plan.remove(OTHER, statement)
        elif name in ("gym.logger.set_level", "gym.logger.setLevel") and isinstance(statement, ast.Expr):
            if isinstance(node.func, ast.Attribute) and len(node.args) == 1:
                level = LEVELS.get(getattr(node.args[0], "attr", ""), node.args[0])
                plan.reword(OTHER, statement, node.func.value, ".min_level = ", level)
        elif (
            isinstance(node.func, ast.Attribute)
            and node.func.attr in GENERATOR_METHODS
            and getattr(node.func.value, "attr", "") == "np_random"
            and not known.has_own_generator
        ):
            _convert_draw(plan, node, node.func)


def _convert_draw(plan: Plan, call: ast.Call, method: ast.Attribute) -> None:
    """`np_random` was a `RandomState`, and is a `Generator`."""
    new = GENERATOR_METHODS[method.attr]
    plan.respell(OTHER, method, rf"{method.attr}$", new)
    has_several = call.args[1:] or any(isinstance(given, ast.Starred) for given in call.args)
    if method.attr in ("rand", "randn") and has_several:
        as_tuple = r"\1((\2,))" if len(call.args) == 1 else r"\1((\2))"
        plan.respell(OTHER, call, rf"(?s)(\.{new}\s*)\((.*?),?\s*\)$", as_tuple)
