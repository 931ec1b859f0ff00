"""Draws programs, disturbs them, hands them to the tool, and has the results judged."""

import difflib
import os
import random
import traceback
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from inplacefix.analysis.project.project import Project
from inplacefix.workspace.fixing.repair_loop import repair

from tests.generated.programs import InvalidProgram
from tests.generated.verdicts import Verdict

from .arrays import feed_numpy
from .hiding import hide_a_definition
from .judging import VariantOracle
from .long_runs import as_long_run, spare_all_work
from .overriding import override_a_default
from .readers import add_a_reader
from .renaming import rename_misleadingly, rename_neutrally
from .settings import make_a_setting
from .subjects import draw_subject
from .variant import Variant
from .work_limit import cut_the_work_limit, limited

# Each takes a program and a random generator. It gives a Variant, or None if it finds no place to act.
DISTURBANCES = {
    "neutral-names": rename_neutrally,
    "misleading-names": rename_misleadingly,
    "out-of-sight": hide_a_definition,
    "setting": make_a_setting,
    "override": override_a_default,
    "work-limit": cut_the_work_limit,
    "long_runs": spare_all_work,
    "reader": add_a_reader,
    "numpy": feed_numpy,
}
# A repair is undecided where a fixture's references do not cover every right one, and it matches none.
VERDICTS = ("right", "untouched", "same-result", "withheld", "undecided", "wrong", "crashed")
ROOT = os.path.abspath("/disturbed")
ATTEMPTS = 3


@dataclass(frozen=True)
class Trial:
    disturbance: str
    subject: str
    variant: Variant
    repaired: dict
    verdict: Verdict

    @property
    def failed(self):
        return self.verdict.name in ("wrong", "crashed")

    @property
    def diff(self):
        return "".join(
            line
            for path, text in self.variant.shown.items()
            for line in difflib.unified_diff(
                text.splitlines(True), self.repaired[path].splitlines(True), path, path, n=8
            )
        )

    def __str__(self):
        limit = f" at {self.variant.work_limit}" if self.variant.work_limit else ""
        heading = f"{self.verdict.name}: {self.subject}, {self.disturbance}{limit}"
        return f"{heading}\n{self.verdict.reason}\n\n{self.diff}"


def default_repair(variant):
    paths = {name: os.path.normpath(os.path.join(ROOT, name)) for name in variant.shown}
    with limited(variant), as_long_run(variant):
        outcome = repair(Project(ROOT, {paths[name]: text for name, text in variant.shown.items()}))
    if outcome.left.crashes:
        raise RuntimeError(f"the analysis crashed: {outcome.left.crashes}")
    return {name: outcome.changed.get(paths[name], text) for name, text in variant.shown.items()}


def disturb(subject, disturbance, rng):
    """The oracle of a valid variant, or None."""
    for _ in range(ATTEMPTS):
        with suppress(InvalidProgram):
            if variant := DISTURBANCES[disturbance](subject.program, rng):
                return VariantOracle(subject, variant)
    return None


def _try_one_subject(disturbances, seed):
    subject = draw_subject(random.Random(seed))
    found = []
    for name in disturbances:
        # A seed of its own gives the same variant whichever other disturbances are run.
        if oracle := disturb(subject, name, random.Random(f"{seed}/{name}")):
            try:
                repaired = default_repair(oracle.variant)
            except Exception:
                repaired, verdict = oracle.variant.shown, Verdict("crashed", traceback.format_exc())
            else:
                verdict = oracle.judge(repaired)
            found.append(Trial(name, subject.name, oracle.variant, repaired, verdict))
    return found


def trials(count, seed, disturbances=tuple(DISTURBANCES), mapper=map):
    """Yields the trials of `count` distinct, valid programs, one by one, so that a search can stop early."""
    seen = set()
    seeds = (f"{seed}/{index}" for index in range(20 * count))
    for batch in mapper(partial(_try_one_subject, tuple(disturbances)), seeds):
        for trial in batch:
            if (
                key := (*trial.variant.shown.values(), trial.variant.work_limit, trial.variant.is_long_run)
            ) not in seen:
                seen.add(key)
                yield trial
                if len(seen) == count:
                    return
