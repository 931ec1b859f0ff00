"""What releases a fix that is held back for what a caller out of sight may pass."""

from pathlib import Path

import pytest
from inplacefix.cli.app import app
from typer.testing import CliRunner

from tests.helpers.fixture_cases import read_program
from tests.helpers.fixture_runs import run_program
from tests.helpers.real_tracebacks import log_of
from tests.helpers.sample_programs import CHECKOUT, lay_out, working_in


def fixture(name):
    folder = CHECKOUT / "tests/gaps/fixtures" / name
    return read_program(folder, "program"), read_program(folder, "unseen")["main.py"]


def applied(program, folder, *options, log=None):
    with working_in(folder):
        lay_out(program)
        if log:
            Path("error.log").write_text(log, encoding="utf-8")
            options += ("--traceback", "error.log")
        CliRunner().invoke(app, ["apply", *options], catch_exceptions=False)
        return {name: Path(name).read_text(encoding="utf-8") for name in program}


@pytest.mark.parametrize(
    ("name", "working", "failing"),
    [
        ("caller-passes-a-frozen-encoder", "f.parameters()", "[*encoder.requires_grad_().parameters()]"),
        ("caller-passes-the-projects-optimizer", "Sign(model", "torch.optim.SGD(model"),
        ("pasted-language-model-epoch", "fused=True", "fused=False"),
        ("first-layer-of-an-unseen-network", "train(model,", "train(nn.Sequential(model),"),
    ],
)
def test_a_traceback_shows_that_the_program_fails_with_what_is_passed(name, working, failing, tmp_path):
    program, main = fixture(name)
    caller = {"main.py": main.replace(working, failing)}
    log = log_of(program | caller)
    assert applied(program, tmp_path) == program
    assert run_program(applied(program, tmp_path, log=log) | caller).printed


def test_a_traceback_does_not_show_what_would_be_left_stale(tmp_path):
    program, main = fixture("caller-passes-a-derived-tensor")
    assert applied(program, tmp_path, log=log_of(program | {"main.py": main})) == program
    assert "out = out * y" in applied(program, tmp_path, "--unsafe-fixes")["learning.py"]
