"""Finds the calls of `zero_grad` whose zeros a run relies on."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cached_property
from heapq import heappop, heappush
from itertools import pairwise

from ....record.facts import Sight
from ....record.graph import Backward, Node, Step, Tensor, identity, tensors_in
from ....record.study import Study
from ....record.values import Choice, Frame, Instance, constant
from ....record.weights import held_weights, related_weights
from ....source import Source, walk
from ..values import called_name

# A gradient of zero moves the weights or the running averages of these.
KEEP_MOVING = {"Adam", "AdamW", "Adamax", "NAdam", "RAdam", "RMSprop", "Adadelta", "ASGD"}
CHOICE_OF_NONE = (1, 7)
MOVE_WITH = {"SGD": ("momentum", "weight_decay"), "Adagrad": ("lr_decay", "weight_decay")}


def _reached(backward: Backward) -> dict[Tensor, int]:
    """The weights that get a gradient, each with the outcomes that all the ways to it depend on."""
    conditions: dict[Node, int] = {}
    pending: list[tuple[int, int, Node]] = []

    def arrive(node: Node, condition: int) -> None:
        if node not in conditions:
            heappush(pending, (-node.time, id(node), node))
        conditions[node] = conditions.get(node, -1) & (condition | (0 if node.leaf else node.path))

    for root in backward.roots:
        arrive(root.node, root.guard | backward.path)
    while pending:
        node = heappop(pending)[2]
        for edge in node.edges:
            arrive(edge.node, conditions[node] | edge.guard)
    return {node.leaf: condition for node, condition in conditions.items() if node.leaf}


def _tests_for_none(source: Source, read: ast.AST) -> bool:
    comparisons = (node for node in walk(source.scope_of(read)) if isinstance(node, ast.Compare))
    return any(getattr(test.left, "attr", "") in ("grad", "_grad") for test in comparisons)


def _needs_tensor(source: Source, read: ast.AST) -> bool:
    user = source.parent(read)
    return isinstance(user, ast.Attribute | ast.Subscript | ast.BinOp | ast.UnaryOp | ast.AugAssign)


class Reliance:
    def __init__(self, study: Study) -> None:
        self._study, record = study, study.record
        self._every_clear = [step for step in record.steps if step.clears]
        self.clears = [
            step
            for step in self._every_clear
            if isinstance(step.site, ast.Call) and called_name(step.site) == "zero_grad"
        ]
        self._backwards = {b: _reached(b) for b in record.backwards if b.real and b.accumulates}
        self._uses = [sight for sight in record.sights if sight.owner == "attribute"]
        # For each call, a sentence.
        self.reasons: dict[ast.AST, str] = {}
        for clear, reason in (*self._lent(), *self._read(), *self._idle()):
            self.reasons.setdefault(clear.site, reason)

    @staticmethod
    def _owners(sight: Sight) -> set[Tensor]:
        return {
            leaf for _, handle in tensors_in(sight.args.first()) for leaf in related_weights(handle.tensor)
        }

    def _lent(self) -> Iterator[tuple[Step, str]]:
        loans: dict[ast.AST, list[Sight]] = {}
        for sight in self._uses:
            lenders = {fact.gradient_of for fact in sight.operand(1)} - {None}
            if sight.name == "grad=" and lenders - self._owners(sight):
                loans.setdefault(sight.site, []).append(sight)
        named = {identity(step.owner) for step in self._study.record.steps if step.named is not None}
        guessed = {clear for clear in self.clears if identity(clear.owner) in named}
        for sights in loans.values():
            first, where = sights[0], self._study.code_at(sights[0].run)
            borrowers = {leaf for sight in sights for leaf in self._owners(sight)}
            given = (fact.gradient_of for sight in sights for fact in sight.operand(1))
            lenders = {leaf for tensor in given if tensor for leaf in related_weights(tensor)}
            # An optimizer that is made out of sight is there for the weights that are handed the gradient.
            of_lender = [
                c for c in self._every_clear if c not in guessed and not lenders.isdisjoint(c.leaves)
            ]
            of_borrower = [c for c in self.clears if c in guessed or not borrowers.isdisjoint(c.leaves)]
            if not self._is_cleared_each_time(of_lender, sights):
                reason = f"It once also cleared the gradients that {where} lends, and those now add up."
                yield from ((clear, reason) for clear in of_borrower)
            elif not of_borrower and _tests_for_none(first.source, first.site):
                reason = f"So the gradients that {where} lends only once are never renewed."
                yield from ((clear, reason) for clear in of_lender)

    def _is_cleared_each_time(self, clears: list[Step], loans: list[Sight]) -> bool:
        rounds = sorted({max((b.time for b in self._backwards if b.time < s.time), default=0) for s in loans})
        return bool(clears) and all(any(a < clear.time < b for clear in clears) for a, b in pairwise(rounds))

    def _given_at(self, leaf: Tensor) -> list[int]:
        """The times at which it gets a gradient."""
        times = [backward.time for backward, reached in self._backwards.items() if leaf in reached]
        return times + [s.time for s in self._uses if s.name == "grad=" and leaf in self._owners(s)]

    def _last_clear(self, leaf: Tensor, time: int) -> Step | None:
        return next((c for c in reversed(self._every_clear) if c.time < time and leaf in c.leaves), None)

    def _read(self) -> Iterator[tuple[Step, str]]:
        careless: dict[ast.AST, bool] = {}
        for sight in (sight for sight in self._uses if sight.name == "grad"):
            if sight.site not in careless:
                needs = _needs_tensor(sight.source, sight.site)
                careless[sight.site] = needs and not _tests_for_none(sight.source, sight.site)
            for leaf in self._owners(sight) if careless[sight.site] else ():
                if (clear := self._last_clear(leaf, sight.time)) and not self._is_in_the_dark(
                    clear, sight.time
                ):
                    times = self._given_at(leaf)
                    if times and not any(clear.time < time < sight.time for time in times):
                        yield clear, f"So {self._study.code_at(sight.run, sight.site)} is no longer a tensor."

    def _is_in_the_dark(self, clear: Step, time: int) -> bool:
        """A backward in between reaches no weights at all, so its graph was not followed."""
        return any(clear.time < b.time < time and not reached for b, reached in self._backwards.items())

    @cached_property
    def _settings(self) -> int:
        """The outcomes of tests on an entry's arguments, which are made up anew for each call."""
        record, outcomes = self._study.record, 0
        for store in record.stores if record.is_open else ():
            if isinstance(store.holder, Frame) and store.holder.depth == 1 and store.site is None:
                outcomes |= 3 * getattr(getattr(store.value, "tensor", store.value), "outcome", 0)
        return outcomes

    def _keeps_moving(self, optimizer: Instance) -> bool:
        names = (
            {n.rpartition(".")[2] for n in optimizer.cls.foreign} if optimizer.cls else {optimizer.made_as}
        )
        if names & KEEP_MOVING:
            return True
        made = (s for s in self._study.record.sights if s.value is optimizer and s.name in MOVE_WITH)
        return any(
            constant(setting, True)
            for sight in made
            for setting in (sight.args.get(2, MOVE_WITH[sight.name][0]), sight.args.get(None, "weight_decay"))
            if setting
        )

    def _picked(self, start: int, end: int) -> dict[Tensor, object]:
        """The weights of networks of which an index that is not known picks one, each with that index."""
        picks = [s for s in self._study.record.sights if s.name == "Index" and start < s.time < end]
        return {
            weight.tensor: sight.args.positional[1]
            for sight in picks
            if isinstance(sight.value, Choice) and len({guard for guard, _ in sight.value.options}) == 1
            for _, option in sight.value.options
            if isinstance(option, Instance) and option.is_module
            for weight in held_weights(option)
        }

    def _idle(self) -> Iterator[tuple[Step, str]]:
        migration = self._study.record.project.migration
        # Newer API gives only the earliest release, and current code counts on idle weights being skipped.
        if migration and migration.torch >= CHOICE_OF_NONE and "--from-torch" not in migration.reason:
            return
        updates: dict[Instance, list[Step]] = {}
        for step in self._study.record.steps:
            if not step.clears and isinstance(step.owner, Instance):
                updates.setdefault(step.owner, []).append(step)
        for optimizer, steps in updates.items():
            if len(steps) < 2 or not self._keeps_moving(optimizer):
                continue
            starts = [0, *(step.time for step in steps)]
            picks = [self._picked(start, step.time) for start, step in zip(starts, steps, strict=False)]
            for leaf in steps[0].leaves:
                for clear, step in self._idle_rounds(leaf, steps, picks):
                    where = self._study.code_at(step.run, step.site)
                    yield (
                        clear,
                        (
                            f"Some weights get a gradient in some updates only. {where}"
                            " once kept moving them in the others, and now skips them."
                        ),
                    )

    def _idle_rounds(
        self, leaf: Tensor, steps: list[Step], picks: list[dict[Tensor, object]]
    ) -> list[tuple[Step, Step]]:
        """Each with its clear. None unless the rounds differ, since a setting holds for them all."""
        rounds: list[tuple[Step, Step, object]] = []
        for step, picked in zip(steps, picks, strict=True):
            clear = self._last_clear(leaf, step.time)
            if clear is None or leaf.owner or leaf.switches or self._is_in_the_dark(clear, step.time):
                continue
            between = (r for b, r in self._backwards.items() if clear.time < b.time < step.time)
            needs = {reached[leaf] & ~(step.path | self._settings) for reached in between if leaf in reached}
            index = picked.get(leaf)
            rounds.append(
                (clear, step, (getattr(index, "tensor", index), 0 if 0 in needs else frozenset(needs)))
            )
        if len({need for _, _, need in rounds}) < 2 or any(s.name == "grad=" for s in self._uses):
            return []
        return [(clear, step) for clear, step, need in rounds if need != (None, 0)]
