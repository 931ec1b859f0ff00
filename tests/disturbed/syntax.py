"""Finds and changes places in the syntax trees of a program."""

import ast
from dataclasses import dataclass

DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)


def parse(program):
    return {path: ast.parse(text) for path, text in program.items()}


def unparse(trees):
    return {path: ast.unparse(ast.fix_missing_locations(tree)) + "\n" for path, tree in trees.items()}


def code(text):
    return ast.parse(text).body


def expression(text):
    return ast.parse(text, mode="eval").body


def nodes(roots, kinds):
    return [node for root in roots for node in ast.walk(root) if isinstance(node, kinds)]


def add_to_head(tree, text):
    """Puts statements below the imports that open a file."""
    count = next((index for index, node in enumerate(tree.body) if not isinstance(node, IMPORTS)), 0)
    tree.body[count:count] = code(text)


@dataclass
class Site:
    tree: ast.Module
    block: list
    statement: ast.stmt

    @property
    def index(self):
        return self.block.index(self.statement)


def sites(trees):
    return [
        Site(tree, block, statement)
        for tree in trees.values()
        for node in ast.walk(tree)
        for block in (getattr(node, "body", None), getattr(node, "orelse", None))
        if isinstance(block, list)
        for statement in block
    ]


def called(statement):
    """The last name of the callee, if the statement is a bare call."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(attr=name) | ast.Name(id=name))):
            return name
    return None


def written(statement):
    """The expression that a statement writes to in place, if its syntax tells."""
    match statement:
        case ast.Assign([ast.Subscript(target)]) | ast.AugAssign(ast.Subscript(target) | target):
            return target
    for call in nodes([statement], ast.Call) if isinstance(statement, (ast.Assign, ast.Expr)) else ():
        match call.func:
            case ast.Attribute(owner, name) if name.endswith("_") and not name.startswith("_"):
                return call.args[0] if call.args and ast.unparse(owner) == "torch" else owner
    return None
