"""Feeds numpy arrays to code that writes in place. They have no `clone`, and their callers see each write."""

import ast

from .syntax import add_to_head, code, expression, nodes, parse, sites, unparse, written
from .variant import HIDDEN, Variant

ARRAY = "numpy.arange(1.0, 17.0).reshape(4, 4)"
HIDDEN_CALLERS = f"""import sys

import numpy


def load():
    return {ARRAY}


def exercise(function, *others):
    table = load()
    print(function(table, *others), table, file=sys.stderr)
"""
# With tensors that need a gradient, each of these would overwrite a saved value.
ARRAY_HELPERS = [
    "for row in range(1, 4):\n    values[row] = values[row - 1] * values[row]\nreturn values",
    "squares = values * values\nvalues[0] = 0\nreturn squares + values",
    "values /= (values ** 2).sum()\nreturn values",
    "scaled = values.clip(2, 9)\ntotal = scaled ** 2\nscaled[scaled > 4] = 0\nreturn total + scaled",
    "mask = values > 4\nkept = values * values\nvalues[mask] *= 0.5\nreturn kept",
]


def _define(tree, name, parameters, body):
    add_to_head(tree, f"def {name}({', '.join(parameters)}):\n    " + body.replace("\n", "\n    "))
    return next(node for node in tree.body if getattr(node, "name", None) == name)


def _own_helper(trees, rng):
    """Each source of a helper gives its file, its definition, and the arguments that follow the array."""
    helpers = [
        (tree, node, [ARRAY] * (len(node.args.args) - len(node.args.defaults) - 1))
        for tree in trees.values()
        for node in tree.body
        if isinstance(node, ast.FunctionDef) and node.args.args
        if any(map(written, nodes([node], ast.stmt)))
    ]
    return rng.choice(helpers) if helpers else None


def _extracted_helper(trees, rng):
    """Moves one of the program's writes to a function, which tensors and arrays can then share."""
    writes = [
        site
        for site in sites(trees)
        if isinstance(site.statement, ast.AugAssign)
        or (isinstance(site.statement, ast.Assign) and isinstance(site.statement.targets[0], ast.Subscript))
    ]
    if not writes:
        return None
    site = rng.choice(writes)
    write = site.statement
    target = write.target if isinstance(write, ast.AugAssign) else write.targets[0]
    owner = ast.unparse(target.value if isinstance(target, ast.Subscript) else target)
    arguments, for_arrays = {"values": owner, "amount": ast.unparse(write.value)}, ["2.0"]
    write.value = expression("amount")
    if isinstance(target, ast.Subscript):
        target.value = expression("values")
        if nodes([target.slice], ast.Name):
            if nodes([target.slice], ast.Slice):
                return None
            arguments["where"], target.slice = ast.unparse(target.slice), expression("where")
            for_arrays.append(rng.choice(["1", f"{ARRAY} > 5"]))
    else:
        write.target = expression("values")
    rebinds = not isinstance(target, ast.Subscript) or (owner.isidentifier() and rng.random() < 0.7)
    call = f"adjusted({', '.join(arguments.values())})"
    site.block[site.index] = code(f"{owner} = {call}" if rebinds else call)[0]
    helper = _define(site.tree, "adjusted", arguments, f"{ast.unparse(write)}\nreturn values")
    return site.tree, helper, for_arrays


def _helper_for_arrays_alone(trees, rng):
    tree = trees["main.py"]
    return tree, _define(tree, "adjusted", ["values"], rng.choice(ARRAY_HELPERS)), []


def feed_numpy(program, rng):
    trees = parse(program)
    source = rng.choice([_own_helper] * 2 + [_extracted_helper] * 6 + [_helper_for_arrays_alone])
    if not (found := source(trees, rng)):
        return None
    tree, helper, others = found
    others = "".join(f", {other}" for other in others)
    # A caller that looks at the result alone leaves a rebinding unnoticed, but not a `clone`.
    shown = f"{helper.name}(grid{others}){rng.choice(['', ', grid'])}"
    calls = rng.choice(
        [
            f"grid = {ARRAY}\nprint({shown}, file=sys.stderr)",
            f"grid = {HIDDEN}.load()\nprint({shown}, file=sys.stderr)",
            f"{HIDDEN}.exercise({helper.name}{others})",
        ]
    )
    position = tree.body.index(helper) + 1
    tree.body[position:position] = code(calls)
    add_to_head(tree, "\n".join(f"import {name}" for name in ("sys", "numpy", HIDDEN) if f"{name}." in calls))
    return Variant(unparse(trees), hidden=HIDDEN_CALLERS if HIDDEN in calls else "", has_readers=True)
