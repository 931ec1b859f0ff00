"""Candidates from the text alone, for code that no run got to or could make sense of."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from .. import conventions
from ..entrypoints.entries import routines
from ..entrypoints.write_scan import write_scan
from ..findings import Candidate
from ..project.source import Definition, Source, dotted, inner_statements, root_of, walk
from ..project.symptom import statements_in
from .clues import Clues

UPDATES_WEIGHTS = re.compile(r"\.(step|load_state_dict)\(")
LEAVES_THE_GRAPH = re.compile(r"\.(detach|item|numpy|tolist)\(|\.data\b|\bnp\.")
MOVES_OR_COUNTS = re.compile(r"\.(to|cuda|type_as)\(|\blen\(| % ")
RUNS_A_NETWORK = ("forward", "__call__")


def candidates_by_text(clues: Clues) -> Iterator[Candidate]:
    message = clues.message
    if message.is_refusal and clues.failing:
        line = clues.failing[-1]
        reason = "It uses the tensor after the write." if message.is_late else "The write is made in here."
        yield Candidate(9, line.source.place(line.statement), reason)
    if message.kind == "modified" or message.is_late:
        yield from _near_the_frames(clues)
    if message.kind == "freed":
        yield from _other_backwards(clues)
    carries = message.kind == "freed" or clues.suggests_weights
    has_no_graph = message.kind == "modified" and clues.is_detailed and not clues.op
    for path in clues.project.texts if carries or has_no_graph else ():
        source = clues.project.source(path) if "torch" in clues.project.texts[path] else None
        for routine in routines(source) if source else ():
            if source and not conventions.SETS_UP.search(routine.node.name.strip("_")):
                yield from _states(source, routine.node) if carries else ()
                yield from _writes_to_data(clues, source, routine.node) if has_no_graph else ()


def _simple_statements(scope: ast.AST) -> Iterator[ast.stmt]:
    return (statement for statement in statements_in(scope) if not inner_statements(statement))


def _near_the_frames(clues: Clues) -> Iterator[Candidate]:
    for line in (*clues.failing, *clues.forward):
        source, is_last = line.source, line in (*clues.failing[-1:], *clues.forward[-1:])
        loops = {
            outer for outer in source.ancestors(line.statement) if isinstance(outer, ast.For | ast.While)
        }
        for statement in _simple_statements(line.scope):
            code = source.code(statement)
            if UPDATES_WEIGHTS.search(code):
                is_near = not loops or not loops.isdisjoint(source.ancestors(statement))
                if is_near and clues.message.kind == "modified" and conventions.SCHEDULER_PREFIX not in code:
                    score = 3 * clues.suggests_weights + (statement.lineno < line.number) + is_last - 1
                    yield Candidate(score, source.place(statement), "It may update weights that were saved.")
            elif (
                isinstance(line.scope, Definition | ast.Module)
                and write_scan(source).in_statement(statement, line.scope)
                and not LEAVES_THE_GRAPH.search(code)
            ):
                follows = line in clues.forward and statement.lineno > line.number
                reason = "It may write in place, in a function that the traceback names."
                yield Candidate(1 + follows * (1 + 2 * is_last), source.place(statement), reason)


def _other_backwards(clues: Clues) -> Iterator[Candidate]:
    for line in clues.forward[-1:]:
        yield Candidate(6, line.source.place(line.statement), "It makes the graph that is needed twice.")
    failing = {line.statement for line in clues.failing}
    for source in dict.fromkeys(line.source for line in clues.failing):
        for statement in (node for node in walk(source.tree) if isinstance(node, ast.Expr | ast.Assign)):
            code = source.code(statement)
            if statement not in failing and re.search(r"(backward|\bgrad)\(", code) and "_graph" not in code:
                yield Candidate(5, source.place(statement), "This backward may free the graph first.")


def _states(source: Source, function: Definition) -> Iterator[Candidate]:
    """An attribute that is computed from its own last value carries a graph from call to call."""
    for statement in (s for s in _simple_statements(function) if isinstance(s, ast.Assign)):
        code, parts = source.code(statement), walk(statement.value)
        targets = {dotted(part) for target in statement.targets for part in getattr(target, "elts", [target])}
        fed_back = targets & {dotted(part) for part in parts if isinstance(part, ast.Attribute)} - {None}
        takes_data = any(isinstance(part, ast.Name) and part.id != "self" for part in parts)
        if fed_back and takes_data and not LEAVES_THE_GRAPH.search(code) and not MOVES_OR_COUNTS.search(code):
            reason = f"`{min(map(str, fed_back))}` may carry its graph into the next update."
            yield Candidate(7 if function.name in RUNS_A_NETWORK else 2, source.place(statement), reason)


def _writes_to_data(clues: Clues, source: Source, function: Definition) -> Iterator[Candidate]:
    """Nothing shows that a buffer, or a part of a batch, is a tensor, so a run records no write to it."""
    for statement in _simple_statements(function):
        targets = (
            [statement.target] if isinstance(statement, ast.AugAssign) else getattr(statement, "targets", [])
        )
        for target in (target for target in targets if isinstance(target, ast.Subscript)):
            root, value = root_of(target), getattr(statement, "value", None)
            if isinstance(getattr(target.slice, "value", None), str) or _is_new(source, function, root):
                continue
            is_whole_number = bool(value and re.fullmatch(r"-?\d+|True|False", source.code(value)))
            if clues.is_integer == is_whole_number and (clues.is_integer or _is_buffer(clues, root)):
                reason = "It may write to a buffer or an input that an op has saved."
                yield Candidate(4, source.place(statement), reason)


def _is_new(source: Source, function: Definition, root: ast.expr) -> bool:
    """The function makes the value itself, so a run has seen all that could save it."""
    made = source.bindings(function).get(getattr(root, "id", ""), ())
    return any(
        isinstance(one, ast.Assign)
        and dotted(one.targets[0])
        and not isinstance(one.value, ast.Subscript | ast.Attribute)
        for one in made
    )


def _is_buffer(clues: Clues, root: ast.expr) -> bool:
    registered = re.compile(rf"register_buffer\(\s*[\"']{re.escape(getattr(root, 'attr', ' '))}[\"']")
    return isinstance(root, ast.Attribute) and any(map(registered.search, clues.project.texts.values()))
