"""Repairs that cannot affect one another are confirmed together, and their cost grows with their number."""

import os
import runpy
import sys
from pathlib import Path

import pytest
from inplacefix.analysis import messages
from inplacefix.analysis.project.cache import ResultCache
from inplacefix.analysis.project.project import Project
from inplacefix.codemods import apply
from inplacefix.workspace.fixing import repair_loop

ROOT = os.path.abspath("/rounds")
TESTS = Path(__file__).parents[2]
INPUTS = runpy.run_path(str(TESTS.parent / "benchmarks" / "speed_inputs.py"))
HEAD, GAN, CELL = INPUTS["HEAD"], INPUTS["GAN"], INPUTS["CELL"]
CRITIC = """
class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(8, 1)

    def forward(self, x):
        return self.layer(x)
"""
UNDETACHED = """

def train{n}():
    generator, critic = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 8)), nn.Linear(8, 1)
    generator_opt = torch.optim.Adam(generator.parameters())
    critic_opt = torch.optim.Adam(critic.parameters())
    fake = generator(torch.randn(2, 4))
    critic(fake).mean().backward(retain_graph=True)
    generator_opt.step()
    critic_opt.zero_grad()
    (-critic(fake).mean()).backward()
    critic_opt.step()
"""
SCRIPT_GAN = """
generator, critic = nn.Linear(4, 8), nn.Linear(8, 1)
generator_opt, critic_opt = torch.optim.Adam(generator.parameters()), torch.optim.Adam(critic.parameters())
for step in range(100):
    score{n} = critic(generator(torch.randn(2, 4))).mean()
    critic_opt.zero_grad()
    score{n}.backward(retain_graph=True)
    critic_opt.step()
    generator_opt.zero_grad()
    (-score{n}).backward()
    generator_opt.step()
"""


def repeated(part, head=HEAD):
    return lambda count: {"main.py": head + "".join(part.format(n=n) for n in range(count))}


PROGRAMS = {
    "functions": INPUTS["faulty_gans"],
    "functions with one network": repeated(
        GAN.replace("nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1))", "Critic()"), HEAD + CRITIC
    ),
    "loops of a script": repeated(SCRIPT_GAN),
    "writes of a script": repeated(CELL),
    "writes to one tensor": INPUTS["indexed_writes"],
    "files": INPUTS["faulty_files"],
}


def repaired(files):
    return repair_loop.repair(Project(ROOT, {os.path.join(ROOT, name): text for name, text in files.items()}))


@pytest.fixture
def analyses(monkeypatch):
    made, analyse = [], repair_loop.analyse
    monkeypatch.setattr(repair_loop, "analyse", lambda *a, **k: made.append(a) or analyse(*a, **k))
    return made


@pytest.mark.parametrize("program", PROGRAMS)
def test_one_analysis_confirms_all_repairs(program, analyses):
    outcome = repaired(PROGRAMS[program](4))
    assert len(outcome.repaired) >= 4 and not outcome.left.findings
    assert len(analyses) == 2


def test_needless_retains_are_dropped_with_no_further_analysis(analyses):
    outcome = repaired(repeated(UNDETACHED)(4))
    [text] = outcome.changed.values()
    assert text.count(".detach()") == 4 and "retain_graph" not in text
    assert len(analyses) == 2
    assert outcome.left.note_count == repair_loop.analyse(outcome.project).note_count


def calls_to_repair(files):
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event == "call"

    sys.setprofile(count)
    try:
        repaired(files)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.sampled(one_in=6)
def test_the_work_grows_with_the_number_of_faults(program):
    repaired(PROGRAMS[program](1))  # Imports are no part of it.
    few = 20 if program == "writes to one tensor" else 4
    assert calls_to_repair(PROGRAMS[program](10 * few)) < 15 * calls_to_repair(PROGRAMS[program](few))


def test_a_repair_that_misses_its_aim_costs_the_others_one_round(monkeypatch, analyses):
    files, apply_edits = INPUTS["faulty_files"](8), apply.apply_edits
    monkeypatch.setattr(
        apply, "apply_edits", lambda text, edits: text if "train_gan3" in text else apply_edits(text, edits)
    )
    outcome = repaired(files)
    assert {os.path.basename(finding.place.path) for finding in outcome.left.findings} == {"agent3.py"}
    assert all(
        "still have a fault" in finding.message for finding in outcome.left.findings if not finding.repairs
    )
    assert len(outcome.changed) == 7
    count = len(analyses)
    assert count <= 3 + sum(len(finding.repairs) for finding in repair_loop.analyse(outcome.project).findings)


