"""Which expression of a traced line stands for the tensor that it saved."""

from __future__ import annotations

import ast

from ..analysis.models.torch.ops import table
from ..analysis.rules.writes.write_site import clone_expression
from ..analysis.safety.obligations import Proposal
from .events import StackFrame, TracedFault
from .origins import Origins, import_path
from .syntax import File, Files
from .traced_writes import REFERENCES, written_expression

_PLAIN_OPS = ("torch/nn/functional.py", "torch/functional.py", "torch/_tensor.py")


def clonable(
    fault: TracedFault, frame: StackFrame, files: Files, origins: Origins
) -> list[tuple[Proposal, bool]]:
    """The expressions that may stand for the saved tensor, each with whether a clone is surely harmless."""
    file = files[frame.path]
    nodes = [node for node in file.nodes(frame) if isinstance(node, ast.expr | ast.AugAssign)]
    inner = [import_path(one.path) for one in origins.within(fault.saved)]
    exact = len(nodes) == 1 and not fault.saved_in_place
    outputs: list[ast.expr | ast.AugAssign] = [
        node for node in nodes if isinstance(node, ast.Call | ast.BinOp) and not _is_unpacked(node, file)
    ]
    outputs.sort(key=lambda node: fault.saved_by not in file.code(getattr(node, "func", node)).lower())
    operands = [operand for node in nodes for operand in operands_of(node, receiver=True)]
    hints = _names_of_target(fault, files, origins)
    operands.sort(key=lambda node: (hints.isdisjoint(_names(node)), not isinstance(node, REFERENCES)))
    if fault.is_output:
        options, certain = (
            outputs,
            exact and all(path.startswith("torch/nn/") or path in _PLAIN_OPS for path in inner),
        )
    else:
        # Library code may have saved the very tensor that it returns, as an input of a later op.
        options = [*operands, *(outputs if inner else ())]
        certain = exact and all(path in _PLAIN_OPS for path in inner)
    return [(clone_expression(file, node), certain) for node in options if isinstance(node, ast.expr)]


def _is_unpacked(node: ast.AST, file: File) -> bool:
    parent = file.parent(node)
    return isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Tuple | ast.List)


def _names_of_target(fault: TracedFault, files: Files, origins: Origins) -> set[str]:
    names = {fault.name.rpartition(".")[2]} if fault.name else set()
    frame = origins.nearest(fault.written)
    statement = frame and files[frame.path].statement(frame)
    target = statement and written_expression(statement, fault)
    return names | (_names(target) if target else set())


def _names(node: ast.AST) -> set[str]:
    """The last name of a reference: `noise` for `self.noise[0]`."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return {name for name in (getattr(node, "id", None), getattr(node, "attr", None)) if name}


def operands_of(node: ast.AST, *, receiver: bool) -> list[ast.expr]:
    found: list[ast.expr] = []
    if isinstance(node, ast.BinOp):
        found = [node.left, node.right]
    elif isinstance(node, ast.AugAssign):
        found = [node.value]
    elif isinstance(node, ast.Subscript):
        found = [node.slice]
    elif isinstance(node, ast.Call):
        found = [
            *node.args,
            *(keyword.value for keyword in node.keywords if keyword.arg not in (None, "out")),
        ]
        method = node.func
        if receiver and isinstance(method, ast.Attribute) and table.method(method.attr):
            found.append(method.value)
    flat = [item for one in found for item in (one.elts if isinstance(one, ast.Tuple | ast.List) else [one])]
    return [one for one in flat if isinstance(one, (*REFERENCES, ast.Call, ast.BinOp))]
