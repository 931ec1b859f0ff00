"""Where arguments or a layout change what an op saves, the table follows torch or gives no finding."""

from functools import partial

import pytest
import torch
from inplacefix.analysis.models.torch import variants
from inplacefix.analysis.models.torch.ops import table
from inplacefix.analysis.models.torch.ops.notation import lines
from inplacefix.analysis.models.torch.ops.special_cases import SPECIAL_CASES
from inplacefix.analysis.record.values import Const

from tests.analysis.models.ops.op_probe import can_need_gradient, claimed, layout, observe
from tests.analysis.models.ops.op_subjects import SUBJECTS
from tests.analysis.models.ops.test_autocast import findings, raises

pytestmark = pytest.mark.filterwarnings("ignore")

# For a condition of the form `p!=...`, a value that meets it.
OTHER = {"kernel_size": 2, "size": 2, "label_smoothing": 0.1, "reduction": "sum", "n": 5}
# Their settings are those of a layer that they hold, or need tensors of other shapes. Programs test them.
IN_PROGRAMS = {"TransformerEncoder", "TransformerDecoder", "mse_loss", "conv1d", "conv2d", "conv3d"}
CASES = [
    pytest.param(name, *case, id=f"{name}-{case[0][0].param}")
    for name in sorted({name for _, names, _ in lines(SPECIAL_CASES) for name in names} - IN_PROGRAMS)
    for case in table.special_cases(name)
]


def with_arguments(subject, text, sample, values):
    """The sample with these arguments, given to a layer's constructor unless its forward takes them."""
    parts = list(text.partition("->")[::2]) if subject.label.startswith("nn.") else [text]
    for param, value in values.items():
        where = -1 if param in subject.op.params and param != "log_input" else 0
        parts[where] = f"**dict({parts[where]}) | dict({param}={value!r})"
    if values.get("batch_first"):
        parts[-1] = f"**{{k: v for k, v in dict({parts[-1]}).items() if 'mask' not in k}}"
    if "size" in values:
        parts[0] = f"**dict({parts[0]}) | dict(scale_factor=None)"
    return partial(sample.func, *("->".join(parts) if given == text else given for given in sample.args))


def observations(name, values):
    for subject in (subject for subject in SUBJECTS.values() if subject.op.name == name):
        for text, sample in subject.samples.items():
            varied = with_arguments(subject, text, sample, values)
            try:
                operands = varied((), torch.float32).operands
                needs = {n for n, v in operands.items() if can_need_gradient(v)} - {*subject.op.constants}
                yield subject.op, observe(varied(needs, torch.float32), needs)
            except (AssertionError, RuntimeError, TypeError, ValueError):
                continue  # Another op of that name, which has no such parameter.


@pytest.mark.parametrize(("name", "conditions", "changes"), CASES)
def test_special_case_matches_torch(name, conditions, changes):
    values = {c.param: OTHER[c.param] if c.relation == "!=" else c.values[0] for c in conditions}
    values = {param: False if param == "norm_first" else value for param, value in values.items()}
    values = {param: value for param, value in values.items() if value is not None}
    differences = set()
    for op, seen in observations(name, values):
        fitted = variants.fitted(op, {param: Const(value) for param, value in values.items()})
        before, after = (claimed(row, seen.needs, len(seen.outputs)) for row in (op, fitted))
        assert after - before <= seen.saved
        differences |= (after - before) | (before - after - seen.saved)
        if fitted.several:
            differences |= {"several"} if len(seen.outputs) > 1 else set()
        elif fitted.outputs != op.outputs:
            assert layout(seen.returned, seen.differentiable) == fitted.outputs
    expected = {change.lstrip("+-") for change in changes if not change.startswith("->")}
    assert expected <= differences | {difference.rstrip("012") for difference in differences}


START = """\
import os, torch
from torch import nn
import torch.nn.functional as F
x = torch.rand(2, 4, 4, requires_grad=True) * 2
w = nn.Parameter(torch.rand(4, 4))
y = {}
x *= 2
y.sum().backward()
"""
ENCODER = "nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 4{}), 1)(x)"


