"""Gives a backward a forward pass of its own, after the step that made the shared one stale."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from .. import wording
from ..edits import Relocate
from ..findings import Repair
from ..record.dependence import loads_behind
from ..record.graph import ITEMS, Edge, Handle, Node
from ..record.history import between, during, shared_frames
from ..record.passes import leading_to, reach
from ..record.values import Frame, Run
from ..source import detached_operand, dotted, names_in
from .forward_slice import ForwardSlice, Obstacle, covered
from .stale_case import StaleCase

REPORTS = re.compile(r"\.(item|numpy|tolist)\(|print|log(?!_p)")


def separate_forwards(case: StaleCase) -> tuple[list[Repair], list[Repair], str]:
    """The repairs that change nothing else, those that draw or count again, and what stood in the way."""
    outdated = case.tainted | leading_to(case.nodes, _derived_weights(case))
    old = [node for node in outdated if node.time < case.last.time]
    frames = shared_frames([case.backward.run, *(u.run for u in case.updates), *(node.run for node in old)])
    clean: list[Repair] = []
    redrawn: list[Repair] = []
    obstacle = "the forward, the step and the backward are not in one function"
    if any(crossing.store and crossing.store.key == ITEMS for crossing in case.crossings):
        return [], [], "the results wait in a list, and their inputs are gone"
    for frame in frames[:1]:
        runs = [node.run for node in old]
        runs += [
            h.run
            for _, e in case.tainted_edges()
            if e.handle
            for h in e.handle.journey()
            if h.time < case.last.time
        ]
        statements = list(dict.fromkeys(inner for run in runs if (inner := run.within(frame))))
        for anchor, after in _anchors(case, frame, statements):
            for lift in (False, True):
                try:
                    forward = Forward(case, anchor, after, statements, lift)
                    (redrawn if forward.side_effect else clean).append(forward.repair())
                    break
                except Obstacle as reason:
                    obstacle = str(reason)
            if clean:
                break
    return clean, redrawn, obstacle


def _derived_weights(case: StaleCase) -> set[Node]:
    """Such as `log_std.exp()` above a loop that steps: torch lets it pass, but it would never change."""
    stepped = {
        leaf for step in between(case.record.steps, 0, case.backward.time)[-8:] for leaf in step.leaves
    }
    return {
        node
        for node in (case.nodes if case.earlier_rounds else ())
        if node in case.passes.nodes(case.earlier_rounds[0])
        and {save.what for save in node.saves} == {"output"}
        and all(edge.node.leaf in stepped for edge in node.edges)
    }


def _anchors(case: StaleCase, frame: Frame, statements: list[Run]) -> Iterator[tuple[Run, bool]]:
    """Just before the first use after the last step; failing that, just after that step."""
    step = case.last.run.within(frame)
    assert step
    uses = [
        h.run
        for _, e in case.tainted_edges()
        if e.handle
        for h in e.handle.journey()
        if h.time > case.last.time
    ]
    use = min(
        (inner for run in uses if (inner := run.within(frame))), key=lambda run: run.start, default=None
    )
    if use and use is not step:
        while (outer := use.parent) and outer.frame is frame and outer.start > step.start:
            if isinstance(outer.node, ast.If) and outer.covers(case.backward.time):
                break
            use = outer
        if use.start > step.end:
            yield _above_zero_grad(case, use, step), False
    while (
        (outer := step.parent) and outer.frame is frame and not any(outer.covers(s.start) for s in statements)
    ):
        if outer.covers(case.backward.time):
            break
        step = outer
    if not step.covers(case.backward.time):
        yield step, True


def _above_zero_grad(case: StaleCase, use: Run, step: Run) -> Run:
    for node in reversed(use.frame.source.before(use.node)):
        run = next(
            (r for r in reversed(case.history.runs_of.get(node, [])) if step.end < r.start < use.start), None
        )
        if run is None or not isinstance(node, ast.Expr) or ".zero_grad(" not in use.frame.source.code(node):
            break
        use = run
    return use


class Forward(ForwardSlice):
    """Decides which statements move and which are repeated, and what else that changes."""

    def __init__(self, case: StaleCase, anchor: Run, after: bool, statements: list[Run], lift: bool) -> None:
        super().__init__(case, anchor, after, statements, lift)
        self.moved = self._movable()
        self.side_effect = self._side_effect()
        self._check_draws_agree()
        self.shifted = self._shifted_constant()

    def _movable(self) -> list[Run]:
        """The statements whose first result nothing uses."""
        source, anchor = self.source, self.anchor.node
        assert isinstance(anchor, ast.stmt)
        block = source.block_of(anchor)
        scope = source.scope_of(anchor)
        reads = [n for n in ast.walk(scope) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)]
        reads += [
            n.target
            for n in ast.walk(scope)
            if isinstance(n, ast.AugAssign) and isinstance(n.target, ast.Name)
        ]
        first_after = (anchor.end_lineno or 0) + 1 if self.after else anchor.lineno
        moved: list[Run] = []
        for unit in reversed(self.units):
            node = unit.node
            assert isinstance(node, ast.stmt)
            own_block = source.block_of(node)
            stores = [store for store in during(self.record.stores, unit) if store.holder.born < unit.start]
            changes_objects = any(store.holder is not unit.frame for store in stores) or any(
                write.handle.tensor.storage.born < unit.start for write in during(self.record.writes, unit)
            )
            if node.lineno >= first_after or changes_objects or len(own_block) - len(moved) < 2:
                continue
            names = names_in([node], ast.Store)
            inside = [source.span(other.node) for other in (*moved, unit)]
            lines = [
                r.lineno
                for r in reads
                if r.id in names and not any(s.line <= r.lineno <= s.end_line for s in inside)
            ]
            if own_block is block:
                unused = not any(node.lineno <= line < first_after for line in lines)
            else:
                unused = all(first_after <= line <= (block[-1].end_lineno or 0) for line in lines)
            if unused and names and not _is_visible_elsewhere(names, unit, self):
                moved.append(unit)
        return moved

    def _side_effect(self) -> str:
        """What else running the statements there would change."""
        for unit in self.units:
            same_block = self.source.block_of(unit.node) is self.source.block_of(self.anchor.node)
            passed = [
                e
                for e in between(self.record.effects, unit.end, self.moment(self.anchor))
                if not covered(self.moved, e.time)
            ]
            for effect in during(self.record.effects, unit):
                crossed = any(
                    other.kind == effect.kind and other.subject is effect.subject for other in passed
                )
                if effect.kind in ("draw", "statistics") and (
                    unit not in self.moved or not same_block or crossed
                ):
                    return (
                        "draws fresh random numbers"
                        if effect.kind == "draw"
                        else "moves batch-norm statistics again"
                    )
        return self._redone_loss()

    def _redone_loss(self) -> str:
        """A repeat that also binds an earlier backward's loss changes what is logged of it."""
        earlier = between(self.record.backwards, self.units[0].start, self.moment(self.anchor))
        spent = {edge.node for backward in earlier for edge in backward.roots} - self.case.nodes.keys()
        for store in (store for unit in self.units for store in during(self.record.stores, unit)):
            if (
                store.holder is self.frame
                and isinstance(store.value, Handle)
                and store.value.tensor.node in spent
            ):
                later = between(
                    self.history.loads.get((store.holder, store.key), []),
                    self.moment(self.anchor),
                    self.record.end,
                )
                if later and store in self.history.definitions((store.holder, store.key), later[0].time, 0):
                    return f"computes `{store.key}` again"
        return ""

    def _check_draws_agree(self) -> None:
        """A reward or a label that came from the first draw would not fit the second."""
        drawing = [u for u in self.units if any(e.kind == "draw" for e in during(self.record.effects, u))]
        if not drawing or all(unit in self.moved for unit in self.units):
            return
        later = [unit for unit in self.units if unit.start >= drawing[0].start]
        for load in loads_behind(self.history, self.case.backward.run, drawing[0].start):
            if load.time < self.moment(self.anchor) and not covered(self.units, load.time):
                stores = self.history.definitions((load.holder, load.key), load.time, load.path)
                if any(covered(later, store.time) for store in stores):
                    user = wording.quote(load.run.within(self.frame) or load.run)
                    raise Obstacle(f"{user} belongs to the random numbers that were drawn the first time")

    def _shifted_constant(self) -> Handle | None:
        """A later use of a repeated result as a fixed number, which would then come from the new weights."""
        first = min(
            self.moment(run)
            for run in self.history.runs_of[self.anchor.node]
            if run.end > self.units[0].start
        )
        for handle in between(self.record.handles, first, self.record.end):
            parent = handle.parent
            if (
                parent
                and parent.tensor.node
                and handle.tensor.node is None
                and hasattr(handle.run.node, "lineno")
            ):
                reports = (
                    _cuts_state(handle)
                    or self._is_returned_loss(handle)
                    or REPORTS.search(handle.run.frame.source.code(handle.run.node))
                )
                if not reports and self._depends_on_units(parent.tensor.node, first):
                    return handle
        return None

    def _is_returned_loss(self, handle: Handle) -> bool:
        roots = {edge.node for backward in self.record.backwards for edge in backward.roots}
        return isinstance(handle.run.node, ast.Return) and bool(
            handle.parent and handle.parent.tensor.node in roots
        )

    def _depends_on_units(self, node: Node, moment: int) -> bool:
        """Through nodes made after the moment only; what was computed before keeps its value."""
        older = reach([Edge(0, None, node)], 0, lambda edge: edge.node.time < moment)
        entered = [node] + [edge.node for n in older if n.time > moment for edge in n.edges]
        return any(n.time < moment and covered(self.units, n.time) and self._uses_stepped(n) for n in entered)

    def _uses_stepped(self, node: Node) -> bool:
        written = {fault.write.handle.tensor for fault in self.case.spoiled}
        return any(inner.leaf in written for inner in reach([Edge(0, None, node)]))

    def repair(self) -> Repair:
        source = self.source
        edit = Relocate(
            source.path,
            source.span(self.anchor.node),
            tuple(source.span(unit.node) for unit in self.units),
            tuple(source.span(unit.node) for unit in self.units if unit in self.moved),
            self.after,
        )
        verb = "move" if len(self.moved) == len(self.units) else "repeat"
        rest = " and what follows from it" if len(self.units) > 1 else ""
        summary = (
            f"{verb} {wording.quote(self.units[0])}{rest} after the step, so that this loss is computed "
            "with the updated weights, in a forward pass of its own."
        )
        summary += f" That pass {self.side_effect}." if self.side_effect else ""
        calls = (call for unit in self.units for call in during(self.record.network_calls, unit))
        if not self.side_effect and any(isinstance(call.network, Handle) for call in calls):
            summary += " A network out of sight is assumed to be deterministic."
        if self.shifted:
            summary += f" {wording.quote(self.shifted.run)} then takes its fixed value from the new pass too."
        return Repair(summary, (edit,), safe=not self.shifted)


def _cuts_state(handle: Handle) -> bool:
    """`h = h.detach()` hands on whatever the latest pass made."""
    statement = handle.run.node
    if not isinstance(statement, ast.Assign) or (operand := detached_operand(statement.value)) is None:
        return False
    return dotted(operand) is not None and dotted(operand) == dotted(statement.targets[0])


def _is_visible_elsewhere(names: set[str], unit: Run, forward: Forward) -> bool:
    """Whether a function called in between reads one of the variables, as a closure or a global."""
    for name in names:
        loads = between(forward.history.loads.get((unit.frame, name), []), unit.end, forward.anchor.start)
        if any(load.run.frame is not unit.frame for load in loads):
            return True
    return False
