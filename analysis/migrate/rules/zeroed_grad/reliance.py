"""Finds the calls of `zero_grad` whose zeros a run relies on."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import pairwise

from ....project.source import Source, walk
from ....record.facts import Operation
from ....record.graph import Step, Tensor, identity, tensors_in
from ....record.study import Study
from ....record.weights import related_weights
from ... import syntax
from .idle import SETS_NONE, idle_weights, reached_by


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
        self.clears = [step for step in self._every_clear if syntax.called_name(step.site) == "zero_grad"]
        self._backwards = {b: reached_by(b) for b in record.backwards if b.real and b.accumulates}
        self._uses = [op for op in record.operations if op.owner == "attribute"]
        # For each call, a sentence.
        self.reasons: dict[ast.AST, str] = {}
        loans = list(self._lent())
        faults = [(clear, reason) for clear, reason, adds_up in loans if adds_up]
        changes: list[tuple[Step, str]] = []
        if record.project.migration and record.project.migration.torch < SETS_NONE:
            faults += self._read()
            changes += ((clear, reason) for clear, reason, adds_up in loans if not adds_up)
            changes += idle_weights(study, self._backwards)
        for clear, reason in (*faults, *changes):
            if clear in self.clears:
                self.reasons.setdefault(clear.site, reason)
        # With these the program raises, or is wrong whichever torch it was written for.
        self.faulty = {clear.site for clear, _ in faults}

    @staticmethod
    def _owners(op: Operation) -> set[Tensor]:
        return {leaf for _, handle in tensors_in(op.args.first()) for leaf in related_weights(handle.tensor)}

    def _lent(self) -> Iterator[tuple[Step, str, bool]]:
        """Also tells whether the gradients add up."""
        loans: dict[ast.AST, list[Operation]] = {}
        for op in self._uses:
            lenders = {fact.gradient_of for fact in op.operand(1)} - {None}
            if op.name == "grad=" and lenders - self._owners(op):
                loans.setdefault(op.site, []).append(op)
        named = {identity(step.owner) for step in self._study.record.steps if step.named is not None}
        guessed = {clear for clear in self.clears if identity(clear.owner) in named}
        for ops in loans.values():
            first, where = ops[0], self._study.code_at(ops[0].run)
            borrowers = {leaf for op in ops for leaf in self._owners(op)}
            given = (fact.gradient_of for op in ops for fact in op.operand(1))
            lenders = {leaf for tensor in given if tensor for leaf in related_weights(tensor)}
            # An optimizer that is made out of sight is there for the weights that are handed the gradient.
            of_lender = [
                c for c in self._every_clear if c not in guessed and not lenders.isdisjoint(c.leaves)
            ]
            of_borrower = [c for c in self.clears if c in guessed or not borrowers.isdisjoint(c.leaves)]
            if not self._starts_afresh(of_lender, ops):
                reason = f"It once also cleared the gradients that {where} lends, and those now add up."
                yield from ((clear, reason, True) for clear in of_borrower)
            elif not of_borrower and _tests_for_none(first.source, first.site):
                reason = f"So the gradients that {where} lends only once are never renewed."
                yield from ((clear, reason, False) for clear in of_lender)

    def _starts_afresh(self, clears: list[Step], loans: list[Operation]) -> bool:
        """The lender is cleared, or is a new network, between one backward and the next."""
        rounds: dict[int, set[Tensor | None]] = {}
        for loan in loans:
            backward = max((b.time for b in self._backwards if b.time < loan.time), default=0)
            rounds.setdefault(backward, set()).update(fact.gradient_of for fact in loan.operand(1))
        if len(rounds) < 2:
            return bool(clears)
        return all(
            rounds[a].isdisjoint(rounds[b]) or any(a < clear.time < b for clear in clears)
            for a, b in pairwise(rounds)
        )

    def _given_at(self, leaf: Tensor) -> list[int]:
        """The times at which it gets a gradient."""
        times = [backward.time for backward, reached in self._backwards.items() if leaf in reached]
        return times + [s.time for s in self._uses if s.name == "grad=" and leaf in self._owners(s)]

    def _last_clear(self, leaf: Tensor, read: Operation) -> Step | None:
        clears = (c for c in reversed(self._every_clear) if c.time < read.time and leaf in c.leaves)
        return next(
            (clear for clear in clears if self._study.record.possible(clear.condition | read.condition)), None
        )

    def _read(self) -> Iterator[tuple[Step, str]]:
        careless: dict[ast.AST, bool] = {}
        for op in (op for op in self._uses if op.name == "grad"):
            if op.site not in careless:
                needs = _needs_tensor(op.source, op.site)
                careless[op.site] = needs and not _tests_for_none(op.source, op.site)
            for leaf in self._owners(op) if careless[op.site] else ():
                if (clear := self._last_clear(leaf, op)) and not self._has_unfollowed_backward(
                    clear, op.time
                ):
                    times = self._given_at(leaf)
                    if times and not any(clear.time < time < op.time for time in times):
                        yield clear, f"So {self._study.code_at(op.run, op.site)} is no longer a tensor."

    def _has_unfollowed_backward(self, clear: Step, time: int) -> bool:
        """A backward in between reaches no weights at all, so its graph was not followed."""
        return any(clear.time < b.time < time and not reached for b, reached in self._backwards.items())