@pytest.mark.parametrize(
    ("call", "fails"),
    [
        ("nn.Conv1d(4, 4, 3, padding=1, padding_mode='circular')(x)", False),
        ("nn.Conv1d(4, 4, 3, padding=1, padding_mode='reflect')(x)", True),
        ("nn.Conv1d(4, 4, 3, padding=1, padding_mode=os.environ.get('PADDING', 'circular'))(x)", False),
        ("nn.Conv1d(4, 4, 3, padding='same')(x)", True),
        ("nn.Conv1d(4, 4, 2, padding='same')(x)", False),
        ("F.conv1d(x, w.view(2, 4, 2), padding='same')", False),
        ("F.conv1d(x, w.view(2, 4, 2), padding=1)", True),
        ("nn.AdaptiveAvgPool2d((1, 1))(x)", False),
        ("nn.AdaptiveAvgPool2d((1, 2))(x)", True),
        ("F.adaptive_avg_pool1d(x, 1)", False),
        ("F.mse_loss(x, x.detach() + 1, weight=torch.ones(2, 4, 4))", False),
        ("nn.MultiheadAttention(4, 2)(x, x, x)[0]", True),
        ("nn.MultiheadAttention(4, 2, batch_first=True)(x, x, x)[0]", False),
        (ENCODER.format(""), True),
        (ENCODER.format(", batch_first=True"), False),
        (ENCODER.format(", batch_first=True, norm_first=True"), True),
        ("F.max_pool1d(x, 2, return_indices=True)[0].mul_(2)", True),
        ("nn.Linear(4, 4)(x.transpose(1, 2))", False),
        ("nn.Linear(4, 4)(x[0].t())", True),
        ("nn.GroupNorm(2, 4)(x.transpose(1, 2))", False),
        ("x.permute(0, 2, 1) @ w", False),
        ("x @ x.transpose(1, 2)", True),
        ("x.view(2, 4, 2, 2).transpose(1, 2) @ (w * 2).view(2, 2, 2, 2)", False),
        ("sum(torch.tensor_split(x, 2))", False),
        ("x.tensor_split(2)[0].sin()", True),
        ("(x + 1).hsplit(2)[0].mul_(2)", False),
        ("torch.meshgrid(x.flatten(), w[0], indexing='ij')[0].sin()", True),
        ("torch.distributions.TanhTransform()(x)", False),
        ("torch.distributions.SoftplusTransform()(x)", True),
        ("torch.distributions.ExpTransform().inv(x)", True),
        ("torch.distributions.ComposeTransform([torch.distributions.AbsTransform()])(x)", True),
        ("torch.distributions.HalfNormal(x).entropy()", True),
    ],
)
def test_an_operand_that_is_overwritten(cli, call, fails):
    assert raises(START.format(call)) == fails
    assert [found["severity"] for found in findings(cli, START.format(call))] == ["error"] * fails


COMPOSED = """\
import torch
from torch import distributions as D
loc = torch.zeros(3, 2, requires_grad=True)
value = torch.full((3,), 0.5, requires_grad=True) * 1
squashed = D.TransformedDistribution(D.Normal(loc[:, 0], 1.0), [D.TanhTransform()])
mixture = D.MixtureSameFamily(D.Categorical(logits=loc), D.Normal(loc, 1.0))
y = {}
{} *= 0.5
y.sum().backward()
"""


@pytest.mark.parametrize(
    ("call", "written", "fails"),
    [
        ("squashed.rsample()", "y", True),
        ("squashed.log_prob(value)", "value", True),
        ("squashed.log_prob(value)", "y", False),
        ("mixture.log_prob(value)", "value", False),
    ],
)
def test_a_distribution_that_is_made_of_others(cli, call, written, fails):
    assert raises(COMPOSED.format(call, written)) == fails
    assert len(findings(cli, COMPOSED.format(call, written))) == fails
