"""The oracles accept each right repair of a variant, and reject the wrong ones."""

import random

import pytest

from .judging import VariantOracle
from .renaming import rename_misleadingly
from .subjects import cases, fixture
from .variant import Setting, Variant

RESIDUAL, WRITE = "augmented-assignment/manual", "y += x"
GAN = "step-before-backward/gan-reuses-the-score"
ACTOR_CRITIC = "step-before-backward/manual"
ACTOR_LOSS = "    actor_loss = -critic(state, action).mean()\n"
CRITIC_STEP, ACTOR_STEP = "    critic_opt.step()\n", "    actor_opt.step()\n"
SEPARATE_FORWARD = [(ACTOR_LOSS, ""), (CRITIC_STEP, CRITIC_STEP + ACTOR_LOSS)]
STEPS_LAST = [(CRITIC_STEP, ""), (ACTOR_STEP, CRITIC_STEP + ACTOR_STEP)]
ACTOR_ALONE = ("actor_loss.backward()", "actor_loss.backward(inputs=list(actor.parameters()))")


def changed(program, pairs):
    text = program["main.py"]
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return program | {"main.py": text}


def verdict(name, disturbance, repair, **more):
    subject = fixture(name)
    variant = Variant(
        changed(subject.program, [("import torch\n", "import os, sys, numpy, torch\n"), *disturbance]), **more
    )
    return VariantOracle(subject, variant).judge(changed(variant.shown, repair)).name


@pytest.mark.slow
def test_the_repair_of_every_fixture_is_accepted():
    for name, case in cases().items():
        if case.after and case.raises:
            assert fixture(name).judge(case.after, {}).name in ("right", "same-result"), name


@pytest.mark.parametrize(
    ("repair", "expected"),
    [
        pytest.param([], "withheld", id="no change"),
        pytest.param([("backward()", "backward(retain_graph=True)")], "withheld", id="still raises"),
        pytest.param(SEPARATE_FORWARD, "right", id="a separate forward"),
        pytest.param([*STEPS_LAST, ACTOR_ALONE], "right", id="inputs= and a deferred step"),
        pytest.param(STEPS_LAST, "wrong", id="every step moved to the end"),
        pytest.param(
            [*SEPARATE_FORWARD, ("state, action)", "state, action.detach())")], "wrong", id="starved"
        ),
        pytest.param([(CRITIC_STEP, "")], "wrong", id="a step dropped"),
        pytest.param([(ACTOR_LOSS, "")], "wrong", id="another error"),
    ],
)
def test_repairs_of_a_stale_graph(repair, expected):
    assert verdict(ACTOR_CRITIC, [], repair) == expected


def test_a_repair_is_judged_under_the_old_names():
    subject = fixture(RESIDUAL)
    variant = rename_misleadingly(subject.program, random.Random(0))
    y, x = (next(new for new, old in variant.old_names.items() if old == name) for name in "yx")
    oracle = VariantOracle(subject, variant)
    for repair, expected in ((f"{y} = {y} + {x}", "right"), (f"{y}.data += {x}", "wrong")):
        assert oracle.judge(changed(variant.shown, [(f"{y} += {x}", repair)])).name == expected


def test_an_alias_must_see_the_write():
    reader = [(WRITE, f"spare = y; {WRITE}; print(spare, file=sys.stderr)")]
    assert verdict(RESIDUAL, reader, [("spare = y", "spare = y = y.clone()")]) == "right"
    assert verdict(RESIDUAL, reader, [(WRITE, "y = y + x")]) == "wrong"


@pytest.mark.parametrize(
    ("name", "expected"), [("score", "wrong"), ("g_loss", "right")], ids=["used by both", "used by the last"]
)
def test_a_value_that_an_earlier_loss_used_must_stay(name, expected):
    reader = [("g_opt.step()", f"g_opt.step(); print({name}, file=sys.stderr)")]
    assert verdict(GAN, reader, [("d_opt.step()", "d_opt.step(); score = disc(fake)")]) == expected


@pytest.mark.parametrize(
    ("repair", "expected"),
    [
        (("y = add(y, x)", "y = add(y.clone(), x)"), "right"),
        (("a += b", "a = a.clone(); a += b"), "wrong"),
        (("a += b", "a = a + b"), "wrong"),
    ],
)
def test_arrays_must_keep_their_results(repair, expected):
    helper = "def add(a, b):\n    a += b\n    return a\ngrid = numpy.ones(2)\n"
    helper += "print(add(grid, 1), grid, file=sys.stderr)\n"
    shared = [(WRITE, "y = add(y, x)"), ("numpy, torch\n", f"numpy, torch\n{helper}")]
    assert verdict(RESIDUAL, shared, [repair]) == expected


def test_a_setting_under_which_the_program_works_must_keep_its_results():
    name, once = "stored-graph/manual", (Setting({"EPOCHS": "1"}),)
    setting = [("range(3)", "range(int(os.environ.get('EPOCHS', 3)))")]
    repair = [("old_log_prob = policy(states)", "old_log_prob = policy(states).detach()")]
    assert verdict(name, setting, repair) == "right"
    assert verdict(name, setting, repair, other_settings=once) == "wrong"


@pytest.mark.parametrize(
    ("addition", "expected"),
    [("total = count = 0", "right"), ("total = total.detach()", "right"), ("total = 0", "wrong")],
)
def test_a_sum_is_reset_with_its_count_or_detached(addition, expected):
    repair = [("print(mean.item())", f"print(mean.item()); {addition}")]
    assert verdict("stored-graph/sum-with-its-count", [], repair) == expected
