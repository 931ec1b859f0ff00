"""Gives a warning the line that it would name without the probe's frames on the stack."""

from __future__ import annotations

import contextlib
import re
import sys
import threading
import warnings
from types import FrameType
from typing import Any

from . import stacks
from .torch_patches import wrap

_reissuing = threading.local()


def install(undo: contextlib.ExitStack) -> None:
    # The program's filters get their say when the warning is issued again, from the right module.
    modules = re.compile(rf"{re.escape(stacks.PACKAGE)}\.|torch\.overrides$")
    everything = ("always", None, Warning, modules, 0)
    filters: Any = warnings.filters
    filters.insert(0, everything)
    undo.callback(lambda: everything in filters and filters.remove(everything))
    wrap(undo, warnings, "_showwarnmsg", _show)


def _show(show: Any, warning: warnings.WarningMessage) -> None:
    frame = None if getattr(_reissuing, "now", False) else _meant(warning, sys._getframe(2))
    if frame is None:
        show(warning)
        return
    names = frame.f_globals
    place = frame.f_code.co_filename, frame.f_lineno, names.get("__name__", "<string>")
    _reissuing.now = True
    try:
        warnings.warn_explicit(
            warning.message, warning.category, *place, names.setdefault("__warningregistry__", {})
        )
    finally:
        _reissuing.now = False


def _meant(warning: warnings.WarningMessage, frame: FrameType | None) -> FrameType | None:
    """The frame at the same level of the program's own stack, if that is another than the one named."""
    frames = list(stacks.frames(frame))
    places = [(one.f_code.co_filename, one.f_lineno) for one in frames]
    if (warning.filename, warning.lineno) not in places:
        return None
    level = places.index((warning.filename, warning.lineno))
    own: list[FrameType] = []
    for inner, one in zip([None, *frames], frames):
        # A function that hands itself to the probe is on the stack twice.
        handed = inner is not None and inner.f_code.co_name == "handle_torch_function"
        if not stacks.is_ours(one.f_code) and not (handed and own and own[-1].f_code is one.f_code):
            own.append(one)
    if level >= len(own) or own[level] is frames[level]:
        return None
    # The registry would silence the same warning from another line.
    frames[level].f_globals.pop("__warningregistry__", None)
    return own[level]
