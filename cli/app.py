"""The commands. Every run imports them all, so each imports what is costly when it needs it."""

from __future__ import annotations

from typing import Annotated

import typer

from .commands.apply import ApplyCommand, apply
from .commands.check import check
from .commands.explain import explain
from .commands.migrate import migrate
from .commands.serve import server
from .commands.trace import TraceCommand, trace
from .output.formats import version

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command(cls=ApplyCommand)(apply)
app.command()(check)
app.command(cls=ApplyCommand)(migrate)
app.command(cls=TraceCommand)(trace)
app.command()(explain)
app.command()(server)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"inplacefix {version()}")
        raise typer.Exit


@app.callback()
def _inplacefix(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Finds and repairs the in-place writes that break PyTorch's backward pass."""
