"""Code that is in sight but is not run, or not when Python would run it."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from ..conventions import LOGS
from ..project import unreadable
from ..project.source import Source, children, detached_operand, dotted, per_source, walk
from ..record.gaps import GapKind
from ..record.graph import Handle
from ..record.values import Frame, Instance, Value
from . import expressions
from .machine import Machine

LAZY_CALLS = {"map", "filter", "starmap"}
KEEPS_LAZINESS = {"zip", "enumerate", "iter", "chain", "islice", "tqdm"}


def skip(m: Machine, kind: GapKind, block: Sequence[ast.stmt | ast.expr]) -> None:
    # In the code that stands for a library, an expression only chooses between that library's variants.
    if not block or (m.frame.source.is_framework and isinstance(block[0], ast.expr)):
        return
    # A branch matters only once there is a write to read, a layer that writes, or weights to train.
    matters = kind == "handler" or m.record.writes or m.record.flags or m.record.optimizers
    values = _named_values(m, block) if matters else []
    m.gap(kind, block[0], *values).block = block
    for node in _handed_on(m.frame.source, *block):
        if tensors := [value for value in _named_values(m, [node]) if isinstance(value, Handle)]:
            m.gap("kept", node, *tensors)


@per_source
def _handed_on(source: Source, *block: ast.AST) -> list[ast.expr]:
    """The variables that it assigns as they are, or gives to a call that is there for its effect."""
    given: list[ast.AST] = []
    for node in (node for part in block for node in walk(part)):
        if isinstance(node, ast.Assign):
            given.append(node.value)
        elif isinstance(node, ast.Call) and (node in block or isinstance(source.parent(node), ast.Expr)):
            given += () if LOGS.search(dotted(node.func) or "") else (*node.args, *node.keywords)
    for node in given:
        if isinstance(node, ast.Tuple | ast.List | ast.Dict | ast.keyword):
            given += children(node)
        elif isinstance(node, ast.expr) and (operand := detached_operand(node)):
            given.append(operand)
    return [node for node in given if isinstance(node, ast.expr) and dotted(node)]


def is_unread(m: Machine, node: ast.Tuple) -> bool:
    """Whether it stands for code that cannot be read, which then leaves its gap."""
    if (names := unreadable.names_in(node)) is not None:
        m.gap("call", node.elts[0], *_named_values(m, [node, *map(ast.Name, names)]))
        m.effect("output")
    return names is not None


def evaluate_kept(m: Machine, node: ast.expr) -> Value:
    """An expression whose value is consumed later. A lazy one is computed now all the same, as a gap."""
    if not _is_lazy(node):
        return expressions.evaluate(m, node)
    gap = m.gap("lazy", node, *_named_values(m, [node]))
    gap.result = expressions.evaluate(m, node)
    gap.until = m.tick()
    return gap.result


def _is_lazy(node: ast.expr) -> bool:
    if not isinstance(node, ast.Call):
        return isinstance(node, ast.GeneratorExp)
    name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
    is_builtin = isinstance(node.func, ast.Name) or name == "starmap"
    return (name in LAZY_CALLS and is_builtin) or (name in KEEPS_LAZINESS and any(map(_is_lazy, node.args)))


def _named_values(m: Machine, nodes: Sequence[ast.AST]) -> list[Value]:
    """What the variables and attributes that the code mentions hold now."""
    known: dict[ast.AST, list[list[str]]] = m.frame.source.memo.setdefault("mentions", {})
    if nodes[0] not in known:
        known[nodes[0]] = [name.split(".") for name in {n: None for node in nodes for n in _mentions(node)}]
    found: list[Value] = []
    for name, *attributes in known[nodes[0]]:
        frame: Frame | None = m.frame
        while frame and name not in frame.slots:
            frame = frame.outer
        values = [value for _, value in m.live(frame.slots[name])] if frame else []
        for attribute in attributes:
            held = [v.slots[attribute] for v in values if isinstance(v, Instance) and attribute in v.slots]
            found += [v for v in values if not (isinstance(v, Instance) and attribute in v.slots)]
            values = [value for options in held for _, value in m.live(options)]
        found += values
    return found


def _mentions(node: ast.AST) -> Iterator[str]:
    if name := dotted(node):
        if not isinstance(getattr(node, "ctx", None), ast.Store):
            yield name
        return
    if isinstance(node, ast.AugAssign) and (name := dotted(node.target)):
        yield name
    for child in ast.iter_child_nodes(node):
        yield from _mentions(child)
