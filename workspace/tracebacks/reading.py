"""From the bytes of a log to the error in it."""

from __future__ import annotations

import re
from typing import BinaryIO

from ..errors import SettingsError
from ..files.limits import MAX_LOG_BYTES, MEGABYTE
from ..files.sources import text_of
from .logs import LoggedError, error_in

NO_ERROR = (
    "{} holds no error about an in-place operation or a second backward. Give the output with the "
    "RuntimeError line, and the frames above it if you have them"
)
IS_TRACEBACK = (
    "this is an error message and not Python; give it as `inplacefix check PROJECT --traceback FILE`"
)


def is_traceback(text: str) -> bool:
    """As against code that quotes the error in a comment or a string."""
    uncommented = "\n".join(line for line in text.split("\n") if not line.lstrip().startswith("#"))
    return not re.search(r"^(import|from|def|class) \w", text, re.MULTILINE) and bool(error_in(uncommented))


def read_file(path: str) -> LoggedError:
    """Raises `SettingsError`, as all of these do."""
    try:
        with open(path, "rb") as file:
            return read_stream(file, path)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else str(error)
        hint = "; --traceback takes a file, or - for standard input" * bool(error_in(path))
        raise SettingsError(f"the traceback {path[:200]} cannot be read: {reason}{hint}") from error


def read_stream(stream: BinaryIO, name: str) -> LoggedError:
    data = stream.read(MAX_LOG_BYTES + 1)
    if len(data) > MAX_LOG_BYTES:
        limit = f"{MAX_LOG_BYTES // MEGABYTE} MB"
        raise SettingsError(f"{name} is too large: the limit is {limit}. Give the part round the error")
    if error := error_in(text_of(data)):
        return error
    raise SettingsError(NO_ERROR.format(name))
