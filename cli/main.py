"""The `inplacefix` command.

Editors run `check` on every save, and building typer's commands takes longer than checking a file.
So a `check` with only paths, a format and the switches below is run without them.
"""

from __future__ import annotations

import gc
import sys

from ..analysis import garbage
from .formats import Format
from .summary import INTERRUPTED

SWITCHES = ("--no-cache", "--verbose")


def plain_check(arguments: list[str]) -> int | None:
    """The exit status; None where the arguments need the full parser."""
    if arguments[:1] != ["check"]:
        return None
    paths, name = arguments[1:], Format.text.value
    if "--format" in paths[:-1]:
        at = paths.index("--format")
        paths, name = paths[:at] + paths[at + 2 :], paths[at + 1]
    paths = [path for path in paths if path not in SWITCHES]
    # On Windows, wildcards are left for typer to expand.
    if name not in Format.__members__ or any(path.startswith("-") or "*" in path for path in paths):
        return None
    from .checking import run_check
    from .inputs import Inputs

    cache = False if "--no-cache" in arguments else None
    return run_check(
        Inputs(paths, None),
        Format(name),
        override=lambda settings: settings.overridden(cache=cache),
        verbose="--verbose" in arguments,
    )


def main() -> None:
    if sys.argv[1:2] in (["check"], ["apply"]):
        garbage.own_process()
    try:
        if (status := plain_check(sys.argv[1:])) is not None:
            sys.exit(status)
        from .app import app

        app(prog_name="inplacefix")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()  # Spares Python taking every tree apart on its way out.
