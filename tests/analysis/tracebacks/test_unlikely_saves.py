"""A fault that rests on an unlikely save is found only on a traceback's word."""

from inplacefix.workspace import runs
from inplacefix.workspace.loading import load_paths
from inplacefix.workspace.settings import Settings
from inplacefix.workspace.tracebacks.logs import error_in

from tests.helpers.real_tracebacks import log_of
from tests.helpers.sample_programs import lay_out

TRAIN = """def step(criterion, out, penalty):
    loss = criterion(out)
    loss += penalty.abs().sum()
    loss.backward()
"""
MAIN = """import torch
from train import step

weights = torch.ones(3, requires_grad=True)
step(lambda out: out.sum().sqrt(), weights * 2, weights)
"""


def test_a_write_to_an_unknown_loss_needs_its_traceback(folder):
    lay_out({"train.py": TRAIN})
    workspace = load_paths(["."], Settings(jobs=1))
    assert runs.check(workspace).findings == []
    workspace = load_paths(["."], Settings(jobs=1))
    workspace.error = error_in(log_of({"main.py": MAIN, "train.py": TRAIN}))
    (finding,) = runs.check(workspace).findings
    assert (finding.location.line, finding.matches, finding.fix) == (3, True, "safe")


CHAIN = """import torch


def chain(steps):
    out = torch.ones(2, 3)
    for i in range(1, 3):
        out[:, i] = out[:, i - 1] * steps[:, i]
    return out
"""


def test_a_helper_whose_argument_may_need_a_gradient_needs_its_traceback(folder):
    lay_out({"train.py": CHAIN})
    workspace = load_paths(["."], Settings(jobs=1))
    assert runs.check(workspace).findings == []
    main = "from train import *\n\nchain(torch.ones(2, 3, requires_grad=True)).sum().backward()\n"
    workspace = load_paths(["."], Settings(jobs=1))
    workspace.error = error_in(log_of({"main.py": main, "train.py": CHAIN}))
    (finding,) = runs.check(workspace).findings
    assert (finding.location.line, finding.matches, finding.fix) == (7, True, "safe")
