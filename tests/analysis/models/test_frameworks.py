"""What fixtures cannot show of the frameworks: programs that do not run here as they are, or on their own."""

import contextlib
import subprocess
import sys

import pytest
from inplacefix.analysis.pipeline.analyse import analyse
from inplacefix.analysis.project.cache import ResultCache
from inplacefix.workspace.fixing.repair_loop import repair
from inplacefix.workspace.loading import load_paths
from inplacefix.workspace.settings import Settings

from tests.analysis.rules.test_fixtures import applied, findings_of
from tests.helpers.fixture_cases import read_cases
from tests.helpers.fixture_runs import run_program

CASES = {case.name: case for case in read_cases()}

TWICE = """\
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
try:
    net = DDP(nn.Sequential(nn.Linear(5, 6), nn.BatchNorm1d(6), nn.Linear(6, 3)))
    left = net(torch.randn(8, 5))
    right = net(torch.randn(8, 5))
    (left * right).mean().backward()
finally:
    dist.destroy_process_group()
"""


def project_with(folder, text, pins, cache=None):
    (folder / ".git").mkdir(exist_ok=True)
    for name, content in {"main.py": text, **pins}.items():
        (folder / name).write_text(content)
    workspace = load_paths([str(folder)], Settings())
    workspace.cache = cache
    return workspace.project()


@pytest.fixture
def old_ddp(monkeypatch):
    """Takes back the one change that torch 2.12 made to the broadcast."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    monkeypatch.setattr(
        "torch.autograd._unsafe_preserve_version_counter", contextlib.nullcontext, raising=False
    )


def test_a_pinned_release_gets_the_broadcast_reported_and_only_an_unsafe_fix(tmp_path, old_ddp):
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        run_program({"main.py": TWICE})
    project = project_with(tmp_path, TWICE, {"requirements.txt": "torch==2.4.1+cu121\n"})
    (finding,) = analyse(project).findings
    assert (finding.rule, finding.place.line, finding.fix) == ("buffer-write", 8, "unsafe")
    (repaired,) = repair(project, unsafe=True).project.texts.values()
    assert "broadcast_buffers=False" in repaired
    run_program({"main.py": repaired})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("BatchNorm1d(6)", "BatchNorm1d(6, track_running_stats=False)"),
        ("BatchNorm1d", "LayerNorm"),
        ("right = net(", "right = net.module("),
        ("    right =", "    left.sum().backward()\n    left = 1\n    right ="),
        ("    left = net(", "    with net.no_sync():\n        left = net("),
        ("    left = net(", "    with torch.no_grad():\n        left = net("),
    ],
)
def test_what_works_in_an_old_release_is_not_reported(tmp_path, old_ddp, old, new):
    text = TWICE.replace(old, new)
    run_program({"main.py": text})
    assert not analyse(project_with(tmp_path, text, {"requirements.txt": "torch==2.4.1\n"})).findings


@pytest.mark.parametrize(
    ("name", "text", "is_old"),
    [
        ("requirements-gpu.txt", "numpy\ntorch>=1.13,<2.12\n", True),
        ("requirements.txt", "torch~=2.1.0", True),
        ("requirements.txt", "torch~=2.1", False),
        ("requirements.txt", "torch>=1.10\ntorchvision==0.11.1\npytorch-lightning==1.9.5", False),
        ("requirements.txt", "# torch==1.10\n", False),
        ("requirements.txt", "torch==2.12.0", False),
        ("environment.yml", "dependencies:\n  - pytorch::pytorch=1.7.0=py3.8_cuda11\n", True),
        ("pyproject.toml", '[project]\ndependencies = ["tqdm", "torch == 2.2.*"]\n', True),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = "2.0.1"\n', True),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = "^2.0.1"\n', False),
    ],
)
def test_the_release_is_read_from_the_project(tmp_path, name, text, is_old):
    assert bool(analyse(project_with(tmp_path, TWICE, {name: text})).findings) == is_old


def test_a_remembered_result_follows_the_pin_and_the_traceback(tmp_path):
    cache = ResultCache()
    for pins, expected in (
        ({}, 0),
        ({"requirements.txt": "torch==2.1"}, 1),
        ({"requirements.txt": "torch"}, 0),
    ):
        assert len(analyse(project_with(tmp_path, TWICE, pins, cache)).findings) == expected
    project = project_with(tmp_path, TWICE, {}, cache)
    project.shows_old_ddp = True
    assert analyse(project, fails=True).findings


@pytest.mark.parametrize("name", ["carried-state/lightning-state", "step-before-backward/lightning-toggled"])
def test_a_module_is_repaired_alike_with_no_trainer_in_sight(name):
    before, after = (
        text["main.py"].partition("\ntrainer =")[0] for text in (CASES[name].before, CASES[name].after)
    )
    assert applied({"main.py": before}) == {"main.py": after}


def test_a_file_named_like_the_framework_does_not_hide_it():
    case = CASES["carried-state/lightning-state"]
    others = {"models/__init__.py": "", "models/lightning.py": "SIZE = 4\n"}
    assert applied(case.before | others) == case.after | others


TAKING_TURNS = """\
class GAN(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.generator = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 4))
        self.critic = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))

    def configure_optimizers(self):
        return [{"optimizer": Adam(net.parameters())} for net in (self.generator, self.critic)]

    def training_step(self, real, batch_idx, optimizer_idx):
        if optimizer_idx == 0:
            self.fake = self.generator(torch.randn(len(real), 3))
            return -self.critic(self.fake).mean()
        return self.critic(self.fake).mean() - self.critic(real).mean()
