"""Each finding is told with the repair of its own fault, and a patch holds no needless repair."""

import os
from dataclasses import replace

from inplacefix.analysis import messages
from inplacefix.analysis.edits import Detach, Relocate, Span
from inplacefix.analysis.findings import Repair
from inplacefix.analysis.project.project import Project
from inplacefix.workspace.fixing import repair_loop

from tests.helpers.fixture_runs import run_program

PATH = os.path.abspath("/attribution/main.py")
TWO_DIRECTIONS = """import torch
from torch import nn

forth, back, judge_x, judge_y = (nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)) for _ in range(4))
opt = torch.optim.Adam([*forth.parameters(), *back.parameters()])
opt_x, opt_y = torch.optim.Adam(judge_x.parameters()), torch.optim.Adam(judge_y.parameters())
fake_y = forth(torch.randn(2, 4))
opt.zero_grad()
fake_y.mean().backward(retain_graph=True)
opt.step()
fake_x = back(torch.randn(2, 4))
opt.zero_grad()
fake_x.mean().backward(retain_graph=True)
opt.step()
opt_y.zero_grad()
judge_y(fake_y).mean().backward()
opt_y.step()
opt_x.zero_grad()
judge_x(fake_x).mean().backward()
opt_x.step()
"""
TWIN_CRITICS = """import torch
from torch import nn


def network():
    return nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))


def update(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def update_all(first_loss, second_loss, actor_loss):
    update(first_opt, first_loss)
    update(second_opt, second_loss)
    update(actor_opt, actor_loss)


def actor_loss(state):
    one = first(state)
    other = second(state)
    return -(actor(state).softmax(1) * torch.min(one, other)).mean()


actor, first, second = network(), network(), network()
actor_opt = torch.optim.Adam(actor.parameters())
first_opt = torch.optim.Adam(first.parameters())
second_opt = torch.optim.Adam(second.parameters())
for state in torch.randn(3, 2, 4):
    update_all(first(state).pow(2).mean(), second(state).pow(2).mean(), actor_loss(state))
"""
OLD_POLICY = """import torch
from torch import nn

model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
old = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
feature = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
optimizer = torch.optim.Adam(model.parameters())
for state in torch.randn(3, 2, 4):
    seen = feature(state)
    feature.load_state_dict(model.state_dict())
    before = old(state)
    loss = (model(state) - before).pow(2).mean() + (model(state) * seen).mean()
    old.load_state_dict(model.state_dict())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


def repaired(program):
    outcome = repair_loop.repair(Project(os.path.dirname(PATH), {PATH: program}))
    assert not outcome.left.findings and run_program({"main.py": outcome.changed[PATH]}).backwards
    told = {finding.place.line: messages.name_lines(made.text) for finding, made in outcome.repaired}
    return outcome.changed[PATH], told


def test_lines_that_read_alike_keep_their_own_repairs():
    told = repaired(TWO_DIRECTIONS)[1]
    assert "fake_y" in told[10] and "fake_x" not in told[10]
    assert "fake_x" in told[14] and "fake_y" not in told[14]


def test_of_the_findings_of_one_backward_each_gets_the_repair_of_its_forward():
    told = repaired(OLD_POLICY)[1]
    assert "feature(" in told[10] and "old(" in told[13]


def test_a_repair_that_a_later_one_covers_is_left_out(monkeypatch):
    analyse, detached = repair_loop.analyse, []

    def preferring_one_detach(project, **options):
        analysis = analyse(project, **options)
        detached.append("first(state).detach()" in project.texts[PATH])
        cut = Repair("detach it.", (Detach(PATH, Span(22, 10, 22, 22)),), None)
        cuts = [cut] * (project.texts[PATH] == TWIN_CRITICS)
        analysis.findings = [
            replace(one, repairs=(*cuts, *(r for r in one.repairs if isinstance(r.edits[0], Relocate))))
            for one in analysis.findings
        ]
        return analysis

    monkeypatch.setattr(repair_loop, "analyse", preferring_one_detach)
    text, told = repaired(TWIN_CRITICS)
    assert any(detached) and ".detach()" not in text
    assert text.index("update(actor_opt") < text.index("update(first_opt")
    assert set(told) == {16, 17} and all("line" in words for words in told.values())


def test_a_finding_that_is_left_does_not_take_the_repair_of_a_line_that_reads_alike():
    write = "y = x.exp()\ny += 1\ny.sum().backward()\n"
    program = "import torch\nx = torch.ones(2, requires_grad=True)\n" + write * 2
    project = Project(os.path.dirname(PATH), {PATH: program})
    outcome = repair_loop.repair(
        project, approve=lambda preview: True, only=repair_loop.analyse(project).findings[1]
    )
    assert [finding.place.line for finding, _ in outcome.repaired] == [7]
    assert [finding.place.line for finding in outcome.left.findings] == [4]
