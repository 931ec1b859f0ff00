"""Under autocast, some ops save converted copies. torch judges the lists and each program."""

import json
import re
from importlib.resources import files

import pytest
import torch
from inplacefix.analysis.models.torch.ops import table

from tests.analysis.models.ops.op_probe import Call, can_need_gradient, observe, tensors
from tests.analysis.models.ops.op_subjects import SUBJECTS
from tests.helpers.sample_programs import lay_out

pytestmark = pytest.mark.filterwarnings("ignore")

START = """\
import contextlib, os, torch
from torch import nn
import torch.nn.functional as F
norm, one, two = nn.LayerNorm(4), nn.Linear(4, 4), nn.Linear(4, 4)
x = norm(torch.randn(3, 4))
amp = os.environ.get("AMP") != "off"
"""
RESIDUAL = "with {}:\n    x += one(x)\nx.sum().backward()\n"
INSIDE = "with torch.autocast('cpu'):\n    {}\ny.float().sum().backward()\n"
DECORATED = "@{}\ndef block(x):\n    return one(x)\nx += block(x)\nx.sum().backward()\n"
STALE = """\
mixed = torch.autocast("cpu")
class Entering:
    def __enter__(self):
        mixed.__enter__()
    def __exit__(self, *error):
        mixed.__exit__(*error)
optimizer = torch.optim.SGD({layer}.parameters(), lr=0.1)
x = torch.randn(3, 4, requires_grad=True)
with {context}:
    old = {layer}(x)
for epoch in range(3):
    ratio = torch.exp({layer}(x) - old.float())
    optimizer.zero_grad()
    ratio.mean().backward(retain_graph=True)
    optimizer.step()
"""


def raises(program):
    try:
        exec(program, {})
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)
        return True
    return False


def findings(cli, program):
    lay_out({"net.py": program})
    return json.loads(cli("check", "--format", "json").text)["findings"]


@pytest.mark.parametrize(
    ("body", "fails"),
    [
        (RESIDUAL.format("torch.autocast('cpu')"), False),
        (RESIDUAL.format("torch.amp.autocast(x.device.type, torch.bfloat16)"), False),
        (RESIDUAL.format("torch.cpu.amp.autocast()"), False),
        (RESIDUAL.format("torch.autocast('cpu', enabled=False)"), True),
        (RESIDUAL.format("torch.autocast('cpu', dtype=torch.float32)"), True),
        (RESIDUAL.format("torch.autocast('cpu'), torch.autocast('cpu', None, False)"), True),
        (DECORATED.format("torch.autocast('cpu')"), False),
        (DECORATED.format("torch.autocast('cpu', enabled=False)"), True),
        ("x += torch.autocast('cpu')(lambda x: one(x))(x)\nx.sum().backward()\n", False),
        (INSIDE.format("y = x + one(x); y += two(y)"), False),
        (INSIDE.format("y = x @ one.weight; x *= 2"), False),
        (INSIDE.format("y = one(x).relu() * 2; y += two(y)"), True),
        (INSIDE.format("y = one(x).float(); y += two(y)"), False),
        (INSIDE.format("y = one(x); one.weight.detach().mul_(2)"), False),
        (INSIDE.format("y = norm(x); x *= 2"), True),
        (INSIDE.format("y = one(x).tanh(); y *= 2"), True),
        (INSIDE.format("y = F.mse_loss(x, x * 2); x *= 2"), True),
        (INSIDE.format("h = one(x); y = F.mse_loss(h, x); h *= 2"), False),
    ],
)
def test_an_overwritten_operand(cli, body, fails):
    assert raises(START + body) == fails
    assert [found["severity"] for found in findings(cli, START + body)] == ["error"] * fails


@pytest.mark.parametrize(
    "body",
    [
        RESIDUAL.format("torch.autocast('cpu', enabled=amp)"),
        RESIDUAL.format("torch.autocast('cuda')"),
        RESIDUAL.format("torch.cuda.amp.autocast()"),
        RESIDUAL.format("torch.autocast('cpu') if amp else contextlib.nullcontext()"),
        DECORATED.format("torch.autocast('cpu', enabled=amp)"),
    ],
)
def test_where_a_setting_decides_the_values_are_kept(cli, body, monkeypatch):
    monkeypatch.setenv("AMP", "off")
    assert raises(START + body)
    (found,) = findings(cli, START + body)
    assert found["severity"] == "warning" and "unless autocast" in found["message"]
    assert not raises(cli("apply", "-", stdin=START + body).text)


