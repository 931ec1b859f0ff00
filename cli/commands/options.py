"""The arguments and options that commands share."""

from __future__ import annotations

from typing import Annotated

import typer

from ..output.formats import Format

Paths = Annotated[
    list[str] | None,
    typer.Argument(metavar="PATH", help="Files and folders (default: .), or - for standard input."),
]
Notes = Annotated[bool | None, typer.Option("--all/--no-all", help="Take in harmless writes (notes) too.")]
Unsafe = Annotated[
    bool | None,
    typer.Option(
        "--unsafe-fixes/--no-unsafe-fixes", help="Also make repairs that guess at intent or have a cost."
    ),
]
Diff = Annotated[bool, typer.Option("--diff", help="Write nothing; print one patch.")]
OutputFormat = Annotated[Format, typer.Option("--format", help="How to print the findings.")]
Select = Annotated[
    list[str] | None, typer.Option("--select", metavar="RULES", help="Only these rules, separated by commas.")
]
Ignore = Annotated[list[str] | None, typer.Option("--ignore", metavar="RULES", help="Not these rules.")]
Exclude = Annotated[
    list[str] | None,
    typer.Option("--exclude", metavar="GLOB", help="Pass over matching files and folders. May be repeated."),
]
StdinFilename = Annotated[
    str | None,
    typer.Option("--stdin-filename", metavar="PATH", help="The file that standard input stands for."),
]
Jobs = Annotated[
    int | None, typer.Option("--jobs", metavar="N", min=1, help="Processes (default: the cores, up to 4).")
]
Traceback = Annotated[
    str | None,
    typer.Option(
        "--traceback", metavar="FILE", help="The error that the program raised; - for standard input."
    ),
]
Verbose = Annotated[bool, typer.Option("--verbose", help="List the places that could not be examined.")]
Cache = Annotated[
    bool | None, typer.Option("--cache/--no-cache", help="Reuse results of earlier commands (default: on).")
]
