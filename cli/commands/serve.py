"""`inplacefix server`."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Annotated

import typer

from ..output.streams import say
from ..output.summary import FAILED


def server(
    # Some clients add this flag to any server's command.
    _stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = False,
) -> None:
    """Run the language server on standard input and output."""
    if find_spec("pygls") is None:
        say("inplacefix: the language server needs pygls; install the `server` extra, or `pip install pygls`")
        raise typer.Exit(FAILED)
    from ..server.language_server import create_server

    create_server().start_io()
