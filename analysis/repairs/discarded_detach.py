"""`hid.detach()` as a statement: the result is thrown away, and `hid` keeps its graph."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from .. import wording
from ..edits import Edit, ReassignDetach
from ..findings import Finding, Related, Repair, Severity
from ..record.graph import Backward, Discard, Edge, Site
from ..record.history import History, between
from ..record.passes import Passes, Severed, executed, reach
from ..record.values import Seq, options_of
from ..source import Source, detached_operand, dotted, is_pure
from .carried_state import feeds_its_successor
from .stale_case import StaleCase, through

STATE_NAME = re.compile(
    r"hid|carry|memory|(rnn|lstm|gru|cell|recurrent)_?state|\b_?[hc](x|n|t|0|_\w{1,4})?\b|^state$"
)


class DiscardedDetach:
    """One statement, or the neighbouring ones that detach the items of one tuple."""

    def __init__(self, passes: Passes, history: History, discards: list[Discard]) -> None:
        self.passes, self.history, self.record = passes, history, passes.record
        self.discards = discards
        self.run = discards[0].run
        self.statements = list(dict.fromkeys(discard.run.node for discard in discards))
        self.severed: Severed = through(discard.handle for discard in discards)
        self.cases: list[StaleCase] = []

    def explains(self, case: StaleCase) -> bool:
        return any(self.severed(edge) for _, edge in case.tainted_edges())

    def is_repairable(self) -> bool:
        return self._edit() is not None

    def finding(self) -> Finding | None:
        tensors = [discard.handle.tensor for discard in self.discards]
        if not self.cases and not any(
            t.node and (t.array_like or t.from_network or self._is_named_like_state()) for t in tensors
        ):
            return None
        here = wording.place(self.run)
        name = wording.quote(self.run, self.discards[0].handle.site)
        story = f"{wording.quote(self.run)} throws its result away, so {name} keeps its graph"
        related: tuple[Related, ...] = ()
        if self.cases:
            case = self.cases[0]
            related = related_places(case)
            story += (
                f"; the backward at {case.line(related[-1].place, here)} then reaches weights "
                f"that the step at {case.line(related[-2].place, here)} has changed"
            )
        edit = self._edit()
        safe = self._is_safe()
        summary = "keep the result" + (
            ", so that gradients stop there." if safe else ". That cuts a path along which weights now learn."
        )
        repairs = (Repair(summary, (edit,), safe, keeps_losses=False),) if edit else ()
        advice = "Not repaired, since the result has no place to go: put it where the tensor is kept."
        severity: Severity = "error" if any(case.certain for case in self.cases) else "warning"
        source = self.run.frame.source
        key = f"{source.path} discard {source.fingerprint(self.run.node)}"
        return Finding(
            here, "discarded-detach", severity, story + ".", related, repairs, advice, frozenset({key})
        )

    def _edit(self) -> Edit | None:
        source, first = self.run.frame.source, self.statements[0]
        operand = self.discards[0].handle.site
        if not isinstance(operand, ast.expr) or not is_pure(operand) or _is_loop_variable(source, operand):
            return None
        spans = [source.span(statement) for statement in self.statements]
        if isinstance(operand, ast.Subscript) and (owner := self._tuple_detached_from(operand)):
            whole = [_position(statement) for statement in self.statements] == list(range(len(owner.entries)))
            if not whole or owner.fields or not dotted(operand.value) or len(spans) < 2:
                return None
            return ReassignDetach(source.path, spans[0], source.code(operand.value), tuple(spans[1:]))
        is_item = isinstance(operand, ast.Subscript)
        if is_item and self.discards[0].handle.parent not in self.history.stores_of:
            return None  # A slice of a tensor, or an item of something unknown.
        if not is_item and operand in self.record.not_rebindable and self._is_bound_elsewhere(operand):
            return None
        if self.discards[0].handle.tensor.is_parameter or len(spans) > 1:
            return None
        return ReassignDetach(source.path, source.span(first), source.code(operand))

    def _is_bound_elsewhere(self, operand: ast.expr) -> bool:
        return isinstance(operand, ast.Name) or self.discards[0].handle.tensor.owner is None

    def _tuple_detached_from(self, operand: ast.Subscript) -> Seq | None:
        loads = between(self.record.loads, self.run.start, self.run.end)
        found = (option for load in loads for _, option in options_of(load.value))
        return next(
            (value for value in reversed(list(found)) if isinstance(value, Seq) and value.kind == "tuple"),
            None,
        )

    def _is_named_like_state(self) -> bool:
        site = self.discards[0].handle.site
        return bool(site and STATE_NAME.search(self.run.frame.source.code(site).lower()))

    def _is_recurrent(self) -> bool:
        """Fed back into the call that made it, or named like it."""
        for case in self.cases:
            edges = [(user, edge) for user, edge in case.tainted_edges() if user and self.severed(edge)]
            if any(feeds_its_successor(case, user, edge.node) for user, edge in edges):
                return True
        for discard in self.discards:
            for handle in discard.handle.journey():
                statement = handle.run.node
                if isinstance(statement, ast.Assign) and isinstance(
                    handle.site, ast.Name | ast.Attribute | ast.Call
                ):
                    root = dotted(_owner(discard.handle.site))
                    assigned = {dotted(node) for target in statement.targets for node in ast.walk(target)}
                    if root in assigned and isinstance(statement.value, ast.Call):
                        given = [
                            *statement.value.args,
                            *(keyword.value for keyword in statement.value.keywords),
                        ]
                        if (
                            root in {dotted(node) for arg in given for node in ast.walk(arg)}
                            and len(assigned) > 2
                        ):
                            return True
        return self._is_named_like_state()

    def _is_safe(self) -> bool:
        live = [edge for backward in self.passes.real for edge in self._live_edges(backward)]
        if self._is_recurrent():
            in_sight = all(any(self.severed(e) for _, e in case.tainted_edges()) for case in self.cases)
            return not live or (bool(self.cases) and in_sight and not self._starves())
        handed_over = any(self._cut_edges(b) for b in self.record.backwards if not b.real)
        kept = any(
            discard.handle in handle.lineage()
            for discard in self.discards
            for handle in discard.handle.tensor.storage.memory.escapes
        )
        return not live and not handed_over and not kept

    def _cut_edges(self, backward: Backward) -> list[Edge]:
        nodes = self.passes.nodes(backward)
        return [e for e in (*backward.roots, *(e for node in nodes for e in node.edges)) if self.severed(e)]

    def _live_edges(self, backward: Backward) -> Iterator[Edge]:
        """The cut edges along which a gradient flows today, with no step or freed graph in between."""
        stale = {node for case in self.cases if case.backward is backward for node in case.stale}
        for edge in self._cut_edges(backward):
            crossed = between(self.record.steps, edge.node.time, backward.time)
            if not (any(not step.clears for step in crossed) and stale & reach([edge]).keys()):
                yield edge

    def _starves(self) -> bool:
        """Whether some weights would get no gradient at all from a backward that reaches them now."""
        for backward in self.passes.real:
            left = {node.leaf for node in executed(backward, self.severed)}
            if not self.passes.learners(backward) <= left and not any(
                c.backward is backward for c in self.cases
            ):
                return True
        return False


def related_places(case: StaleCase) -> tuple[Related, ...]:
    node = min(case.stale, key=lambda node: node.time)
    return (
        wording.related("saved", node.run, node.site),
        wording.related("written", case.last.run, case.last.site),
        wording.related("backward", case.backward.run, case.backward.site),
    )


def _owner(operand: Site | None) -> Site:
    return operand.value if isinstance(operand, ast.Subscript) else operand or ast.Constant(None)


def _position(statement: ast.AST) -> object:
    operand = detached_operand(statement.value) if isinstance(statement, ast.Expr) else None
    return getattr(operand.slice, "value", None) if isinstance(operand, ast.Subscript) else None


def _is_loop_variable(source: Source, operand: ast.expr) -> bool:
    loops = (outer for outer in source.ancestors(operand) if isinstance(outer, ast.For))
    bound = {node.id for loop in loops for node in ast.walk(loop.target) if isinstance(node, ast.Name)}
    return isinstance(operand, ast.Name) and operand.id in bound


def discarded_detaches(passes: Passes, history: History) -> list[DiscardedDetach]:
    groups: dict[object, list[Discard]] = {}
    for discard in passes.record.discards:
        operand, source = discard.handle.site, discard.run.frame.source
        key: object = discard.run.node
        if isinstance(operand, ast.Subscript) and type(_position(discard.run.node)) is int:
            holds_tuple = any(
                isinstance(option, Seq) and option.kind == "tuple"
                for load in between(passes.record.loads, discard.run.start, discard.run.end)
                for _, option in options_of(load.value)
            )
            key = (source.parent(discard.run.node), source.code(operand.value)) if holds_tuple else key
        groups.setdefault(key, []).append(discard)
    return [DiscardedDetach(passes, history, discards) for discards in groups.values()]
