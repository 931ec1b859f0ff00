"""Gives a backward a forward pass of its own, after the step that made the shared one stale.

It decides which statements of the forward move, which are repeated, and what else that changes.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

from ... import messages
from ...edits import Edit, Hoist, Relocate
from ...project.source import dotted, names_in, walk
from ...record import wording
from ...record.graph import ITEMS, Access, Handle, Node, tensors_in
from ...record.history import between, during, is_compound, loads_behind, shared_frames, time_of
from ...record.stale_case import StaleCase
from ...record.values import Dict, Frame, StatementRun
from ...safety.code_motion import KeepsOtherReaders, Repeatable
from ...safety.obligations import Owed, Proposal
from ...safety.settings import FailsWhereRepeated, KeepsWorkingRuns
from ..graphs.inline_inputs import named
from ..graphs.timelines import shown_update
from .closures import closure_call, in_closure
from .forward_slice import ForwardSlice, Obstacle, TooLong, covered
from .fresh_names import FreshNames, Renames
from .side_results import filled_lists, leaves_no_block_empty, separable, shorter_tuples, unneeded_in_repeat

SIDE_EFFECTS = {"draw": "draws fresh random numbers", "statistics": "moves batch-norm statistics again"}
SHAPE_ONLY = {"shape", "size", "device", "dtype", "dim", "ndim", "numel"}
# With new weights, these may pick other rows.
SELECTS = {"topk", "sort", "masked_select", "index_select", "indexing"}


def whole_forward(make: Callable[[list[StatementRun]], Forward], statements: list[StatementRun]) -> Forward:
    """Within one loss, what is derived from the repeated values is repeated too."""
    while True:
        forward = make(statements)
        derived = forward.derived()
        if not derived:
            return forward
        if set(derived) & set(statements):
            raise Obstacle(f"{wording.quote(derived[0])} would keep its old value in the new loss")
        statements = [*statements, *derived]


class Forward(ForwardSlice):
    def __init__(
        self, case: StaleCase, anchor: StatementRun, after: bool, statements: list[StatementRun], lift: bool
    ) -> None:
        super().__init__(case, anchor, after, statements, lift)
        # In a loop, the new place is reached in the rounds before the fault too.
        self.first_anchor = next(
            r for r in self.history.runs_of[anchor.node] if r.start > self.units[0].start
        )
        self.units = [unit for unit in self.units if unit.node not in self.spare]
        self.omitted = [node for node in self.spare if any(node in walk(unit.node) for unit in self.units)]
        self.names = FreshNames(self)
        # Statements that leave a block, the rest of which stays.
        self.moved_out: list[ast.stmt] = []
        self.moved = self._movable()
        self.side_effect = self._side_effect()
        self._check_draws_agree()
        self._check_fixed_values_stay(statements)

    @staticmethod
    def outdated(case: StaleCase) -> set[Node]:
        """The nodes to make anew, as far as they are from before the step."""
        return case.tainted

    @staticmethod
    def places(case: StaleCase, old: list[StatementRun]) -> list[tuple[Frame, Frame]]:
        """The functions that may get the repeat, each with the one whose statements are repeated.

        A function may also step, and then hand its caller a loss.
        """
        runs = [*(update.run for update in case.updates), *old]
        frames = [*shared_frames([case.backward.run, *runs])[:1], *shared_frames(runs)[:1]]
        return [(frame, frame) for frame in dict.fromkeys(frames)]

    def _spare(self) -> list[ast.stmt]:
        return unneeded_in_repeat(self)

    def _movable(self) -> list[StatementRun]:
        """The statements whose first result nothing uses."""
        source, anchor = self.source, self.anchor.node
        assert isinstance(anchor, ast.stmt)
        block = source.block_of(anchor)
        scope = source.scope_of(anchor)
        first_after = (anchor.end_lineno or 0) + 1 if self.after else anchor.lineno
        moved: list[StatementRun] = []

        def is_unused(nodes: list[ast.stmt], unit: StatementRun) -> bool:
            lists = filled_lists(self, nodes)
            names = names_in(nodes, ast.Store) | {str(made.key) for made in lists.values()}
            # A list may have got a second name since it was made.
            first = min(source.span(run.node).line for run in (unit, *(made.run for made in lists.values())))
            inside = [source.span(one) for one in (*(run.node for run in moved), *self.moved_out, *nodes)]
            lines = [
                read.lineno
                for name in names
                for read in source.reads(scope, name)
                if not any(span.line <= read.lineno <= span.end_line for span in inside)
            ]
            if source.block_of(unit.node) is block:
                unused = not any(first <= line < first_after for line in lines)
            else:
                unused = all(first_after <= line <= (block[-1].end_lineno or 0) for line in lines)
            is_free = bool(names) and names.isdisjoint(self.names.wanted)
            return unused and is_free and not _is_visible_elsewhere(names, unit, self)

        for unit in reversed(self.units):
            node = unit.node
            assert isinstance(node, ast.stmt)
            own_block = source.block_of(node)
            fills = filled_lists(self, [node]) if not self.case.other_rounds else {}
            stores = [
                store
                for store in self.during(self.record.stores, unit)
                if store.holder.born < unit.start and not (store.key == ITEMS and store.run.node in fills)
            ]
            changes_objects = any(store.holder is not unit.frame for store in stores) or any(
                write.handle.tensor.storage.born < unit.start
                for write in self.during(self.record.writes, unit)
            )
            if node.lineno >= first_after or len(own_block) - len(moved) < 2:
                continue
            is_whole = not (changes_objects or any(inner in self.omitted for inner in walk(node)))
            if is_whole and is_unused([node], unit):
                moved.append(unit)
            elif is_compound(node) and not self.case.other_rounds:
                for own in separable(self, [unit]).values():
                    gone = [*self.moved_out, *own]
                    if (
                        own[0] not in self.omitted
                        and is_unused(own, unit)
                        and leaves_no_block_empty(self, gone)
                    ):
                        self.moved_out = gone
        return moved

    def _side_effect(self) -> str:
        """What else running the statements there would change."""
        for unit in self.units:
            same_block = unit.node in self.source.block_of(self.anchor.node)
            on_the_way = between(self.record.effects, unit.end, self.moment(self.anchor))
            passed = [effect for effect in on_the_way if not covered(self.moved, effect.time)]
            for effect in self.during(self.record.effects, unit):
                crossed = any(one.kind == effect.kind and one.subject is effect.subject for one in passed)
                if effect.kind in SIDE_EFFECTS and (unit not in self.moved or not same_block or crossed):
                    return SIDE_EFFECTS[effect.kind]
        return ""

    def _check_draws_agree(self) -> None:
        """A reward or a label that came from the first draw would not fit the second."""
        drawing = [
            u for u in self.units if any(e.kind == "draw" for e in self.during(self.record.effects, u))
        ]
        if not drawing or all(unit in self.moved for unit in self.units):
            return
        later = [unit for unit in self.units if unit.start >= drawing[0].start]
        for load in loads_behind(self.history, [self.case.backward.run], drawing[0].start):
            if load.time < self.moment(self.anchor) and not covered(self.units, load.time):
                stores = self.history.definitions((load.holder, load.key), load.time, load.condition)
                if any(covered(later, store.time) for store in stores):
                    user = wording.quote(load.run.within(self.frame) or load.run)
                    raise Obstacle(
                        f"{user} would keep the old random numbers, while the new pass draws others"
                    )

    def _check_fixed_values_stay(self, statements: list[StatementRun]) -> None:
        """A block is repeated whole, and may also compute what the loss takes as a fixed number."""
        in_graph = {node.run.within(self.frame) for node in self.case.nodes}
        feeding = {load.run for load in self.names.feeding}
        for unit in (unit for unit in self.units if is_compound(unit.node)):
            for called in self.during(self.record.network_calls, unit):
                run = called.run.within(self.frame)
                if run and run not in in_graph and run not in statements and run in feeding:
                    raise Obstacle(f"{wording.quote(run)} would then get other values too")

    def _keeps_order_at(self, anchor: StatementRun) -> bool:
        """Whether the statements only move, and pass no other draw on their way to this execution."""
        passed = between(self.record.effects, self.units[0].start, self.moment(anchor))
        draws = (effect for effect in passed if effect.kind in ("draw", "statistics", "output"))
        return len(self.moved) == len(self.units) and all(covered(self.units, draw.time) for draw in draws)

    def derived(self) -> list[StatementRun]:
        """The statements before the new place that feed this loss from a value that the repeat changes."""
        moment = self.moment(self.first_anchor)
        first = min(node.time for node in self.case.stale)
        changed = [unit for unit in self.units if unit.end > first]
        selects = any(node.op in SELECTS and covered(changed, node.time) for node in self.case.nodes)
        found: dict[StatementRun, None] = {}
        for load in loads_behind(self.history, [self.case.backward.run], self.units[0].start):
            user = load.run.within(self.anchor.frame) or load.run.within(self.frame) or load.run
            if user.end > moment or covered(self.units, load.time) or _takes_shape_only(load):
                continue
            stores = self.history.definitions((load.holder, load.key), load.time, load.condition)
            held = (h.tensor for s in stores if covered(changed, s.time) for _, h in tensors_in(s.value))
            made = [tensor for tensor in held if covered(changed, tensor.storage.born)]
            # What the loss takes only as a fixed number, such as a baseline, may stay as it was.
            if any(selects or not tensor.node or tensor.node in self.case.nodes for tensor in made):
                found[user] = None
        return [user for user in found if selects or not self._gives_fixed_values(user)]

    def _gives_fixed_values(self, run: StatementRun) -> bool:
        """It only binds tensors with graphs that this backward does not enter."""
        stores = [store for store in during(self.record.stores, run) if store.holder.born < run.start]
        values = [store.value for store in stores if store.holder is run.frame]
        nodes = [value.tensor.node if isinstance(value, Handle) else None for value in values]
        return (
            isinstance(run.node, ast.Assign)
            and 0 < len(nodes) == len(stores)
            and all(node and node not in self.case.nodes for node in nodes)
            and not any(covered([run], node.time) for node in self.case.nodes if not node.leaf)
            and all(w.handle.tensor.storage.born > run.start for w in during(self.record.writes, run))
        )

    def _naming(self) -> list[Hoist]:
        taken: set[str] = set()
        edits: list[Hoist] = []
        for position, unit in enumerate(self.units):
            inputs = self.named_inputs(unit)
            repeated = names_in([earlier.node for earlier in self.units[:position]], ast.Store)
            if repeated & names_in([one.code for one in inputs]):
                raise Obstacle(f"{wording.quote(unit)} would still take an input from the old forward pass")
            networks = {call.site for call in during(self.record.network_calls, unit)}
            edits += named(unit, inputs, taken, networks=networks)
        return edits

    def proposal(self) -> Proposal:
        renames, substitutions, kept_names = self.names.edits()
        naming = self._naming()
        edit = self.placing((*renames, *((edit.span, edit.code) for edit in naming)))
        summary = self.summary()
        summary += f" It gets the same input, now named `{naming[0].code}`." if naming else ""
        if self.side_effect:
            summary += f" That pass {self.side_effect}."
        elif self._may_move_unseen_state():
            summary += " Any batch norm or spectral norm in that pass updates its state again."
        return Proposal(summary, (edit, *substitutions, *naming), self.owed(kept_names))

    def _may_move_unseen_state(self) -> bool:
        """The record has neither the layers of a network out of sight nor the vectors of a spectral norm."""
        repeated = (unit for unit in self.units if unit not in self.moved)
        calls = [call for unit in repeated for call in self.during(self.record.network_calls, unit)]
        is_unseen = any(isinstance(call.network, Handle) for call in calls)
        return is_unseen or any("spectral_norm(" in call.run.frame.source.text for call in calls)

    def placing(self, renames: Renames) -> Edit:
        source = self.source
        return Relocate(
            source.path,
            source.span(self.anchor.node),
            tuple(source.span(unit.node) for unit in self.units),
            tuple(map(source.span, (*(u.node for u in self.units if u in self.moved), *self.moved_out))),
            self.after,
            (*renames, *shorter_tuples(self, [u for u in self.units if u not in self.moved], renames)),
            omitted=tuple(map(source.span, self.omitted)),
        )

    def summary(self) -> str:
        verb = "move" if len(self.moved) == len(self.units) else "repeat"
        rest = " and the lines that depend on it" if len(self.units) > 1 else ""
        update, site = shown_update(self.case, self.case.last)
        if update.frame is not self.anchor.frame and (own := self.case.last.run.within(self.anchor.frame)):
            update, site = own, None
        step, here = wording.place(update, site), wording.place(self.anchor)
        where = f"below the step at {messages.line_of_file(step.path, step.line)}"
        if self.anchor.frame is update.frame and here.line < step.line and not self.after:
            where = f"inside the loop, above {messages.line_of_file(here.path, here.line)}"
        return f"{verb} {wording.quote(self.units[0])}{rest} {where}, so that the loss uses the new weights."

    def owed(self, kept_names: list[Access]) -> Owed:
        case, moment, first = self.case, self.moment(self.anchor), self.first_anchor
        as_often = [unit for unit in self.moved if unit.node in self.source.block_of(self.anchor.node)]
        redraws = bool(self.side_effect)
        # A method that keeps its results on its object is called for all that comes after it.
        by_methods = [store for store in kept_names if self._is_result_of_method(store)]
        others = [store for store in kept_names if store not in by_methods]
        owed: Owed = (
            KeepsWorkingRuns(
                case,
                first if redraws else None,
                redraws,
                self._keeps_order_at(first),
                reruns=len(as_often) < len(self.units),
            ),
            FailsWhereRepeated(case, self.units, [self.moment(run) for run in self.stepped_at], self.anchor),
            Repeatable(case.study, self.units, as_often, moment, self.start_of),
            KeepsOtherReaders(case.study, others, moment, self.feeding),
            KeepsOtherReaders(case.study, by_methods, moment, self.feeding, until=case.backward.time),
        )
        if redraws:
            owed += (case.backward.run.frame.source.claim("fails", "backward", case.backward.site),)
        if not case.backward.run.within(self.anchor.frame) and case.last.site:
            owed += (case.last.run.frame.source.claim("fails", "write", case.last.site),)
        return owed

    def _is_result_of_method(self, store: Access) -> bool:
        unit = store.run.within(self.frame)
        is_call = unit is not None and isinstance(unit.node, ast.Expr)
        return is_call and store.holder is store.run.frame.receiver


class ForwardOnNamedInputs(Forward):
    names_inputs = True


def _takes_shape_only(load: Access) -> bool:
    source = load.run.frame.source
    users = [source.parent(node) for node in ast.walk(load.run.node) if getattr(node, "id", None) == load.key]
    callees = (dotted(user.func) or "" for user in users if isinstance(user, ast.Call))
    sizing = sum(name == "len" or name.endswith("_like") for name in callees)
    sizing += sum(getattr(user, "attr", "") in SHAPE_ONLY for user in users)
    return bool(users) and sizing == len(users)


def _is_visible_elsewhere(names: set[str], unit: StatementRun, forward: Forward) -> bool:
    """Whether a function called in between reads one of the variables, as a closure or a global."""
    for name in names:
        loads = between(forward.history.loads.get((unit.frame, name), []), unit.end, forward.anchor.start)
        if any(load.run.frame is not unit.frame for load in loads):
            return True
    return False


def on_named_inputs(case: StaleCase) -> Iterator[Proposal]:
    """For a forward that would take the next batch, or draw other noise, if it were repeated as it is."""
    clean, redrawn, _ = separate_forwards(case, ForwardOnNamedInputs)
    yield from (one for one in (*clean, *redrawn) if any(isinstance(edit, Hoist) for edit in one.edits))


def separate_forwards(
    case: StaleCase, kind: type[Forward] = Forward
) -> tuple[list[Proposal], list[Proposal], Obstacle]:
    """The proposals that change nothing else, those that draw or count again, and what stood in the way."""
    clean: list[Proposal] = []
    redrawn: list[Proposal] = []
    obstacle = Obstacle("the forward and the step are not in one function")
    if any(crossing.store and crossing.store.key == ITEMS for crossing in case.crossings):
        return [], [], Obstacle("a list keeps the outputs of the forward, but not its inputs")
    if case.other_rounds and any(_has_varying_key(crossing.store) for crossing in case.crossings):
        return [], [], Obstacle("the dictionary keeps the outputs of other rounds, but not their inputs")
    nodes = kind.outdated(case)
    old = [node.run for node in sorted(nodes, key=time_of) if node.time < case.last.time]
    passed = (
        handle for _, edge in case.tainted_edges() if edge.node in nodes for handle in edge.back_to_op()
    )
    runs = [*old, *(handle.run for handle in passed if handle.time < case.last.time)]
    if call := closure_call(case):
        try:
            return [in_closure(case, call, runs)] if kind is Forward else [], [], obstacle
        except Obstacle as reason:
            return [], [], reason
    for frame, home in kind.places(case, old) if old else ():
        statements = list(dict.fromkeys(inner for run in runs if (inner := run.within(home))))
        for anchor, after in _anchors(case, frame, statements):
            for lift in (False, True):
                try:
                    forward = whole_forward(partial(kind, case, anchor, after, lift=lift), statements)
                    (redrawn if forward.side_effect else clean).append(forward.proposal())
                    break
                except Obstacle as reason:
                    obstacle = obstacle if isinstance(obstacle, TooLong) else reason
            if clean:
                break
        if clean or redrawn:
            break
    return clean, redrawn, obstacle


def _on_stale_paths(case: StaleCase) -> Iterator[Handle]:
    return (handle for _, edge in case.tainted_edges() for handle in edge.back_to_op())


def _anchors(
    case: StaleCase, frame: Frame, statements: list[StatementRun]
) -> Iterator[tuple[StatementRun, bool]]:
    """Just before the first use after the last step; failing that, just after that step."""
    step = case.last.run.within(frame)
    assert step
    uses = [handle.run for handle in _on_stale_paths(case) if handle.time > case.last.time]
    use = min(
        (inner for run in uses if (inner := run.within(frame))), key=lambda run: run.start, default=None
    )
    if use and use is not step:
        inner = use
        while (outer := use.parent) and outer.frame is frame and outer.start > step.start:
            if isinstance(outer.node, ast.If) and outer.covers(case.backward.time):
                break
            use = outer
        if use.start > step.end:
            yield _above_zero_grad(case, use, step), False
            # Under a `with` like its own, a statement can be repeated without the rest of its block.
            for outer, below in pairwise(inner.stack()):
                if isinstance(outer.node, ast.With) and outer.frame is frame and outer.start >= use.start:
                    yield below, False
    while (
        (outer := step.parent) and outer.frame is frame and not any(outer.covers(s.start) for s in statements)
    ):
        if outer.covers(case.backward.time):
            break
        step = outer
    if not step.covers(case.backward.time):
        yield step, True


def _has_varying_key(store: Access | None) -> bool:
    """A repeat would renew only the entry of its own round."""
    is_entry = store is not None and isinstance(store.holder, Dict) and isinstance(store.site, ast.Subscript)
    return is_entry and not isinstance(getattr(store and store.site, "slice", None), ast.Constant)


def _above_zero_grad(case: StaleCase, use: StatementRun, step: StatementRun) -> StatementRun:
    for node in reversed(use.frame.source.before(use.node)):
        run = next(
            (r for r in reversed(case.history.runs_of.get(node, [])) if step.end < r.start < use.start), None
        )
        if run is None or not isinstance(node, ast.Expr) or ".zero_grad(" not in use.frame.source.code(node):
            break
        # One that closes the step's paragraph belongs to that update.
        above, own, below = map(use.frame.source.span, (step.node, node, use.node))
        if own.line == above.end_line + 1 and below.line > own.end_line + 1:
            break
        use = run
    return use
