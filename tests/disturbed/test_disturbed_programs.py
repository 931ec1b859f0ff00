from collections import Counter

from .trials import DISTURBANCES, trials


def test_no_repair_of_a_disturbed_program_is_wrong():
    done = list(trials(400, seed=0))
    failed = [trial for trial in done if trial.failed]
    assert not failed, f"{len(failed)} failed. The first is {failed[0]}"
    # Changing nothing is never wrong either.
    right = Counter(trial.disturbance for trial in done if trial.verdict.name == "right")
    assert set(right) == set(DISTURBANCES), right
