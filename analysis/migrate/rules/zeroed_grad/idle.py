"""Finds the weights that get a gradient in some updates only, which an optimizer once moved in all."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from heapq import heappop, heappush
from itertools import chain, permutations
from typing import NamedTuple

from ....record import guards
from ....record.graph import Backward, Node, Step, Tensor, identity
from ....record.history import between
from ....record.study import Study
from ....record.values import Instance, Value, constant, options_of
from ....record.weights import held_weights, optimizer_classes
from ...era import is_shown_before

# A gradient of zero moves the weights or the running averages of these.
KEEP_MOVING = {"Adam", "AdamW", "Adamax", "NAdam", "RAdam", "RMSprop", "Adadelta", "ASGD"}
MOVE_WITH = {"SGD": "momentum", "Adagrad": "lr_decay"}
CHOICE_OF_NONE, SETS_NONE = (1, 7), (2, 0)
# The engine cannot tell a setting from data. A test like these is seen to change from update to update.
VARIES = re.compile(r"%|rand|uniform|bernoulli|len\(|\.(?:item|any|sum)\(")

Reached = Mapping[Tensor, int]


class Update(NamedTuple):
    step: Step
    clear: Step
    # The end of the optimizer's last step.
    start: int
    backwards: dict[Backward, Reached]


def reached_by(backward: Backward) -> dict[Tensor, int]:
    """The weights that get a gradient, each with the outcomes that all the ways to it depend on."""
    conditions: dict[Node, int] = {}
    pending: list[tuple[int, int, Node]] = []

    def arrive(node: Node, condition: int) -> None:
        if node not in conditions:
            heappush(pending, (-node.time, id(node), node))
        conditions[node] = conditions.get(node, -1) & (condition | (0 if node.leaf else node.condition))

    for root in backward.roots:
        arrive(root.node, root.guard | backward.condition)
    while pending:
        node = heappop(pending)[2]
        for edge in node.edges:
            arrive(edge.node, conditions[node] | edge.guard)
    return {node.leaf: condition for node, condition in conditions.items() if node.leaf}


def _keeps_moving(study: Study, optimizer: Instance) -> bool:
    names = optimizer_classes(optimizer)
    made = (op for op in study.record.operations if op.value is optimizer and op.name in MOVE_WITH)
    settings = (
        one for s in made for one in (s.args.get(2, MOVE_WITH[s.name]), s.args.get(None, "weight_decay"))
    )
    return bool(names & KEEP_MOVING) or any(setting and constant(setting, True) for setting in settings)


def _updates(
    study: Study, steps: list[Step], backwards: Mapping[Backward, Reached]
) -> dict[frozenset[Tensor], list[Update]]:
    """By the weights that are cleared together."""
    found: dict[frozenset[Tensor], list[Update]] = {}
    for start, step in zip([0, *(step.time for step in steps)], steps, strict=False):
        is_possible = study.record.possible
        clears = (one for one in between(study.record.steps, start, step.time) if one.clears)
        last = {
            frozenset(one.leaves) & frozenset(step.leaves): one
            for one in clears
            if is_possible(one.condition | step.condition)
        }
        for cleared, clear in last.items():
            since = (
                b
                for b in backwards
                if clear.time < b.time < step.time and is_possible(b.condition | step.condition)
            )
            own = {backward: backwards[backward] for backward in since}
            # A backward that reaches no weights at all was not followed.
            if cleared and own and all(own.values()):
                found.setdefault(cleared, []).append(Update(step, clear, start, own))
    return found


def _weights(update: Update) -> set[Tensor]:
    own = {leaf for leaf in update.clear.leaves if not (leaf.owner or leaf.switches)}
    return own.intersection(update.step.leaves, chain.from_iterable(update.backwards.values()))


def _parts(update: Update) -> set[object]:
    """The layers that one loop makes count as one, since the engine may skip the later ones."""

    def part(leaf: Tensor) -> object:
        for run in reversed(leaf.node.run.stack() if leaf.node else []):
            is_simple = isinstance(run.node, ast.Assign | ast.Expr | ast.Return)
            in_a_list = is_simple and " for " in run.frame.source.code(run.node)
            # A loop over runs or seeds, around the whole training, makes no layers of its own.
            if (in_a_list or isinstance(run.node, ast.For)) and run.end < update.step.time:
                return run.frame, run.node
        return leaf

    return set(map(part, _weights(update)))


def _by_another_loss(updates: list[Update]) -> list[Update]:
    """One optimizer steps on several losses, and one of them never reaches some of its weights."""
    by_loss: dict[frozenset[ast.AST], set[object]] = {}
    losses = [frozenset(_site_of(backward) for backward in update.backwards) for update in updates]
    for loss, update in zip(losses, updates, strict=True):
        by_loss.setdefault(loss, set()).update(_parts(update))
    every = set().union(*by_loss.values())
    return [update for loss, update in zip(losses, updates, strict=True) if every - by_loss[loss]]


def _site_of(backward: Backward) -> ast.AST:
    """A helper may run every backward, so a loss goes by the operation that made it."""
    return next((edge.node.site for edge in backward.roots if edge.node.site), backward.site)


def _by_an_index(study: Study, updates: list[Update]) -> list[Update]:
    """Each update picks one of several networks that this optimizer holds."""
    picks: dict[ast.AST, set[tuple[object, Value]]] = {}
    for update in updates:
        ops = (
            s for s in between(study.record.operations, update.start, update.step.time) if s.name == "Index"
        )
        indices = {(op.site, identity(op.args.positional[1])): op for op in ops}
        counts, own = Counter(site for site, _ in indices), _weights(update)
        for (site, index), op in indices.items():
            for _, one in options_of(op.value) if counts[site] == 1 else ():
                weights = held_weights(one) if isinstance(one, Instance) and one.is_module else ()
                if any(handle.tensor in own for handle in weights):
                    picks.setdefault(site, set()).add((index, one))
    differ = (all(len(set(side)) > 1 for side in zip(*picked, strict=True)) for picked in picks.values())
    return updates if any(differ) else []


def _by_a_test(study: Study, updates: list[Update]) -> list[Update]:
    """Some weights are reached only on one side of a test that each update makes anew."""
    for update in updates:
        for leaf in _weights(update):
            needed = guards.common(reached[leaf] for reached in update.backwards.values() if leaf in reached)
            for outcome in guards.outcomes(needed & ~update.step.condition):
                test = study.record.test_of(outcome)
                text = test.run.frame.source.code(getattr(test.run.node, "test", test.run.node))
                runs = (run for run in study.record.runs if update.start < run.start < update.step.time)
                is_new = 0 < update.start < test.time and VARIES.search(text)
                # One that is made many times in an update is about a layer's position.
                if is_new and sum(run.node is test.run.node for run in runs) == 1:
                    return updates
    return []


def _by_a_known_test(study: Study, updates: list[Update]) -> list[Update]:
    """A statement of the training code is skipped in one update, which then reaches fewer weights."""
    for one, other in permutations(updates, 2):
        if _parts(one) > _parts(other):
            ran, also = (
                {run.node for run in study.record.runs if u.start < run.start < u.step.time}
                for u in (one, other)
            )
            skipped = between(study.gaps_of("branch"), other.start, other.step.time)
            frames = {run.frame for run in other.step.run.stack()}
            if any(one in ran - also for gap in skipped if gap.run.frame in frames for one in gap.block):
                return updates
    return []


def idle_weights(study: Study, backwards: Mapping[Backward, Reached]) -> Iterator[tuple[Step, str]]:
    record, migration = study.record, study.record.project.migration
    # Newer API gives only the earliest release, and current code counts on idle weights being skipped.
    is_recent = migration and migration.torch >= CHOICE_OF_NONE
    is_shown = any(is_shown_before(record.project, SETS_NONE, source.path) for source in record.sources)
    if (is_recent and not is_shown) or any(op.name == "grad=" for op in record.operations):
        return
    steps: dict[Instance, list[Step]] = {}
    for step in record.steps:
        if not step.clears and isinstance(step.owner, Instance):
            steps.setdefault(step.owner, []).append(step)
    for optimizer, own in steps.items():
        for updates in _updates(study, own, backwards).values() if _keeps_moving(study, optimizer) else ():
            idle = _by_another_loss(updates) or _by_an_index(study, updates)
            for update in idle or _by_a_test(study, updates) or _by_a_known_test(study, updates):
                where = study.code_at(update.step.run, update.step.site)
                change = f"{where} once kept moving them in the others, and now skips them."
                yield update.clear, f"Some weights get a gradient in some updates only. {change}"
