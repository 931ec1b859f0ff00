"""The model of einops against einops itself: what shares a version counter, and what is saved."""

import pytest

from tests.analysis.rules.test_fixtures import applied, findings_of
from tests.helpers.fixture_cases import INPLACE_ERROR
from tests.helpers.fixture_runs import assert_same_values, reference_run, run_program

PROGRAM = """\
import torch
from einops import einsum, pack, rearrange, reduce, repeat, unpack
from einops.layers.torch import Rearrange, Reduce

w = torch.randn(2, 4, 6, requires_grad=True)
v = torch.randn(2, 4, 6, requires_grad=True)
fixed = torch.randn(2, 4, 6)
x = {source}
y = {call}
{write}
(x.pow(2).sum() + y.pow(2).sum()).backward()
"""
PROBES = {
    "shares": ("w.exp()", "y[0] = 1.0"),
    "saves its input": ("w * 2", "x[0] = 1.0"),
    "saves its result": ("w * 2", "y[0] = 1.0"),
}
CALLS = [
    'rearrange(x, "a b c -> a b c")',
    'rearrange(x, "a b c -> c a b")',
    'rearrange(x, "a b c -> a (b c)")',
    'rearrange(x, "a b c -> c (a b)")',
    'rearrange(x, "a b c -> a (c b)")',
    'rearrange(x, "a b c -> b (a c)")',
    'rearrange(x, "a b (h d) -> a h b d", h=2)',
    'rearrange(x, "a b (h d) -> (a h) b d", h=2)',
    'rearrange(x, "a b c -> a 1 b () c")',
    'rearrange(x, "... c -> c ...")',
    'rearrange(x, "a ... -> a (...)")',
    'rearrange(x, "a ... -> (... a)")',
    'rearrange(x.transpose(1, 2), "a c b -> a (c b)")',
    'rearrange(x[:, :, :2], "a b c -> a (b c)")',
    'rearrange(rearrange(x, "a b c -> a c b"), "a c b -> a (c b)")',
    'rearrange([x, x], "k a b c -> a k b c")',
    'rearrange(tensor=x, pattern="a b c -> b a c")',
    'repeat(x, "a b c -> r a b c", r=1)',
    'repeat(x, "a b c -> (a r) b c", r=2)',
    'repeat(x, "a b c -> a b (2 c)")',
    *(f'reduce(x, "a b c -> a c", "{how}")' for how in ("sum", "mean", "max", "min", "prod")),
    'reduce(x, "a b c -> (c a)", "max")',
    'reduce(x, "a b (c 2) -> a b c", "max")',
    'reduce(x, "a b c -> c b a", "max")',
    'reduce(x, "a ... -> a", "mean")',
    'einsum(x, v, "a i c, a j c -> a i j")',
    'einsum(x, fixed, "a i c, a j c -> a i j")',
    'einsum(x, v, v, "a b c, a b c, a b c -> a b")',
    'einsum(x, "a b c -> a b")',
    'pack([x], "a * c")[0]',
    'pack([x, v], "a *")[0]',
    'unpack(x, [[2], [2]], "a * c")[1]',
    'unpack(x, [[], [1, 3]], "a * c")[0]',
    'Rearrange("a b c -> a (b c)")(x)',
    'Rearrange("a b c -> a (c b)")(x)',
    'Reduce("a b c -> a c", "max")(x)',
    'Reduce("a b c -> a c", reduction="mean")(x)',
]
# Views that the model cannot tell from copies. It finds no fault through them, and must do no harm.
UNSURE = [
    'rearrange(x[:1], "a b c -> b (a c)")',
    'rearrange(x, "a b c" + " ".join(["->", "c a b"]).lower())',
    'einsum(x, "a b c -> c b a")',
]


def program_of(call, source, write):
    return {"main.py": PROGRAM.format(source=source, call=call, write=write)}


def raises(program):
    try:
        run_program(program)
    except RuntimeError as error:
        assert INPLACE_ERROR in str(error)
        return True
    return False


@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize("call", CALLS)
def test_there_is_a_finding_just_where_torch_raises(call, probe):
    program = program_of(call, *PROBES[probe])
    fails = raises(program)
    assert {finding.severity for finding in findings_of(program)} == ({"error"} if fails else set())
    assert_same_values(run_program(applied(program, notes=True)), reference_run(program))


@pytest.mark.parametrize("write", ["x[0] = 1.0", "y += 1"])
@pytest.mark.parametrize("call", UNSURE)
def test_a_write_that_may_be_shared_is_not_rewritten(call, write):
    program = program_of(call, "w * 2", write)
    assert not raises(program)
    assert [finding.fix for finding in findings_of(program, notes=True)] == [None]
