"""Saves that only an error shows. benchmarks/torch1_saves.py checks those of older releases."""

import pytest
from inplacefix.workspace import runs
from inplacefix.workspace.loading import load_paths
from inplacefix.workspace.settings import Settings
from inplacefix.workspace.tracebacks.logs import error_in

from tests.helpers.sample_programs import lay_out

MODIFIED = "one of the variables needed for gradient computation has been modified by an inplace operation"
PROGRAM = """import torch
from torch import nn

weight = nn.Parameter(torch.ones(2, 3))
y = {}
{}
loss.backward()
"""
MASKED = PROGRAM.format("weight - 2", "y[y < 0] = y[y < 0] * 2\nloss = y.sum()")
CENTRED = PROGRAM.format("weight.mm(torch.ones(3, 3))", "y -= y.mean(1, keepdim=True)\nloss = y.sum()")
LAYERS = PROGRAM.format("nn.Sequential({}, nn.Dropout(inplace=True))(weight * 2)", "loss = y.sum()")
PIECE = PROGRAM.format("weight * 2", "a, b = y.chunk(2)\nloss = (a + b.clamp_(0, 1)).sum()")


def message(op):
    tensor = f"[torch.FloatTensor [2, 3]], which is output 0 of {op}, is at version 1; expected version 0"
    return f"{MODIFIED}: {tensor}" if op else MODIFIED


def fixed(program, log):
    lay_out({"main.py": program})
    workspace = load_paths(["."], Settings(jobs=1))
    workspace.error = error_in(log) if log else None
    report = runs.fix(workspace)
    assert not report.crashes
    after = "".join(change.after.decode() for change in report.changes.values())
    return report, [line for line in after.splitlines() if line not in program.splitlines()]


def gradient(program):
    scope = {}
    exec(program, scope)
    return scope["weight"].grad.tolist()


@pytest.mark.parametrize(
    ("program", "op"), [(MASKED, "SubBackward0"), (CENTRED, "MmBackward0"), (MASKED, "")]
)
def test_the_error_gets_a_repair_that_keeps_the_gradient(folder, program, op):
    assert fixed(program, "")[1] == []
    report, _ = fixed(program, message(op))
    (change,) = report.changes.values()
    assert (report.traceback.is_matched, report.findings) == (bool(op), [])
    assert gradient(change.after.decode()) == gradient(program)


def test_an_update_through_a_mask_is_not_repaired_by_a_clone(folder):
    program = MASKED.replace("= y[y < 0] * 2", "+= 1")
    report, lines = fixed(program, message("SubBackward0"))
    assert ([(f.location.line, f.matches) for f in report.findings], lines) == ([(6, True)], [])
    assert "torch.where" in str(report.findings[0])


def test_the_versions_choose_between_two_networks(folder):
    program = """import torch


class Twice(torch.nn.Linear):
    def forward(self, x):
        y = x.mm(self.weight).squeeze()
        y -= y.mean(1)
        y *= 2
        return y


class Once(torch.nn.Linear):
    def forward(self, x):
        y = x.mm(self.weight).squeeze()
        y += y.mean(1)
        return y


Twice(3, 3)(torch.ones(3, 3)).sum().backward()
"""
    assert fixed(program, message("MmBackward0"))[1] == ["        y = y + y.mean(1)"]


def test_an_activation_in_place_saved_what_it_wrote(folder):
    program = LAYERS.format("nn.ReLU6(inplace=True)")
    (line,) = fixed(program, message("HardtanhBackward1"))[1]
    assert "nn.ReLU6(inplace=True), nn.Dropout(inplace=False)" in line


def test_a_write_to_a_piece_was_reported_at_the_backward(folder):
    assert fixed(PIECE, message("MulBackward0"))[0].traceback.is_matched
    assert not fixed(PIECE, message("TanhBackward0"))[0].traceback.is_matched


@pytest.mark.parametrize(
    ("program", "op"),
    [
        (MASKED, "ReluBackward0"),
        (MASKED.replace("weight - 2", "weight.mm(torch.ones(3, 3))"), "MmBackward0"),
        (CENTRED, "MmBackward"),
        (MASKED.replace("y[y < 0] * 2", "0"), "SubBackward0"),
        (LAYERS.format("nn.ReLU6()"), "HardtanhBackward0"),
    ],
    ids=["another op", "too new for the save", "too old for the save", "no read", "not in place"],
)
def test_a_save_that_the_error_does_not_bear_out_is_not_assumed(folder, program, op):
    report, lines = fixed(program, message(op))
    assert (report.traceback.is_matched, lines) == (False, [])


def test_a_fault_of_every_release_comes_first(folder):
    program = MASKED.replace("loss = y.sum()", "z = weight - 1\nloss = y.sum() + z.sin().sum()\nz += 1")
    assert all("z" in line for line in fixed(program, message("SubBackward0"))[1] or [""])


FIELD = """from torch import nn

import zoo


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = zoo.load()

    def forward(self, x):
        out = self.body(x)
        y = out["last"]
        y *= 2
        return {}
"""


@pytest.mark.parametrize(
    ("result", "op", "expected"),
    [
        ("y", "TanhBackward0", ["        y = y * 2"]),
        ("y", "AddBackward0", []),
        ("y + out['last']", "TanhBackward0", []),
        ("y, out", "TanhBackward0", []),
        ("y + sum(out.values())", "TanhBackward0", []),
    ],
    ids=["its op", "an op that saves no output", "read again", "the whole is returned", "the whole is read"],
)
def test_a_field_of_a_network_s_result_may_be_saved(folder, result, op, expected):
    assert fixed(FIELD.format(result), "")[1] == []
    assert fixed(FIELD.format(result), message(op))[1] == expected
