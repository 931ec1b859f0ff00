"""Code that an overridden default seems to rule out runs after all, and reads what is repaired."""

from textwrap import indent

import pytest
from inplacefix.analysis.project.project import Project
from inplacefix.workspace.fixing.repair_loop import repair

from tests.helpers.fixture_runs import run_program

HEAD = """\
import json

import torch


class Config:
    verbose = False


config = Config()
vars(config).update(json.loads('{"verbose": true}'))
torch.manual_seed(0)
"""
PROGRAM = """
class Trainer:
    def __init__(self):
        self.net = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh(), torch.nn.Linear(4, 4))
        self.optimizer = torch.optim.SGD(self.net.parameters(), lr=0.05)
        self.total = 0

{method}

    def train(self):
        for step in range(3):
{loop}


Trainer().train()
"""
UPDATE = "self.optimizer.zero_grad()\n{}.backward()\nself.optimizer.step()\n"
OUTPUT = "self.net(torch.randn(8, 4))"
# The broken round, a right one, and what the reader shows.
FAULTS = {
    "sum": (
        f"self.total += {OUTPUT}.pow(2).mean()\n" + UPDATE.format("self.total"),
        f"loss = {OUTPUT}.pow(2).mean()\nself.total += loss.detach()\n" + UPDATE.format("loss"),
        "print(self.total.item() / 2)",
    ),
    "write": (
        f"y = self.last = {OUTPUT}.sigmoid()\ny += 1\n" + UPDATE.format("y.sum()"),
        f"y = self.last = {OUTPUT}.sigmoid().clone()\ny += 1\n" + UPDATE.format("y.sum()"),
        "print(self.last.sum().item())",
    ),
}
# A method, and the end of the round.
READERS = {
    "branch-of-a-method": ("def log(self):\n    if config.verbose:\n        SHOW", "self.log()"),
    "method-called-in-a-branch": ("def log(self):\n    SHOW", "if config.verbose:\n    self.log()"),
    "early-return": ("def log(self):\n    if not config.verbose:\n        return\n    SHOW", "self.log()"),
    "continue": ("", "if not config.verbose:\n    continue\nSHOW"),
    "short-circuit": ("", "config.verbose and SHOW"),
    "conditional-expression": ("", "SHOW if config.verbose else None"),
    "empty-loop": ("", "for _ in range(config.verbose):\n    SHOW"),
    "while": ("", "while config.verbose:\n    SHOW\n    break"),
    "comprehension": ("", "[SHOW for _ in range(1) if config.verbose]"),
    "match": ("", "match int(config.verbose):\n    case 1:\n        SHOW"),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("fault", FAULTS)
def test_the_reader_still_gets_its_values(fault, reader):
    broken, right, show = FAULTS[fault]
    method, end = (code.replace("SHOW", show) for code in READERS[reader])

    def program(round):
        return HEAD + PROGRAM.format(method=indent(method, " " * 4), loop=indent(round + end, " " * 12))

    assert_repaired_as(program(broken), program(right))


def assert_repaired_as(broken, right):
    repaired = repair(Project("/p", {"/p/main.py": broken})).changed["/p/main.py"]
    expected = run_program({"main.py": right}).printed
    assert expected
    assert run_program({"main.py": repaired}).printed == expected


TWO_NETWORKS = """
encoder = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh(), torch.nn.Linear(4, 4))
head = torch.nn.Linear(4, 1)
encoder_opt = torch.optim.SGD(encoder.parameters(), lr=0.1)
head_opt = torch.optim.SGD(head.parameters(), lr=0.1)


def differentiate():
    sparsity.backward(retain_graph=True)


for step in range(3):
    code = encoder(torch.randn(8, 4))
    sparsity = code.abs().mean()
    encoder_opt.zero_grad()
    if config.verbose:
        {backward}
    encoder_opt.step()
    head_opt.zero_grad()
    head({code}).pow(2).mean().backward()
    head_opt.step()
print(encoder[0].weight.sum().item(), head.weight.sum().item())
"""


@pytest.mark.parametrize(
    "backward",
    ["sparsity.backward(retain_graph=True)", "code.sum().backward(retain_graph=True)", "differentiate()"],
)
def test_a_skipped_backward_keeps_its_gradient(backward):
    programs = (
        HEAD + TWO_NETWORKS.format(backward=backward, code=code) for code in ("code", "code.detach()")
    )
    assert_repaired_as(*programs)


SHARED_LAYER = """
first, second, relu = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4), torch.nn.ReLU(inplace=True)
x = kept = first(torch.randn(8, 4))
if config.verbose:
    {call}
loss = (kept + relu(second(x).tanh(){copy})).sum()
loss.backward()
print(loss.item())
"""


@pytest.mark.parametrize("call", ["relu(x)", "x = relu(x)"])
def test_a_skipped_call_of_a_layer_still_writes(call):
    assert_repaired_as(*(HEAD + SHARED_LAYER.format(call=call, copy=copy) for copy in ("", ".clone()")))


def test_a_skipped_call_whose_result_replaces_its_argument_lets_the_flag_go():
    broken = HEAD + SHARED_LAYER.format(call="x = relu(x)", copy="").replace("(kept +", "(x +")
    assert "inplace=False" in repair(Project("/p", {"/p/main.py": broken})).changed["/p/main.py"]
