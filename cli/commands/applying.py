"""What `inplacefix apply` does once its arguments are read."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import TextIO

from ...workspace import runs
from ...workspace.cache import cached
from ...workspace.errors import SettingsError
from ...workspace.loading import Workspace
from ...workspace.reports import Report
from ...workspace.settings import Settings
from ..output.answers import print_unmatched
from ..output.diffs import print_patch
from ..output.formats import Format, print_findings
from ..output.progress import progress_bar
from ..output.streams import write_bytes
from ..output.summary import exit_status, print_apply_summary, print_failures, print_repairs, print_unexamined
from .guard import guarded
from .inputs import STDIN, Inputs
from .saving import changes_written


def run_apply(
    inputs: Inputs,
    diff: bool,
    override: Callable[[Settings], Settings],
    verbose: bool = False,
    interactive: bool = False,
    output_format: Format = Format.text,
) -> int:
    with guarded(inputs.subject), ExitStack() as reporting:
        buffer = sys.stdin.buffer.read() if inputs.from_stdin else b""
        try:
            if interactive and (inputs.from_stdin or inputs.traceback == STDIN):
                taken = "path" if inputs.from_stdin else "traceback"
                raise SettingsError(
                    f"--interactive reads answers from standard input, so the {taken} cannot be -"
                )
            settings = override(inputs.settings())
            workspace = inputs.load(settings, buffer)
            with cached(workspace, inputs.real_paths):
                report = _find_repairs(workspace, interactive)
            if inputs.from_stdin and inputs.buffer_path in report.changes:
                buffer = report.changes[inputs.buffer_path].after
        finally:
            if inputs.from_stdin and not diff:
                write_bytes(buffer, sys.stdout)
        if diff:
            print_patch(report.changes.values())
        elif not inputs.from_stdin:
            reporting.enter_context(changes_written(report))
        is_taken = diff or inputs.from_stdin or output_format is Format.text
        print_outcome(report, settings, output_format, sys.stderr if is_taken else sys.stdout, diff, verbose)
    return exit_status(report, repairing=True)


def print_outcome(
    report: Report, settings: Settings, output_format: Format, stream: TextIO, diff: bool, verbose: bool
) -> None:
    """The findings that are left go to `stream`."""
    print_findings(report, output_format, stream)
    print_repairs(report)
    print_unmatched(report, sys.stderr)
    print_failures(report)
    if verbose:
        print_unexamined(report)
    print_apply_summary(report, written=not diff, unsafe=settings.unsafe, verbose=verbose)


def _find_repairs(workspace: Workspace, interactive: bool) -> Report:
    if interactive:
        from .interactive import Approver

        return runs.fix(workspace, approve=Approver(workspace))
    with progress_bar("Repairing") as progress:
        return runs.fix(workspace, progress=progress)
