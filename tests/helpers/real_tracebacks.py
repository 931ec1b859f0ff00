"""The logs that torch itself prints for a broken program."""

import contextlib
import io
import runpy
import traceback
import warnings

import torch

from tests.helpers.fixture_runs import installed


def log_of(program, anomaly=False):
    """Runs it from a temporary folder, so the paths are never those that the tool is given."""
    torch.manual_seed(0)
    with (
        installed(program) as main,
        warnings.catch_warnings(record=True) as caught,
        torch.autograd.set_detect_anomaly(anomaly, check_nan=False),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        warnings.simplefilter("always")
        try:
            runpy.run_path(main, run_name="__main__")
        except RuntimeError:
            return "".join(f"UserWarning: {one.message}\n" for one in caught) + traceback.format_exc()
    raise AssertionError("the program does not fail")
