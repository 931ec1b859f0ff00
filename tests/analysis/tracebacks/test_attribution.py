"""What a traceback lets `apply` repair, and what it must not guess."""

import pytest
from inplacefix.analysis import limits
from inplacefix.analysis.entrypoints import driver
from inplacefix.workspace import runs
from inplacefix.workspace.loading import load_paths
from inplacefix.workspace.settings import Settings
from inplacefix.workspace.tracebacks.logs import error_in

from tests.helpers.fixture_runs import run_program
from tests.helpers.real_tracebacks import log_of
from tests.helpers.sample_programs import lay_out

HEAD = "import torch\nfrom torch import nn\n\n"
KIT = (
    HEAD
    + """
class Network(nn.Linear):
    def scores(self, x):
        return (x @ self.weight).softmax(-1)

    def forward(self, x):
        return self.processors["only"](self, x)

    def use(self, processors):
        self.processors = processors
"""
)
PROCESSOR = (
    HEAD
    + """import kit


class Booster:
    def __call__(self, probs):
        probs[1:] = probs[1:] * 2


class Processor:
    def __init__(self, booster):
        self.booster = booster

    def __call__(self, network, x):
        probs = network.scores(x)
        self.booster(probs)
        return torch.mul(probs, x)


net = kit.Network(3, 3)
net.use({"only": Processor(Booster())})
net(torch.ones(2, 3)).pow(2).sum().backward()
"""
)
SCALED = "def {}(net, x):\n    out = net(x)\n    out *= 2\n    return out.sum(1)\n\n\n"
CALLER = HEAD + "import scaling\n\nnet = nn.Sequential(nn.Linear(3, 3), nn.Tanh())\n"
CALLER += "scaling.first(net, torch.ones(2, 3)).sum().backward()\n"
# Under autocast, or with a fused optimizer, these would raise nothing.
TWO_STEPS = """import torch


def update(batches, first_net, second_net, optimizer, first_optimizer, second_optimizer):
    first_state, second_state = first_net(batches[0]), second_net(batches[0])
    for batch in batches:
        loss = (first_state * batch).sum()
        first_optimizer.zero_grad()
        loss.backward(retain_graph=True)
        first_optimizer.step()
        other_loss = (second_state * batch).sum()
        second_optimizer.zero_grad()
        other_loss.backward(retain_graph=True)
        second_optimizer.step()
"""
TRAINER = (
    HEAD
    + """from steps import update

nets = [nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3)) for _ in range(2)]
update(torch.ones(2, 1, 3), *nets, None, *(torch.optim.SGD(net.parameters(), lr=0.1) for net in nets))
"""
)


def fixed(seen, unseen, form="whole"):
    lay_out(seen)
    workspace = load_paths(["."], Settings(jobs=1))
    if form != "none":
        log = log_of(seen | unseen)
        workspace.error = error_in(log if form == "whole" else log.splitlines()[-1])
    report = runs.fix(workspace)
    assert not report.crashes
    return report, {path.rpartition("/")[2]: one.after.decode() for path, one in report.changes.items()}


@pytest.mark.parametrize("form", ["whole", "last line"])
@pytest.mark.parametrize(
    ("seen", "unseen"),
    [
        ({"main.py": PROCESSOR}, {"kit.py": KIT}),
        ({"scaling.py": HEAD + SCALED.format("first")}, {"main.py": CALLER}),
        ({"steps.py": TWO_STEPS}, {"main.py": TRAINER}),
    ],
    ids=["a library calls the code", "a network is passed in", "a later backward fails too"],
)
def test_the_traceback_gets_a_repair_that_reading_does_not(folder, seen, unseen, form):
    assert fixed(seen, unseen, "none")[1] == {}
    report, changed = fixed(seen, unseen, form)
    assert (report.traceback.is_matched, report.findings) == (True, [])
    assert run_program(seen | unseen | changed).backwards


