"""Prints the one patch of a run."""

from __future__ import annotations

import sys
from collections.abc import Iterable

from ...workspace.files.patches import make_patch
from ...workspace.files.paths import display_path
from ...workspace.reports import Change
from .frames import coloured_patch
from .streams import say, write_bytes, write_styled


def print_patch(changes: Iterable[Change]) -> None:
    named = {display_path(change.path): change for change in changes}
    patch = b"".join(make_patch(name, named[name].before, named[name].after) for name in sorted(named))
    if sys.stdout.isatty():
        write_styled(coloured_patch(patch), sys.stdout)
    else:
        write_bytes(patch, sys.stdout)
    if any(name.startswith("../") for name in named):
        say("The patch names files outside this folder; for one that applies, run from a folder above them.")
