"""A step moves with its test only if that still goes the same way."""

import pytest
from inplacefix.workspace import runs
from inplacefix.workspace.loading import load_paths
from inplacefix.workspace.settings import Settings

from tests.helpers.fixture_cases import read_cases
from tests.helpers.sample_programs import lay_out

(TWINS,) = (case.before["main.py"] for case in read_cases() if case.name.endswith("twin-steps-under-a-test"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("        second_opt.step()\n", "        second_opt.step()\n        twins = input() == 'y'\n"),
        ("    if twins:\n        second_opt", "    if twins and input():\n        second_opt"),
    ],
    ids=["it is set again", "it calls something"],
)
def test_a_test_that_may_go_the_other_way_is_not_repeated(folder, old, new):
    assert old in TWINS
    lay_out({"main.py": TWINS.replace(old, new)})
    report = runs.fix(load_paths(["."], Settings(jobs=1)))
    (patch,) = map(str, report.changes.values())
    assert "saved_tensors_hooks" in patch and "inputs=" not in patch
