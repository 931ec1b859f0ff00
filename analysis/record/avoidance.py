"""The ways in which a real run could avoid a fault that the record shows."""

from __future__ import annotations

import ast
from collections.abc import Collection, Hashable, Iterable, Iterator

from ..project.source import walk
from . import guards
from .faults import Fault, Freed, update_of
from .gaps import Gap, GapKind
from .graph import Edge, Tensor, identity
from .history import grouped
from .passes import reach
from .record import Record
from .study import Study
from .values import StatementRun, options_of


def weights_at_stake(fault: Fault | Freed) -> list[Tensor]:
    """There is no fault if all of these are frozen."""
    if isinstance(fault, Fault):
        return [fault.write.handle.tensor]
    return [node.leaf for node in reach([Edge(0, None, fault.node)]) if node.leaf]


def undecided_test(study: Study, needed: int, given: int, settings_only: bool) -> Gap | None:
    """A test that must come out right for the first condition, and is not among those of the second."""

    def tests(condition: int) -> list[Gap]:
        return [study.record.test_of(outcome) for outcome in guards.outcomes(condition)]

    passed = {gap.run.node for gap in tests(given)}
    for gap in tests(needed):
        if gap.run.node not in passed and not (settings_only and _varies(study, gap)):
            return gap
    return None


def setting_that_avoids(study: Study, conditions: Iterable[int], givens: Iterable[int]) -> Gap | None:
    """A setting under which one of `givens` can hold with none of the conditions."""
    # Many conditions differ only in tests that are no settings.
    needed = {_settings_in(study, condition) for condition in conditions}
    distinct = {_settings_in(study, given): given for given in sorted(givens, reverse=True)}
    others = sorted(given for settings, given in distinct.items() if settings not in needed)
    found = (_avoiding(study.record, needed, given) for given in others if needed)
    return next(filter(None, found), None)


def _avoiding(record: Record, settings: Iterable[int], given: int) -> Gap | None:
    needs: list[int] = []
    excluded = 0
    for needed in settings:
        if not guards.clashes(needed | given):
            guards.add_alternative(needs, needed & ~given)
        else:
            excluded |= next((one for one in guards.outcomes(needed) if guards.clashes(one | given)), 0)
    if 0 in needs:
        return None
    return record.test_of(guards.outcomes(needs[0] if needs else excluded or given)[-1])


def _settings_in(study: Study, condition: int) -> int:
    return condition & study.once(_outcomes_of_settings)


def _outcomes_of_settings(study: Study) -> int:
    return sum(
        0b11 << 3 * number for number, test in enumerate(study.record.tests) if not _varies(study, test)
    )


def _varies(study: Study, test: Gap) -> bool:
    """One that is decided anew in each round comes true in time. A setting is decided once."""
    return study.once(_is_decided_anew, test.run.node)


def _is_decided_anew(study: Study, node: ast.AST) -> bool:
    runs = set(study.once(_runs_of_tests)[node])
    if _ends_loop(node) or len(runs) < 2:
        return _ends_loop(node)
    calls = (part for part in walk(getattr(node, "test", node)) if isinstance(part, ast.Call))
    if any(getattr(call.func, "attr", "") != "get" for call in calls):
        return True
    return len({frozenset(_read_by(study, run)) for run in runs}) > 1


def _runs_of_tests(study: Study) -> dict[ast.AST, list[StatementRun]]:
    return grouped((test.run.node, test.run) for test in study.record.tests)


def _read_by(study: Study, run: StatementRun) -> Iterator[Hashable]:
    loads = study.history.loads_by.get(run, ())
    return (identity(option) for load in loads for _, option in options_of(load.value))


def _ends_loop(node: ast.AST) -> bool:
    return isinstance(node, ast.While) or (isinstance(node, ast.If) and isinstance(node.body[-1], ast.Break))


def single_round(study: Study, fault: Fault | Freed, kinds: Collection[GapKind]) -> Gap | None:
    """The fault needs a second round of a loop that began after the forward, and each may have only one."""
    update = update_of(fault)
    loops = [
        run
        for run in fault.backward.run.stack()
        if isinstance(run.node, ast.For | ast.While)
        and run.start > fault.node.time
        and run.covers(update.time)
    ]
    unknown = study.gaps_by_run(*kinds)
    return unknown[loops[0]] if loops and all(run in unknown for run in loops) else None
