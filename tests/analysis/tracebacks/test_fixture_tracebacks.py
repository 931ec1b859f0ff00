"""Each broken fixture's own traceback, as torch prints it, must match a finding."""

import pytest
from inplacefix.workspace import runs
from inplacefix.workspace.loading import load_paths
from inplacefix.workspace.settings import Settings
from inplacefix.workspace.tracebacks.logs import error_in

from tests.helpers.fixture_cases import LEFT_ALONE, read_cases
from tests.helpers.real_tracebacks import log_of
from tests.helpers.sample_programs import lay_out

BROKEN = [c for c in read_cases() if c.raises and not c.all and c.rule not in (LEFT_ALONE, "silent-write")]


def workspace_with(log, **settings):
    workspace = load_paths(["."], Settings(jobs=1, **settings))
    workspace.error = error_in(log)
    assert workspace.error, log
    return workspace


@pytest.mark.parametrize("form", ["plain", "anomaly", "one line"])
@pytest.mark.parametrize("case", BROKEN, ids=lambda case: case.name)
@pytest.mark.sampled(one_in=7)
def test_the_traceback_matches_a_finding(case, form, folder):
    lay_out(case.before)
    log = log_of(case.before, anomaly=form == "anomaly")
    report = runs.check(workspace_with(log.splitlines()[-1] if form == "one line" else log))
    assert not report.crashes
    assert report.traceback.is_matched, log
    assert report.traceback.is_located == (form != "one line")
    assert report.findings[0].matches


@pytest.mark.parametrize("case", BROKEN, ids=lambda case: case.name)
@pytest.mark.sampled(one_in=8)
def test_a_traceback_makes_no_other_edit_safe(case, folder):
    lay_out(case.before)
    report = runs.fix(workspace_with(log_of(case.before, anomaly=True)))
    runs.write_changes(report)
    expected = case.before if case.unsafe or not case.after else case.after
    assert {name: (folder / name).read_text(encoding="utf-8") for name in expected} == expected
    assert any(finding.matches for finding in report.findings) == (expected == case.before)
