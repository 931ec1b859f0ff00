"""Describes a traced write as the rules for writes take it."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from ...analysis.models.torch.ops import table
from ...analysis.project.source import is_pure
from ...analysis.record.graph import WriteKind
from ...analysis.rules.writes.write_site import WriteSite
from ..recording import StackFrame, TracedFault
from ..report.flags import flag_sources
from ..report.syntax import Files
from ..report.user_code import UserCode

REFERENCES = (ast.Name, ast.Attribute, ast.Subscript)


def written_expression(statement: ast.AST, fault: TracedFault) -> ast.expr | None:
    """The expression for the whole tensor that the statement writes to."""
    target: ast.expr | None = None
    for node in ast.walk(statement):
        if isinstance(node, ast.keyword) and node.arg == fault.keyword == "out":
            return node.value
        if isinstance(node, ast.Attribute) and node.attr == fault.written_by:
            target = node.value
    if isinstance(statement, ast.AugAssign):
        target = statement.target
    elif isinstance(statement, ast.Assign) and fault.written_by == "__setitem__":
        target = statement.targets[0]
    return target.value if isinstance(target, ast.Subscript) else target


def traced_site(
    faults: Sequence[TracedFault], frame: StackFrame, files: Files, user_code: UserCode
) -> WriteSite | None:
    fault, file = faults[0], files[frame.path]
    statement = file.statement(frame)
    if statement is None or fault.keyword in ("out", "max_norm"):
        return None
    if fault.keyword == "inplace" or user_code.within(fault.written):
        sources = flag_sources(fault, files, user_code)
        return WriteSite(
            file, statement, statement, "flag", flags=[[(home, _flag_of(node))] for home, node in sources]
        )
    methods: dict[ast.AST, str] = {
        call: call.func.attr
        for call in ast.walk(statement)
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
    }
    node: ast.AST | None
    kind: WriteKind
    if any(one.written_by == "__setitem__" for one in faults):
        kind = "indexed"
        node = (
            statement.targets[0] if isinstance(statement, ast.Assign) else getattr(statement, "target", None)
        )
    elif isinstance(statement, ast.AugAssign):
        kind, node = "augmented", statement
    else:
        kind = "method"
        node = next((call for call in file.nodes(frame) if methods.get(call) == fault.written_by), None)
    if node is None:
        return None
    target = written_expression(statement, fault)
    saves = filter(None, (user_code.nearest(one.saved) for one in faults))
    return WriteSite(
        file,
        statement,
        node,
        kind,
        variable=target if isinstance(target, REFERENCES) and is_pure(target) else None,
        uses_target=any(save.path == file.path and file.statement(save) is statement for save in saves),
        twins={call: op.twin for call, name in methods.items() if (op := table.method(name)) and op.twin},
    )


def _flag_of(source: ast.Constant | ast.Call) -> ast.expr:
    return next(
        (keyword.value for keyword in getattr(source, "keywords", ()) if keyword.arg == "inplace"), source
    )