def test_a_tie_is_repaired_and_not_called_a_match(folder):
    twins = {"scaling.py": HEAD + (SCALED * 2).format("first", "second").replace(" *= 2", ".mul_(2)")}
    report, changed = fixed(twins, {"main.py": CALLER})
    assert (report.traceback.is_matched, report.traceback.are_leads_repaired) == (False, True)
    assert len(report.repaired) == 2
    assert run_program({"main.py": CALLER} | changed).backwards


def test_a_tie_shows_of_no_write_that_it_is_to_a_tensor(folder):
    twins = {"scaling.py": HEAD + SCALED.format("first") + SCALED.format("second")}
    report, changed = fixed(twins, {"main.py": CALLER})
    assert (changed, report.traceback.has_leads, report.traceback.are_leads_repaired) == ({}, True, False)


def test_a_wide_tie_is_only_listed(folder, monkeypatch):
    monkeypatch.setattr(limits.TIED_WRITES, "value", 1)
    twins = {"scaling.py": HEAD + SCALED.format("first") + SCALED.format("second")}
    report, changed = fixed(twins, {"main.py": CALLER})
    assert (changed, report.traceback.is_matched) == ({}, False)
    assert [location.line for location, _ in report.traceback.candidates] == [6, 12]


def test_a_message_without_frames_leaves_out_no_warning_that_fits_it(folder):
    other = HEAD + "class Head(nn.Module):\n    def forward(self, x):\n        return self.body(x).mul_(2)\n"
    script = HEAD + "y = torch.tanh(nn.Linear(3, 3)(torch.ones(3)))\ny *= 2\ny.sum().backward()\n"
    report, changed = fixed({"main.py": script, "head.py": other}, {}, "last line")
    assert (sorted(changed), report.traceback.unrelated) == (["head.py", "main.py"], 0)


def test_a_warning_about_other_code_is_left_out(folder):
    other = HEAD + "class Head(nn.Module):\n    def forward(self, x):\n        return self.body(x).relu_()\n"
    script = HEAD + "y = torch.tanh(nn.Linear(3, 3)(torch.ones(3)))\ny *= 2\ny.sum().backward()\n"
    project = {"main.py": script, "head.py": other}
    assert sorted(fixed(project, {}, "none")[1]) == ["head.py", "main.py"]
    report, changed = fixed(project, {})
    assert (list(changed), report.findings, report.traceback.unrelated) == (["main.py"], [], 1)


def test_no_budget_ends_the_search_along_the_frames(folder, monkeypatch):
    monkeypatch.setattr(limits.SCRIPT_BUDGET, "value", 20)
    monkeypatch.setattr(limits.BUDGET_PER_LINE, "value", 0)
    script = HEAD + "y = torch.tanh(nn.Linear(3, 3)(torch.ones(3)))\n" + "z = y + 1\n" * 200
    project = {"main.py": script + "y *= 2\ny.sum().backward()\n"}
    assert fixed(project, {}, "none")[1] == {}
    assert "y = y * 2" in fixed(project, {})[1]["main.py"]


def test_a_script_that_only_edits_weights_does_so_under_no_grad(folder):
    edit = "net.weight[:, 0] -= net.bias * 2\n"
    project = {"main.py": f"{HEAD}net = nn.Linear(3, 3)\nprint(net(torch.ones(3)))\n{edit}"}
    assert f"with torch.no_grad():\n    {edit}" in fixed(project, {})[1]["main.py"]


def test_a_message_without_frames_runs_no_script_twice_to_the_same_end(folder, monkeypatch):
    ran, run_entry = [], driver.run_entry
    monkeypatch.setattr(driver, "run_entry", lambda *given: ran.append(given[1]) or run_entry(*given))
    script = HEAD + "nn.Linear(3, 3)(torch.ones(3)).sum().backward()\n"
    faulty = HEAD + "y = torch.tanh(nn.Linear(3, 3)(torch.ones(3)))\ny *= 2\ny.sum().backward()\n"
    report, _ = fixed({"other.py": script}, {"main.py": faulty}, "message")
    assert (report.traceback.is_matched, [entry.is_steered for entry in ran]) == (False, [False])
