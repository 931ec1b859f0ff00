"""What the table says of layers, hooks and releases reaches the findings. torch judges each program."""

import json

import pytest
import torch

from tests.helpers.sample_programs import lay_out

START = """\
import torch
from torch import nn
torch.manual_seed(0)
x = torch.rand(4, 3, requires_grad=True)
w = torch.rand(3)
labels = torch.tensor([0, 1, 2, 0])
"""
LAYER = """\
layer = nn.{}
y = layer({})
with torch.no_grad():
    {}.mul_(2)
(y * y).sum().backward()
"""
HOOKED = """\
with torch.autograd.graph.{}:
    y = torch.sigmoid(x)
y += 1
y.sum().backward()
"""
CENTRED = "y = x * 2\ny -= y.mean(0)\ny.sum().backward()\n"


def gradient(program):
    """None where torch raises."""
    names = {}
    try:
        exec(program, names)
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)
        return None
    return names["x"].grad


def findings(cli, program, **files):
    lay_out({"net.py": program, **files})
    return json.loads(cli("check", "--format", "json").text)["findings"]


@pytest.mark.parametrize(
    ("layer", "inputs", "written", "raises"),
    [
        ("BatchNorm1d(3)", "x", "layer.running_mean", True),
        ("BatchNorm1d(3).eval()", "x", "layer.running_var", True),
        ("BatchNorm1d(3, affine=False)", "x", "layer.running_var", True),
        ("Sequential(nn.BatchNorm1d(3))", "x", "list(layer.buffers())[0]", True),
        ("BatchNorm1d(3)", "x + layer.running_var.sum()", "layer.running_var", True),
        ("BatchNorm1d(3)", "x", "layer.bias", False),
        ("InstanceNorm1d(4, track_running_stats=True)", "x", "layer.running_mean", False),
        ("LayerNorm(3)", "x", "layer.bias", True),
        ("GroupNorm(1, 3)", "x", "layer.bias", False),
        ("Linear(3, 3)", "x", "layer.bias", False),
        ("CrossEntropyLoss(w)", "x, labels", "w", True),
        ("NLLLoss(weight=w)", "x, labels", "layer.weight", True),
        ("BCEWithLogitsLoss(None, None, None, 'sum', w)", "x, torch.ones(4, 3)", "w", True),
        ("BCEWithLogitsLoss(pos_weight=w.clone())", "x, torch.ones(4, 3)", "w", False),
    ],
)
def test_a_write_to_what_a_layer_holds(cli, layer, inputs, written, raises):
    program = START + LAYER.format(layer, inputs, written)
    assert (gradient(program) is None) == raises
    assert [found["severity"] for found in findings(cli, program)] == ["error"] * raises
    repaired = cli("apply", "-", stdin=program).text
    if repaired != program:
        expected = gradient(program.replace(".mul_(2)", ""))
        torch.testing.assert_close(gradient(repaired), expected)


@pytest.mark.parametrize(
    ("context", "copies"),
    [
        ("save_on_cpu()", False),
        ("save_on_cpu(pin_memory=True)", True),
        ("saved_tensors_hooks(lambda t: t.detach(), lambda t: t)", False),
        ("saved_tensors_hooks(lambda t: t.clone(), lambda t: t)", True),
        ("saved_tensors_hooks(torch.clone, lambda t: t)", True),
    ],
)
def test_hooks_that_do_not_copy_hide_a_wrong_gradient(cli, context, copies):
    program = START + HOOKED.format(context)
    assert torch.equal(gradient(program), gradient(program.replace("y += 1", "y = y + 1"))) == copies
    assert [found["rule"] for found in findings(cli, program)] == ["silent-write"] * (not copies)


def test_save_on_cpu_is_taken_to_copy_in_a_program_that_chooses_a_device(cli):
    assert findings(cli, START + "x = x.cuda()\n" + HOOKED.format("save_on_cpu()")) == []


@pytest.mark.parametrize("pin", ["torch==2.0.1", "torch~=2.1.0", "torch>=2,<2.2"])
def test_mean_saves_its_input_in_the_releases_that_a_project_asks_for(cli, pin):
    (found,) = findings(cli, START + CENTRED, **{"requirements.txt": pin})
    assert "(in torch before 2.2, which requirements.txt asks for)" in found["message"]
    assert "y = y - y.mean(0)" in cli("apply", "--diff").text


@pytest.mark.parametrize("pin", ["numpy", "torch>=2.0", "torch==2.13.0", "torch==1.4.0"])
def test_mean_saves_nothing_otherwise(cli, pin):
    assert gradient(START + CENTRED) is not None
    assert findings(cli, START + CENTRED, **{"requirements.txt": pin}) == []


SCALED_LOSS = """\
import lightning, torch
class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 1)
    def training_step(self, batch, batch_idx):
        self.loss = self.layer(batch).pow(2).mean().sqrt()
        return self.loss
    def on_before_backward(self, loss):
        {} *= 0.5
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)
"""


@pytest.mark.parametrize(("written", "count"), [("loss", 0), ("self.loss", 1)])
def test_lightning_hands_its_hooks_a_quotient_of_the_loss(cli, written, count):
    assert len(findings(cli, SCALED_LOSS.format(written))) == count
