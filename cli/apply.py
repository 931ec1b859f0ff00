"""`inplacefix apply`."""

from __future__ import annotations

import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from ..workspace import runs
from ..workspace.cache import cached
from ..workspace.errors import SettingsError
from ..workspace.loading import Workspace
from ..workspace.reports import Report
from . import options
from .diffs import print_patch
from .formats import Format, print_findings
from .guard import guarded
from .inputs import STDIN, Inputs
from .interactive import Approver
from .progress import progress_bar
from .streams import write_bytes
from .summary import exit_status, print_apply_summary, print_failures, print_repairs, print_unexamined


class ApplyCommand(TyperCommand):
    """An editor replaces its buffer with our output, so even a mistyped option hands the buffer back."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_filter = STDIN in args and "--diff" not in args and "--help" not in args
        try:
            return super().parse_args(ctx, args)
        except Exception:
            if is_filter and not sys.stdin.isatty():
                write_bytes(sys.stdin.buffer.read(), sys.stdout)
            raise


def apply(
    paths: options.Paths = None,
    diff: options.Diff = False,
    notes: options.Notes = None,
    unsafe: options.Unsafe = None,
    interactive: Annotated[bool, typer.Option("--interactive", help="Ask before each repair.")] = False,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    stdin_filename: options.StdinFilename = None,
    jobs: options.Jobs = None,
    verbose: options.Verbose = False,
    cache: options.Cache = None,
) -> None:
    """Repair the in-place writes that break backward. Runs none of your code."""
    inputs = Inputs(paths, stdin_filename)
    with guarded(inputs.subject):
        buffer = sys.stdin.buffer.read() if inputs.from_stdin else b""
        try:
            if interactive and inputs.from_stdin:
                raise SettingsError(
                    "--interactive reads answers from standard input, so the path cannot be -"
                )
            settings = inputs.settings().overridden(
                select=select,
                ignore=ignore,
                exclude=exclude,
                notes=notes,
                unsafe=unsafe,
                jobs=jobs,
                cache=cache,
            )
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
            runs.write_changes(report)
        print_findings(report, Format.text, sys.stderr)
        print_repairs(report)
        print_failures(report)
        if verbose:
            print_unexamined(report)
        print_apply_summary(report, written=not diff, unsafe=settings.unsafe, verbose=verbose)
    raise typer.Exit(exit_status(report, repairing=True))


def _find_repairs(workspace: Workspace, interactive: bool) -> Report:
    if interactive:
        return runs.fix(workspace, approve=Approver(workspace))
    with progress_bar("Repairing") as progress:
        return runs.fix(workspace, progress=progress)
