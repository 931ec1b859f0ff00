"""The second analysis puts every repaired program to the three tests, whatever its rule has claimed."""

import pytest
from inplacefix.analysis.findings import Repair
from inplacefix.analysis.pipeline.analyse import analyse
from inplacefix.analysis.project.project import Project
from inplacefix.analysis.safety import training
from inplacefix.analysis.safety.training import Breach
from inplacefix.workspace.fixing.repair_loop import repair

HEAD = """\
import torch
import torch.nn.functional as F
from torch import nn
net = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 2))
raw = nn.Parameter(torch.zeros(2))
optimizer = torch.optim.SGD([*net.parameters(), raw], lr=0.1)
x, edge = torch.randn(2, 3, 2)
"""
UPDATE = "    optimizer.zero_grad()\n    loss.backward(retain_graph=True)\n    optimizer.step()\n"
BOUNDARY = HEAD + "left = net(edge)\nfor _ in range(3):\n    loss = F.mse_loss(net(x), left)\n" + UPDATE
KEEPS_ALL = Repair("", (), None)


def trained(text):
    return analyse(Project("/p", {"/p/main.py": text})).training


def breach(before, after, made=KEEPS_ALL):
    return training.breach(trained(before), trained(after), [made])


def dropping(convention):
    return Repair("", (), None, keeps_losses=False, conventions=(convention,))


def test_a_forward_that_is_computed_again_passes():
    again = BOUNDARY.replace(
        "left = net(edge)\nfor _ in range(3):\n", "for _ in range(3):\n    left = net(edge)\n"
    )
    assert breach(BOUNDARY, again) is None


def test_a_detach_loses_a_term_although_the_same_weights_go_on_learning():
    assert breach(BOUNDARY, BOUNDARY.replace("net(edge)", "net(edge).detach()")) is Breach.NO_LEARNING_LOST


@pytest.mark.parametrize(("convention", "expected"), [("state", Breach.WHAT_WORKED_STAYS), ("target", None)])
def test_only_a_fixed_value_may_change_the_first_step(convention, expected):
    detached = BOUNDARY.replace("net(edge)", "net(edge).detach()")
    assert breach(BOUNDARY, detached, dropping(convention)) is expected


def test_no_convention_lets_weights_stop_learning():
    before = HEAD + "for _ in range(3):\n    loss = (net(x) * raw.exp()).sum()\n" + UPDATE
    after = before.replace("raw.exp()", "raw.exp().detach()")
    assert breach(before, after, dropping("target")) is Breach.NO_LEARNING_LOST


def test_a_write_is_not_repaired_if_the_program_would_then_run_on_a_stale_graph():
    text = HEAD + (
        "def train(scale):\n  for _ in range(3):\n    y = net(x).exp()\n    y += 1\n"
        f"    loss = (y * scale).sum()\n{UPDATE}train(raw.exp())\n"
    )
    outcome = repair(Project("/p", {"/p/main.py": text}))
    assert not outcome.changed
    (write,) = (finding for finding in outcome.left.findings if finding.rule == "augmented-assignment")
    assert Breach.NOTHING_STALE.value in write.message


def test_an_old_view_of_weights_is_not_stale():
    text = HEAD + "flipped = net[0].weight.t()\nfor _ in range(3):\n    loss = (x @ flipped).sum()\n" + UPDATE
    assert not any(one.stale for one in trained(text).values())
    assert any(one.stale for one in trained(text.replace(".t()", ".t().clone()")).values())
