"""Finds the `True` in the user's code that made a layer or a function work in place."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..recording import TracedFault
from .syntax import File, Files
from .user_code import UserCode


def flag_sources(
    fault: TracedFault, files: Files, user_code: UserCode
) -> list[tuple[File, ast.Constant | ast.Call]]:
    """Likeliest first: a literal, or a call whose `inplace=` is computed, as from a configuration."""
    if fault.keyword != "inplace":
        return []
    frames = user_code.own_frames(fault.flag) or user_code.own_frames(fault.written)[:1]
    found: list[tuple[File, ast.Constant | ast.Call]] = []
    for frame in frames:
        file = files[frame.path]
        found += [(file, source) for node in file.nodes(frame) for source in _sources(node, file)]
    return found


def _sources(node: ast.AST | None, file: File) -> Iterator[ast.Constant | ast.Call]:
    if isinstance(node, ast.Attribute):
        node = file.parent(node)
    if isinstance(node, ast.Assign):
        sets_flag = any(getattr(target, "attr", None) == "inplace" for target in node.targets)
        if sets_flag:
            yield from _true([node.value])
    elif isinstance(node, ast.Call):
        named = [keyword for keyword in node.keywords if "inplace" in (keyword.arg or "")]
        yield from _true([keyword.value for keyword in named] or node.args[-1:])
        if any(keyword.arg == "inplace" and not isinstance(keyword.value, ast.Constant) for keyword in named):
            yield node
        scope = file.scope_of(node)
        if isinstance(scope, ast.FunctionDef) and any(keyword.arg is None for keyword in node.keywords):
            yield from _true(_defaults(scope.args))


def _defaults(parameters: ast.arguments) -> list[ast.expr]:
    positional = zip(
        reversed(parameters.posonlyargs + parameters.args), reversed(parameters.defaults), strict=False
    )
    pairs = [*positional, *zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True)]
    return [default for parameter, default in pairs if default and "inplace" in parameter.arg]


def _true(values: list[ast.expr]) -> list[ast.Constant]:
    return [value for value in values if isinstance(value, ast.Constant) and value.value is True]
