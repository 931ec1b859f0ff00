"""`inplacefix migrate`."""

from __future__ import annotations

from dataclasses import replace
from enum import Enum
from typing import Annotated

import typer

from ...workspace.errors import SettingsError
from ...workspace.settings import Settings, release
from ..output.formats import Format
from . import options
from .applying import run_apply
from .guard import guarded
from .inputs import Inputs

TABLES = ("text", "markdown", "json")


class MigrationFormat(str, Enum):
    text = "text"
    concise = "concise"
    json = "json"
    sarif = "sarif"
    github = "github"
    markdown = "markdown"


def migrate(
    paths: options.Paths = None,
    diff: options.Diff = False,
    unsafe: options.Unsafe = None,
    from_torch: Annotated[
        str | None,
        typer.Option("--from-torch", metavar="VERSION", help="The torch that the code was written for."),
    ] = None,
    batch: Annotated[
        bool | None,
        typer.Option("--batch/--no-batch", help="Take each folder in PATH as a project of its own."),
    ] = None,
    output_format: Annotated[
        MigrationFormat, typer.Option("--format", help="How to print what is left, or the table of a batch.")
    ] = MigrationFormat.text,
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

    from .batch import holds_repositories, run_batch

    inputs, name = Inputs(paths, stdin_filename), output_format.value
    with guarded(inputs.subject):
        if batch or (batch is None and all(map(holds_repositories, inputs.paths))):
            if name not in TABLES:
                raise SettingsError(f"a folder of repositories takes --format {', '.join(TABLES)}")
            status = run_batch(inputs.paths, diff, override, verbose, name)
        elif name == "markdown":
            raise SettingsError("--format markdown goes with a folder of repositories (--batch)")
        else:
            status = run_apply(inputs, diff, override, verbose, output_format=Format(name))
    raise typer.Exit(status)
