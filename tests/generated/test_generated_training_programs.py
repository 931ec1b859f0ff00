import random
import re
from collections import Counter

import pytest

from .programs import Line, indented
from .training_oracle import TrainingOracle
from .training_programs import TrainingProgram, generate
from .training_settings import WAYS
from .training_terms import NEVER_RESET, OLD_SIDE, STATE, TERMS
from .verdicts import applied

SETUP = """import torch
import torch.nn as nn
import torch.nn.functional as F
net = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 4))
raw = nn.Parameter(torch.randn(4))
opt = torch.optim.SGD([*net.parameters(), raw], lr=0.1)
x, y, edge = torch.randn(8, 4), torch.randn(8, 4), torch.randn(8, 4)"""
UPDATE = "opt.zero_grad(); loss.backward(retain_graph=True); opt.step()"


def sample(count):
    return [generate(random.Random(f"0/{number}")) for number in range(1, count + 1)]


def program(above, body, rounds=3):
    return TrainingProgram({"main.py": [SETUP, *above, f"for step in range({rounds}):", *indented(body)]})


def outcome(faulty, above, body, rounds=3):
    """The verdict on a rewrite, or the numbers of the tests that it breaks."""
    verdict = TrainingOracle(faulty).judge(program(above, body, rounds).files())
    return [int(number) for number in re.findall(r"test (\d):", verdict.reason)] or verdict.name


@pytest.mark.parametrize("count", [30, pytest.param(150, marks=pytest.mark.slow)])
def test_no_repair_of_a_generated_training_program_is_wrong(count):
    tally, wrong = Counter(), []
    for number, one in enumerate(sample(count), 1):
        verdict = TrainingOracle(one).judge(*applied(one))
        tally[verdict.name] += 1
        wrong += [f"program {number}: {verdict.reason}"] if verdict.name == "wrong" else []
    assert not wrong, "See `python benchmarks/generated.py training -n 150 --dump DIR`.\n" + "\n".join(wrong)
    # Changing nothing is never wrong either.
    assert tally["repaired"] > tally["missed"] and tally["repaired"] >= count * 20 // 150, tally


@pytest.mark.slow
def test_programs_often_fail_and_the_oracle_accepts_what_their_authors_meant():
    oracles = [TrainingOracle(one) for one in sample(150)]
    failing = [oracle for oracle in oracles if oracle.kind != "working"]
    assert 0.4 < len(failing) / len(oracles) < 0.75
    for oracle in failing:
        meant = oracle.program.intended(oracle.program.conventions)
        assert oracle.judge(meant).name == "repaired", meant


def test_every_term_and_every_way_of_giving_a_setting_is_drawn():
    features = {feature for one in sample(150) for feature in one.features}
    assert features >= {term.__name__.replace("_", " ") for term in TERMS}
    assert features >= {f"settings: {way}" for way in WAYS}
    assert features >= {
        "autocast on",
        "autocast off",
        "foreign optimizer through .data",
        "caller out of sight",
    }


LEFT, BOTH_ENDS = "left = net(edge)", "loss = F.mse_loss(net(x), left)"
TWO_OPERANDS = program([LEFT], [Line("", LEFT), BOTH_ENDS, UPDATE])


@pytest.mark.parametrize(
    ("above", "body", "expected"),
    [
        pytest.param([], [LEFT, BOTH_ENDS, UPDATE], "repaired", id="moved into the loop"),
        pytest.param([LEFT], [BOTH_ENDS, UPDATE, LEFT], "repaired", id="computed again after the step"),
        pytest.param([LEFT + ".detach()"], [BOTH_ENDS, UPDATE], [1, 3], id="detached"),
        pytest.param([LEFT], [BOTH_ENDS, UPDATE, "left = left.detach()"], [3], id="detached after one step"),
        pytest.param([], ["left = net(y)", BOTH_ENDS, UPDATE], [1, 3], id="computed from other data"),
        pytest.param(
            ["with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda t: t): " + LEFT],
            [BOTH_ENDS, UPDATE],
            [2],
            id="the error is hidden by copies",
        ),
        pytest.param([LEFT, "pass"], [BOTH_ENDS, UPDATE], "missed", id="still failing"),
        pytest.param([], [BOTH_ENDS, UPDATE], "wrong", id="another error"),
    ],
)
def test_a_stale_operand_must_be_computed_again(above, body, expected):
    assert outcome(TWO_OPERANDS, above, body) == expected


def test_a_repair_may_not_drop_a_step():
    assert outcome(TWO_OPERANDS, [], [LEFT, BOTH_ENDS, UPDATE], rounds=2) == [3]


