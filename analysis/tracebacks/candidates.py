"""The lines to look at where no fault fits a traceback. Points put them in order.

They come from each run, and from the text for code that no run got to or could make sense of.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from .. import conventions, limits
from ..entrypoints.entries import routines
from ..entrypoints.write_scan import write_scan
from ..findings import Candidate
from ..project.imports import import_closure
from ..project.source import Definition, Source, dotted, inner_statements, root_of, walk
from ..project.symptom import statements_in
from ..record import wording
from ..record.faults import Update
from ..record.graph import Backward, Handle, Node, Write, tensors_in
from ..record.history import between, is_constructing
from ..record.study import Study
from ..record.values import in_forward
from . import node_names
from .frames import Statement, Traceback, agreement

# A checkpoint is loaded before any forward.
UPDATES_WEIGHTS = re.compile(r"\.(step\(|load_state_dict\((?!torch\.load|checkpoint|ckpt))")
LEAVES_THE_GRAPH = re.compile(r"\.(detach|item|numpy|tolist)\(|\.data\b|\bnp\.")
MOVES_OR_COUNTS = re.compile(r"\.(to|cuda|type_as)\(|\blen\(| % ")
LOADS_DATA = re.compile(r"__getitem__|collate")
RUNS_A_NETWORK = ("forward", "__call__")


# Points, and the words for what agrees.
Sign = tuple[int, str]


def candidates_in(study: Study, tb: Traceback) -> tuple[Candidate, ...]:
    if tb.message.kind != "modified":
        return ()
    failing = [backward for backward in study.passes.real if tb.is_failing(backward)]
    reached = {node for backward in failing for node in study.passes.nodes(backward)}
    writes = (write for write in study.record.writes if write.kind != "weights")
    framed = {line.source.path for line in tb.failing if study.record.writes}
    imported = {file for path in framed for file in import_closure(tb.project, path)}
    found = [one for write in writes if (one := _write(tb, write, reached, imported))]
    found += [one for backward in failing for one in _updates(study, tb, backward)]
    found += _unseen_writers(study, tb, failing or study.passes.real * (not tb.failing))
    for replica in study.record.replicas if tb.message.may_be_buffer else ():
        reason = "Before torch 2.12 it overwrites the network's buffers at each forward."
        found.append(Candidate(7, wording.place(replica.run, replica.site), reason))
    best = {one.place: one for one in sorted(found)}
    return tuple(sorted(best.values(), reverse=True)[: limits.CANDIDATES_PER_RUN.value])


def _updates(study: Study, tb: Traceback, backward: Backward) -> Iterator[Candidate]:
    """Whose weights a step writes may be out of sight."""
    forward = (node for node in study.passes.nodes(backward) if node.saves and node.takes_data)
    made = [node.time for node in forward if not is_constructing(node.run)]
    if not made or not (tb.suggests_weights or not tb.is_detailed):
        return
    steps = (step for step in between(study.record.steps, min(made), backward.time) if not step.clears)
    loads = (w for w in between(study.record.writes, min(made), backward.time) if w.kind == "weights")
    updates: list[Update] = [*steps, *loads]
    for update in updates:
        reason = "It updates weights between the forward and the backward that failed."
        yield Candidate(8, wording.place(update.run, update.site), reason)


def _unseen_writers(study: Study, tb: Traceback, backwards: list[Backward]) -> Iterator[Candidate]:
    """A call whose result is thrown away is made for what it does to its arguments."""
    for gap in study.gaps_of("call") if backwards and tb.op in node_names.ACTIVATIONS else ():
        if isinstance(gap.run.node, ast.Expr) and gap.run.node.value is gap.site and not gap.passed_over:
            made = (value.tensor.node for value in gap.values if isinstance(value, Handle))
            savers = [node for node in made if node and node_names.makes(node.op, tb.op)]
            if any(node in study.passes.nodes(b) for b in backwards if b.time > gap.time for node in savers):
                reason = f"It is given a tensor that `{tb.message.op}` has saved, and its code was not found."
                yield Candidate(7, wording.place(gap.run, gap.site), reason, is_rival=True)


def _write(tb: Traceback, write: Write, reached: set[Node], imported: set[str]) -> Candidate | None:
    """`imported` are the files of the traceback's frames, and all that those import."""
    tensor = write.handle.tensor
    nodes = history_of(tensor.node)
    if is_constructing(write.run) or tensor.is_clone or not (tensor.array_like or nodes):
        return None
    is_reached = not reached.isdisjoint(nodes)
    if _goes_through_data(write) or (not is_reached and (_loads_data(write) or _is_counter(write))):
        return None
    signs = list(_signs(tb, write, nodes))
    if is_reached:
        signs.append((2, "the tensor is in the graph of the backward that failed"))
    score, words = sum(points for points, _ in signs), [words for _, words in signs if words]
    may_be_array = not (tensor.from_network or tensor.is_torch(write.condition))
    is_apart = bool(imported) and write.run.frame.source.path not in imported
    if (may_be_array or is_apart) and not (is_reached or in_forward(write.run)):
        score = min(score, 1)
    reason = f"It writes in place{': ' * bool(words)}{'; '.join(words)}."
    return Candidate(score, wording.write_place(write), reason) if score > 0 else None


