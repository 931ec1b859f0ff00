"""A forward that scripts run, but never to a backward, is examined on its own if it may be trained."""

import pytest
from inplacefix.analysis.pipeline.analyse import analyse
from inplacefix.analysis.project.project import Project

NET = """import torch
import torch.nn.functional as F


class Mish(torch.nn.Module):
    def forward(self, x):
        return x.mul_(F.softplus(x).tanh())
"""
TRAIN = """import torch
from library import build
from net import Mish

model = MODEL
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.ones(9, 2, 2):
    with torch.set_grad_enabled(GRAD):
        print(Mish()(torch.nn.Linear(2, 2)(x)))
    model(x).sum().backward()
    optimizer.step()
"""


def faulty_lines(model, grad, net=NET):
    files = {"/p/net.py": net, "/p/train.py": TRAIN.replace("MODEL", model).replace("GRAD", str(grad))}
    return [finding.place.line for finding in analyse(Project("/p", files)).findings]


@pytest.mark.parametrize("grad", [False, True])
def test_it_may_be_part_of_a_network_out_of_sight(grad):
    assert faulty_lines("build()", grad) == [7]


@pytest.mark.parametrize("grad", [False, True])
def test_it_is_left_alone_where_all_that_trains_is_seen(grad):
    assert faulty_lines("torch.nn.Linear(2, 2)", grad) == []


def test_a_forward_that_switches_autograd_off_is_left_alone():
    net = NET.replace("        return", "        with torch.no_grad():\n            return")
    assert faulty_lines("build()", True, net) == []
