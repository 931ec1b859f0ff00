"""Describes a traced write to the rules and the gate: its form, and what the text shows of its tensor."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from ...analysis.conventions import SETS_UP
from ...analysis.models.torch.ops import table
from ...analysis.project.source import Source, is_pure, names_in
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


def sets_parameter(site: WriteSite, fault: TracedFault, user_code: UserCode) -> bool:
    """One write of constants that initialises or updates a parameter, so that no gradient is cut."""
    if site.kind == "flag" or fault.role != "parameter" or fault.from_graph:
        return False
    nodes = list(ast.walk(site.statement))
    underscored = sum(isinstance(n, ast.Call) and getattr(n.func, "attr", "").endswith("_") for n in nodes)
    functions = {frame.function for frame in user_code.own_frames(fault.written)}
    in_loop = any(isinstance(node, ast.For | ast.While) for node in site.source.ancestors(site.statement))
    initialises = "__init__" in functions or (functions == {"<module>"} and not in_loop)
    updates = any(isinstance(node, ast.Attribute) and node.attr == "grad" for node in nodes)
    is_one_write = site.is_whole_statement and underscored == (site.kind == "method")
    return is_one_write and "forward" not in functions and (initialises or updates)


def may_be_aliased(target: ast.expr | None, file: Source) -> bool:
    return target is None or (isinstance(target, REFERENCES) and not _is_fresh_local(target, file))


def _is_fresh_local(node: ast.expr, file: Source) -> bool:
    """A variable of this scope that only ever gets the results of calls and arithmetic, and is not kept."""
    if not isinstance(node, ast.Name):
        return False
    scope, bound = file.scope_of(node), False
    for other in ast.walk(scope):
        if node.id in (getattr(other, "arg", None), *getattr(other, "names", ())):
            if not isinstance(other, ast.keyword) and file.scope_of(other) is scope:
                return False  # A parameter, a global or a nonlocal.
        elif isinstance(other, ast.Name) and other.id == node.id and file.scope_of(other) is scope:
            parent = file.parent(other)
            if isinstance(other.ctx, ast.Store) and not isinstance(parent, ast.AugAssign):
                if not isinstance(parent, ast.Assign) or len(parent.targets) > 1:
                    return False
                if not isinstance(parent.value, ast.Call | ast.BinOp | ast.UnaryOp):
                    return False
                bound = True
            elif other.lineno < node.lineno and _keeps(parent):
                return False
    return bound


def _keeps(parent: ast.AST | None) -> bool:
    """Whether a name that is read right below this node gets a second name, or a view."""
    if isinstance(parent, ast.Call):
        return getattr(parent.func, "attr", None) in ("append", "insert", "add", "setdefault")
    if isinstance(parent, ast.Attribute):
        return getattr(table.method(parent.attr), "result", None) in ("view", "maybe-view", "pieces")
    if isinstance(parent, ast.Subscript):
        return isinstance(parent.ctx, ast.Load)
    return isinstance(parent, ast.Assign | ast.List | ast.Tuple | ast.Dict | ast.NamedExpr | ast.IfExp)


def adds_offset(site: WriteSite, fault: TracedFault, user_code: UserCode) -> bool:
    """`q += position` on a local name for a parameter, in a function that goes on to compute with it.

    If the write lasted, the offset would pile up in the parameter at each call.
    """
    statement, file = site.statement, site.source
    if not (isinstance(statement, ast.AugAssign) and isinstance(statement.op, ast.Add)):
        return False
    scope, target = file.scope_of(statement), statement.target
    if not (isinstance(target, ast.Name) and isinstance(scope, ast.FunctionDef)):
        return False
    end = statement.end_lineno or statement.lineno
    is_looped = any(isinstance(node, ast.For | ast.While) for node in file.ancestors(statement))
    is_used = any(read.lineno > end for read in file.reads(scope, target.id))
    constructs = any(frame.function == "__init__" for frame in user_code.own_frames(fault.written))
    updates = "grad" in file.whole_lines(scope)
    return fault.role == "parameter" and is_used and not (constructs or updates or is_looped)


def fills_fixed_entries(site: WriteSite, fault: TracedFault) -> bool:
    """`tokens[0] = x` on a local name for a parameter, in code that goes on to compute with it.

    Each round overwrites the same entries before it reads them, so it cannot tell whether the write lasts.
    """
    statement, file = site.statement, site.source
    match statement:
        case ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name), slice=index)], value=value):
            before, after = file.before(statement), file.after(statement)
            is_local = name in names_in(before, ast.Store) and name in names_in(after, ast.Load)
            is_data = bool(names_in([value]) - {"torch"}) and name not in names_in([value])
            is_fixed = not names_in([index]) and fault.role == "parameter"
            return is_local and is_data and is_fixed and _repeats(file, statement)
    return False


def _repeats(file: Source, statement: ast.AST) -> bool:
    """It is no initialisation."""
    scope = file.scope_of(statement)
    if isinstance(scope, ast.FunctionDef):
        return not SETS_UP.search(scope.name.strip("_"))
    return any(isinstance(one, ast.For | ast.While) for one in file.ancestors(statement))
