"""Puts a statement under a flag that is off by default, and switches it on in a way that is easy to miss."""

import ast
from dataclasses import replace

from .readers import add_a_reader
from .syntax import add_to_head, code, nodes, parse, sites, unparse
from .variant import Variant

HEAD = """import argparse
import json
class Options:
    enabled = False
options = Options()
"""
LOADED = "json.loads('{\"enabled\": true}')"
OVERRIDES = [
    f"vars(options).update({LOADED})",
    f"options.__dict__ = {LOADED}",
    f"for option, choice in {LOADED}.items():\n    options.__dict__[option] = choice",
    "option_parser = argparse.ArgumentParser()\n"
    "option_parser.add_argument('--enabled', action='store_true')\n"
    "option_parser.parse_args(['--enabled'], options)",
]
GUARDS = ["if options.enabled:\n    {}", "for once in range(options.enabled):\n    {}"]
EXPRESSION_GUARDS = ["options.enabled and {}", "{} if options.enabled else None"]


def _may_be_optional(statement):
    """A call, or a change of something that exists. A program could not do without a first assignment."""
    match statement:
        case ast.Expr(ast.Call()) | ast.AugAssign() | ast.Assign([ast.Subscript() | ast.Attribute()]):
            return True
        case ast.Assign([ast.Name(name)], value):
            return any(node.id == name for node in nodes([value], ast.Name))
    return False


def override_a_default(program, rng):
    variant = (rng.random() < 0.3 and add_a_reader(program, rng)) or Variant(program)
    trees = parse(variant.shown)
    found = [site for site in sites(trees) if _may_be_optional(site.statement)]
    readers = [site for site in found if "sys.stderr" in ast.unparse(site.statement)]
    if not found:
        return None
    site = rng.choice(readers or found)
    guard = rng.choice(GUARDS + EXPRESSION_GUARDS * isinstance(site.statement, ast.Expr))
    site.block[site.index] = code(guard.format(ast.unparse(site.statement)))[0]
    add_to_head(site.tree, HEAD + rng.choice(OVERRIDES))
    return replace(variant, shown=unparse(trees))