def _goes_through_data(write: Write) -> bool:
    """`.data` has a version counter of its own."""
    target = getattr(write.site, "func", None) or getattr(write.site, "target", write.site)
    while isinstance(target, ast.Attribute | ast.Subscript | ast.Call):
        if getattr(target, "attr", "") == "data":
            return True
        target = target.func if isinstance(target, ast.Call) else target.value
    return False


def _loads_data(write: Write) -> bool:
    """A sample is made before any op can save it."""
    functions = (run.frame.function for run in write.run.stack())
    return any(function and LOADS_DATA.search(function.name) for function in functions)


def _is_counter(write: Write) -> bool:
    """A sum that starts from a number, outside any forward."""
    frame = write.run.frame
    target = write.run.node.target if isinstance(write.run.node, ast.AugAssign) else None
    if not isinstance(target, ast.Name) or in_forward(write.run):
        return False
    scope = frame.function.node if frame.function else frame.source.tree
    starts = [
        node.value
        for node in walk(scope)
        if isinstance(node, ast.Assign)
        and node.lineno < target.lineno
        and any(dotted(part) == target.id for one in node.targets for part in getattr(one, "elts", [one]))
    ]
    parts = [part for value in starts for part in getattr(value, "elts", [value])]
    return bool(parts) and all(isinstance(part, ast.Constant) for part in parts)


def _signs(tb: Traceback, write: Write, nodes: list[Node]) -> Iterator[Sign]:
    """A write whose tensor has a known past, and spoils no save, is the culprit only if the model errs."""
    tensor, message = write.handle.tensor, tb.message
    earlier = [node for node in nodes if node.time < write.time and node.site is not write.site]
    is_first = tensor.storage.writes[0] is write
    yield in_forward(write.run), ""
    is_given = not earlier and (write.is_borrowed or not tensor.is_torch(write.condition))
    if is_given or any(node.unseen or node.op == "input" for node in earlier):
        yield (
            3 + (is_first and message.expected == 0),
            "code that inplacefix cannot see may have saved the tensor",
        )
        yield tb.op in node_names.ACTIVATIONS and is_first and bool(earlier), ""
    elif tb.op and any(node_names.makes(node.op, tb.op) for node in earlier):
        yield 6, f"the tensor is an output of `{message.op}`"
    elif tb.op in node_names.ACTIVATIONS or tb.suggests_weights:
        yield -2, ""
    if tb.op not in node_names.ACTIVATIONS and _is_computed_from_target(write):
        yield 3, "what it writes is computed from the same tensor"
    own = (node for node in nodes if node.site is write.site and tb.op not in node_names.ACTIVATIONS)
    if tb.op and any(node_names.makes(node.op, tb.op) for node in own):
        yield 2, f"this write makes a `{message.op}`"
    if tb.is_detailed and tb.is_integer != (tensor.dtype in ("int", "bool")):
        yield -2, ""
    if tb.suggests_weights and nodes:
        yield -2 if tb.op else -5, ""
    if tb.op in node_names.VIEWS and write.handle.view:
        yield 2, "the tensor is a view"
    if (
        message.shape is not None
        and tb.op not in node_names.VIEWS
        and _axes_indexed(write) > len(message.shape)
    ):
        yield -5, ""
    if tb.forward and _touches(tb.forward[-1], write, earlier):
        yield 5, f"the tensor passes through {tb.name(tb.forward[-1])}"


def history_of(last: Node | None) -> list[Node]:
    """The writes that a tensor has had, latest first, and the op that made it."""
    nodes = [last] if last else []
    for node in nodes:
        own = (e for e in node.edges if e.handle is None or e.handle.tensor.node is last)
        nodes += [edge.node for edge in own if edge.node not in nodes]
    return nodes


