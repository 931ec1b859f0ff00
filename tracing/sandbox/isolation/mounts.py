"""A mount namespace in which every folder is either overlaid or read-only."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .libc import call

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SLAVE = 1, 32, 1 << 12, 1 << 14, 1 << 19
# A remount must repeat these.
_FLAGS = {"nosuid": 2, "nodev": 4, "noexec": 8, "nosymfollow": 256}
_SHARED_MEMORY = "/dev/shm"
_KERNELS = ("/proc", "/sys", "/dev")
_SYSTEMS = ("/boot", "/efi", "/etc", "/run", "/snap", "/usr", "/var/lib")
# Any other kind may be remote, so that a mere look at it could hang.
_LOCAL = ("btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs")
_MOST_OVERLAYS, _MOST_NAMES = 100, 10_000


class Mount(NamedTuple):
    kind: str
    options: list[str]


def is_within(path: str, folders: Iterable[str]) -> bool:
    return any(os.path.join(path, "").startswith(os.path.join(folder, "")) for folder in folders)


def enter_namespace() -> bool:
    if sys.platform != "linux":
        return False
    for flags in (_NEW_MOUNTS, _NEW_MOUNTS | _NEW_USER):
        # Tried in a child first, since a namespace that is refused halfway cannot be left.
        child = os.fork()
        if child == 0:
            try:
                _unshare(flags)
                os._exit(0)
            finally:
                os._exit(1)
        if os.waitpid(child, 0)[1] == 0:
            _unshare(flags)
            return True
    return False


def _unshare(flags: int) -> None:
    user, group = os.geteuid(), os.getegid()
    call("unshare", flags)
    if flags & _NEW_USER:
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    # No other process sees our mounts, but an automounter's still reach us.
    _mount(None, "/", None, _SLAVE | _RECURSIVE)
    _read_mounts()


def cover(wanted: list[str], scratch: str, arguments: list[str]) -> tuple[dict[str, str], bool]:
    """The overlaid folders, each with the place of its copies, and whether all else is now read-only."""
    working, mounts, shared = os.getcwd(), _read_mounts(), os.path.realpath(_SHARED_MEMORY)
    _mount(scratch, scratch, None, _BIND)
    sealed = [_make_read_only(point, mount) for point, mount in mounts.items() if not _is_kernels(point)]
    folders = _to_overlay([*wanted, shared], mounts)
    # An overlay hides what lies beneath it, so all of that is opened first.
    lower = dict(_opened(folders))
    channels = dict(_opened(_channels([*lower, working], arguments, list(lower))))
    os.chdir(scratch)
    os.mkdir("memory")
    with contextlib.suppress(OSError):
        _mount("tmpfs", "memory", "tmpfs", 0)
    mounted = {}
    for number, (folder, source) in enumerate(lower.items()):
        # NFS cannot hold the copies, nor can a container's own overlay.
        for store in ("memory",) if folder == shared else ("", "memory"):
            if _overlay(source, folder, copies := os.path.join(store, f"copies{number}")):
                mounted[folder] = os.path.join(scratch, copies)
                break
    if is_within(scratch, mounted):
        _mount(".", scratch, None, _BIND | _RECURSIVE)
    for path, source in channels.items():
        with contextlib.suppress(OSError):
            _mount(source, path, None, _BIND)
    if os.path.isdir(shared) and not is_within(shared, mounted):
        _replace(shared)
    os.chdir(working)
    return mounted, all(sealed)


def _replace(folder: str) -> None:
    """By an empty one with the old entries in it, read-only. Semaphores and loaders need to write there."""
    entries = dict(_opened(entry.path for entry in _entries(folder)))
    _mount("tmpfs", folder, "tmpfs", 0)
    for path, source in entries.items():
        with contextlib.suppress(OSError):
            os.mkdir(path) if os.path.isdir(source) else os.mknod(path)
            _mount(source, path, None, _BIND | _RECURSIVE)


def _mount(source: str | None, target: str, kind: str | None, flags: int, options: str | None = None) -> None:
    texts = [text and os.fsencode(text) for text in (source, target, kind, options)]
    call("mount", *texts[:3], flags, texts[3])


def _read_mounts() -> dict[str, Mount]:
    mounts = {}
    with open("/proc/self/mountinfo", "rb") as file:
        for fields in (line.rstrip(b"\n").split(b" ") for line in file):
            point = re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), fields[4])
            kind = os.fsdecode(fields[fields.index(b"-") + 1])
            mounts[os.fsdecode(point)] = Mount(kind, os.fsdecode(fields[5]).split(","))
    return mounts


def _is_kernels(path: str) -> bool:
    return is_within(path, _KERNELS) and not is_within(path, [_SHARED_MEMORY])


def _make_read_only(point: str, mount: Mount) -> bool:
    if mount.kind == "autofs":  # What it mounts later is writable.
        return is_within(point, _SYSTEMS)
    try:
        if "ro" not in mount.options:
            kept = sum(_FLAGS.get(option, 0) for option in mount.options)
            _mount(None, point, None, _REMOUNT | _BIND | _READ_ONLY | kept)
    except OSError as error:  # With these, the program cannot reach the mount either.
        return error.errno in (errno.ENOENT, errno.EACCES, errno.EINVAL, errno.ESTALE, errno.ENOTCONN)
    return True


def _to_overlay(wanted: list[str], mounts: dict[str, Mount]) -> list[str]:
    """The wanted folders and all that is local, outermost first."""
    found: list[str] = []
    for top in (*wanted, os.sep):
        found += itertools.islice(_without_mounts(top, mounts), _MOST_OVERLAYS)
    chosen: list[str] = []
    for folder in sorted(set(found), key=len):
        outer = next((one for one in reversed(chosen) if is_within(folder, [one])), None)
        if outer is None or not _can_be_copied(folder, outer):
            chosen.append(folder)
    return chosen


def _without_mounts(top: str, mounts: dict[str, Mount]) -> Iterator[str]:
    """The largest folders with no mount inside, which an overlay would hide."""
    pending = [top]
    for folder in pending:
        mount = mounts.get(folder)
        is_apart = mount is not None and (mount.kind not in _LOCAL or "ro" in mount.options)
        if _is_kernels(folder) or (folder != top and (is_apart or folder in _SYSTEMS)):
            continue
        if any(point != folder and is_within(point, [folder]) for point in mounts):
            pending += sorted(entry.path for entry in _entries(folder) if entry.is_dir(follow_symlinks=False))
        elif os.path.isdir(folder) and os.access(folder, os.X_OK):
            yield folder


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return list(itertools.islice(entries, _MOST_NAMES))
    return []


def _can_be_copied(folder: str, outer: str) -> bool:
    """In a user namespace, an overlay cannot copy the folders of another owner or group."""
    while folder != outer:
        status = os.stat(folder)
        if os.geteuid() and (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid()):
            return False
        folder = os.path.dirname(folder)
    return True


def _channels(folders: list[str], arguments: list[str], overlaid: list[str]) -> Iterator[str]:
    """Sockets and named pipes. Seen through an overlay, they would not lead to their other ends."""
    paths = [word.rpartition("=")[2] for word in arguments]
    paths += [one.path for folder in folders for one in _entries(folder) if not _is_ordinary(one)]
    with contextlib.suppress(OSError), open("/proc/net/unix", "rb") as file:
        paths += map(os.fsdecode, re.findall(rb" (/.*)", file.read()))
    for path in set(map(os.path.realpath, paths)):
        with contextlib.suppress(OSError):
            if is_within(path, overlaid) and stat.S_IFMT(os.stat(path).st_mode) in (
                stat.S_IFSOCK,
                stat.S_IFIFO,
            ):
                yield path


def _is_ordinary(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() or entry.is_file() or entry.is_dir()


def _opened(paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    for path in paths:
        with contextlib.suppress(OSError):
            yield path, f"/proc/self/fd/{os.open(path, os.O_PATH)}"


def _overlay(source: str, folder: str, copies: str) -> bool:
    # Without `volatile`, each overlay waits for the disk when the run ends. Old kernels know neither option.
    for attempt, extra in enumerate((",volatile,userxattr", "")):
        with contextlib.suppress(OSError):
            status, work = os.stat(source), f"{copies}.work{attempt}"
            os.makedirs(copies, exist_ok=True)
            os.mkdir(work)
            os.chmod(copies, stat.S_IMODE(status.st_mode))
            with contextlib.suppress(OSError):
                os.chown(copies, status.st_uid, status.st_gid)
            _mount(
                "overlay", folder, "overlay", 0, f"lowerdir={source},upperdir={copies},workdir={work}{extra}"
            )
            if not os.statvfs(folder).f_flag & os.ST_RDONLY:  # As it is, if it cannot use the work folder.
                return True
            call("umount", os.fsencode(folder))
    return False
