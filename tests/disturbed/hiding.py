"""Moves a function or a class to a module that the tool is not given."""

import ast

from .syntax import DEFINITIONS, IMPORTS, code, nodes, parse, unparse
from .variant import HIDDEN, Variant


def _is_constant(statement):
    return isinstance(statement, ast.Assign) and not nodes([statement.value], (ast.Name, ast.List, ast.Dict))


def _needed(tree, definition):
    """A definition, and those of its file that it refers to: they have to move with it."""
    defined = {node.name: node for node in tree.body if isinstance(node, DEFINITIONS)}
    needed = [definition]
    for node in needed:
        for name in nodes([node], ast.Name):
            if name.id in defined and defined[name.id] not in needed:
                needed.append(defined[name.id])
    return needed


def hide_a_definition(program, rng):
    trees = parse(program)
    choices = [(tree, node) for tree in trees.values() for node in tree.body if isinstance(node, DEFINITIONS)]
    if not choices:
        return None
    tree, definition = rng.choice(choices)
    moved = _needed(tree, definition)
    # With the entry point goes the whole program, and nothing would be left to repair.
    if any(node.name == "main" for node in moved):
        return None
    hidden = [node for node in tree.body if node in moved or isinstance(node, IMPORTS) or _is_constant(node)]
    tree.body = [
        code(f"from {HIDDEN} import {node.name}")[0] if node in moved else node for node in tree.body
    ]
    return Variant(unparse(trees), hidden=ast.unparse(ast.Module(hidden, [])) + "\n")
