"""The lines to look at where no fault in sight fits a traceback. Points put them in order."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from ..findings import Candidate
from ..may_write import write_scan
from ..record import wording
from ..record.faults import Update
from ..record.graph import Backward, Node, Write
from ..record.history import between, is_constructing
from ..record.study import Study
from ..record.values import in_forward
from ..source import Definition, inner_statements
from ..symptom import statements_in
from . import node_names
from .clues import Clues, Line, agreement
from .fitting import history_of

MOST_PER_RUN = 12
UPDATES_WEIGHTS = re.compile(r"\.(step|load_state_dict)\(")


def candidates_in(study: Study, clues: Clues) -> tuple[Candidate, ...]:
    failing = [backward for backward in study.passes.real if clues.is_failing(backward)]
    if clues.message.kind == "freed":
        found = [one for backward in failing for one in _sharing(study, backward)]
    elif clues.message.is_refusal:
        found = []
    else:
        reached = {node for backward in failing for node in study.passes.nodes(backward)}
        writes = (write for write in study.record.writes if write.kind != "weights")
        found = [one for write in writes if (one := _write(clues, write, reached))]
        found += [one for backward in failing for one in _updates(study, clues, backward)]
    best = {one.place: one for one in sorted(found)}
    return tuple(sorted(best.values(), reverse=True)[:MOST_PER_RUN])


def _sharing(study: Study, backward: Backward) -> Iterator[Candidate]:
    passes = study.passes
    shared = [n for n in passes.nodes(backward) if n.edges and passes.runners[n][0].time < backward.time]
    if shared:
        newest = max(shared, key=lambda node: node.time)
        made = wording.call_of_network(newest.run)
        yield Candidate(7, wording.place(made), "Two backwards run through the graph of this statement.")
        earlier = passes.runners[newest][0]
        yield Candidate(6, wording.place(earlier.run, earlier.site), "This backward frees that graph.")


def _updates(study: Study, clues: Clues, backward: Backward) -> Iterator[Candidate]:
    """Whose weights a step writes may be out of sight."""
    made = [node.time for node in study.passes.nodes(backward) if node.edges]
    if not made or not (clues.suggests_weights or not clues.is_detailed):
        return
    steps = (step for step in between(study.record.steps, min(made), backward.time) if not step.clears)
    loads = (w for w in between(study.record.writes, min(made), backward.time) if w.kind == "weights")
    updates: list[Update] = [*steps, *loads]
    for update in updates:
        reason = "It updates weights between the forward and the backward that failed."
        yield Candidate(8, wording.place(update.run, update.site), reason)


def _write(clues: Clues, write: Write, reached: set[Node]) -> Candidate | None:
    tensor = write.handle.tensor
    nodes = history_of(tensor.node)
    if is_constructing(write.run) or tensor.is_clone or not (tensor.array_like or nodes):
        return None
    signs = [(-3 if clues.suggests_weights and nodes else 0, "")]
    if in_forward(write.run):
        signs.append((1, "in a forward pass"))
    if not reached.isdisjoint(nodes):
        signs.append((3, "in the graph of the backward that failed"))
    if any(node.unseen or node.op == "input" for node in nodes):
        signs.append((1, "to a tensor from code out of sight"))
    if clues.op and any(node_names.makes(node.op, clues.op) for node in nodes):
        signs.append((3, f"to an output of `{clues.message.op}`"))
    if clues.is_detailed and clues.is_integer != (tensor.dtype in ("int", "bool")):
        signs.append((-2, ""))
    if clues.forward and _touches(clues.forward[-1], write, nodes):
        signs.append((6, f"to a tensor that {clues.name(clues.forward[-1])} uses or makes"))
    score, words = sum(points for points, _ in signs), [words for _, words in signs if words]
    reason = f"It writes in place {', '.join(words)}." if words else "It writes in place."
    return Candidate(score, wording.write_place(write), reason) if score > 0 else None


def _touches(line: Line, write: Write, nodes: list[Node]) -> bool:
    runs = [handle.run for handle in write.handle.lineage()] + [node.run for node in nodes]
    return any(agreement([line], run) == [(line, True)] for run in runs)


def candidates_by_text(clues: Clues) -> Iterator[Candidate]:
    """In the functions that the frames name, for code that no run got to."""
    message = clues.message
    if message.is_refusal and clues.failing:
        line = clues.failing[-1]
        reason = (
            "It uses the tensor after the write." if message.is_late else "The write is made here, or below."
        )
        yield Candidate(9, line.source.place(line.statement), reason)
    if message.kind == "freed" or (message.is_refusal and not message.is_late):
        return
    for line in (*clues.failing, *clues.forward):
        source, is_last = line.source, line in (*clues.failing[-1:], *clues.forward[-1:])
        for statement in (s for s in statements_in(line.scope) if not inner_statements(s)):
            if UPDATES_WEIGHTS.search(source.code(statement)) and not message.is_refusal:
                score = 4 * clues.suggests_weights + (statement.lineno < line.number) + is_last - 1
                yield Candidate(score, source.place(statement), "It may update weights that were saved.")
            elif isinstance(line.scope, Definition | ast.Module) and (
                write_scan(source).in_statement(statement, line.scope)
            ):
                follows = line in clues.forward and statement.lineno >= line.number
                reason = "It may write in place, in a function that the traceback names."
                yield Candidate(1 + follows * (1 + 2 * is_last), source.place(statement), reason)
