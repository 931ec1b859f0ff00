"""The forward hooks that a text spells out, and that may keep a tensor of their layer."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from . import parsing
from .source import Definition

REGISTERS = re.compile(r"register_(module_)?forward_(pre_)?hook")
# For a hook that is put on a variable, which may be any layer.
ANY_LAYER = "*"
# These give a number or a tensor with memory of its own.
COPIES = re.compile(
    r"shape|size|dim|ndim|dtype|device|numel|nelement|requires_grad|clone|copy|item|tolist|abs|sum|mean|std|var"
    r"|norm|min|max|isnan|isinf|isfinite|register_hook|isinstance|len|type|print"
)


def hooked_in(text: str) -> Iterator[str]:
    """The layer of each."""
    try:
        tree = parsing.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for call in ast.walk(tree):
        if (layer := layer_of(call)) and isinstance(call, ast.Call) and _may_keep(tree, call):
            yield layer


def layer_of(call: ast.AST) -> str | None:
    """The attribute that the call puts a hook on, or else ANY_LAYER with the variable's name."""
    match call:
        case ast.Call(func=ast.Attribute(attr=method, value=owner)) if REGISTERS.fullmatch(method):
            return owner.attr if isinstance(owner, ast.Attribute) else ANY_LAYER + getattr(owner, "id", "")
        case ast.Call(func=ast.Name(id=function)) if REGISTERS.fullmatch(function):
            return ANY_LAYER
    return None


def _may_keep(tree: ast.Module, call: ast.Call) -> bool:
    given = [node for argument in call.args[:1] for node in ast.walk(argument)]
    names = {getattr(node, "attr", None) or getattr(node, "id", "") for node in given}
    named = (node for node in ast.walk(tree) if isinstance(node, Definition) and node.name in names)
    hooks = [
        node
        for node in (*given, *(inner for function in named for inner in ast.walk(function)))
        if isinstance(node, Definition | ast.Lambda) and (node.args.vararg or node.args.args[1:])
    ]
    return not hooks or any(map(_keeps, hooks))


def _keeps(hook: Definition | ast.Lambda) -> bool:
    parents = {child: node for node in ast.walk(hook) for child in ast.iter_child_nodes(node)}
    held = [one.arg for one in (*hook.args.args[1:][-2:], hook.args.vararg) if one]
    for name in held:
        for node in parents:
            if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load):
                match _last_user(node, parents):
                    case ast.Assign(targets=[ast.Name(id=alias)]) if not _shares_names(hook):
                        held += [alias] * (alias not in held)
                    case ast.BinOp() | ast.Compare() | ast.UnaryOp() | ast.FormattedValue() | None:
                        pass
                    case _:
                        return True
    return False


def _shares_names(hook: ast.AST) -> bool:
    return any(isinstance(node, ast.Global | ast.Nonlocal) for node in ast.walk(hook))


def _last_user(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> ast.AST | None:
    """What takes the tensor, or what may be a view of it. None if it is copied or measured on the way."""
    while True:
        user = parents[node]
        named = user.func if isinstance(user, ast.Call) else user
        if COPIES.fullmatch(getattr(named, "attr", None) or getattr(named, "id", "")):
            return None
        if not (isinstance(user, ast.Attribute | ast.Subscript) or named is node):
            return user
        node = user
