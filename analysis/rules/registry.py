"""What a rule consists of. Its `rule.py` defines `RULE`, and fills in the parts that it needs."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from ..findings import NO_ADVICE, Advice, Finding
from ..record.faults import Fault
from ..record.graph import Write
from ..record.stale_case import StaleCase
from ..record.study import Study
from ..record.wording import Moment
from ..safety.obligations import Evidence, Proposal
from . import RULES
from .writes.planner import Planner, Rewrites
from .writes.write_site import WriteSite

# The proposals for a write, best first, and any advice that is better than the usual.
Plan = tuple[Iterable[Proposal], Advice | None]


class Explanation(NamedTuple):
    """A cause that fits, with its proposals, or advice where there are none."""

    rule: str
    # The statement that keeps the graph. Without one the finding stands at the write to the weights.
    keeper: Moment | None = None
    headline: str = ""
    proposals: Iterable[Proposal] = ()
    advice: Advice = NO_ADVICE
    remark: str = ""
    # No finding is made of it, but for what the rule's `find` reports.
    is_left_to_find: bool = False
    # A sentence for whoever follows the advice by hand.
    caution: str = ""


class Cause(NamedTuple):
    """One way in which a graph comes to outlive a step. The first that fits is taken, lowest rank first."""

    rank: int
    explain: Callable[[StaleCase], Explanation | None]


@dataclass(eq=False, repr=False)
class Rule:
    name: str
    # Rules are asked, and their findings repaired, lowest rank first.
    rank: int
    # Whether a write to a tensor, with the faults that it causes, goes by this rule's name.
    covers_write: Callable[[Write, Sequence[Fault]], bool] = lambda write, faults: False
    # Other forms of the writing statement. Every rule is asked, for traced writes too.
    rewrite: Rewrites = lambda site: ()
    # Takes the place of the usual order of proposals for the writes that it names.
    plan: Callable[[Planner], Plan] | None = None
    causes: tuple[Cause, ...] = ()
    # Findings of its own, once the causes have been asked. This runs only if the record shows a fault of
    # training, or if `detect(study)` in some rule's `detect.py` gives something true. That file is loaded for
    # every run, so it imports only the record.
    find: Callable[[Study, Evidence], Iterable[Finding]] = lambda study, evidence: ()


@cache
def all_rules() -> list[Rule]:
    modules = (importlib.import_module(f".{name.replace('-', '_')}.rule", __package__) for name in RULES)
    return sorted((module.RULE for module in modules), key=lambda rule: rule.rank)


def rewrites(site: WriteSite) -> Iterator[Proposal]:
    return (proposal for rule in all_rules() for proposal in rule.rewrite(site))


def first_explanation(case: StaleCase, after: int = -1) -> Explanation:
    causes = sorted((cause for rule in all_rules() for cause in rule.causes), key=lambda cause: cause.rank)
    return next(filter(None, (cause.explain(case) for cause in causes if cause.rank > after)))
