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


@pytest.mark.parametrize(("shown", "is_moved"), [("self.name", True), ("self.actor.weight", False)])
def test_a_skipped_method_holds_an_update_back_only_if_it_names_the_weights(folder, shown, is_moved):
    program = f"""
import torch
from torch import nn

class Agent:
    def __init__(self):
        self.actor, self.critic, self.name = nn.Linear(3, 2), nn.Linear(2, 1), "agent"
        self.actor_opt = torch.optim.SGD(self.actor.parameters(), lr=0.1)
        self.critic_opt = torch.optim.SGD(self.critic.parameters(), lr=0.1)
        self.debug = False

    def show(self):
        print({shown})

    def optimise(self, optimizer, loss):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if self.debug:
            self.show()

    def update(self, critic_loss, actor_loss):
        self.optimise(self.critic_opt, critic_loss)
        self.optimise(self.actor_opt, actor_loss)

agent = Agent()
for _ in range(3):
    agent.update(agent.critic(torch.randn(4, 2)).mean(), agent.critic(agent.actor(torch.randn(4, 3))).mean())
"""
    lay_out({"main.py": program})
    report = runs.fix(load_paths(["."], Settings(jobs=1)))
    assert ("# First, since" in str(report.changes)) == is_moved
