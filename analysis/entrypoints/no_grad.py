"""Functions that their own file only calls where autograd is off, as in an optimizer's step or a Function."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ..project.source import Definition, Source, inner_statements

SWITCHES_OFF = re.compile(r"no_grad|inference_mode")
OF_FUNCTION = {"forward", "backward", "jvp", "vjp", "setup_context"}


def only_called_under_no_grad(source: Source, every: list[Definition]) -> set[str]:
    if not any(word in source.text for word in ("no_grad", "inference_mode", "(ctx")):
        return set()
    unrecorded: set[int] = set()
    for routine in every:
        is_function = (
            any(first.arg == "ctx" for first in routine.args.args[:1]) and routine.name in OF_FUNCTION
        )
        if is_function or any(SWITCHES_OFF.search(source.code(line)) for line in routine.decorator_list):
            unrecorded.update(_lines(routine))
        unrecorded.update(line for block in _no_grad_blocks(source, routine) for line in _lines(block))
    names: set[str] = set()
    fresh = set(unrecorded)
    while fresh:
        text = "\n".join(source.lines[line - 1] for line in fresh)
        found = [r for r in every if r.name in text and not r.name.endswith(("__", "forward"))]
        found = [r for r in found if r.name not in names and _is_only_used_at(source, r, unrecorded)]
        names |= {routine.name for routine in found}
        fresh = {line for routine in found for line in _lines(routine)} - unrecorded
        unrecorded |= fresh
    return names


def _is_only_used_at(source: Source, routine: Definition, lines: set[int]) -> bool:
    name = routine.name
    use = re.compile(rf"(?<!def )(?<![\w'\"`]){name}\b")
    uses = {number for number, line in enumerate(source.lines, 1) if name in line and use.search(line)}
    uses.difference_update(_lines(routine))
    return bool(uses) and uses <= lines


def _no_grad_blocks(source: Source, node: ast.stmt) -> Iterator[ast.stmt]:
    if isinstance(node, ast.With) and any(
        SWITCHES_OFF.search(source.code(item.context_expr)) for item in node.items
    ):
        yield node
    else:
        yield from (block for inner in inner_statements(node) for block in _no_grad_blocks(source, inner))


def _lines(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)
