"""Which of a project's files may say what it is installed with."""

from __future__ import annotations

import os
import re
from contextlib import suppress

PIN_FILE = re.compile(
    r"(?i)[\w.-]*(?:requirements|constraints)[\w.-]*\.(?:txt|in)|pyproject\.toml|setup\.(?:py|cfg)|Pipfile"
    r"|(?:[\w.-]*[_.-])?(?:environment|conda|env)(?:[_.-][\w.-]*|\d*)\.ya?ml|environment[\w.-]*\.ya?ml"
)
# A file of requirements may have any name if it lies in such a folder, or if another includes it.
REQUIREMENTS_FOLDER = "requirements"
REQUIREMENTS_FILE = re.compile(r"[\w.-]+\.(?:txt|in)")
INCLUDE = re.compile(r"^[ \t-]*-(?:[rc][ \t]*|-(?:requirement|constraint)[ \t=]+)(\S+)", re.MULTILINE)


def pin_files_in(folder: str) -> list[str]:
    """Relative to the folder."""
    names: list[str] = []
    with suppress(OSError):
        names += sorted(filter(PIN_FILE.fullmatch, os.listdir(folder)))
        inner = filter(REQUIREMENTS_FILE.fullmatch, os.listdir(os.path.join(folder, REQUIREMENTS_FOLDER)))
        names += (os.path.join(REQUIREMENTS_FOLDER, name) for name in sorted(inner))
    return names


def included_by(path: str, text: str) -> list[str]:
    names = (name for name in INCLUDE.findall(text) if REQUIREMENTS_FILE.fullmatch(os.path.basename(name)))
    return [os.path.normpath(os.path.join(os.path.dirname(path), name)) for name in names]


def may_hold_pins(path: str) -> bool:
    name = os.path.basename(path)
    return bool(PIN_FILE.fullmatch(name) or REQUIREMENTS_FILE.fullmatch(name))
