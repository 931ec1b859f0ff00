"""However low a limit is, a program is repaired rightly, held back, or named as unexamined."""

import re
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from fixture_cases import LEFT_ALONE, read_cases
from inplacefix.analysis import limits
from inplacefix.analysis.analyse import analyse
from inplacefix.analysis.project import Project
from inplacefix.workspace.repair_loop import repair
from limit_values import limits_set

LIMITS = {name: limit for name, limit in vars(limits).items() if isinstance(limit, limits.Threshold)}
CASES = {case.name: case for case in read_cases()}
STILL_FAILS = "it still fails, and nothing says so"
ANALYSIS = Path(limits.__file__).parent


def project_of(program):
    return Project("/p", {f"/p/{name}": text for name, text in program.items()})


def watched(name, reached):
    """A class for the limit that notes each use at which its least value would make a difference."""

    class Watched(type(LIMITS[name])):
        @property
        def value(self):
            reached.add(name)
            return vars(self)["value"]

        def is_exceeded(self, count):
            if count > self.least:
                reached.add(name)
            return count > vars(self)["value"]

    return Watched


def limits_reached(program):
    """With the findings under the usual values."""
    reached = set()
    with ExitStack() as stack:
        for name, limit in LIMITS.items():
            stack.callback(setattr, limit, "__class__", type(limit))
            limit.__class__ = watched(name, reached)
        findings = analyse(project_of(program)).findings
    return sorted(reached), findings


@cache
def under_torch(name, texts):
    """What is wrong with a patch that is not the fixture's own."""
    from fixture_runs import assert_same_values, run_program
    from test_fixtures import check_after

    case = replace(CASES[name], after=dict(texts))
    try:
        run = run_program(case.after)
        if case.rule == LEFT_ALONE:
            assert_same_values(run, run_program(case.before))
        else:
            check_after(case)
    except (RuntimeError, AssertionError) as error:
        still_fails = case.rule != LEFT_ALONE and re.search(f"{case.raises}|a second time", str(error))
        return STILL_FAILS if still_fails else str(error)
    return ""


def complaint(case, usual):
    analysis = analyse(project_of(case.before))
    if analysis.crashes:
        return "".join(analysis.crashes.values())
    if analysis.findings == usual:
        return ""
    errors = [finding.message for finding in analysis.findings if finding.severity == "error"]
    if case.rule == LEFT_ALONE and errors and analysis.unexamined:
        return f"a gap gives an error: {errors[0]}"
    program = case.before
    if any(finding.fix == "safe" for finding in analysis.findings):
        outcome = repair(project_of(case.before))
        analysis, program = outcome.left, {name: outcome.project.texts[f"/p/{name}"] for name in program}
    if program == case.after or (program == case.before and case.rule == LEFT_ALONE):
        return ""
    problem = STILL_FAILS if program == case.before else under_torch(case.name, tuple(program.items()))
    return "" if problem == STILL_FAILS and (analysis.findings or analysis.unexamined) else problem


@pytest.mark.parametrize("name", CASES)
def test_each_limit_at_its_least(name):
    reached, usual = limits_reached(CASES[name].before)
    complaints = {}
    for limit in reached:
        with limits_set(**{limit: LIMITS[limit].least}):
            complaints[limit] = complaint(CASES[name], usual)
    assert not any(complaints.values()), "\n".join(f"{k}: {text}" for k, text in complaints.items() if text)
