"""A graph built before a step cannot be used after it, so its forward pass is moved or repeated."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from functools import partial
from itertools import pairwise

from ..analysis.conventions import words
from ..analysis.edits import Relocate
from ..analysis.record.history import is_compound
from .draft import Draft, Phase
from .errors import EditError
from .layout import Layout
from .reindent import reindent
from .source import Extent, SourceText
from .style import realigned

PRAGMA = re.compile(r"#\s*(noqa|(type|pylint|pyright|fmt|pragma):)")


def _read(draft: Draft, extent: Extent, up_to: Phase, changes: dict[Extent, str | None]) -> str:
    """A change of None is a part that leaves the old place, and is wanted here as it was."""
    own = sorted(part for part in changes if extent.start <= part.start < extent.end)
    if not own:
        return draft.read(extent, up_to)
    pieces, done = [], extent.start
    for part in own:
        if (new := changes[part]) is not None and part.start >= done:
            pieces += [draft.source.text[done : part.start], new]
            done = part.end
    return "".join(pieces) + draft.source.text[done : extent.end]


def _without_comments_above(source: SourceText, statement: ast.stmt) -> Extent:
    return source.whole_lines(statement)._replace(start=source.line_start(source.extent(statement).start))


def _moved_lines(draft: Draft, extent: Extent, old: str, new: str, changes: dict[Extent, str | None]) -> str:
    return reindent(_read(draft, extent, Phase.ENCLOSE, changes), old, new)


def _repeated_lines(draft: Draft, statement: ast.stmt, indent: str, changes: dict[Extent, str | None]) -> str:
    """A remark at the end of the line is about the first pass, and may not hold for the second."""
    source = draft.source
    old, comment = source.indent(statement), source.trailing_comment(statement)
    code = _read(draft, source.extent(statement), Phase.GUARD, changes).removesuffix("\n")
    lines = realigned(f"{old}{source.code(source.extent(statement))}\n", f"{old}{code}\n").removesuffix("\n")
    return reindent(f"{lines}{comment if PRAGMA.search(comment) else ''}\n", old, indent)


def _has_blank_line(source: SourceText, statement: ast.stmt, below: bool) -> bool:
    start, end = source.whole_lines(statement)
    line = (
        source.text[end:].partition("\n")
        if below
        else source.text[: max(start - 1, 0)].rpartition("\n")[::-1]
    )
    return bool(line[1]) and not line[0].strip()


def _comments_above(source: SourceText, statement: ast.stmt) -> str:
    return source.text[source.whole_lines(statement).start : _without_comments_above(source, statement).start]


def _heads_what_stays(source: SourceText, statement: ast.stmt, moved: set[ast.stmt]) -> bool:
    """Whether the comments above it also stand over lines that stay, and are rather about those."""
    block = source.block(statement)
    paragraph = [statement]
    for later in block[block.index(statement) + 1 :]:
        if _has_blank_line(source, later, below=False) or _comments_above(source, later):
            break
        paragraph.append(later)
    said = set(words(_comments_above(source, statement)))

    def named(statements: Iterable[ast.stmt]) -> int:
        return len(said & {word for one in statements for word in words(source.code(source.extent(one)))})

    staying = [one for one in paragraph if one not in moved]
    is_heading = statement is block[0] or _has_blank_line(source, statement, below=False)
    return bool(said and staying) and named(staying) + is_heading > named(moved.intersection(paragraph))


def plan(edit: Relocate, layout: Layout) -> None:
    source, draft = layout.source, layout.draft
    anchor = source.find(edit.span, ast.stmt)
    statements, moved, omitted = (
        [source.find(span, ast.stmt) for span in spans]
        for spans in (edit.statements, edit.moved, edit.omitted)
    )
    if not set(moved) <= {inner for statement in statements for inner in ast.walk(statement)}:
        raise EditError(
            f"a statement that is to move to line {edit.span.line} is not among those placed there"
        )
    changes: dict[Extent, str | None] = {
        **{source.extent(source.find(span, ast.expr)): name for span, name in edit.renames},
        **{source.extent(inner): None for inner in moved if inner not in statements},
        **{draft.own_lines(inner): "" for inner in omitted},
    }
    tests, indent = dict(edit.tests), source.indent(anchor)
    # A whole paragraph that moves to the edge of another stays one of its own.
    is_parted = (
        set(moved) == set(statements)
        and all(later in source.block(one) for one, later in pairwise(statements))
        and _has_blank_line(source, statements[0], below=False)
        and _has_blank_line(source, statements[-1], below=True)
        and _has_blank_line(source, anchor, below=edit.after)
        and (edit.after or edit.comment or not _comments_above(source, anchor))
    )
    # The comments above the anchor head a forward that joins it, but not what has a comment of its own.
    add = partial(layout.add, anchor, after=edit.after, below_comments=not edit.comment)
    if edit.after:
        opens = is_parted or (is_compound(anchor) and _has_blank_line(source, anchor, below=True))
    else:
        is_joined = not (anchor is source.block(anchor)[0] or _has_blank_line(source, anchor, below=False))
        opens = is_joined and not _comments_above(source, anchor) and any(map(is_compound, statements))
    if opens:
        add(lambda: "\n")
    if edit.comment:
        add(lambda: f"{indent}# {edit.comment}\n")
    headings = {one for one in moved if _heads_what_stays(source, one, set(moved))}
    for statement in moved:
        layout.remove(statement, keeps_comments=statement in headings)
    for span, statement in zip(edit.statements, statements, strict=True):
        if is_parted and statement is not statements[0] and _has_blank_line(source, statement, below=False):
            add(lambda: "\n")
        depth = indent
        if span in tests:
            add(partial("{}if {}:\n".format, indent, tests[span]))
            depth += source.indent_unit(anchor)
        if statement in moved:
            lines = source.whole_lines(statement)
            if statement in headings:
                lines = _without_comments_above(source, statement)
            add(partial(_moved_lines, draft, lines, source.indent(statement), depth, changes))
        else:
            add(partial(_repeated_lines, draft, statement, depth, changes))
    if not edit.after and (is_parted or (edit.comment and _comments_above(source, anchor))):
        add(lambda: "\n")
