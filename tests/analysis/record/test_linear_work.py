"""The questions asked of a record take work in proportion to its size. Work is counted in calls."""

import sys

import pytest
from inplacefix.analysis.entrypoints.driver import PLAIN, run_entry
from inplacefix.analysis.entrypoints.entries import Entry
from inplacefix.analysis.project.project import Project
from inplacefix.analysis.rules.diagnosis import Diagnosis

PROGRAM = """\
import random, torch
from torch import nn
net, critic = nn.Linear(3, 3), nn.Linear(3, 3)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
other = torch.optim.SGD(critic.parameters(), lr=0.1)
count, verbose = 0, False
y = net(torch.ones(3))
{}
y.sum().backward(retain_graph=True)
optimizer.step()
{}
y.sum().backward()
"""
# What is repeated before the step, and after it.
SHAPES = {
    "branches not taken": ("y = net(y)\nif verbose:\n    print(y.data)\n", ""),
    "a counter that is tested": ("y = net(y)\n", "count = count + 1\nif count < 0:\n    y = y.detach()\n"),
    "unknown tests": ("if random.random() > 0.5:\n    y = net(y)\nelse:\n    y = critic(y)\n", ""),
}


def calls_after_the_run(before, after, times):
    project = Project("/p", {"/p/main.py": PROGRAM.format(before * times, after * times)})
    record, _ = run_entry(project, Entry("/p/main.py"), PLAIN)
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += 1

    tracer = sys.gettrace()
    sys.settrace(count)
    try:
        assert Diagnosis(record, False).findings
    finally:
        sys.settrace(tracer)
    return calls


@pytest.mark.parametrize("name", SHAPES)
def test_four_times_the_program_takes_about_four_times_the_work(name):
    _, few, many = (calls_after_the_run(*SHAPES[name], times) for times in (1, 50, 200))
    assert many < 5 * few
