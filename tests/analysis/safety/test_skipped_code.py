"""Code that an overridden default seems to rule out runs after all, and reads what is repaired."""

import re
from textwrap import indent

import pytest
from inplacefix.analysis.pipeline.analyse import analyse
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


def result_of(broken):
    """What the program prints after the default repairs, or None if there are none."""
    changed = repair(Project("/p", {"/p/main.py": HEAD + broken})).changed
    return run_program({"main.py": changed["/p/main.py"]}).printed if changed else None


NETWORKS = """
trunk = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh(), torch.nn.Linear(4, 4))
head = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
trunk_opt = torch.optim.SGD(trunk.parameters(), lr=0.1)
"""
WEIGHTS = "print(trunk[0].weight.sum().item(), head[0].weight.sum().item())\n"
# A program, with `<broken|right>` where a repair differs.
OTHER_EFFECTS = {
    "keeps-an-alias": """
kept = []
y = trunk(torch.randn(8, 4)).tanh()<|.clone()>
if config.verbose:
    kept.append(y)
y *= 2
y.sum().backward()
print(kept[0].sum().item())
""",
    "reads-a-gradient": """
def centred(x):
    <x -= 0.5|x = x - 0.5>
    return head(x)
image = torch.rand(8, 4, requires_grad=True)
centred(image).sum().backward()
if config.verbose:
    print(image.grad.sum().item())
""",
    "grows-a-list": """
outputs, weights = [], []
for step in range(3):
    outputs.append(trunk(torch.randn(8, 4)).mean())
    if config.verbose:
        weights.append(step + 1.0)
    loss = (torch.stack(outputs) * torch.tensor(weights)).sum()
    trunk_opt.zero_grad()
    loss.backward(retain_graph=True)
    trunk_opt.step()
    <|outputs.clear(), weights.clear()>
""",
    "adds-to-a-loss": """
for step in range(3):
    x = torch.randn(8, 4)
    out = trunk(x)
    near = out.pow(2).mean()
    far = out.abs().mean()
    if config.verbose:
        far = far / 2
    trunk_opt.zero_grad()
    near.backward(retain_graph=True)
    trunk_opt.step()
    <|far = trunk(x).abs().mean() / 2>
    trunk_opt.zero_grad()
    far.backward()
    trunk_opt.step()
""",
    "steps": """
both_opt = torch.optim.SGD([*trunk.parameters(), *head.parameters()], lr=0.1)
for step in range(3):
    x = torch.randn(8, 4)
    code = trunk(x)
    trunk_opt.zero_grad()
    code.abs().mean().backward(retain_graph=True)
    trunk_opt.step()
    both_opt.zero_grad()
    head(<code|trunk(x)>).mean().backward()
    if config.verbose:
        both_opt.step()
""",
    "freezes": """
if config.verbose:
    trunk[0].requires_grad_(False)
head.insert(1, torch.nn.Dropout(0.3))
head_opt = torch.optim.SGD(head.parameters(), lr=0.1)
for step in range(3):
    score = head(trunk(torch.randn(8, 4))).mean()
    head_opt.zero_grad()
    score.backward(retain_graph=True)
    <head_opt.step()|>
    trunk_opt.zero_grad()
    (-score).backward(<|inputs=list(trunk[2].parameters())>)
    <|head_opt.step()>
    trunk_opt.step()
""",
}


@pytest.mark.parametrize("effect", OTHER_EFFECTS)
def test_a_repair_allows_for_what_skipped_code_does_or_is_withheld(effect):
    text = NETWORKS + OTHER_EFFECTS[effect] + WEIGHTS
    broken, right = (re.sub(r"<(.*)\|(.*)>", side, text) for side in (r"\1", r"\2"))
    assert analyse(Project("/p", {"/p/main.py": HEAD + broken})).findings
    assert result_of(broken) in (None, run_program({"main.py": HEAD + right}).printed)


@pytest.mark.parametrize(
    ("skipped", "is_repaired"), [("p.grad.data.clamp_(-1, 1)", True), ("p.data.sub_(p.grad)", False)]
)
def test_a_skipped_update_by_hand_holds_back_a_retained_graph_but_a_clip_does_not(skipped, is_repaired):
    broken = f"""
out = trunk(torch.randn(8, 4))
out.sum().backward()
if config.verbose:
    for p in trunk.parameters():
        {skipped}
out.abs().sum().backward()
trunk_opt.step()
"""
    assert bool(repair(Project("/p", {"/p/main.py": HEAD + NETWORKS + broken})).changed) is is_repaired
