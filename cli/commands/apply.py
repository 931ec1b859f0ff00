"""`inplacefix apply`."""

from __future__ import annotations

import sys
from itertools import pairwise
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from ...workspace.settings import Settings
from ..output.streams import write_bytes
from . import options
from .applying import run_apply
from .inputs import STDIN, Inputs


class ApplyCommand(TyperCommand):
    """An editor replaces its buffer with our output, so even a mistyped option hands the buffer back."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        paths = [arg for before, arg in pairwise(["", *args]) if before != "--traceback"]
        is_filter = STDIN in paths and "--diff" not in args and "--help" not in args
        try:
            return super().parse_args(ctx, args)
        except Exception:
            if is_filter and not sys.stdin.isatty():
                write_bytes(sys.stdin.buffer.read(), sys.stdout)
            raise


def apply(
    paths: options.Paths = None,
    diff: options.Diff = False,
    traceback: options.Traceback = None,
    notes: options.Notes = None,
    unsafe: options.Unsafe = None,
    interactive: Annotated[bool, typer.Option("--interactive", help="Ask before each repair.")] = False,
    line: Annotated[
        str | None,
        typer.Option("--line", metavar="FILE:N", help="Rewrite this line, even if no fault is seen there."),
    ] = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    stdin_filename: options.StdinFilename = None,
    jobs: options.Jobs = None,
    verbose: options.Verbose = False,
    cache: options.Cache = None,
) -> None:
    """Repair the in-place writes that break backward. Runs none of your code."""

    def override(settings: Settings) -> Settings:
        return settings.overridden(
            select=select, ignore=ignore, exclude=exclude, notes=notes, unsafe=unsafe, jobs=jobs, cache=cache
        )

    if line is not None:
        from .one_line import run_line

        others = {"--traceback": traceback, "--interactive": interactive, "--stdin-filename": stdin_filename}
        raise typer.Exit(
            run_line(line, paths or [], diff, override, [name for name in others if others[name]])
        )
    raise typer.Exit(
        run_apply(Inputs(paths, stdin_filename, traceback), diff, override, verbose, interactive)
    )