def test_a_fault_that_is_left_is_withheld_only_if_it_is_reported():
    oracle, files = TrainingOracle(TWO_OPERANDS), TWO_OPERANDS.files()
    assert [oracle.judge(files, reported).name for reported in (True, False)] == ["withheld", "missed"]


def test_retain_graph_keeps_a_derived_value_stale():
    std, loss = "std = raw.exp()", "loss = F.mse_loss(net(x) * std, y)"
    freeing = UPDATE.replace("retain_graph=True", "")
    faulty = program([std], [Line("", std), loss, freeing])
    assert outcome(faulty, [], [std, loss, freeing]) == "repaired"
    assert outcome(faulty, [std], [loss, UPDATE]) == [2]
    assert outcome(faulty, [std], [loss, UPDATE.replace("True", "True, inputs=[*net.parameters()]")]) == [
        1,
        3,
    ]


def test_every_sum_is_reset_and_keeps_the_terms_of_its_own_update():
    grow = ["a += net[0](x).pow(2).mean()", "for given in (x, y): b += net(given).pow(2).mean()"]
    rest, start = ["loss = a + b", UPDATE], ["a = b = 0"]
    resets = [Line("", f"{name} = 0", f"{NEVER_RESET}: {name}") for name in "ab"]
    faulty = program(start, [*resets, *grow, *rest])
    assert outcome(faulty, [], [*start, *grow, *rest]) == "repaired"
    assert outcome(faulty, start, ["b = 0", *grow, *rest]) == [2]
    assert outcome(faulty, [], [*(line.replace("+=", "=") for line in grow), *rest]) == [1, 3]


def test_a_state_is_cut_after_the_update_so_that_its_first_value_learns():
    start, body, cut = (
        ["h = raw.repeat(8, 1)"],
        ["h = net(h + x)", "loss = h.mean()", UPDATE],
        "h = h.detach()",
    )
    faulty = program(start, [*body, Line("", cut, STATE)])
    assert outcome(faulty, start, [*body, cut]) == "repaired"
    assert outcome(faulty, start, [cut, *body]) == [1, 3]


OLD, RATIO = "old = net(x).log_softmax(1)", "loss = ((net(x).log_softmax(1) - old).exp() * y).mean()"


def test_old_probabilities_are_detached_and_never_computed_again():
    faulty = program([Line(OLD, OLD + ".detach()", OLD_SIDE)], [RATIO, UPDATE])
    assert outcome(faulty, [OLD + ".detach()"], [RATIO, UPDATE]) == "repaired"
    assert outcome(faulty, [], [OLD + ".detach()", RATIO, UPDATE]) == [3]
    assert outcome(faulty, [], [OLD, RATIO + " + net(x).mean()", UPDATE]) == [1, 3]


def test_no_convention_lets_a_working_program_change():
    working = program([Line(OLD, OLD + ".detach()", OLD_SIDE)], [RATIO, UPDATE], rounds=1)
    assert outcome(working, [OLD], [RATIO, UPDATE], rounds=1) == "untouched"
    assert outcome(working, [], [OLD, RATIO, UPDATE], rounds=1) == "touched"
    assert outcome(working, [OLD + ".detach()"], [RATIO, UPDATE], rounds=1) == [1]
    assert outcome(working, [OLD], [RATIO, UPDATE, "print(1.0)"], rounds=1) == [1]


def test_a_convention_alone_may_change_a_step_beside_a_fault_that_raises_nothing():
    judge = "judge = nn.Linear(4, 4)"
    scoring, update = "score = judge(net(x)).pow(2).mean()", UPDATE.replace("retain_graph=True", "")
    rest = ["judge.weight.data.mul_(2)", RATIO + " + score", update]
    meant = [Line(scoring, "pass"), rest[0], Line("", scoring), *rest[1:]]
    faulty = program([judge, Line(OLD, OLD + ".detach()", OLD_SIDE)], meant)
    oracle = TrainingOracle(faulty)

    def first_test(above):
        return "test 1" in oracle.judge(program(above, [scoring, *rest]).files()).reason

    assert not first_test([judge, OLD + ".detach()"])
    assert first_test([judge, OLD + ".detach() * 2"])


def test_no_grad_round_a_rollout_loses_its_learning():
    buffer, write = "path = torch.zeros(8, 4, requires_grad=True)", "path[:] = net(x)"
    plain, rest = buffer.replace(", requires_grad=True", ""), ["loss = F.mse_loss(path, y)", UPDATE]
    faulty = program([], [Line(buffer, plain), write, *rest])
    assert outcome(faulty, [], [buffer + ".clone()", write, *rest]) == "repaired"
    assert outcome(faulty, [], [buffer, f"with torch.no_grad(): {write}", *rest]) == [3]