def test_a_repair_that_another_one_hides_is_tried_alone():
    program = (
        HEAD
        + """
import sys

h = nn.Linear(4, 4)(torch.randn(4, 4))
if "--scale" in sys.argv:
    h[torch.tensor([0, 1])] = 0
h /= h.norm() + 1
h[:, 0] = torch.rand(4)
(h**2).mean().backward()
"""
    )
    once = repair_loop.repair(Project(ROOT, {os.path.join(ROOT, "main.py"): program}), notes=True)
    assert once.changed and not repair_loop.repair(once.project, notes=True).changed


def test_places_are_fresh_after_a_needless_retain_is_dropped():
    spread = UNDETACHED.format(n=0).replace(
        "(retain_graph=True)", "(\n            retain_graph=True\n        )"
    )
    unrepairable = (TESTS / "fixtures/leaf-write/parameter-scaled-in-forward/before.py").read_text()
    outcome = repaired({"main.py": HEAD + spread + unrepairable})
    [text], [finding] = outcome.changed.values(), outcome.left.findings
    assert "retain_graph" not in text
    assert [finding.place] == [fresh.place for fresh in repair_loop.analyse(outcome.project).findings]


SAFE_THEN_UNSAFE = """import torch
import os
x = torch.ones(3, requires_grad=True)
a = torch.sigmoid(x)
a[0] = 1
a.sum().backward()
critic = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(3, 1))
optimizer = torch.optim.SGD(critic.parameters(), 0.1)
score = critic(x * torch.randn(3))
critic(torch.randn(3)).backward()
if os.environ.get("TUNE"):
    optimizer.step()
score.backward()
"""


def test_a_doubt_names_the_line_as_it_was_before_earlier_repairs_moved_it():
    path = os.path.join(ROOT, "main.py")
    outcome = repair_loop.repair(Project(ROOT, {path: SAFE_THEN_UNSAFE}), unsafe=True)
    assert "a = a.clone()\na[0] = 1" in outcome.changed[path]
    assert "` at line 11 may go either way" in messages.name_lines(outcome.repaired[1][1].text)


SLICES = """import torch

y, scale = torch.ones(8, requires_grad=True) * 2, torch.ones(2, requires_grad=True)
loss = y[6:].sin().sum()
part = y[:6]
part[0:2] = part[0:2] * scale
part[2:4] = part[2:4] * scale
part[4:6] = part[4:6] * scale
(loss + y.sum()).backward()
"""


def test_writes_that_ask_for_the_same_clones_share_a_round(analyses):
    outcome = repaired({"main.py": SLICES})
    [text] = outcome.changed.values()
    assert (text.count(".clone()"), outcome.left.findings, len(analyses)) == (4, [], 2)


LAYERS = """import torch


def gate(x):
    y = torch.sigmoid(x)
    y[0] = 0
    return y


def shift(x):
    y = x * 2
    y += 1
    return y
"""
CALLER = "import torch\nimport layers\n\nlayers.{}(torch.ones(2, requires_grad=True)).sum().backward()\n"


def test_a_repair_runs_again_only_the_entries_that_get_to_it(runs):
    files = {"layers.py": LAYERS, "a.py": CALLER.format("gate"), "b.py": CALLER.format("shift")}
    outcome = repaired(files)
    assert runs == ["a.py", "b.py", "a.py"]
    assert outcome.left == repair_loop.analyse(Project(ROOT, outcome.project.texts))


def test_a_result_that_was_carried_over_a_repair_is_kept_for_no_later_command(runs):
    files = {"layers.py": LAYERS, "a.py": CALLER.format("gate"), "b.py": CALLER.format("shift")}
    project = repaired(files).project
    runs.clear()
    repair_loop.analyse(Project(ROOT, project.texts, cache=ResultCache.imported(project.cache.exported())))
    assert runs == ["b.py"]
