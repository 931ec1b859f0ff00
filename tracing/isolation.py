"""What the operating system adds to the probe's containment, where it offers that to any user.

`python isolation.py SETTINGS.json [COMMAND...]` sets it up, notes in the settings what it got, and becomes
the command. An overlay mount contains even what extensions and other programs write in a folder. A guard,
Landlock or the sandbox of macOS, refuses their writes elsewhere. It imports nothing of inplacefix.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import re
import signal
import struct
import sys
from typing import Any

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_PRIVATE_RECURSIVELY = (1 << 18) | (1 << 14)
_NO_NEW_PRIVILEGES = 38
_LANDLOCK_CREATE, _LANDLOCK_ADD, _LANDLOCK_RESTRICT = 444, 445, 446
_WRITE_FILE, _REMOVE_AND_MAKE, _REFER, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14


def _call(name: str, *args: Any) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result: int = function(*(ctypes.c_long(one) if isinstance(one, int) else one for one in args))
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


def _enter_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    _call("unshare", _NEW_MOUNTS | (_NEW_USER if user else 0))
    if user:
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{user} {user} 1"),
            ("gid_map", f"{group} {group} 1"),
        ):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    _call("mount", None, b"/", None, _PRIVATE_RECURSIVELY, None)  # No other process sees our mounts.


def _namespaces_work() -> bool:
    """Asked in a child, since a namespace that is refused halfway cannot be left."""
    child = os.fork()
    if child == 0:
        try:
            _enter_namespace()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def mount_overlays(folders: list[str], scratch: str) -> dict[str, str]:
    """The folders that are now overlaid, each with the place of its copies."""
    if sys.platform != "linux" or not folders or not _namespaces_work():
        return {}
    working = os.getcwd()
    _enter_namespace()
    with open("/proc/self/mountinfo", "rb") as file:
        points = [re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), line.split()[4]) for line in file]
    mounted: dict[str, str] = {}
    for number, folder in enumerate(sorted(set(folders), key=len)):
        # An overlay would hide the mounts within a folder, such as a volume with the data.
        hides = any(
            path.startswith(os.path.join(folder, "")) for path in (scratch, *map(os.fsdecode, points))
        )
        if hides or any(folder.startswith(outer + os.sep) for outer in mounted):
            continue
        copies, work = (os.path.join(scratch, f"{name}{number}") for name in ("copies", "work"))
        with contextlib.suppress(OSError):
            os.mkdir(copies, os.stat(folder).st_mode)
            os.mkdir(work)
            lower, upper, work = (re.sub(r"([\\,:])", r"\\\1", path) for path in (folder, copies, work))
            options = f"lowerdir={lower},upperdir={upper},workdir={work}" + ",userxattr" * bool(os.geteuid())
            _call("mount", b"overlay", os.fsencode(folder), b"overlay", 0, os.fsencode(options))
            mounted[folder] = copies
    os.chdir(working)  # The old working directory lies beneath the mount.
    return mounted


def _landlock(writable: list[str]) -> None:
    version = _call("syscall", _LANDLOCK_CREATE, None, 0, 1)
    if version < 2:  # The first refuses every rename between folders.
        raise OSError
    on_files = _WRITE_FILE | (_TRUNCATE if version > 2 else 0)
    rights = on_files | _REMOVE_AND_MAKE | _REFER
    rules = _call("syscall", _LANDLOCK_CREATE, struct.pack("Q", rights), 8, 0)
    for path in (*writable, "/proc", "/dev/stderr"):
        with contextlib.suppress(OSError):
            rule = struct.pack("=Qi", rights if os.path.isdir(path) else on_files, os.open(path, os.O_PATH))
            _call("syscall", _LANDLOCK_ADD, rules, 1, rule, 0)
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _call("syscall", _LANDLOCK_RESTRICT, rules, 0)


def _sandbox(writable: list[str]) -> None:
    caches = os.path.realpath(os.confstr(65538) or "/dev")  # _CS_DARWIN_USER_CACHE_DIR, for Metal's shaders.
    allowed = " ".join(f"(subpath {json.dumps(path, ensure_ascii=False)})" for path in (*writable, caches))
    profile = f"(version 1) (allow default) (deny file-write*) (allow file-write* {allowed})"
    _call("sandbox_init", profile.encode(), 0, ctypes.byref(ctypes.c_char_p()))


def guard(writable: list[str], outside: str) -> bool:
    """Whether writes are now refused elsewhere. That is tried on `outside`, a file of our own."""
    with contextlib.suppress(OSError, AttributeError, ValueError):
        (_sandbox if sys.platform == "darwin" else _landlock)([*writable, "/dev"])
    try:
        open(outside, "w").close()
    except PermissionError:
        return True
    return False


def _main(path: str, *command: str) -> None:
    with open(path) as file:
        settings = json.load(file)
    contained, scratch = settings["contained"], os.path.dirname(path)
    contained["mounted"] = mount_overlays(contained["mount"], scratch)
    outside = os.path.join(os.path.dirname(scratch), "outside")
    contained["guarded"] = contained["guard"] and guard([scratch, *contained["mounted"]], outside)
    with open(path, "w") as file:
        json.dump(settings, file)
    if command:
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # By this Python, and exec would keep that.
            signal.signal(ignored, signal.SIG_DFL)
        try:
            os.execv(command[0], command)
        except OSError as error:
            sys.exit(f"inplacefix: `{command[0]}` cannot be run: {error.strerror}")


if __name__ == "__main__":
    _main(*sys.argv[1:])
