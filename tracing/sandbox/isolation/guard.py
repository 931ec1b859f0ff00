"""Has the system refuse writes outside some folders: by Landlock, or by the sandbox of macOS."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import struct
import sys

from .libc import call, prctl

_NO_NEW_PRIVILEGES = 38
_LANDLOCK_CREATE, _LANDLOCK_ADD, _LANDLOCK_RESTRICT = 444, 445, 446
_WRITE_FILE, _REMOVE_AND_MAKE, _REFER, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14


def guard(writable: list[str]) -> list[str] | None:
    """What can still be changed of a file elsewhere, or None if there is no guard."""
    try:
        return (_sandbox if sys.platform == "darwin" else _landlock)([*writable, "/dev", "/dev/shm"])
    except (OSError, AttributeError, ValueError):
        return None


def refuses(path: str) -> bool:
    try:
        open(path, "w").close()
    except OSError:
        return True
    return False


def _landlock(writable: list[str]) -> list[str] | None:
    if sys.platform != "linux":
        return None
    version = call("syscall", _LANDLOCK_CREATE, None, 0, 1)
    if version < 2:  # The first refuses every rename between folders.
        return None
    on_files = _WRITE_FILE | (_TRUNCATE if version > 2 else 0)
    rights = on_files | _REMOVE_AND_MAKE | _REFER
    rules = call("syscall", _LANDLOCK_CREATE, struct.pack("Q", rights), 8, 0)
    for path in (*writable, "/proc", "/dev/stderr"):
        with contextlib.suppress(OSError):
            rule = struct.pack("=Qi", rights if os.path.isdir(path) else on_files, os.open(path, os.O_PATH))
            call("syscall", _LANDLOCK_ADD, rules, 1, rule, 0)
    prctl(_NO_NEW_PRIVILEGES, 1)
    call("syscall", _LANDLOCK_RESTRICT, rules, 0)
    return [*["length"] * (version == 2), "mode", "owner", "times"]


def _sandbox(writable: list[str]) -> list[str]:
    caches = os.path.realpath(os.confstr(65538) or "/dev")  # _CS_DARWIN_USER_CACHE_DIR, for Metal's shaders.
    allowed = " ".join(f"(subpath {json.dumps(path, ensure_ascii=False)})" for path in (*writable, caches))
    profile = f"(version 1) (allow default) (deny file-write*) (allow file-write* {allowed})"
    call("sandbox_init", profile.encode(), 0, ctypes.byref(ctypes.c_char_p()))
    return []
