"""Turns whatever a command raises into a message and exit status 2."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from ...workspace.errors import OUT_OF_MEMORY, SettingsError
from ..output.streams import OutputError, say
from ..output.summary import FAILED, print_internal_error


@contextmanager
def guarded(subject: str) -> Iterator[None]:
    """`subject` names the input, for a bug of ours that cannot be laid to one file."""
    try:
        yield
    except (SettingsError, OutputError) as error:
        say(f"inplacefix: {error}", "red")
        raise SystemExit(FAILED) from error
    except MemoryError as error:
        traceback.clear_frames(error.__traceback__)
        say(f"{subject}: {OUT_OF_MEMORY}", "red")
        raise SystemExit(FAILED) from error
    except Exception as error:
        print_internal_error(subject, traceback.format_exc())
        raise SystemExit(FAILED) from error