def _axes_indexed(write: Write) -> int:
    parts = getattr(getattr(write.site, "slice", None), "elts", ())
    return sum(getattr(part, "value", 0) not in (None, ...) for part in parts)


def _is_computed_from_target(write: Write) -> bool:
    operands = (handle.tensor.node for value in write.operands for _, handle in tensors_in(value))
    edges = (edge for node in operands if node for edge in node.edges)
    return any(edge.handle and edge.handle.tensor is write.handle.tensor for edge in edges)


def _touches(line: Statement, write: Write, nodes: list[Node]) -> bool:
    """Apart from the writes below that statement, which a trace that was cut short leaves open."""
    runs = [handle.run for handle in write.handle.lineage()] + [node.run for node in nodes]
    is_below = write.run.node is not line.statement and agreement([line], write.run) == [(line, True)]
    return not is_below and any(run.node is line.statement for run in runs)


def candidates_by_text(tb: Traceback) -> Iterator[Candidate]:
    message = tb.message
    if message.is_refusal and tb.failing:
        line = tb.failing[-1]
        reason = "It uses the tensor after the write." if message.is_late else "The write is made in here."
        yield Candidate(9, line.source.place(line.statement), reason)
    if message.kind == "modified" or message.is_late:
        yield from _near_the_frames(tb)
    if message.kind == "freed":
        yield from _other_backwards(tb)
    carries = message.kind == "freed" or tb.suggests_weights
    has_no_graph = message.kind == "modified" and tb.is_detailed and not tb.op
    for path in tb.project.texts if carries or has_no_graph else ():
        source = tb.project.source(path) if "torch" in tb.project.texts[path] else None
        for routine in routines(source) if source else ():
            if source and not conventions.SETS_UP.search(routine.node.name.strip("_")):
                yield from _states(source, routine.node) if carries else ()
                yield from _writes_to_data(tb, source, routine.node) if has_no_graph else ()


def _simple_statements(scope: ast.AST) -> Iterator[ast.stmt]:
    return (statement for statement in statements_in(scope) if not inner_statements(statement))


def _near_the_frames(tb: Traceback) -> Iterator[Candidate]:
    for line in (*tb.failing, *tb.forward):
        source, is_last = line.source, line in (*tb.failing[-1:], *tb.forward[-1:])
        loops = {
            outer for outer in source.ancestors(line.statement) if isinstance(outer, ast.For | ast.While)
        }
        for statement in _simple_statements(line.scope):
            code = source.code(statement)
            if UPDATES_WEIGHTS.search(code):
                is_near = not loops or not loops.isdisjoint(source.ancestors(statement))
                if is_near and tb.message.kind == "modified" and conventions.SCHEDULER_PREFIX not in code:
                    score = 3 * tb.suggests_weights + (statement.lineno < line.number) + is_last - 1
                    yield Candidate(score, source.place(statement), "It may update weights that were saved.")
            elif (
                isinstance(line.scope, Definition | ast.Module)
                and write_scan(source).in_statement(statement, line.scope)
                and not LEAVES_THE_GRAPH.search(code)
            ):
                follows = line in tb.forward and statement.lineno > line.number
                reason = "It may write in place, in a function that the traceback names."
                yield Candidate(1 + follows * (1 + 2 * is_last), source.place(statement), reason)


def _other_backwards(tb: Traceback) -> Iterator[Candidate]:
    for line in tb.forward[-1:]:
        yield Candidate(6, line.source.place(line.statement), "It makes the graph that is needed twice.")
    failing = {line.statement for line in tb.failing}
    for source in dict.fromkeys(line.source for line in tb.failing):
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
        if function.name not in RUNS_A_NETWORK and "torch" not in source.code(function):
            fed_back = {name for name in fed_back if str(name).startswith("self.")}
        if fed_back and takes_data and not LEAVES_THE_GRAPH.search(code) and not MOVES_OR_COUNTS.search(code):
            reason = f"`{min(map(str, fed_back))}` may carry its graph into the next update."
            yield Candidate(7 if function.name in RUNS_A_NETWORK else 2, source.place(statement), reason)


def _writes_to_data(tb: Traceback, source: Source, function: Definition) -> Iterator[Candidate]:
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
            if tb.is_integer == is_whole_number and (tb.is_integer or _is_buffer(tb, root)):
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


def _is_buffer(tb: Traceback, root: ast.expr) -> bool:
    registered = re.compile(rf"register_buffer\(\s*[\"']{re.escape(getattr(root, 'attr', ' '))}[\"']")
    return isinstance(root, ast.Attribute) and any(map(registered.search, tb.project.texts.values()))
