"""Gives the program's own identifiers other names. What a name suggests is no evidence."""

import ast
import builtins
import collections
import random
import re
from itertools import chain, product
from pathlib import PurePosixPath

import numpy
import torch

from .syntax import DEFINITIONS, IMPORTS, nodes, parse, unparse
from .variant import Variant

NEUTRAL = ["".join(letters) for letters in product("bdgkvz", "aiou", "jqx", "aeo")]
MISLEADING = re.findall(
    r"\w+",
    """hidden mask done target loss args config optimizer critic_optim log_prob reset store sample transform
    actor critic actor_optim target_net old_log_probs state next_state memory replay rewards advantage model
    scheduler scaler criterion loader batch epoch device logits dropout noise running_loss history env agent
    generator discriminator cell h_prev init_weights update_target repackage_hidden evaluate is_training""",
)
_LIBRARY_OBJECTS = (
    *(torch, torch.nn, torch.nn.functional, torch.Tensor, torch.nn.Linear(1, 1), torch.optim.Optimizer),
    *(torch.distributions.Categorical, torch.autograd.Function, torch.autograd.function.FunctionCtx),
    *(numpy.ndarray, random, list, dict, set, str, collections.deque),
)
# Syntax cannot tell `agent.step` from `optimizer.step`, so these keep their names after a dot.
LIBRARY_ATTRIBUTES = {name for thing in _LIBRARY_OBJECTS for name in dir(thing)}


def _library_imports(trees):
    own = {part.removesuffix(".py") for path in trees for part in PurePosixPath(path).parts}
    for node in nodes(trees.values(), IMPORTS):
        if isinstance(node, ast.Import) or not (node.level or node.module.partition(".")[0] in own):
            yield from node.names


def _fixed_names(trees):
    """Names that a library or a string refers to."""
    roots = trees.values()
    fixed = {"self", "cls", "forward", *dir(builtins)}
    for alias in _library_imports(trees):
        fixed |= {*alias.name.split("."), alias.asname}
    formatted = {part for text in nodes(roots, ast.JoinedStr) for part in text.values}
    for constant in nodes(roots, ast.Constant):
        if isinstance(constant.value, str) and constant not in formatted:
            fixed |= set(constant.value.split()) if re.fullmatch(r"[\w ]+", constant.value) else set()
    return fixed | {keyword.arg for keyword in nodes(roots, ast.keyword)}


def _uses(trees):
    """(node, field, whether it names an attribute, whether it binds the name), for each identifier."""
    members = set()
    for statement in chain.from_iterable(node.body for node in nodes(trees.values(), ast.ClassDef)):
        members |= {statement} if isinstance(statement, DEFINITIONS) else set(ast.walk(statement))
    for node in nodes(trees.values(), ast.AST):
        if isinstance(node, ast.Name):
            binds = isinstance(node.ctx, ast.Store)
            yield node, "id", binds and node in members, binds
        elif isinstance(node, ast.Attribute):
            yield node, "attr", True, isinstance(node.ctx, ast.Store)
        elif isinstance(node, DEFINITIONS):
            yield node, "name", node in members, True
        elif isinstance(node, ast.arg):
            yield node, "arg", False, True
        elif isinstance(node, ast.ImportFrom):
            yield from ((alias, "name", False, False) for alias in node.names)


def _rename(program, rng, preferred):
    trees = parse(program)
    fixed, uses = _fixed_names(trees), list(_uses(trees))
    free, taken = [], set(fixed)
    bound = {getattr(node, part) for node, part, _, binds in uses if binds}
    members = {getattr(node, part) for node, part, is_attribute, binds in uses if binds and is_attribute}
    members |= {node.name for tree in trees.values() for node in tree.body if isinstance(node, DEFINITIONS)}
    own = {name for name in bound - fixed if not name.startswith("__")}
    for node, part, is_attribute, _ in uses:
        name = getattr(node, part)
        if name in own and (not is_attribute or (name in members and name not in LIBRARY_ATTRIBUTES)):
            free.append((node, part, name))
        else:
            taken.add(name)
    old = sorted({name for _, _, name in free})
    rng.shuffle(old)
    pool = [*rng.sample(preferred, len(preferred)), *rng.sample(NEUTRAL, len(NEUTRAL))]
    pool = [name for name in dict.fromkeys(pool) if name not in taken]
    new = {}
    for name in old:
        new[name] = next(other for other in pool if other != name)
        pool.remove(new[name])
        if name in members:
            # Programs print the names of their layers, and the oracles read every printed number.
            new[name] += "_".join(re.findall(r"\d+", name))
    for node, part, name in free:
        setattr(node, part, new[name])
    for node in nodes(trees.values(), (ast.Global, ast.Nonlocal)):
        node.names = [new.get(name, name) for name in node.names]
    return Variant(unparse(trees), old_names={after: before for before, after in new.items()})


def rename_neutrally(program, rng):
    return _rename(program, rng, [])


def rename_misleadingly(program, rng):
    return _rename(program, rng, MISLEADING)
