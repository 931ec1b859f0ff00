"""Turns a constant into a setting. A repair must do no harm under the values that it was not made for."""

import ast

from .syntax import add_to_head, called, expression, nodes, parse, sites, unparse, written
from .variant import Setting, Variant


def _literals(candidates, kind):
    return [node for node in candidates if isinstance(node, ast.Constant) and type(node.value) is kind]


def _counts(tree):
    """The ends of ranges, and the lengths of tensors that a loop walks."""
    found = []
    for loop in nodes([tree], ast.For):
        match loop.iter:
            case ast.Call(ast.Name("range"), [end] | [_, end]) | ast.Call(ast.Attribute(), [end, *_]):
                found.append(end)
    names = {node.id for node in found if isinstance(node, ast.Name)}
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) if name in names:
                found.append(value)
    return [node for node in _literals(found, int) if node.value > 1]


def _flags(tree):
    """Flags that are assigned within functions are left out: they end loops, which might then never end."""
    found = [keyword.value for keyword in nodes([tree], ast.keyword)]
    found += [argument for call in nodes([tree], ast.Call) for argument in call.args]
    found += [default for arguments in nodes([tree], ast.arguments) for default in arguments.defaults]
    found += [statement.value for statement in tree.body if isinstance(statement, ast.Assign)]
    return _literals(found, bool)


def _guard(site):
    """Few programs this small have a flag of their own, so a step or a write gets one that is on."""
    flag = ast.Constant(True)
    site.block[site.index] = ast.If(flag, [site.statement], [])
    return flag


def _as_setting(value, rng):
    """The statements that a setting needs, the expression that reads it, and its other values."""
    is_flag = isinstance(value, bool)
    others = [int(not value)] if is_flag else sorted({1, 2, value + 1} - {value})
    if rng.random() < 0.5:
        read = f"os.environ.get('PROGRAM_OPTION', '{int(value)}')"
        read = f"{read} == '1'" if is_flag else f"int({read})"
        settings = [Setting({"PROGRAM_OPTION": str(other)}) for other in others]
        if rng.random() < 0.5:
            return "import os", read, settings
        return f"import os\nOPTION = {read}", "OPTION", settings
    how = f"action='store_{str(not value).lower()}'" if is_flag else f"type=int, default={value}"
    head = f"""import argparse
option_parser = argparse.ArgumentParser()
option_parser.add_argument('--option', {how})
parsed = option_parser.parse_known_args()[0]"""
    settings = [Setting(argv=("--option",) if is_flag else (f"--option={other}",)) for other in others]
    return head, "parsed.option", settings


def make_a_setting(program, rng):
    trees = parse(program)
    groups = [[(tree, node) for tree in trees.values() for node in find(tree)] for find in (_counts, _flags)]
    groups.append(
        [(s.tree, s) for s in sites(trees) if called(s.statement) == "step" or written(s.statement)]
    )
    if not any(groups):
        return None
    tree, chosen = rng.choice(rng.choice([group for group in groups if group]))
    constant = chosen if isinstance(chosen, ast.Constant) else _guard(chosen)
    head, read, settings = _as_setting(constant.value, rng)

    class Replace(ast.NodeTransformer):
        def visit_Constant(self, node):
            return expression(read) if node is constant else node

    add_to_head(Replace().visit(tree), head)
    return Variant(unparse(trees), other_settings=tuple(settings))
