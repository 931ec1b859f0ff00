"""The disturbances change a program, and keep what it does."""

import random
import re

import pytest

from tests.generated.programs import InvalidProgram

from .judging import VariantOracle
from .renaming import MISLEADING
from .subjects import draw_subject, fixture
from .trials import DISTURBANCES, default_repair, trials
from .variant import HIDDEN, Variant

AGENT = "step-before-backward/step-inside-a-helper"


def variants(subject, name, count):
    made = (DISTURBANCES[name](subject.program, random.Random(seed)) for seed in range(count))
    return [variant for variant in made if variant]


def is_valid(subject, variant):
    try:
        VariantOracle(subject, variant)
    except InvalidProgram:
        return False
    return True


@pytest.fixture(scope="module")
def subjects():
    return [draw_subject(random.Random(seed)) for seed in range(25)]


@pytest.mark.parametrize(
    ("name", "share"),
    # Syntax does not show all: a helper may need a global, and a name may hold no tensor.
    {
        "neutral-names": 0.9,
        "misleading-names": 0.9,
        "setting": 0.9,
        "out-of-sight": 0.6,
        "reader": 0.6,
        "numpy": 0.6,
    }.items(),
)
def test_most_variants_do_what_the_original_does(subjects, name, share):
    made = [(subject, variant) for subject in subjects for variant in variants(subject, name, 1)]
    assert sum(is_valid(*pair) for pair in made) >= share * len(made) > 0


@pytest.mark.parametrize(("old", "new"), [("lr=0.1", "lr=0.2"), ("agent.update", "agent.missing")])
def test_a_variant_that_does_something_else_is_invalid(old, new):
    subject = fixture(AGENT)
    assert not is_valid(subject, Variant({"main.py": subject.program["main.py"].replace(old, new)}))


def test_renaming_leaves_no_name_that_tells():
    (variant,) = variants(fixture(AGENT), "neutral-names", 1)
    assert not re.search("actor|critic|loss|optimizer|agent|descend", variant.shown["main.py"], re.I)
    (variant,) = variants(fixture(AGENT), "misleading-names", 1)
    assert all(new in MISLEADING and new != old for new, old in variant.old_names.items())


def test_what_is_out_of_sight_is_not_shown():
    for variant in variants(fixture(AGENT), "out-of-sight", 4):
        assert "def descend" in variant.hidden and "def descend" not in variant.shown["main.py"]
        assert f"{HIDDEN}.py" not in variant.shown


def test_the_work_limit_reaches_the_analysis():
    program = fixture(AGENT).program
    assert default_repair(Variant(program, work_limit=2)) == program != default_repair(Variant(program))


def test_trials_are_distinct_and_follow_from_the_seed():
    first, second = ([trial.variant.shown for trial in trials(6, 1, ["reader"])] for _ in range(2))
    assert first == second
    assert len({shown["main.py"] for shown in first}) == 6
