from collections import Counter

import pytest

from tests.helpers.obligations import switched_off

from .trials import DISTURBANCES, trials


@pytest.mark.parametrize("count", [80, pytest.param(400, marks=pytest.mark.slow)])
def test_no_repair_of_a_disturbed_program_is_wrong(count):
    done = list(trials(count, seed=0))
    failed = [trial for trial in done if trial.failed]
    assert not failed, f"{len(failed)} failed. The first is {failed[0]}"
    # Changing nothing is never wrong either.
    right = Counter(trial.disturbance for trial in done if trial.verdict.name == "right")
    assert set(right) == set(DISTURBANCES), right


@pytest.mark.parametrize(
    ("obligation", "disturbance"),
    [("unread", "reader"), ("tensor", "numpy"), ("KeepsWorkingRuns", "setting")],
)
@pytest.mark.sampled(one_in=3)
def test_the_disturbances_find_a_wrong_repair_once_an_obligation_is_off(obligation, disturbance):
    with switched_off(obligation):
        assert any(trial.verdict.name == "wrong" for trial in trials(600, 0, [disturbance]))