"""


def test_the_optimizers_of_release_1_take_turns():
    repaired = TAKING_TURNS.replace("return self.critic(self.fake)", "return self.critic(self.fake.detach())")
    assert applied({"main.py": TAKING_TURNS}) == {"main.py": repaired}


def test_a_graph_that_accumulation_may_span_is_not_cut_by_default():
    text = CASES["carried-state/lightning-state"].before["main.py"]
    text = text.replace(
        "        loss = self.loss_on",
        "        if batch_idx % 2 == 0:\n            self.state = None\n        loss = self.loss_on",
    )
    text = text.replace(
        "    def loss_on",
        "    def backward(self, loss):\n        loss.backward(retain_graph=True)\n\n    def loss_on",
    )
    accumulating = {"main.py": text.replace("max_epochs=2", "max_epochs=2, accumulate_grad_batches=2")}
    run_program(accumulating)
    assert applied(accumulating) == accumulating
    assert [finding.fix for finding in findings_of({"main.py": text})] == ["safe"]


@pytest.mark.parametrize(
    ("parameter", "fix"), [("accelerator: Accelerator", "safe"), ("accelerator", "unsafe")]
)
def test_only_an_annotation_shows_what_an_accelerator_from_out_of_sight_is(parameter, fix):
    text = CASES["step-before-backward/fabric-probe"].before["main.py"].partition("\n\n\nL.Fabric")[0]
    lines = (line.replace("fabric", "accelerator") for line in text.split("\n") if ".setup" not in line)
    text = "\n".join(lines).replace("main(accelerator)", f"main({parameter})")
    assert [finding.fix for finding in findings_of({"main.py": text})] == [fix]


def test_a_learned_first_state_is_not_detached():
    text = CASES["carried-state/lightning-state"].before["main.py"]
    text = text.replace("self.state = None", "self.start = nn.Parameter(torch.zeros(1, 4, 5))")
    hook = "    def on_train_epoch_start(self):\n        self.state = self.start * 1, self.start * 2\n\n"
    text = text.replace("    def loss_on", f"{hook}    def loss_on")
    assert not run_program(applied({"main.py": text})).starved
    # Here a detach could only stand above the first use.
    returning = {"main.py": text.replace("loss = self.loss_on(series)", "return self.loss_on(series)")}
    assert [finding.fix for finding in findings_of(returning)] == [None]


def test_a_base_class_that_calls_manual_backward_gets_no_automatic_one():
    text = CASES["step-before-backward/lightning-toggled"].after["main.py"].partition("\n\ntrainer =")[0]
    text = text.replace("        self.automatic_optimization = False\n", "") + "        return d_loss\n"
    assert findings_of({"main.py": text}) == []


@pytest.mark.slow
def test_a_trace_names_the_cause_although_lightning_runs_the_backward(cli, folder):
    (folder / "main.py").write_text(CASES["carried-state/lightning-state"].before["main.py"])
    assert "error[carried-state]" in cli("trace", "main.py").text


def test_a_plain_program_loads_no_model_of_lightning_or_accelerate(folder):
    (folder / "main.py").write_text(CASES["carried-state/manual"].before["main.py"])
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    code += "from inplacefix.cli.main import main; main()"
    ran = subprocess.run([sys.executable, "-c", code, "check", "main.py"], capture_output=True, text=True)
    loaded = {name.removeprefix("inplacefix.analysis.models.") for name in ran.stdout.split()}
    assert "pytorch" in loaded
    assert loaded.isdisjoint({"lightning", "fabric", "accelerate", "arrays"})


def test_the_tape_of_another_library_runs_no_backward_of_torchs():
    program = """import warp as wp


class Agent:
    def __init__(self, model):
        self.loss = wp.zeros(model(wp.ones(1)))

    def update(self, tape):
        self.loss.zero_()
        tape.backward(self.loss)
"""
    assert findings_of({"agent.py": program}) == []
