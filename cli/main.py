"""The `inplacefix` command.

Editors run `check` or `apply` on every save, and building typer's commands takes longer than checking a file.
So a command with only paths, a format and the switches below is run without them.
"""

from __future__ import annotations

import gc
import sys

from ..analysis.pipeline import garbage
from ..workspace.settings import Settings
from .output.formats import Format
from .output.summary import INTERRUPTED

SWITCHES = {"check": ("--no-cache", "--verbose"), "apply": ("--no-cache", "--verbose", "--diff")}


def plain_command(arguments: list[str]) -> int | None:
    """The exit status; None where the arguments need the full parser."""
    command, *paths = arguments or [""]
    name = Format.text.value
    if command == "check" and "--format" in paths[:-1]:
        at = paths.index("--format")
        paths, name = paths[:at] + paths[at + 2 :], paths[at + 1]
    paths = [path for path in paths if path not in SWITCHES.get(command, ())]
    # On Windows, wildcards are left for typer to expand.
    is_plain = not any(path.startswith("-") or "*" in path for path in paths)
    if not (command in SWITCHES and name in Format.__members__ and is_plain):
        return None
    from .commands.inputs import Inputs

    def override(settings: Settings) -> Settings:
        return settings.overridden(cache=False if "--no-cache" in arguments else None)

    inputs, verbose = Inputs(paths, None), "--verbose" in arguments
    if command == "apply":
        from .commands.apply import run_apply

        return run_apply(inputs, "--diff" in arguments, override, verbose)
    from .commands.check import run_check

    return run_check(inputs, Format(name), absolute=False, override=override, verbose=verbose)


def main() -> None:
    if sys.argv[1:2] in (["check"], ["apply"], ["migrate"]):
        garbage.own_process()
    try:
        if (status := plain_command(sys.argv[1:])) is not None:
            sys.exit(status)
        from .app import app

        app(prog_name="inplacefix")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()  # Spares Python taking every tree apart on its way out.
