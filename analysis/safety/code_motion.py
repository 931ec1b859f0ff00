"""What a statement owes that is moved or repeated.

A forward gets the same inputs and consumes nothing. A step passes only code that cannot tell if it was taken.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from operator import attrgetter

from ..project.source import detached_operand, dotted, names_in, walk
from ..record import wording
from ..record.gaps import Gap
from ..record.graph import ITEMS, Access, Handle, Tensor, values_in
from ..record.history import between, during
from ..record.record import Record
from ..record.study import Study
from ..record.values import Choice, Dict, Frame, Function, Holder, Instance, Partial, Seq, StatementRun, Value
from ..record.weights import held_weights
from .obligations import Objection, Obligation


@dataclass(eq=False, repr=False)
class Repeatable(Obligation):
    kind = "repeat"
    a_run_can_show = True
    study: Study
    statements: Sequence[StatementRun]
    # Those that run just as often as before.
    as_often: Collection[StatementRun]
    # When they run in their new place.
    moment: int
    # Where the part of a statement begins that runs again.
    start_of: Callable[[StatementRun], int] = attrgetter("start")

    def objection(self) -> Objection | None:
        for run in self.statements:
            reason = (run not in self.as_often and self._consumes(run)) or self._input_changes(run)
            if reason:
                return Objection(reason)
        return None

    def _consumes(self, run: StatementRun) -> str:
        study, record, window = self.study, self.study.record, (self.start_of(run), run.end)
        for gap in between(record.gaps, *window):
            is_call = gap.kind == "library" or (
                gap.kind == "call" and not study.trust.is_network(gap.weights)
            )
            if is_call and not gap.run.frame.importing:
                return f"{study.tell(gap)}, and may not give the same result twice"
        lazy = {gap.result for gap in record.gaps if gap.kind == "lazy" and gap.time < run.start}
        takes = any(effect.kind == "consumes" for effect in between(record.effects, *window))
        if takes or any(load.value in lazy for load in between(record.loads, *window)):
            return f"{study.code_at(run)} takes items from an iterator"
        return ""

    def _input_changes(self, run: StatementRun) -> str:
        """A list, a dict or an object that it reads is handed to code out of sight in between."""
        study = self.study
        read = {load.value for load in during(study.record.loads, run) if isinstance(load.value, Holder)}
        read -= {run.frame.receiver}
        for gap in between(study.record.gaps, run.end, self.moment):
            if (
                gap.kind in ("call", "library")
                and not study.trust.only_computes(gap)
                and read.intersection(gap.values)
            ):
                return f"{study.tell(gap)}, and may change what {wording.quote(run)} reads"
        return ""


@dataclass(eq=False, repr=False)
class KeepsOtherReaders(Obligation):
    """What the repeat sets again, and is no part of the repaired loss alone, is not read afterwards."""

    kind = "unread"
    study: Study
    # The first stores, of the slots that keep their names.
    stores: Sequence[Access]
    moment: int
    # The loads that lead to a loss.
    feeding: Collection[Access]
    # From then on, readers are meant to get the new values.
    until: int | None = None

    def objection(self) -> Objection | None:
        study = self.study
        for store in self.stores:
            load = other_reader(study, store, self.moment, self.feeding)
            if load and (self.until is None or load.time < self.until):
                return Objection(f"{study.code_at(load.run)} would then read the recomputed value")
            gap = study.escapes.holders.get(store.holder)
            if gap and not isinstance(store.holder, Frame) and gap.kind != "work" and self.until is None:
                return Objection(f"{study.tell(gap)}, and would then get `{store.key}` as it is recomputed")
        return None


def other_reader(study: Study, store: Access, moment: int, feeding: Collection[Access]) -> Access | None:
    slot, history = (store.holder, store.key), study.history
    later = between(history.stores.get(slot, []), store.time, study.record.end) if store.key != ITEMS else ()
    replaced = next((other for other in later if not other.condition), None)
    for load in between(history.loads.get(slot, []), moment, study.record.end):
        if replaced and load.time > replaced.time:
            break
        if (
            load not in feeding
            and store in history.definitions(slot, load.time, load.condition)
            and not _cuts_state(load.run.node)
            and not _is_dead_copy(load.run)
        ):
            return load
    return None


def _cuts_state(statement: ast.AST) -> bool:
    """`h = h.detach()` hands on whatever the latest pass made."""
    if not isinstance(statement, ast.Assign) or (operand := detached_operand(statement.value)) is None:
        return False
    return dotted(operand) is not None and dotted(operand) == dotted(statement.targets[0])


def _is_dead_copy(run: StatementRun) -> bool:
    """`old = state`, where the function never reads `old`."""
    statement, frame = run.node, run.frame
    if not (isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Name) and frame.function):
        return False
    if any(name in frame.source.names(frame.function.node) for name in ("locals", "vars", "eval", "exec")):
        return False
    return all(
        isinstance(target, ast.Name)
        and target.id not in frame.shared
        and not frame.source.reads(frame.function.node, target.id)
        for target in statement.targets
    )


@dataclass(eq=False, repr=False)
class NothingSeesTheOrder(Obligation):
    kind = "order"
    a_run_can_show = True
    study: Study
    leaves: set[Tensor]
    start: int
    end: int

    def objection(self) -> Objection | None:
        record = self.study.record
        if _touches(record, self.leaves, self.start, self.end):
            return Objection("code in between uses the updated weights", True)
        for gap in between(record.gaps, self.start, self.end):
            test = self._holds_them if gap.kind == "branch" else self._may_hold_them
            values = _named_by_skipped_code(gap) if gap.kind == "branch" else gap.values
            if gap.kind in ("call", "library", "handler", "branch") and any(map(test, values)):
                return Objection(f"{self.study.tell(gap)}, and may need the updated weights")
        return None

    def _may_hold_them(self, value: Value) -> bool:
        return isinstance(value, Instance | Function | Partial) or self._holds_them(value)

    def _holds_them(self, value: Value) -> bool:
        if isinstance(value, Handle) and value.tensor in self.leaves:
            return True
        held = held_weights(value) if isinstance(value, Handle | Instance) else []
        return any(handle.tensor in self.leaves for handle in held)


def _named_by_skipped_code(gap: Gap) -> Sequence[Value]:
    """Of `self`, it gets only to the attributes that it names, itself or in the methods that it calls."""
    receiver = gap.run.frame.receiver
    if not (isinstance(receiver, Instance) and receiver.cls and gap.block) or receiver.is_module:
        return gap.values
    members = [one for cls in (receiver.cls, *receiver.cls.ancestors) if cls.node for one in cls.node.body]
    found = [value for value in gap.values if value is not receiver]
    pending: list[ast.AST] = list(gap.block)
    for code in pending:
        nodes = list(walk(code))
        attributes = [n.attr for n in nodes if isinstance(n, ast.Attribute) and dotted(n.value) == "self"]
        names = [node.id for node in nodes if isinstance(node, ast.Name)]
        if names.count("self") != len(attributes) or "super" in names:
            return gap.values
        for name in attributes:
            found += [
                part
                for _, value in receiver.slots.get(name, ())
                for part in values_in([value], (Choice, Seq, Dict))
            ]
            pending += [one for one in members if getattr(one, "name", "") == name and one not in pending]
    return found if "self" in names_in(gap.block) else gap.values


def _touches(record: Record, leaves: set[Tensor], start: int, end: int) -> bool:
    """Whether these weights, their gradients or a schedule are used in that time."""
    if any(
        e.kind == "schedule" or (e.kind == "weights" and e.subject in leaves)
        for e in between(record.effects, start, end)
    ):
        return True
    if any(leaves & set(step.leaves) for step in between(record.steps, start, end)):
        return True
    for called in between(record.network_calls, start, end):
        if any(handle.tensor in leaves for handle in held_weights(called.network)):
            return True
    return any(handle.tensor in leaves and handle.site for handle in between(record.handles, start, end))
