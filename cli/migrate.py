"""`inplacefix migrate`."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated

import typer

from ..workspace.settings import Settings, release
from . import options
from .applying import run_apply
from .formats import Format
from .inputs import Inputs


def migrate(
    paths: options.Paths = None,
    diff: options.Diff = False,
    unsafe: options.Unsafe = None,
    from_torch: Annotated[
        str | None,
        typer.Option("--from-torch", metavar="VERSION", help="The torch that the code was written for."),
    ] = None,
    output_format: options.OutputFormat = Format.text,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    stdin_filename: options.StdinFilename = None,
    jobs: options.Jobs = None,
    verbose: options.Verbose = False,
    cache: options.Cache = None,
) -> None:
    """Bring code for old torch, gym and numpy up to date, and repair its writes. Runs none of your code."""

    def override(settings: Settings) -> Settings:
        written_for = settings.from_torch if from_torch is None else release(from_torch, "--from-torch")
        return replace(settings, migrate=True, from_torch=written_for).overridden(
            select=select, ignore=ignore, exclude=exclude, unsafe=unsafe, jobs=jobs, cache=cache
        )

    raise typer.Exit(
        run_apply(Inputs(paths, stdin_filename), diff, override, verbose, output_format=output_format)
    )
