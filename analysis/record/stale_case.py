"""One backward that meets a graph from before a write to the weights, and how that graph got to it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import combinations, pairwise, takewhile
from typing import NamedTuple

from .. import conventions
from ..findings import Place, Related
from ..record.faults import Fault, Freed
from ..record.graph import ITEMS, Access, Backward, Edge, Handle, Node, Site, Step, Tensor, identity
from ..record.history import between, signature, time_of
from ..record.passes import Reach, Severed, executed, fed_by_data, leading_to, leaf_nodes, reach
from ..record.values import Frame, Seq, StatementRun
from . import avoidance, guards, wording
from .faults import Update, update_of
from .gaps import Gap
from .op_kinds import terms_of
from .outdated import always_raises, outdated_nodes, stale_graphs
from .passed_in import is_passed_in
from .settings import deciding_setting, silencing_setting
from .study import Study


class Crossing(NamedTuple):
    """An edge from the new part of the graph into the old, and the store that kept the old part alive."""

    edge: Edge
    user: Node | None
    held: Handle | None
    store: Access | None


class StaleCase:
    def __init__(self, study: Study, faults: Sequence[Fault | Freed]) -> None:
        self.study = study
        self.passes, self.history, self.record = study.passes, study.history, study.record
        self.faults = faults
        self.backward = faults[0].backward
        self.stale = {fault.node for fault in faults}
        updates = {(u := update_of(fault)).run: u for fault in faults}
        self.updates: list[Update] = sorted(updates.values(), key=lambda update: update.time)
        self.last = self.updates[-1]
        self.spoiled = [fault for fault in faults if isinstance(fault, Fault)]
        self.nodes = self.passes.nodes(self.backward)
        # The stale nodes, and all that lie between them and the loss.
        self.tainted = leading_to(self.nodes, self.stale)

    @cached_property
    def certain(self) -> bool:
        """Whether torch raises, under every setting."""
        if self.rests_on_gap or self.setting_that_silences:
            return False
        raising = (fault for fault in self.faults if isinstance(fault, Freed) or fault.certain)
        return any(self._is_unavoidable(f) and not silencing_setting(self.study, f) for f in raising)

    @property
    def rests_on_gap(self) -> bool:
        lists = (store.holder for store in self.appended.values())
        is_windowed = any(isinstance(holder, Seq) and holder.windowed for holder in lists)
        return bool(self.gap_around or self.unseen_cut or self.study.guessed_backward or is_windowed)

    def _is_unavoidable(self, fault: Fault | Freed) -> bool:
        if not fault.node.needs_grad and isinstance(fault, Freed):
            return False
        weights = avoidance.weights_at_stake(fault)
        if all(leaf.maybe_frozen for leaf in weights):
            return False
        if all(leaf.exposed for leaf in weights) and self._others_learn:
            return False  # Code out of sight may have frozen them.
        if self.earlier_rounds and avoidance.single_round(self.study, fault, ["count"]):
            return False
        if avoidance.undecided_test(self.study, update_of(fault).condition, self.backward.condition, True):
            return False
        return not deciding_setting(self.study, fault, self.backward.run)

    @cached_property
    def _others_learn(self) -> bool:
        """Whether every backward would still have weights to train if those of the stale part were frozen."""
        stale = {node.leaf for node in reach(Edge(0, None, node) for node in self.stale)}
        return all(self.passes.learners(backward) - stale for backward in self.passes.real)

    @cached_property
    def unseen_cut(self) -> Gap | None:
        """A call out of sight that may have detached the old graph, and through which nothing need learn."""
        trust = self.study.trust
        old = (
            node for node in self.tainted if node.unseen and node not in self.stale and trust.is_guess(node)
        )
        calls = [node for node in old if all(e.node in self.tainted or e.node.leaf for e in node.edges)]
        # A term of the loss is there for its gradient.
        calls = [node for node in calls if node not in terms_of(self.backward)]
        if not calls:
            return None
        cut = {edge for node in calls for edge in node.edges}

        def still_learns(backward: Backward) -> bool:
            if self.passes.nodes(backward).keys().isdisjoint(calls):
                return True
            left = executed(backward, cut.__contains__)
            return all(leaf.node in left for leaf in filter(trust.is_network, self.passes.learners(backward)))

        rest = executed(self.backward, cut.__contains__)
        ways = (
            condition | update_of(fault).condition
            for fault in self.faults
            for condition in rest.get(fault.node, ())
        )
        is_cut = not any(map(self.record.possible, ways)) and all(map(still_learns, self.passes.real))
        return trust.call_of(min(calls, key=lambda node: node.time)) if is_cut else None

    @cached_property
    def gap_around(self) -> Gap | None:
        """A gap under which every stale node was made: there may be no graph, or no step after it."""
        gaps = [g for g in self.study.gaps_of("lazy", "context") if not g.covers(self.backward.time)]
        around = [next((gap for gap in gaps if gap.covers(node.time)), None) for node in self.stale]
        return around[0] if all(around) else self._passed_over_between() or self._accumulation_between()

    def _accumulation_between(self) -> Gap | None:
        """A framework may leave the step out, in just the rounds in which a test keeps the graph."""
        gaps = self.study.gaps_of("accumulation")
        since = max(node.time for node in self.stale)
        skipping = between(gaps, since, self.backward.time)
        if not skipping or len(self.spoiled) < len(self.faults):
            return None

        def is_tested(condition: int) -> bool:
            tests = map(self.record.test_of, guards.outcomes(condition))
            return any(test.time > gaps[0].time for test in tests)

        always = any(not is_tested(condition) for node in self.stale for condition in self.nodes[node])
        return None if always else skipping[0]

    def _passed_over_between(self) -> Gap | None:
        """A call that was not followed, and that may have let go of what an object or a list held."""
        stores = [c.store for c in self.crossings if c.store and not isinstance(c.store.holder, Frame)]
        since = min((store.time for store in stores), default=self.backward.time)
        return next(
            (gap for gap in between(self.record.gaps, since, self.backward.time) if gap.for_want_of_work),
            None,
        )

    @cached_property
    def setting_that_silences(self) -> Gap | None:
        """A setting that leads to a stale graph that torch may let pass, and to none at which it raises."""
        rounds = self.passes.rounds(self.backward)
        return self.study.once(_silencing_gap, rounds[0]) if rounds else None

    def raises_on_every_device(self, backward: Backward) -> bool:
        return any(map(always_raises, self.study.once(stale_graphs).get(backward, ())))

    @cached_property
    def may_end_in_time(self) -> Gap | None:
        """A round goes back into the one before it and need not fail, so only a third is bound to."""
        rounds = self.passes.rounds(self.backward)
        working = list(takewhile(lambda one: not self.raises_on_every_device(one), rounds))
        if not any(self._share_graph(one, two) for one, two in combinations(working, 2)):
            return None
        unknown = self.study.gaps_by_run("count", "length")
        loops = [run for run in self.backward.run.stack() if isinstance(run.node, ast.For | ast.While)]
        if not any(map(self._outlives_its_loop, rounds)):
            loops = loops[-1:]
        return unknown[loops[-1]] if loops and all(run in unknown for run in loops) else None

    def _outlives_its_loop(self, backward: Backward) -> bool:
        """Whether it meets a graph from before the innermost loop around it, which an outer one continues."""
        starts = [run.start for run in backward.run.stack() if isinstance(run.node, ast.For | ast.While)]
        return not starts or any(f.node.time < starts[-1] for f in self.study.failing.get(backward, ()))

    def _share_graph(self, one: Backward, two: Backward) -> bool:
        """As against being the same round under two settings."""
        first, second = self.passes.nodes(one), self.passes.nodes(two)
        return self.record.possible(one.condition | two.condition) and any(
            n.edges for n in first.keys() & second
        )

    @cached_property
    def may_not_be_stepped(self) -> bool:
        """An optimizer with no name of its own steps some networks out of sight, but need not step all."""
        stale = {node.leaf for node in reach(Edge(0, None, node) for node in self.stale) if node.leaf}
        steps = {fault.write.step if isinstance(fault, Fault) else fault.step for fault in self.faults}
        if not all(step and step.named is not None and not conventions.stem(step.named) for step in steps):
            return False
        # What gives a term of the loss is a criterion.
        calls = (node for node in self.nodes.keys() - terms_of(self.backward) if node.unseen)
        others = {edge.node.leaf for node in calls for edge in node.edges if is_passed_in(edge.node.leaf)}
        others = {leaf for leaf in others if leaf and not conventions.CRITERION.search(leaf.label)}
        others |= {leaf for step in steps if step for leaf in step.leaves if leaf.node in self.nodes}
        return all(leaf.owner for leaf in stale) and bool(others - stale)

    @property
    def is_silent(self) -> bool:
        return all(isinstance(fault, Fault) and fault.raises is False for fault in self.faults)

    @cached_property
    def learning(self) -> set[Node]:
        """The nodes through which a gradient that is used must pass."""
        return leading_to(
            self.nodes, {leaf.node for leaf in self.passes.learners(self.backward) if leaf.node}
        )

    @property
    def is_idle(self) -> bool:
        """No gradient that is used needs an overwritten value, so the program has just one right result."""
        return bool(self.learning) and self.learning.isdisjoint(self.stale)

    @cached_property
    def leak(self) -> Step | None:
        """A step that gets this gradient only as a leftover, where the loss would be idle without it.

        Its optimizer clears after each step, and so does not clear what the update of another leaves behind.
        """
        time, consumers = self.backward.time, self.passes.consumers(self.backward)
        end = min(map(time_of, between(self.passes.real, time, self.record.end)), default=self.record.end)
        own = leaf_nodes(leaf for step, leaves in consumers.items() if step.time < end for leaf in leaves)
        if not own or not leading_to(self.nodes, own).isdisjoint(self.stale):
            return None
        made = min(map(time_of, self.stale))
        stepped = {identity(step.owner) for step in between(self.record.steps, made, time) if not step.clears}
        return next((step for step in consumers if step.time > end and identity(step.owner) in stepped), None)

    def with_all_used_nodes(self) -> StaleCase:
        """The same, as if every node that an earlier round of this backward has run were stale."""
        whole = StaleCase(self.study, self.faults)
        used = {node for earlier in self.earlier_rounds for node in self.passes.nodes(earlier) if node.edges}
        whole.tainted = leading_to(self.nodes, self.stale | used)
        return whole

    def tainted_edges(self) -> Iterable[tuple[Node | None, Edge]]:
        yield from ((None, edge) for edge in self.backward.roots if edge.node in self.tainted)
        for node in sorted(self.tainted, key=lambda node: node.time):
            yield from ((node, edge) for edge in node.edges if edge.node in self.tainted)

    @cached_property
    def crossings(self) -> list[Crossing]:
        found = []
        for user, edge in self.tainted_edges():
            condition = (
                edge.guard | edge.node.condition | self.backward.condition | (user.condition if user else 0)
            )
            later = (
                u
                for u in self.updates
                if u.time > edge.node.time and self.record.possible(u.condition | condition)
            )
            moment = next((update.time for update in later), None)
            if moment and (user is None or user.time > moment) and edge.handle:
                older = [handle for handle in edge.handle.back_to_op() if handle.time < moment]
                stores = ((h, s) for h in older for s in self.keepers(h, moment))
                found.append(Crossing(edge, user, *next(stores, (None, None))))
        return found

    def keepers(self, handle: Handle, moment: int) -> list[Access]:
        """The stores of this handle whose slot is read after the moment."""
        stores = [store for store in self.history.stores_of(handle) if store.time < moment]
        later = [
            s
            for s in stores
            if between(self.history.loads.get((s.holder, s.key), []), moment, self.backward.time)
        ]
        # An append says more than the variable that holds the list.
        return sorted(later, key=lambda store: (store.key != ITEMS, store.site is None, -store.time))

    @cached_property
    def other_rounds(self) -> list[Backward]:
        """The other executions of this same backward that run the stale nodes too."""
        own = signature(self.backward.run)
        found: set[Backward] = set()
        for node in self.stale:
            for other in self.passes.runners.get(node, ()):
                if other not in found and other is not self.backward and signature(other.run) == own:
                    both = (one | two for one in self.nodes[node] for two in self.passes.nodes(other)[node])
                    found |= {other} if any(map(self.record.possible, both)) else set()
        return sorted(found, key=lambda backward: backward.time)

    @property
    def earlier_rounds(self) -> list[Backward]:
        return [other for other in self.other_rounds if other.time < self.last.time]

    @cached_property
    def appended(self) -> dict[Handle, Access]:
        """The stale tensors that were put in a list on their way to the loss."""
        return {
            handle: store
            for _, edge in self.tainted_edges()
            for handle in (edge.handle.back_to_op() if edge.handle else ())
            for store in self.history.stores_of(handle)
            if store.key == ITEMS and store.site and store.time < self.last.time
        }

    @property
    def is_in_container(self) -> bool:
        """Whether they waited in a list that grew over time, rather than in one made on the spot."""
        crossed = any(crossing.store and crossing.store.key == ITEMS for crossing in self.crossings)
        lists = (store.holder for store in self.appended.values())
        return crossed or any(isinstance(holder, Seq) and holder.vague for holder in lists)

    @property
    def related(self) -> tuple[Related, ...]:
        node = min(self.stale, key=lambda node: node.time)
        return (
            wording.related("saved", node.run, node.site),
            wording.related("written", self.last.run, self.last.site),
            wording.related("backward", self.backward.run, self.backward.site),
        )

    def line(self, at: Place, seen_from: Place | None = None) -> str:
        return wording.line(at, seen_from or wording.place(self.last.run, self.last.site))

    def starves(self, severed: Severed) -> bool:
        """Whether stale weights that learn from data would learn from none without these edges."""
        before: set[Tensor] = set()
        after: set[Tensor] = set()
        for backward in self.passes.real:
            learners = self.passes.learners(backward)
            before |= fed_by_data(self.passes.nodes(backward)) & learners
            after |= fed_by_data(self.passes.without(backward, severed)) & learners
        return bool(before - after)

    def executed_without(self, severed: Severed) -> Reach:
        return self.passes.without(self.backward, severed)

    def still_runs(self, node: Node, severed: Severed) -> bool:
        """Whether the backward would get to this stale node without these edges."""
        if not self.passes.cut_edges(self.backward, severed):
            return True
        if self.backward.inputs is not None:
            return node in self.executed_without(severed)
        return node in reach(self.backward.roots, self.backward.condition, severed, within=self.tainted)

    @property
    def handles_at(self) -> dict[Site, list[Handle]]:
        return self.history.handles_at


def _silencing_gap(study: Study, first: Backward) -> Gap | None:
    loud: set[int] = set()
    quiet: set[int] = set()
    stale = study.once(stale_graphs)
    for fault in (one for backward in study.passes.rounds(first) for one in stale.get(backward, ())):
        own = update_of(fault).condition | (fault.save.condition if isinstance(fault, Fault) else 0)
        ways = study.passes.nodes(fault.backward)[fault.node]
        conditions = (own | way for way in ways if not guards.clashes(own | way))
        (loud if isinstance(fault, Freed) or fault.raises else quiet).update(conditions)
    return avoidance.setting_that_avoids(study, loud, quiet) or _quiet_with_single_rounds(study, first)


def _quiet_with_single_rounds(study: Study, first: Backward) -> Gap | None:
    """An inner loop that may run once, and outside which only graphs get stale that torch lets pass."""
    stale = study.once(stale_graphs)
    unknown = {gap.run.node: gap for gap in study.gaps_of("count", "length")}
    loops = [run.node for run in first.run.stack() if isinstance(run.node, ast.For | ast.While)]
    for loop in takewhile(unknown.__contains__, reversed(loops)):
        outlasting = [
            fault
            for backward in study.passes.rounds(first)
            for run in backward.run.stack()
            if run.node is loop
            for fault in stale.get(backward) or study.once(outdated_nodes, backward)
            if update_of(fault).time < run.start and _is_in_first_round(study, fault.node.run, loop)
        ]
        if outlasting and not any(map(always_raises, outlasting)):
            return unknown[loop]
    return None


def _is_in_first_round(study: Study, run: StatementRun, loop: ast.AST) -> bool:
    """Also if it stands outside the loop."""
    for outer, inner in pairwise(run.stack()):
        if outer.node is loop:
            return not any(outer.start < r.start < inner.start for r in study.history.runs_of[inner.node])
    return True