def test_a_network_that_is_moved_to_the_gpu_is_under_its_autocast(cli):
    assert findings(cli, START + "one.cuda()\n" + RESIDUAL.format("torch.cuda.amp.autocast()")) == []


@pytest.mark.parametrize(
    ("layer", "context", "fails"),
    [
        ("one", "torch.autocast('cpu')", False),
        ("one", "torch.autocast('cpu', enabled=amp)", False),
        ("one", "contextlib.ExitStack() as stack, contextlib.nullcontext(stack.enter_context(mixed))", False),
        ("one", "Entering()", False),
        ("one", "torch.autocast('cpu', enabled=False)", True),
        ("norm", "torch.autocast('cpu')", True),
    ],
)
def test_a_training_step_is_changed_only_if_it_is_bound_to_fail(cli, layer, context, fails):
    program = START + STALE.format(layer=layer, context=context)
    assert raises(program) == fails
    assert [found["severity"] for found in findings(cli, program)] == ["error" if fails else "warning"]
    assert fails or cli("apply", "-", stdin=program).text == program


@pytest.mark.parametrize(
    ("settings", "severities"),
    [("precision='bf16'", []), ("precision=os.environ['P']", ["warning"]), ("precision=32", ["error"])],
)
def test_a_frameworks_precision(cli, settings, severities):
    body = f"from lightning import Fabric\none = Fabric({settings}).setup(one)\n"
    body += "x += one(x)\nx.sum().backward()\n"
    assert [found["severity"] for found in findings(cli, START + body)] == severities


def converted(subject, sample, dtype):
    """The operands of this type that are saved outside autocast, and those of which it saves copies."""
    call = sample((), torch.float32)
    needs = {n for n, v in call.operands.items() if can_need_gradient(v) and n not in subject.op.constants}
    call = sample(needs, torch.float32)
    if dtype is torch.bfloat16:
        needs -= {"weight"}  # Weights are not results of earlier ops.
    for name in needs:
        for tensor in tensors(call.operands[name]):
            if tensor.dtype is torch.float32 and not isinstance(tensor, torch.nn.Parameter):
                tensor.data = tensor.data.to(dtype)
    saved = {
        name for name in observe(call, needs).saved & needs if tensors(call.operands[name])[0].dtype is dtype
    }
    return saved, saved - observe(Call(torch.autocast("cpu")(call.run), call.operands), needs).saved


def test_the_list_for_the_cpu_is_torchs():
    wrong = set()
    for subject in SUBJECTS.values():
        op, cast = subject.op, table.cast(subject.op.name, "cpu")
        if op.mutates or not op.saves or cast == "partly" or subject.label.startswith("distributions."):
            continue
        for sample in subject.samples.values():
            for dtype, converting in ((torch.float32, "low"), (torch.bfloat16, "float")):
                try:
                    saved, copied = converted(subject, sample, dtype)
                except (RuntimeError, ValueError):
                    continue  # It has no kernel for this type.
                if copied != (saved if cast == converting else set()):
                    wrong.add((subject.label, converting))
    assert not wrong


@pytest.mark.parametrize(("macro", "cast"), [("LOWER_PRECISION_FP", "low"), ("FP32", "float")])
def test_the_list_for_cuda_is_that_of_torchs_header(macro, cast):
    header = (files("torch") / "include/ATen/autocast_mode.h").read_text(encoding="utf-8")
    listed = re.findall(
        r"_\((\w+)", header.partition(f"#define AT_FORALL_{macro}(_)")[2].partition("\n\n")[0]
    )
    known = {subject.op.name for subject in SUBJECTS.values()}
    names = {name.removeprefix("linalg_") for name in listed} & known
    assert len(names) > 10 and {name for name in names if table.cast(name, "cuda") != cast} == set()
