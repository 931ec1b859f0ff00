"""Repairs for a traced write to a tensor, built from its lines. None is trusted until a run bears it out."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from ..analysis import edits
from ..analysis.findings import Repair
from ..analysis.models.torch.ops import table
from ..analysis.source import is_pure
from .enclosing import enclose
from .events import StackFrame, TracedFault
from .flags import flag_sources
from .origins import Origins, import_path
from .syntax import File, Files

_REFERENCES = (ast.Name, ast.Attribute, ast.Subscript)
_PLAIN_OPS = ("torch/nn/functional.py", "torch/functional.py", "torch/_tensor.py")


@dataclass(frozen=True)
class Candidate:
    repair: Repair
    # It cannot change a value, whatever the program does, so it needs no comparison.
    by_construction: bool = False


def candidates(faults: Sequence[TracedFault], files: Files, origins: Origins) -> list[Candidate]:
    """For the faults of one write, best first.

    A rewrite of the write hides it from other names for the tensor, and a run shows only the paths that it
    took. So it is safe only on a fresh local variable, and elsewhere comes last.
    """
    fault = faults[0]
    frame = origins.nearest(fault.written)
    if frame is None:
        return []
    if fault.kind == "leaf":
        return list(_under_no_grad(fault, frame, files[frame.path], origins))
    at_write = [Candidate(repair) for repair in _flags_off(fault, files, origins)]
    at_write += map(Candidate, _rewrites(faults, frame, files[frame.path], origins))
    found = [one for one in at_write if one.repair.safe]
    found += _clones_at_saves(faults, files, origins)
    found += [one for one in at_write if not one.repair.safe]
    return list(dict.fromkeys(found))


def _under_no_grad(
    fault: TracedFault, frame: StackFrame, file: File, origins: Origins
) -> Iterator[Candidate]:
    """One write of constants that initialises or updates a parameter: no gradient is cut."""
    statement = file.statement(frame)
    if statement is None or fault.role != "parameter" or fault.from_graph or origins.within(fault.written):
        return
    functions = {one.function for one in origins.own_frames(fault.written)}
    in_loop = any(isinstance(node, ast.For | ast.While) for node in file.ancestors(statement))
    initialises = "__init__" in functions or (functions == {"<module>"} and not in_loop)
    updates = any(isinstance(node, ast.Attribute) and node.attr == "grad" for node in ast.walk(statement))
    if "forward" in functions or not (initialises or updates):
        return
    calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call)]
    underscored = sum(getattr(call.func, "attr", "").endswith("_") for call in calls)
    if isinstance(statement, ast.AugAssign):
        is_one_write = not underscored
    elif isinstance(statement, ast.Assign):
        is_one_write = not underscored and fault.written_by == "__setitem__" and len(statement.targets) == 1
    else:
        is_one_write = isinstance(statement, ast.Expr) and underscored == 1
    if is_one_write and (enclosed := enclose(file, file.span(statement), "{torch}.no_grad()")):
        yield Candidate(Repair("write to the parameter under `no_grad`.", enclosed), by_construction=True)


def _flags_off(fault: TracedFault, files: Files, origins: Origins) -> Iterator[Repair]:
    for file, source in flag_sources(fault, files, origins):
        if isinstance(source, ast.Constant):
            edit: edits.Edit = edits.FlagOff(file.path, file.span(source))
        else:
            edit = edits.SetKeyword(file.path, file.span(source), "inplace", "False")
        yield Repair("switch `inplace` off.", (edit,))


def _rewrites(
    faults: Sequence[TracedFault], frame: StackFrame, file: File, origins: Origins
) -> Iterator[Repair]:
    fault, statement = faults[0], file.statement(frame)
    if statement is None:
        return
    where = (file.path, file.span(statement))
    calls = [node for node in file.nodes(frame) if isinstance(node, ast.Call)]
    if fault.keyword in ("out", "max_norm"):
        return
    if fault.keyword == "inplace" or origins.within(fault.written):
        for argument in (argument for call in calls for argument in _operands(call, receiver=False)):
            safe = not isinstance(argument, _REFERENCES) or _is_fresh_local(argument, file)
            edit = edits.CloneAtSave(file.path, file.span(argument))
            yield Repair(f"pass a clone of `{file.code(argument)}`.", (edit,), safe)
        return
    indexed = any(one.written_by == "__setitem__" for one in faults)
    if isinstance(statement, ast.AugAssign) and not indexed and _is_plain(statement.target):
        safe = _is_fresh_local(statement.target, file) and not fault.through_view
        yield Repair("compute a new tensor and rebind the name.", (edits.Rebind(*where),), safe)
    for call in calls:
        if isinstance(call.func, ast.Attribute) and call.func.attr == fault.written_by:
            yield from _twin(call, call.func, file, fault)
    target = _written(statement, fault)
    if target is not None and _is_plain(target):
        name, safe = file.code(target), _is_fresh_local(target, file)
        summary = f"clone `{name}` before the write."
        saves = filter(None, (origins.nearest(one.saved) for one in faults))
        if not any(save.path == file.path and file.statement(save) is statement for save in saves):
            yield Repair(summary, (edits.CloneBeforeWrite(*where, name),), safe)
        elif isinstance(statement, ast.Assign | ast.AugAssign):  # Its right side is what saves the tensor.
            yield Repair(
                summary, (edits.CloneBeforeWrite(*where, name, file.fresh_name("update", statement)),), safe
            )


def _twin(call: ast.Call, method: ast.Attribute, file: File, fault: TracedFault) -> Iterator[Repair]:
    op = table.method(method.attr)
    if op is None or op.twin is None:
        return
    # The calls that follow in a chain then write to the new tensor.
    outermost = call
    twins: list[str | None] = [op.twin]
    while isinstance(link := file.parent(outermost), ast.Attribute):
        following = file.parent(link)
        if not (isinstance(following, ast.Call) and link.attr.endswith("_")):
            break
        outermost, twins = following, [getattr(table.method(link.attr), "twin", None), *twins]
    for_effect = isinstance(file.parent(outermost), ast.Expr)
    receiver = method.value
    if not for_effect or _is_plain(receiver):
        fresh = _is_fresh_local(receiver, file) or not isinstance(receiver, _REFERENCES)
        assign_to = file.code(receiver) if for_effect else None
        edit = edits.OutOfPlace(file.path, file.span(outermost), tuple(twins), assign_to)
        yield Repair(
            f"use `{op.twin}`, which returns a new tensor.", (edit,), fresh and not fault.through_view
        )


def _clones_at_saves(faults: Sequence[TracedFault], files: Files, origins: Origins) -> Iterator[Candidate]:
    """Each candidate makes one choice at every save that was hit. The last, as for `h * h`, makes all."""
    by_save = {(origins.nearest(fault.saved), fault.is_output): fault for fault in faults}
    choices = [_clonable(fault, frame, files, origins) for (frame, _), fault in by_save.items() if frame]
    picks = [
        [one or options[0] for one, options in zip(picked, choices, strict=True) if options]
        for picked in zip_longest(*choices)
    ]
    if picks:
        picks.append([one for options in choices for one in options])
    for chosen in picks:
        clones = tuple(dict.fromkeys(edit for edit, _ in chosen))
        repair = Repair("clone the tensor where it is saved, so that the write hits another.", clones)
        yield Candidate(repair, all(certain for _, certain in chosen))


def _clonable(
    fault: TracedFault, frame: StackFrame, files: Files, origins: Origins
) -> list[tuple[edits.Edit, bool]]:
    """The expressions that may stand for the saved tensor, each with whether a clone is surely harmless."""
    file = files[frame.path]
    nodes = [node for node in file.nodes(frame) if isinstance(node, ast.expr | ast.AugAssign)]
    inner = [import_path(one.path) for one in origins.within(fault.saved)]
    exact = len(nodes) == 1 and not fault.saved_in_place
    outputs: list[ast.expr | ast.AugAssign] = [
        node for node in nodes if isinstance(node, ast.Call | ast.BinOp) and not _is_unpacked(node, file)
    ]
    outputs.sort(key=lambda node: fault.saved_by not in file.code(getattr(node, "func", node)).lower())
    operands = [operand for node in nodes for operand in _operands(node, receiver=True)]
    hints = _names_of_target(fault, files, origins)
    operands.sort(key=lambda node: (hints.isdisjoint(_names(node)), not isinstance(node, _REFERENCES)))
    if fault.is_output:
        options, certain = (
            outputs,
            exact and all(path.startswith("torch/nn/") or path in _PLAIN_OPS for path in inner),
        )
    else:
        # Library code may have saved the very tensor that it returns, as an input of a later op.
        options = [*operands, *(outputs if inner else ())]
        certain = exact and all(path in _PLAIN_OPS for path in inner)
    return [(edits.CloneAtSave(file.path, file.span(node)), certain) for node in options]


def _is_unpacked(node: ast.AST, file: File) -> bool:
    parent = file.parent(node)
    return isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Tuple | ast.List)


def _names_of_target(fault: TracedFault, files: Files, origins: Origins) -> set[str]:
    names = {fault.name.rpartition(".")[2]} if fault.name else set()
    frame = origins.nearest(fault.written)
    statement = frame and files[frame.path].statement(frame)
    target = statement and _written(statement, fault)
    return names | (_names(target) if target else set())


def _names(node: ast.AST) -> set[str]:
    """The last name of a reference: `noise` for `self.noise[0]`."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return {name for name in (getattr(node, "id", None), getattr(node, "attr", None)) if name}


def _operands(node: ast.AST, *, receiver: bool) -> list[ast.expr]:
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
    return [one for one in flat if isinstance(one, (*_REFERENCES, ast.Call, ast.BinOp))]


def _written(statement: ast.stmt, fault: TracedFault) -> ast.expr | None:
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


def _is_plain(node: ast.expr) -> bool:
    """Whether it can be assigned to, and evaluated twice."""
    return isinstance(node, _REFERENCES) and is_pure(node)


def _is_fresh_local(node: ast.expr, file: File) -> bool:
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
