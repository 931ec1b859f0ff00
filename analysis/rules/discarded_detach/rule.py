"""`hid.detach()` as a statement: the result is thrown away, and `hid` keeps its graph."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from ... import conventions
from ...conventions import Convention
from ...edits import Edit, ReassignDetach
from ...findings import Advice, Event, Finding, Related, Severity
from ...project.source import Source, detached_operand, dotted, is_pure
from ...record import wording
from ...record.graph import Discard, Site
from ...record.history import during, grouped
from ...record.passes import Severed, Through
from ...record.stale_case import StaleCase
from ...record.study import Study
from ...record.values import Seq, StatementRun, options_of
from ...safety import gate
from ...safety.conventions import NotMeant
from ...safety.detaches import ChangesNoWorkingRun, WasMeantToBeKept
from ...safety.obligations import Evidence, Owed, Proposal
from ...safety.settings import KeepsWorkingRuns
from ..carried_state.rule import feeds_its_successor
from ..graphs.timelines import timeline
from ..registry import Cause, Explanation, Rule


class DiscardedDetach:
    """One statement, or the neighbouring ones that detach the items of one tuple."""

    def __init__(self, study: Study, discards: list[Discard]) -> None:
        self.study, self.history, self.record = study, study.history, study.record
        self.discards = discards
        self.run = discards[0].run
        self.statements = list(dict.fromkeys(discard.run.node for discard in discards))
        self.severed: Severed = Through(discard.handle for discard in discards)
        self.cases: list[StaleCase] = []

    def explains(self, case: StaleCase) -> bool:
        return any(self.severed(edge) for _, edge in case.tainted_edges())

    def is_repairable(self) -> bool:
        """A value that is no state, and through which something learns, is left to the other causes."""
        return self._edit() is not None and (self._is_state() or not self._drops_terms())

    def _is_state(self) -> bool:
        return self._is_fed_back() or self._is_named_like_state()

    def _drops_terms(self) -> bool:
        return self.study.passes.would_lose_gradient(self.severed)

    def finding(self, evidence: Evidence) -> Finding | None:
        tensors = [discard.handle.tensor for discard in self.discards]
        has_graph = any(
            t.node and (t.array_like or t.from_network or self._is_named_like_state()) for t in tensors
        )
        if not self.cases and (not has_graph or self._may_be_own_method()):
            return None
        here = wording.place(self.run)
        name = wording.quote(self.run, self.discards[0].handle.site)
        headline = f"The result of `.detach()` is thrown away, so {name} keeps its graph."
        related: tuple[Related, ...] = ()
        events: tuple[Event, ...] = ()
        if self.cases:
            case = self.cases[0]
            related = case.related
            starts = [one.run.start for one in self.discards]
            time = max((start for start in starts if start < case.backward.time), default=starts[0])
            events = timeline(case, wording.Moment(time, "detach", self.run, None, "changes nothing"))
        edit = self._edit()
        is_state, keeps_losses = self._is_state(), not self._drops_terms()
        handles = [discard.handle for discard in self.discards]
        kept = WasMeantToBeKept(
            self.study, handles, self.cases, self._is_fed_back(), self._is_named_like_state()
        )
        settings: Owed = tuple(map(KeepsWorkingRuns, self.cases)) or (
            ChangesNoWorkingRun(self.study, is_state),
        )
        owed: Owed = kept, *settings, *[NotMeant(["state"] if is_state else [])] * (not keeps_losses)
        summary = f"assign the result of `.detach()` back to {name}."
        proposals = [Proposal(summary, (edit,), owed, keeps_losses)] if edit else []
        remedy = f"store the result in the list, tuple or attribute from which {name} comes."
        source, operand = self.run.frame.source, self.discards[0].handle.site
        if isinstance(operand, ast.expr) and dotted(operand) and not _is_loop_variable(source, operand):
            remedy = (
                f"if {name} is a tensor, write `{dotted(operand)} = {dotted(operand)}.detach()` at "
                f"{wording.line(here, here)}. An object whose own `detach` works in place needs no change."
            )
        advice = Advice(remedy=remedy)
        severity: Severity = "error" if any(case.certain for case in self.cases) else "warning"
        key = f"{source.path} discard {source.fingerprint(self.run.node)} {wording.scope_name(self.run)}"
        repairs = gate.judge(proposals, evidence).repairs
        finding = Finding(
            here, RULE.name, severity, headline, related, repairs, advice, frozenset({key}), RULE.rank
        )
        remarks = wording.assumptions([Convention.KEPT_DETACH] * is_state)
        return replace(finding, at_cause=True, timeline=events, remarks=remarks)

    def _may_be_own_method(self) -> bool:
        """The object comes from out of sight, and a class of the project detaches in place."""
        nodes = (discard.handle.tensor.node for discard in self.discards)
        is_unknown = all(not node or node.unseen or node.op == "input" for node in nodes)
        return is_unknown and self.study.once(_defines_detach_in_place)

    def _edit(self) -> Edit | None:
        if self._may_be_own_method():
            return None
        source, first = self.run.frame.source, self.statements[0]
        operand = self.discards[0].handle.site
        if not isinstance(operand, ast.expr) or not is_pure(operand) or _is_loop_variable(source, operand):
            return None
        spans = [source.span(statement) for statement in self.statements]
        if isinstance(operand, ast.Subscript) and (owner := _tuple_read_by(self.study, self.run)):
            whole = [_position(statement) for statement in self.statements] == list(range(len(owner.entries)))
            if not whole or owner.fields or not dotted(operand.value) or len(spans) < 2:
                return None
            return ReassignDetach(source.path, spans[0], source.code(operand.value), tuple(spans[1:]))
        is_item = isinstance(operand, ast.Subscript)
        parent = self.discards[0].handle.parent
        if is_item and not (parent and self.history.stores_of(parent)):
            return None  # A slice of a tensor, or an item of something unknown.
        if not is_item and operand in self.record.not_rebindable and self._is_bound_elsewhere(operand):
            return None
        if self.discards[0].handle.tensor.is_parameter or len(spans) > 1:
            return None
        return ReassignDetach(source.path, source.span(first), source.code(operand))

    def _is_bound_elsewhere(self, operand: ast.expr) -> bool:
        return isinstance(operand, ast.Name) or self.discards[0].handle.tensor.owner is None

    def _is_fed_back(self) -> bool:
        """Into the call that made it."""
        for case in self.cases:
            edges = [(user, edge) for user, edge in case.tainted_edges() if user and self.severed(edge)]
            if any(feeds_its_successor(case, user, edge.node) for user, edge in edges):
                return True
        return any(
            _passes_on(handle.run.node, dotted(_owner(discard.handle.site)))
            for discard in self.discards
            for handle in discard.handle.back_to_op()
            if isinstance(handle.site, ast.Name | ast.Attribute | ast.Call)
        )

    def _is_named_like_state(self) -> bool:
        site = self.discards[0].handle.site
        return bool(site and conventions.STATE_NAME.search(self.run.frame.source.code(site).lower()))


def _defines_detach_in_place(study: Study) -> bool:
    project = study.record.project
    sources = (project.source(path) for path, text in project.texts.items() if "def detach(self" in text)
    nodes = (node for source in sources if source for node in ast.walk(source.tree))
    return any(
        not any(isinstance(inner, ast.Return) and inner.value for inner in ast.walk(node))
        for node in nodes
        if isinstance(node, ast.FunctionDef) and node.name == "detach"
    )


def _passes_on(statement: ast.AST, name: str | None) -> bool:
    """As `out, state = net(x, state)` does with `state`."""
    if not (isinstance(statement, ast.Assign) and isinstance(call := statement.value, ast.Call)):
        return False
    assigned = {dotted(node) for target in statement.targets for node in ast.walk(target)}
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    given = {dotted(node) for argument in arguments for node in ast.walk(argument)}
    return name in assigned & given and len(assigned) > 2


def _tuple_read_by(study: Study, run: StatementRun) -> Seq | None:
    read = [option for load in during(study.record.loads, run) for _, option in options_of(load.value)]
    return next((value for value in reversed(read) if isinstance(value, Seq) and value.kind == "tuple"), None)


def _owner(operand: Site | None) -> Site:
    return operand.value if isinstance(operand, ast.Subscript) else operand or ast.Constant(None)


def _position(statement: ast.AST) -> object:
    operand = detached_operand(statement.value) if isinstance(statement, ast.Expr) else None
    return getattr(operand.slice, "value", None) if isinstance(operand, ast.Subscript) else None


def _is_loop_variable(source: Source, operand: ast.expr) -> bool:
    loops = (outer for outer in source.ancestors(operand) if isinstance(outer, ast.For))
    bound = {node.id for loop in loops for node in ast.walk(loop.target) if isinstance(node, ast.Name)}
    return isinstance(operand, ast.Name) and operand.id in bound


def grouped_discards(study: Study) -> list[DiscardedDetach]:
    def group_of(discard: Discard) -> object:
        operand, run = discard.handle.site, discard.run
        if (
            isinstance(operand, ast.Subscript)
            and type(_position(run.node)) is int
            and _tuple_read_by(study, run)
        ):
            return run.frame.source.parent(run.node), run.frame.source.code(operand.value)
        return run.node

    groups = grouped((group_of(discard), discard) for discard in study.record.discards)
    return [DiscardedDetach(study, discards) for discards in groups.values()]


def _explain(case: StaleCase) -> Explanation | None:
    explaining = [discard for discard in case.study.once(grouped_discards) if discard.explains(case)]
    for discard in explaining:
        discard.cases.append(case)
    if explaining and all(discard.is_repairable() for discard in explaining):
        return Explanation(RULE.name, is_left_to_find=True)
    return None


def _find(study: Study, evidence: Evidence) -> Iterator[Finding]:
    return filter(None, (discard.finding(evidence) for discard in study.once(grouped_discards)))


RULE: Rule = Rule("discarded-detach", 100, causes=(Cause(2, _explain),), find=_find)
