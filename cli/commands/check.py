"""`inplacefix check`."""

from __future__ import annotations

from typing import Annotated

import typer

from ...workspace.settings import Settings
from ..output.formats import Format
from . import options
from .checking import run_check
from .inputs import Inputs


def check(
    paths: options.Paths = None,
    traceback: options.Traceback = None,
    notes: options.Notes = None,
    output_format: options.OutputFormat = Format.text,
    absolute: Annotated[
        bool,
        typer.Option("--absolute-paths", help="With --format concise, for editors that link only those."),
    ] = False,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    stdin_filename: options.StdinFilename = None,
    jobs: options.Jobs = None,
    verbose: options.Verbose = False,
    cache: options.Cache = None,
) -> None:
    """Report the in-place writes that break backward. Runs and changes none of your code."""

    def override(settings: Settings) -> Settings:
        return settings.overridden(
            select=select, ignore=ignore, exclude=exclude, notes=notes, jobs=jobs, cache=cache
        )

    inputs = Inputs(paths, stdin_filename, traceback)
    raise typer.Exit(run_check(inputs, output_format, absolute, override, verbose))
