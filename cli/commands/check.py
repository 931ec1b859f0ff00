"""`inplacefix check`."""

from __future__ import annotations

import sys

from ...workspace import runs
from ...workspace.cache import cached
from ...workspace.errors import SettingsError
from ..output.answers import print_unmatched
from ..output.formats import Format, print_findings
from ..output.progress import progress_bar
from ..output.summary import exit_status, print_check_summary, print_failures, print_unexamined
from .guard import guarded
from .inputs import Inputs, Override


def run_check(
    inputs: Inputs, output_format: Format, absolute: bool, override: Override, verbose: bool
) -> int:
    with guarded(inputs.subject):
        if absolute and output_format is not Format.concise:
            raise SettingsError("--absolute-paths goes with --format concise")
        settings = override(inputs.settings())
        workspace = inputs.load(settings, sys.stdin.buffer.read() if inputs.from_stdin else b"")
        with cached(workspace, inputs.real_paths), progress_bar("Checking") as progress:
            report = runs.check(workspace, progress)
        print_unmatched(report, sys.stdout if output_format is Format.text else sys.stderr)
        print_findings(report, output_format, sys.stdout, absolute=absolute)
        print_failures(report)
        if verbose:
            print_unexamined(report)
        print_check_summary(report, verbose=verbose)
    return exit_status(report, repairing=False)
