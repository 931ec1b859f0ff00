"""Which statements make up a stale forward pass, and whether they can run again elsewhere."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from ... import limits
from ...project.source import inner_statements, names_in
from ...record import guards, wording
from ...record.graph import ITEMS, Access, Handle, Tensor
from ...record.history import Event, between, is_compound, loads_behind
from ...record.stale_case import StaleCase
from ...record.values import Frame, Instance, Plain, StatementRun
from ..graphs.inline_inputs import InlineInput, unrepeatable_inputs

LOOPS = (ast.For, ast.While)


class Obstacle(Exception):
    """Why the statements cannot be run again there."""


class TooLong(Obstacle):
    """A limit ended the search, so the statements may well be fit to run again."""


def _is_elif(run: StatementRun) -> bool:
    return run.frame.source.lines[getattr(run.node, "lineno", 1) - 1].lstrip().startswith("elif")


class ForwardSlice:
    """The statements that lead from the stepped network to the loss, checked for running at the anchor."""

    # Whether the inputs that they take on the spot are first given names, and so are taken only once.
    names_inputs = False

    def __init__(
        self, case: StaleCase, anchor: StatementRun, after: bool, statements: list[StatementRun], lift: bool
    ) -> None:
        self.case, self.record, self.history = case, case.record, case.history
        self.anchor, self.after, self.lift = anchor, after, lift
        self.frame, self.source = self._home(anchor), anchor.frame.source
        self.around = self._surroundings()
        self.units: list[StatementRun] = []
        for run in statements:
            self._add(run)
        while missing := self._missing_definition(self.units, anchor):
            if self._uses_written_weights(self._unit_of(missing), anchor):
                raise Obstacle(f"{wording.quote(missing)} would have to run again too")
            self._add(missing, must_be_new=True)
        # Statements that came along with a block, and need not run again.
        self.spare = self._spare()
        # The executions of the anchor by which the weights that the statements use have been written.
        self.stepped_at: list[StatementRun] = []
        for run in self.history.runs_of[anchor.node]:
            self._check_at(run)

    @cached_property
    def feeding(self) -> set[Access]:
        """The loads that lead to this loss."""
        moment = self.moment(self.anchor)
        rounds = [b.run for b in self.case.passes.rounds(self.case.backward) if b.time > moment]
        return set(loads_behind(self.history, rounds, self.units[0].start))

    def _spare(self) -> list[ast.stmt]:
        return []

    def named_inputs(self, unit: StatementRun) -> list[InlineInput]:
        return unrepeatable_inputs(self.case, unit) if self.names_inputs else []

    def start_of(self, unit: StatementRun) -> int:
        """That of the part which runs again."""
        return max((one.time for one in self.named_inputs(unit)), default=unit.start)

    def during(self, events: Sequence[Event], unit: StatementRun) -> Sequence[Event]:
        """What the statement reads itself may come before its named inputs."""
        start = self.start_of(unit)
        early = between(events, unit.start, start + 1)
        own = [event for event in early if isinstance(event, Access | Handle) and event.run is unit]
        return [*own, *between(events, start, unit.end)]

    def _home(self, anchor: StatementRun) -> Frame:
        """The frame in which the statements first ran."""
        return anchor.frame

    def _surroundings(self) -> set[ast.AST]:
        return set(self.source.ancestors(self.anchor.node))

    def _unit_of(self, run: StatementRun) -> StatementRun:
        """A statement under an `if` or `with` is repeated with it. One in a loop may be taken out alone."""
        unit = run
        while (outer := run.parent) and outer.frame is self.frame and outer.node not in self.around:
            last_round_counts = isinstance(outer.node, LOOPS) and _only_binds_names(unit.node)
            if self.lift or not (last_round_counts or self._holds_at_anchor(outer.node, run.node)):
                unit = outer
            run = outer
        return unit

    def _holds_at_anchor(self, outer: ast.AST, inner: ast.AST) -> bool:
        """Whether the anchor stands under the same `if` or `with` as the statement."""
        if not isinstance(outer, ast.If | ast.With) or inner not in outer.body:
            return False
        inside = [self.anchor.node, *self.source.ancestors(self.anchor.node)]
        return any(
            isinstance(other, type(outer)) and below in other.body and _header(other) == _header(outer)
            for below, other in pairwise(inside)
        )

    def _add(self, run: StatementRun, must_be_new: bool = False) -> None:
        unit = self._unit_of(run)
        if unit in self.units and not must_be_new:
            return
        repeats = any(other.node is unit.node for other in self.units)
        if limits.FORWARD_STATEMENTS.is_exceeded(len(self.units)):
            raise TooLong("the forward has too many statements")
        if repeats or unit.node in self.around or unit.node is self.anchor.node:
            raise Obstacle(
                f"the result of {wording.quote(unit)} depends on earlier rounds or on the step itself"
            )
        if not isinstance(unit.node, ast.stmt) or _leaves_early(unit.node) or _is_elif(unit):
            raise Obstacle(f"{wording.quote(unit)} cannot stand elsewhere")
        self.units = sorted([*self.units, unit], key=lambda other: other.start)

    def moment(self, anchor: StatementRun) -> int:
        return anchor.end if self.after else anchor.start

    def _missing_definition(self, units: Sequence[StatementRun], anchor: StatementRun) -> StatementRun | None:
        """An earlier statement that must be repeated too, because what it made has changed since."""
        moment = self.moment(anchor)
        for unit in units:
            for load in self.during(self.record.loads, unit):
                stores = self.history.stores.get((load.holder, load.key), [])
                if load.holder.born > unit.start or load.run.frame.importing:
                    continue
                sources = self.history.definitions((load.holder, load.key), load.time, load.condition)
                if load.key != ITEMS and sources and all(covered(units, store.time) for store in sources):
                    continue
                changed = [
                    s
                    for s in between(stores, load.time, moment)
                    if not guards.clashes(s.condition | anchor.condition)
                ]
                if load.key == ITEMS and covered(units, load.holder.born):
                    changed = [
                        store for store in stores if store.time < moment and not covered(units, store.time)
                    ]
                    if changed:
                        return self._statement_at(changed[0].run, load)
                elif changed:
                    origin = next((store for store in sources if not covered(units, store.time)), None)
                    return self._statement_at(origin.run if origin and origin.site else None, load)
            if maker := self._maker_of_changed_object(units, unit, moment):
                return maker
        return self._later_change(units, moment)

    def _later_change(self, units: Sequence[StatementRun], moment: int) -> StatementRun | None:
        """A statement that adds to, or writes to, something that the repeat makes anew."""
        start, end = units[0].start, self.record.end
        changes = [
            store.run
            for store in between(self.record.stores, start, moment)
            if not isinstance(store.holder, Frame)
            and covered(units, store.holder.born)
            and not covered(units, store.time)
            and between(self.history.loads.get((store.holder, store.key), []), moment, end)
        ]
        changes += [
            write.run
            for write in between(self.record.writes, start, moment)
            if covered(units, write.handle.tensor.storage.born)
            and not covered(units, write.time)
            and any(time > moment for _, time, _ in write.handle.tensor.storage.memory.reads)
        ]
        return next((inner for run in changes if (inner := run.within(self.frame))), None)

    def _statement_at(self, run: StatementRun | None, load: Access) -> StatementRun:
        inner = run.within(self.frame) if run else None
        if inner is None or inner is not run:
            name = f"`{load.key}`" if load.key != ITEMS else "a list that it reads"
            raise Obstacle(f"{name} has changed by the time of the step")
        return inner

    def _maker_of_changed_object(
        self, units: Sequence[StatementRun], unit: StatementRun, moment: int
    ) -> StatementRun | None:
        """A list that the statement fills, or a tensor that is written, must be made anew as well."""
        births = [store.holder.born for store in self.during(self.record.stores, unit) if store.key == ITEMS]
        births += [write.handle.tensor.storage.born for write in self.during(self.record.writes, unit)]
        for handle in self.during(self.record.handles, unit):
            storage = handle.tensor.storage
            if not handle.tensor.is_leaf and storage.born < unit.start:
                later = between(storage.memory.writes, handle.time, moment)
                if any(write.handle.tensor.storage.born < handle.time for write in later):
                    births.append(storage.born)
        for born in births:
            if not covered(units, born):
                makers = (r for r in reversed(self.record.runs) if r.frame is self.frame and r.covers(born))
                if (maker := next(makers, None)) is None or is_compound(maker.node):
                    raise Obstacle(
                        f"{wording.quote(unit)} cannot run twice, as it uses an object that changes"
                    )
                return maker
        return None

    def _uses_written_weights(self, unit: StatementRun, anchor: StatementRun) -> bool:
        used = self._weights_used(unit)
        return any(
            write.handle.tensor in used
            for write in between(self.record.writes, unit.end, self.moment(anchor))
        )

    def _weights_used(self, unit: StatementRun) -> set[Tensor]:
        used = {handle.tensor for handle in self.during(self.record.handles, unit) if handle.tensor.is_leaf}
        for called in between(self.record.network_calls, unit.start - 1, unit.end):
            if isinstance(called.network, Handle):
                used |= {called.network.tensor.weights.tensor} if called.network.tensor.weights else set()
            else:
                held = (value for options in called.network.slots.values() for _, value in options)
                used |= {value.tensor for value in held if isinstance(value, Handle) and value.tensor.is_leaf}
        return used

    def _check_at(self, anchor: StatementRun) -> None:
        moment, home = self.moment(anchor), self._home(anchor)
        units: list[StatementRun] = []
        for unit in self.units:
            earlier = [r for r in self.history.runs_of[unit.node] if r.frame is home and r.end < moment]
            if (
                not earlier
                or not self._always_precedes(earlier[-1], anchor)
                or earlier[-1].grad != anchor.grad
            ):
                raise Obstacle(f"{wording.quote(unit)} may not have run by the time of the step")
            units.append(earlier[-1])
        self.frame = home
        if sorted(units, key=lambda unit: unit.start) != units or self._missing_definition(units, anchor):
            raise Obstacle("the forward's inputs have changed by the time of the step")
        if any(self._uses_written_weights(unit, anchor) for unit in units):
            self.stepped_at.append(anchor)
        for unit in units:
            self._check_repeatable(unit, moment)
            for store in self.during(self.record.stores, unit):
                if store.holder.born < unit.start and store.key != ITEMS and store.run.node not in self.spare:
                    self._check_not_clobbered(store, units, anchor)
        self.frame = self._home(self.anchor)

    def _always_precedes(self, unit: StatementRun, anchor: StatementRun) -> bool:
        return (
            guards.implies(anchor.condition, unit.condition)
            or unit.parent is anchor.parent
            or (
                unit.parent is not None
                and unit.parent.node in self.around
                and not isinstance(unit.parent.node, ast.If)
            )
        )

    def _check_repeatable(self, unit: StatementRun, moment: int) -> None:
        record = self.record
        effects = (e for e in self.during(record.effects, unit) if not e.run.frame.importing)
        acts = [
            *(step.run for step in self.during(record.steps, unit)),
            *(backward.run for backward in self.during(record.backwards, unit) if backward.accumulates),
            *(effect.run for effect in effects if effect.kind in ("output", "schedule", "mode")),
        ]
        if acts:
            raise Obstacle(f"{self.case.study.code_at(acts[0])} would run a second time too")
        read = [load.value for load in self.during(record.loads, unit)]
        for effect in between(record.effects, unit.end, moment):
            changes_input = isinstance(effect.subject, Plain) and any(
                effect.subject is value for value in read
            )
            if changes_input or (
                effect.kind == "mode" and isinstance(effect.subject, Instance) and self._has_modes(unit)
            ):
                raise Obstacle(f"what {wording.quote(unit)} reads has changed by the time of the step")
        used = self._weights_used(unit)
        for write in between(record.writes, unit.end, moment):
            if write.handle.tensor in used and not self.case.passes.is_trained(write.handle.tensor):
                raise Obstacle(f"{wording.quote(unit)} also runs a network whose weights change first")
        names = names_in([unit.node])
        for gap in between(record.gaps, unit.end, moment):
            if gap.run.frame is unit.frame and names_in(gap.block, ast.Store) & names:
                raise Obstacle(f"another setting would change what {wording.quote(unit)} reads or computes")

    def _has_modes(self, unit: StatementRun) -> bool:
        calls = between(self.record.network_calls, unit.start - 1, unit.end)
        return any(isinstance(call.network, Instance) for call in calls) and bool(
            self.during(self.record.effects, unit)
        )

    def _check_not_clobbered(self, store: Access, units: list[StatementRun], anchor: StatementRun) -> None:
        """A repeat sets its variables again; none may hold something else that is still needed."""
        slot, moment = (store.holder, store.key), self.moment(anchor)
        current = self.history.definitions(slot, moment, anchor.condition)
        if all(covered(units, other.time) or other.time < store.time for other in current):
            return
        for load in between(self.history.loads.get(slot, []), moment, self.record.end):
            if any(
                other.time < moment for other in self.history.definitions(slot, load.time, load.condition)
            ):
                raise Obstacle(f"`{store.key}` holds something else by then")


def _only_binds_names(statement: ast.AST) -> bool:
    """Each round then replaces the result of the round before, whereas a sum or an item adds to it."""
    if not isinstance(statement, ast.Assign):
        return False
    if names_in(statement.targets, ast.Store) & names_in([statement.value], ast.Load):
        return False
    return not any(
        isinstance(node, ast.Subscript) for target in statement.targets for node in ast.walk(target)
    )


def _header(node: ast.If | ast.With) -> list[str]:
    return [ast.dump(part) for part in (node.items if isinstance(node, ast.With) else [node.test])]


def covered(units: Sequence[StatementRun], time: int) -> bool:
    return any(unit.covers(time) for unit in units)


def _leaves_early(statement: ast.stmt, in_loop: bool = False) -> bool:
    if isinstance(statement, ast.Return) or (isinstance(statement, ast.Break | ast.Continue) and not in_loop):
        return True
    return any(
        _leaves_early(inner, in_loop or isinstance(statement, LOOPS)) for inner in inner_statements(statement)
    )
