"""A cache is taken away only if each call would compute what the first did."""

import pytest
from inplacefix.workspace import runs
from inplacefix.workspace.loading import load_paths
from inplacefix.workspace.settings import Settings

from tests.helpers.fixture_cases import read_cases
from tests.helpers.sample_programs import lay_out

(CACHED,) = (case.before["main.py"] for case in read_cases() if case.name.endswith("values-behind-caches"))
GRID = "torch.linspace(0, 1, 4)[:, None]"
CHANGES = {
    "it draws": {GRID: "torch.rand(4, 1)"},
    "it makes weights": {GRID: "self.grid = nn.Parameter(torch.zeros(4, 1))"},
    "it reads the first batch": {
        GRID: "x[:, :1]",
        "positions(self": "positions(self, x",
        "positions()": "positions(x)",
    },
    "its input changes": {
        GRID: "torch.ones(4, 1) * scale",
        "metric = ": "scale = 1\nmetric = ",
        "step()": "step()\n    scale += 1",
    },
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_cache_whose_first_result_may_be_meant_stays(folder, name):
    text = CACHED
    for old, new in CHANGES[name].items():
        text = text.replace(old, new)
    lay_out({"main.py": text})
    report = runs.fix(load_paths(["."], Settings(jobs=1)))
    assert report.changes == {} and [finding.fix for finding in report.findings] == ["unsafe"]


SHARED = """import torch

def remember(function):
    known = {}
    def wrapper(key):
        if key not in known:
            known[key] = function(key)
        return known[key]
    return wrapper

@remember
def noise(n):
    return torch.randn(n)

@remember
def unit(n):
    return weight[:n] * weight[:n]

weight = torch.ones(3, requires_grad=True)
optimizer = torch.optim.SGD([weight], 0.1)
for _ in range(3):
    optimizer.zero_grad()
    (unit(2) @ noise(2)).backward()
    optimizer.step()
"""


def test_a_decorator_that_serves_other_functions_is_taken_off_and_not_changed(folder):
    lay_out({"main.py": SHARED})
    (change,) = runs.fix(load_paths(["."], Settings(jobs=1))).changes.values()
    assert change.after.decode() == SHARED.replace("@remember\ndef unit", "def unit")


def test_an_old_copy_of_the_weights_is_not_made_again_by_default(folder):
    loop = SHARED[SHARED.index("weight = torch") :].replace("for _", "start = weight.tanh()\nfor _")
    lay_out(
        {
            "main.py": "import torch\n"
            + loop.replace("(unit(2) @ noise(2))", "(weight.tanh() - start).square().sum()")
        }
    )
    report = runs.fix(load_paths(["."], Settings(jobs=1)))
    assert report.changes == {} and report.findings
