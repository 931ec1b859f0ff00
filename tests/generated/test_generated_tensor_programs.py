import random

import pytest

from .programs import InvalidProgram, Program
from .tensor_oracle import TensorOracle
from .tensor_programs import generate
from .verdicts import check_never_wrong, trial

FAILING = """import sys, torch
fc = torch.nn.Linear(4, 4)
y = fc(torch.randn(4, 4)).tanh()
seen = y
y += torch.ones(4, 4).double()
z = y.exp()
if "--scale" in sys.argv:
    z *= 2
loss = z.sum()
loss.backward()
print(loss, seen)"""
FIRST = (".tanh()", ".tanh().clone()")
SECOND = ("z *= 2", "z = z * 2")


def replaced(source, *pairs):
    for old, new in pairs:
        assert old in source
        source = source.replace(old, new)
    return source


@pytest.mark.parametrize("count", [50, pytest.param(250, marks=pytest.mark.slow)])
def test_no_repair_of_a_generated_forward_pass_is_wrong(count):
    check_never_wrong(generate, TensorOracle, examples=count)


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        pytest.param([FIRST, SECOND], "repaired", id="both faults"),
        pytest.param([FIRST], "missed", id="a fault left in a branch"),
        pytest.param([("y +=", "y = y.clone(); y +="), SECOND], "wrong", id="an alias loses the write"),
        pytest.param([FIRST, SECOND, ("y +=", "seen = y = y +")], "wrong", id="dtype promoted"),
        pytest.param([("y +=", "y.data +="), SECOND], "wrong", id="silenced with .data"),
        pytest.param([FIRST, ("z *= 2", "z = z + z.detach()")], "wrong", id="gradient halved in a branch"),
        pytest.param([("y +=", "y = y.clone(); y +=")], "wrong", id="one fault left and one mended wrongly"),
    ],
)
def test_the_oracle_tells_repairs_apart(changes, verdict):
    assert TensorOracle(Program.of([FAILING])).judge(replaced(FAILING, *changes)).name == verdict


def test_a_second_pass_must_change_nothing():
    oracle = TensorOracle(Program.of([replaced(FAILING, FIRST, SECOND)]))
    _, verdict = trial(oracle, False, lambda source, notes: source + "pass\n")
    assert verdict.name == "wrong" and "second pass" in verdict.reason


def test_programs_are_mostly_valid_and_often_fail():
    kinds = []
    for seed in range(150):
        try:
            kinds.append(TensorOracle(generate(random.Random(seed))).kind)
        except InvalidProgram:
            continue
    assert len(kinds) > 130
    assert 0.3 < kinds.count("failing") / len(kinds) < 0.55
