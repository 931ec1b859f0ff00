"""The places between a save and a write at which a clone could stand."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ...edits import CloneBeforeWrite, Insert, Substitute
from ...project.source import Source, Spread, dotted
from ...record import wording
from ...record.graph import Handle, Write
from ...record.history import is_compound
from ...safety.obligations import Proposal
from .write_site import clone_expression, copy_claims, written_variable

CONDITIONAL = (ast.IfExp, ast.BoolOp, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# A clone within so many lines of the write needs no comment.
NEAR = 3
COMMENT = "# Cloned, since"


class ClonePoint(NamedTuple):
    handle: Handle
    # The variable itself gets the copy, above the statement, so that its later readers still see the write.
    rebinds: bool = False


def clone_points(saved: Handle | None, write: Write) -> list[ClonePoint]:
    """Nearest the save first. One copy after a loop is better than one in each of its rounds."""
    up, down = route(saved, write)
    in_rounds = {handle: None for handle in (*up, *down) if _loop_has_ended(handle, write)}
    up, down = ([handle for handle in side if handle not in in_rounds] for side in (up, down))
    # A layer that saves serves other callers too, so a copy beside the write costs less than one inside it.
    up.sort(
        key=lambda handle: handle.run.frame is not write.run.frame or not isinstance(handle.site, ast.expr)
    )
    return [
        *map(ClonePoint, (*up, *down)),
        *(
            ClonePoint(handle, True)
            for handle in down
            if handle.run is not write.run and _is_handed_on(handle)
        ),
        *map(ClonePoint, in_rounds),
    ]


def clone_points_below_view(write: Write) -> list[ClonePoint]:
    """For a refused write. Where the view was not seen, the clone nearest the write is the likeliest."""
    down = route(None, write)[1]
    down = [handle for handle in down if handle.view == "expanded" or write.handle.view != "expanded"]
    view = write.refusal.view if write.refusal else None
    below = [handle for handle in down if handle.time > view.time] if view else down[::-1]
    return list(map(ClonePoint, below))


def route(saved: Handle | None, write: Write) -> tuple[list[Handle], list[Handle]]:
    """The handles from the save up to where the two meet, and from there down to the write."""
    up: list[Handle] = []
    down: list[Handle] = []
    written: Handle | None = write.handle
    # A parent is older than its child, so the later of the two steps back until they meet.
    while saved or written:
        if saved and (not written or saved.time > written.time):
            up.append(saved)
            saved = saved.parent
        elif written:
            shares_version = written.tensor.storage is write.handle.tensor.storage
            if shares_version and written is saved:
                break
            down += [written] * shares_version
            written = written.parent
    # A clone of the write's own target would throw the write away.
    return up, [handle for handle in down[::-1] if handle.run is not write.run or write.kind == "flag"]


def _loop_has_ended(handle: Handle, write: Write) -> bool:
    return any(
        isinstance(run.node, ast.For | ast.While) and run.end < write.time for run in handle.run.stack()
    )


def _is_handed_on(handle: Handle) -> bool:
    """It is a variable of this scope, which a plain statement always passes to a call."""
    site, frame, statement = handle.site, handle.run.frame, handle.run.node
    if not isinstance(site, ast.Name) or not isinstance(statement, ast.stmt) or is_compound(statement):
        return False
    source = frame.source
    if not isinstance(source.parent(site), ast.Call | ast.keyword) or isinstance(statement, ast.Assert):
        return False
    mentions = source.names(source.scope_of(site))[site.id]
    binders = (node for node in mentions if isinstance(getattr(node, "ctx", None), ast.Store))
    is_own = site.id in frame.slots and site.id not in frame.shared
    return is_own and not any(any(_conditions(source, node)) for node in (site, *binders))


def _conditions(source: Source, node: ast.AST) -> Iterator[ast.AST]:
    return (outer for outer in source.ancestors(node) if isinstance(outer, CONDITIONAL))


def clone_at(point: ClonePoint) -> Proposal | None:
    handle = point.handle
    site, source, statement = handle.site, handle.run.frame.source, handle.run.node
    if site is None or isinstance(site, ast.Starred):
        return None
    if isinstance(site, Spread):
        items = (
            f'{{k: v.clone() if k == "{site.key}" else v for k, v in {source.code(site.mapping)}.items()}}'
        )
        substitute = Substitute(source.path, source.span(site.mapping), items)
        return Proposal("", (substitute,), copy_claims(source, "expression", site))
    if point.rebinds:
        rebinding = CloneBeforeWrite(source.path, source.span(statement), source.code(site))
        return Proposal("", (rebinding,), copy_claims(source, "variable", site))
    if isinstance(site, ast.arg):
        if not isinstance(statement, ast.FunctionDef):
            return None
        first = statement.body[bool(ast.get_docstring(statement)) and len(statement.body) > 1]
        edit = Insert(source.path, source.span(first), (f"{site.arg} = {site.arg}.clone()",))
    elif isinstance(getattr(site, "ctx", None), ast.Store):
        in_comprehension = any(isinstance(outer, ast.comprehension) for outer in source.ancestors(site))
        if not (isinstance(site, ast.Name) and isinstance(statement, ast.Assign)) or in_comprehension:
            return None
        edit = Insert(source.path, source.span(statement), (f"{site.id} = {site.id}.clone()",), after=True)
    else:
        return clone_expression(source, site)
    return Proposal("", (edit,), copy_claims(source, "expression", site))


def comment_on(cloned: Handle, write: Write) -> Insert | None:
    """Far from the write, a clone looks needless, and the next reader would take it out."""
    source, statement, frame = cloned.run.frame.source, cloned.run.node, write.run.frame
    if not isinstance(statement, ast.stmt) or is_compound(statement):
        return None
    function, variable = frame.function, written_variable(write)
    is_same_scope = cloned.run.frame.function is function and source is frame.source
    is_near = is_same_scope and 0 <= wording.place(write.run).line - statement.lineno <= NEAR
    starts_line = not source.lines[statement.lineno - 1][: statement.col_offset].strip()
    if is_near or not starts_line or COMMENT in source.lines[statement.lineno - 2]:
        return None
    words = "this tensor is changed in place later"
    if write.kind == "flag":
        words = "a later layer has `inplace=True`"
    elif is_same_scope and variable:
        words = f"`{dotted(variable)}` is changed in place later"
    elif function and function.name.isidentifier() and not (is_same_scope or frame.source.is_framework):
        writer = function.owner.name if function.owner and function.name == "forward" else function.name
        words = f"`{writer}` changes this tensor in place"
    return Insert(source.path, source.span(statement), (f"{COMMENT} {words}.",), below_comments=True)
