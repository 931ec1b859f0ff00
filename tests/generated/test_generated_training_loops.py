import random

import pytest

from .loop_oracle import LoopOracle
from .loop_programs import DEEP, generate
from .programs import Line, Program, indented
from .verdicts import check_never_wrong

SETUP = f"""import torch
import torch.nn as nn
import torch.nn.functional as F
actor, critic, target = ({DEEP[0]} for _ in range(3))
cell = nn.GRUCell(4, 4)
actor_opt, critic_opt, cell_opt = (torch.optim.SGD(n.parameters(), lr=0.1) for n in (actor, critic, cell))
x, y, h = torch.randn(8, 4), torch.randn(8, 4), torch.zeros(8, 4)"""

CRITIC_LOSS = "critic_loss = F.mse_loss(critic(x), y)"
ACTOR_LOSS = "actor_loss = -critic(actor(x)).mean()"
CRITIC_BACKWARD = "critic_opt.zero_grad(); critic_loss.backward()"
CRITIC_UPDATE = f"{CRITIC_BACKWARD}; critic_opt.step()"
ACTOR_UPDATE = "actor_opt.zero_grad(); actor_loss.backward(); actor_opt.step()"
REFRESH = "target.load_state_dict(critic.state_dict())"
STALE_CRITIC = [CRITIC_LOSS, ACTOR_LOSS, CRITIC_UPDATE, ACTOR_UPDATE, REFRESH]
ACTOR_ALONE = ACTOR_UPDATE.replace("backward()", "backward(inputs=list(actor.parameters()))")
SNAPSHOT = "with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda t: t): "


def loop(body, before=()):
    return Program.of([SETUP, *before, "for step in range(3):", *indented(body)])


def verdict(failing, intended, rewritten):
    """`failing` must fail, and `intended` takes its place as what the author meant."""
    oracle = LoopOracle(Program.of([Line(failing.source, intended.source)]))
    assert oracle.kind == "failing"
    return oracle.judge(rewritten.source)


@pytest.mark.parametrize("count", [20, pytest.param(100, marks=pytest.mark.slow)])
def test_no_repair_of_a_generated_training_loop_is_wrong(count):
    check_never_wrong(generate, LoopOracle, examples=count)


@pytest.mark.parametrize(
    "body",
    [
        pytest.param([CRITIC_LOSS, CRITIC_UPDATE, ACTOR_LOSS, ACTOR_UPDATE, REFRESH], id="separate forwards"),
        pytest.param(
            [CRITIC_LOSS, ACTOR_LOSS, CRITIC_BACKWARD, ACTOR_ALONE, "critic_opt.step()", REFRESH],
            id="inputs= and a deferred step",
        ),
        pytest.param([CRITIC_LOSS, SNAPSHOT + ACTOR_LOSS, *STALE_CRITIC[2:]], id="snapshot"),
    ],
)
def test_the_oracle_accepts_each_repair_of_a_step_before_a_backward(body):
    assert verdict(loop(STALE_CRITIC), loop(STALE_CRITIC), loop(body)).name == "repaired"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        pytest.param(
            [CRITIC_LOSS, ACTOR_LOSS, CRITIC_BACKWARD, ACTOR_UPDATE, "critic_opt.step()", REFRESH],
            "own losses alone",
            id="every step moved to the end",
        ),
        pytest.param(
            [
                CRITIC_LOSS,
                "actor_loss = -critic(actor(x)).detach().mean().requires_grad_()",
                *STALE_CRITIC[2:],
            ],
            "no gradient",
            id="a detach that stops the actor",
        ),
        pytest.param(
            [
                CRITIC_LOSS,
                "with torch.autograd.graph.saved_tensors_hooks(lambda t: t.data, lambda t: t): " + ACTOR_LOSS,
                *STALE_CRITIC[2:],
            ],
            "own losses alone",
            id="old activations with new weights, through .data",
        ),
        pytest.param(
            [CRITIC_LOSS, ACTOR_LOSS, CRITIC_BACKWARD, ACTOR_ALONE, REFRESH, "critic_opt.step()"],
            "copies other weights",
            id="a step deferred past a use of its weights",
        ),
        pytest.param(
            [CRITIC_LOSS, ACTOR_LOSS, ACTOR_UPDATE, REFRESH], "number of steps", id="a step dropped"
        ),
    ],
)
def test_the_oracle_rejects_the_forum_fixes(body, reason):
    judged = verdict(loop(STALE_CRITIC), loop(STALE_CRITIC), loop(body))
    assert judged.name == "wrong" and reason in judged.reason


def test_retain_graph_repairs_nothing():
    body = [line.replace("backward()", "backward(retain_graph=True)") for line in STALE_CRITIC]
    assert verdict(loop(STALE_CRITIC), loop(STALE_CRITIC), loop(body)).name == "missed"


def test_a_target_network_is_detached_and_never_recomputed():
    goal, rest = "goal = target(x)", ["critic_loss = F.mse_loss(critic(x), y + goal)", CRITIC_UPDATE]
    failing = loop([goal, REFRESH, *rest])
    assert verdict(failing, failing, loop([goal + ".detach()", REFRESH, *rest])).name == "repaired"
    assert verdict(failing, failing, loop([REFRESH, goal, *rest])).name == "wrong"


def test_carried_state_is_cut_at_the_update_and_not_at_each_time_step():
    advance = "for t in range(2): h = cell(x, h)"
    update = "cell_opt.zero_grad(); F.mse_loss(h, y).backward(retain_graph=True); cell_opt.step()"
    failing, intended = loop([advance, update]), loop(["h = h.detach()", advance, update])
    assert verdict(failing, intended, loop([advance, update, "h = h.detach()"])).name == "repaired"
    assert verdict(failing, intended, loop([advance.replace("h)", "h.detach())"), update])).name == "wrong"
    assert verdict(failing, intended, loop(["h = torch.zeros(8, 4)", advance, update])).name == "wrong"


def test_old_probabilities_are_frozen_and_never_recomputed():
    old, ratio = "old = actor(x)", "actor_loss = ((actor(x) - old).exp() * y).mean()"
    update = ACTOR_UPDATE.replace("backward()", "backward(retain_graph=True)")
    failing, intended = loop([ratio, update], [old]), loop([ratio, update], [old + ".detach()"])
    assert (
        verdict(failing, intended, loop([ratio.replace("old", "old.detach()"), update], [old])).name
        == "repaired"
    )
    assert verdict(failing, intended, loop([old + ".detach()", ratio, update])).name == "wrong"


def test_programs_often_fail_and_the_oracle_accepts_what_their_authors_meant():
    oracles = [LoopOracle(generate(random.Random(seed))) for seed in range(60)]
    failing = [oracle for oracle in oracles if oracle.kind == "failing"]
    assert 0.3 < len(failing) / len(oracles) < 0.6
    for oracle in failing:
        meant = f"import torch\n{SNAPSHOT}exec({oracle.program.intended!r})"
        meant = meant.replace("backward()", "backward(retain_graph=True)")
        assert oracle.judge(meant).name == "repaired", oracle.program
