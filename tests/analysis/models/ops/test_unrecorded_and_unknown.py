"""An autograd Function's own methods record nothing, and an op without a row is the ground of no finding."""

import pytest

from tests.analysis.models.ops.test_autocast import findings, raises
from tests.helpers.sample_programs import lay_out

METHOD = """\
    @staticmethod
    def {}(ctx, x):
        y = torch.sigmoid(x)
        y *= 2
        return y
"""
WITH_SETUP = """\
import torch
class Exp(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x.exp()
    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward({saved})
    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0]
x = torch.rand(3, requires_grad=True) * 2
y = Exp.apply(x)
y += 1
y.sum().backward()
"""


@pytest.mark.parametrize("method", ["forward", "backward"])
@pytest.mark.parametrize("base", ["torch.autograd.Function", "bases.Base", "installed.Base"])
def test_a_function_is_examined_with_gradients_off(cli, base, method):
    lay_out({"bases.py": "from torch.autograd.function import Function\nclass Base(Function): ...\n"})
    program = f"import torch, bases, installed\nclass Op({base}):\n" + METHOD.format(method)
    assert findings(cli, program) == []


def test_the_same_forward_of_a_module_is_a_fault(cli):
    method = METHOD.format("forward").replace("    @staticmethod\n", "").replace("ctx", "self")
    assert len(findings(cli, "import torch\nclass Op(torch.nn.Module):\n" + method)) == 1


@pytest.mark.parametrize(("saved", "fails"), [("output", True), ("inputs[0]", False)])
def test_setup_context_says_what_is_saved(cli, saved, fails):
    program = WITH_SETUP.format(saved=saved)
    assert raises(program) == fails
    assert [found["severity"] for found in findings(cli, program)] == ["error"] * fails


@pytest.mark.parametrize(
    "call", ["torch._neg_view(x).clone()", "torch._shape_as_tensor(x) + x", "x._neg_view() + 1"]
)
def test_an_op_without_a_row_gives_no_finding(cli, call):
    program = (
        f"import torch\nx = torch.rand(3, requires_grad=True) * 2\ny = {call}\nx *= 2\ny.sum().backward()\n"
    )
    assert not raises(program)
    assert findings(cli, program) == []
