"""A copy-on-write view of the file system, kept on disk so that all the program's processes share it.

What the program writes to a path goes to the same path below `files`. A mark below `marks` says that
the original at a path is gone, or is another one since a rename. Only paths below those two folders, or
in a `direct` folder, are ever handed to a call that writes.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
import stat
import sys
from types import SimpleNamespace
from typing import Callable, NoReturn

# The calls as they were before `file_calls` replaced them.
real = SimpleNamespace(**vars(os))
real_open = open

LARGEST_COPY = 1 << 30
_MARK = ".inplacefix-mark"
_KERNELS_OWN = frozenset(("/proc", "/sys", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"))
_KERNELS_LINK = r"(/proc/[^/]+/(?:cwd|root|fd/\d+)|/dev/fd/\d+)(/.*)?"
# A user namespace shows this for any other owner or group.
_UNMAPPED = 65534
_MOST_LINKS = 40
_FICLONE = 0x40049409


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _status(path: str) -> os.stat_result | None:
    try:
        status: os.stat_result = real.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status


def _is_folder(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)


def _is_foreign(status: os.stat_result | None) -> bool:
    """An overlay cannot copy such a file, nor anything in such a folder."""
    return status is not None and _UNMAPPED in (status.st_uid, status.st_gid) and os.geteuid() != _UNMAPPED


def _behind_link(path: str) -> str | None:
    """Where a path such as /proc/self/cwd/x leads, unless to a file that is already open for writing."""
    match = re.fullmatch(_KERNELS_LINK, path)
    with contextlib.suppress(OSError):
        if match is not None:
            status, target = real.stat(match[1]), real.readlink(match[1])
            is_read = stat.S_ISREG(status.st_mode) and not real.lstat(match[1]).st_mode & stat.S_IWUSR
            if (is_read or _is_folder(status)) and os.path.samestat(status, real.stat(target)):
                return str(target + (match[2] or ""))
    return None


class Entry:
    """A path without links, as the program sees it."""

    def __init__(self, path: str, direct: bool = False) -> None:
        self.path = self.real = path
        # Writes to it need no redirection.
        self.direct = direct
        self.status: os.stat_result | None = None
        # The user's file or folder that shows here, and whether the layer has one too.
        self.original: str | None = None
        self.in_layer = False

    @property
    def is_folder(self) -> bool:
        return _is_folder(self.status)

    @property
    def is_file(self) -> bool:
        return self.status is not None and stat.S_ISREG(self.status.st_mode)

    def existing(self) -> Entry:
        if self.status is None:
            raise failure(errno.ENOENT)
        return self


class Layer:
    def __init__(
        self,
        scratch: str,
        mounted: dict[str, str],
        temporary: list[str] | None,
        refuse: Callable[[str], NoReturn],
    ) -> None:
        """`mounted` gives the folders that the kernel redirects, each with the place of its copies.

        `temporary` is the user's temporary folder and the direct one that takes its new entries.
        """
        self._scratch, self._mounted, self.refuse = scratch, mounted, refuse
        self._files, self._marks = (os.path.join(scratch, "layer", name) for name in ("files", "marks"))
        self._direct = {os.path.normcase(path) for path in (scratch, *mounted)}
        self._temporary, self._private = temporary or ("", "")
        self._around, self._hidden = os.path.split(os.path.dirname(scratch))

    def is_temporary(self, folder: Entry) -> bool:
        return folder.path == self._temporary

    def spare_path(self) -> str:
        """A new and short one, on the layer's file system."""
        return os.path.join(self._scratch, os.urandom(6).hex())

    def as_seen(self, path: str) -> str:
        """A path into the layer, such as the working directory, as the program knows it."""
        if not path.startswith(self._files + os.sep):
            return path
        path = path[len(self._files) :]
        if os.name == "nt":
            drive, _, rest = path[1:].partition(os.sep)
            return (drive + ":" if len(drive) == 1 else drive.replace("%", os.sep)) + os.sep + rest
        return path

    def in_layer(self, path: str, tree: str = "") -> str:
        drive, rest = os.path.splitdrive(path)
        drive = drive and os.sep + drive.replace(":", "").replace(os.sep, "%")
        return (tree or self._files) + drive + rest

    def find(self, path: str, follow: bool = True) -> Entry:
        """Walks the path as the kernel would. Only its last part may be missing."""
        if not path:
            raise failure(errno.ENOENT)
        if os.name == "nt":
            path = os.path.abspath(path)
            if path.startswith("\\\\.\\"):  # NUL, or a pipe.
                return Entry(path, direct=True)
        trail: list[Entry] = []
        pending = self._enter(path if os.path.isabs(path) else os.path.join(real.getcwd(), path), trail)
        links = 0
        while pending:
            name = pending.pop()
            if name == "":
                continue
            if not trail[-1].existing().is_folder:
                raise failure(errno.ENOTDIR)
            if name in (".", ".."):
                del trail[max(len(trail) - (name == ".."), 1) :]
                continue
            entry = self._child(trail[-1], name)
            if entry.path in _KERNELS_OWN:
                entry = Entry(os.path.join(entry.path, *reversed(pending)), direct=True)
                entry.status, behind = _status(entry.path), _behind_link(entry.path)
                is_link = entry.status is not None and stat.S_ISLNK(entry.status.st_mode)
                return entry if behind is None or (is_link and not follow) else self.find(behind, follow)
            if entry.path == self._private:
                pending += self._enter(self._temporary, trail)
            elif entry.status is not None and stat.S_ISLNK(entry.status.st_mode) and (follow or pending):
                links += 1
                if links > _MOST_LINKS:
                    raise failure(errno.ELOOP)
                pending += self._enter(real.readlink(entry.real), trail)
            else:
                trail.append(entry)
        return trail[-1]

    def _enter(self, path: str, trail: list[Entry]) -> list[str]:
        """The names to walk, last first. An absolute path starts the trail anew."""
        if os.path.isabs(path):
            drive, path = os.path.splitdrive(self.as_seen(path[4:] if path.startswith("\\\\?\\") else path))
            root = Entry(drive + os.sep)
            if (drive + path).startswith(self._scratch + os.sep):  # Even if the program has removed TMPDIR.
                root, path = Entry(self._scratch, direct=True), (drive + path)[len(self._scratch) :]
            root.original, root.status, root.in_layer = root.path, _status(root.path), not root.direct
            trail[:] = [root]
        return path.replace(os.altsep or os.sep, os.sep).split(os.sep)[::-1]

    def _child(self, parent: Entry, name: str) -> Entry:
        entry = Entry(os.path.join(parent.path, name))
        original = parent.original and os.path.join(parent.original, name)
        own = mark = None
        if parent.in_layer:
            own, mark = _status(self.in_layer(entry.path)), self._mark(entry.path)
            original = original if mark is None else mark
        entry.status = _status(original) if original else None
        if original and entry.status is not None:
            entry.real = entry.original = original
        entry.in_layer = own is not None
        # A folder that both have stays the original, so that its identity does not change.
        if entry.status is None or (own is not None and not (entry.is_folder and _is_folder(own))):
            entry.real, entry.status = self.in_layer(entry.path), own
        if original == entry.path and (own is None or entry.real == entry.path):
            is_listed = os.path.normcase(entry.path) in self._direct
            if is_listed or (parent.direct and not _is_foreign(entry.status)):
                entry.direct, entry.real = True, entry.path
        if self.is_temporary(parent) and entry.status is None and mark is None:
            return self._new_in_temporary(name) or entry
        return entry

    def _new_in_temporary(self, name: str) -> Entry | None:
        """None for the link to one of the user's entries."""
        entry = Entry(os.path.join(self._private, name), direct=True)
        entry.status, entry.original = _status(entry.path), entry.path
        with contextlib.suppress(OSError):
            if real.readlink(entry.path) == os.path.join(self._temporary, name):
                return None
        return entry

    def place_of_new(self, folder: str) -> str:
        """Where the new entries of a folder lie."""
        if folder == self._temporary:
            return self._private
        return (
            folder if self._private and folder.startswith(self._private + os.sep) else self.in_layer(folder)
        )

    def is_merged(self, folder: Entry) -> bool:
        """Whether the system's own listing of it would be wrong."""
        return folder.in_layer or folder.path in (self._temporary, self._around)

    def names(self, folder: Entry) -> list[str]:
        names: list[str] = real.listdir(folder.existing().real)
        if not self.is_merged(folder):
            return names
        changed: list[str] = real.listdir(self._private) if self.is_temporary(folder) else []
        names = [name for name in names if (folder.path, name) != (self._around, self._hidden)]
        for tree in (self._files, self._marks):
            with contextlib.suppress(FileNotFoundError):
                changed += real.listdir(self.in_layer(folder.path, tree))
        absent = {name for name in changed if name == _MARK or self._child(folder, name).status is None}
        return [name for name in dict.fromkeys(names + changed) if name not in absent]

    def new(self, entry: Entry) -> str:
        """Where to create what is not there yet."""
        if entry.direct:
            return entry.path
        if entry.status is not None:
            raise failure(errno.EEXIST)
        return self._place_for(entry.path)

    def writable(self, entry: Entry, keep: bool = True) -> str:
        """Where to write to a file. With `keep`, what the original holds is there too."""
        if entry.direct:
            if keep and self.is_large(entry):
                self._refuse_copy(entry)
            return entry.path
        if entry.is_folder:
            raise failure(errno.EISDIR)
        if entry.status is not None and not entry.is_file:  # A device or a pipe holds no data.
            return entry.real
        place = self._place_for(entry.path)
        if entry.status is not None and not entry.in_layer:
            self._copy(entry, entry.status, place, keep)
        return place

    def is_large(self, entry: Entry) -> bool:
        """Whether changing a part of the file would take a copy of too much."""
        if entry.status is None or entry.status.st_size <= LARGEST_COPY or entry.in_layer:
            return False
        for folder, copies in reversed(self._mounted.items()):  # The innermost comes last.
            if entry.direct and entry.path.startswith(folder + os.sep):
                return _status(copies + entry.path[len(folder) :]) is None
        return not entry.direct

    def _refuse_copy(self, entry: Entry) -> NoReturn:
        self.refuse(f"changing {entry.path} would take a copy of more than {LARGEST_COPY >> 30} GiB")

    def _copy(self, entry: Entry, status: os.stat_result, place: str, keep: bool) -> None:
        draft = self.spare_path()
        try:
            with real_open(draft, "xb") as target:
                if keep:
                    with real_open(entry.real, "rb") as source:
                        if not _share_blocks(source.fileno(), target.fileno()):
                            if self.is_large(entry):
                                self._refuse_copy(entry)
                            target.writelines(iter(lambda: source.read(1 << 20), b""))
            real.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
            real.chmod(draft, stat.S_IMODE(status.st_mode))
            # Neither call replaces a copy that another process has made meanwhile.
            with contextlib.suppress(FileExistsError):
                (real.rename if os.name == "nt" else real.link)(draft, place)
        finally:
            with contextlib.suppress(FileNotFoundError):
                real.unlink(draft)

    def remove(self, entry: Entry, folder: bool) -> None:
        remove = real.rmdir if folder else real.unlink
        if entry.direct and not self.is_merged(entry):
            try:
                remove(entry.path)
                return
            except OSError as error:
                if error.errno != errno.EBUSY:  # One of our mounts.
                    raise
        if entry.existing().is_folder != folder:
            raise failure(errno.ENOTDIR if folder else errno.EISDIR)
        if folder and self.names(entry):
            raise failure(errno.ENOTEMPTY)
        if entry.original is not None:
            self._set_mark(entry.path, "")
        if entry.in_layer:
            remove(self.in_layer(entry.path))

    def rename(self, source: Entry, target: Entry) -> None:
        """Copies nothing. Raises EXDEV where only a copy will do."""
        source.existing()
        if self.is_large(source) or any(one.direct and self.is_merged(one) for one in (source, target)):
            self.rename_by_mark(source, target)
        elif source.direct and target.direct:
            real.replace(source.path, target.path)
        else:
            self._rename(source, target)

    def rename_by_mark(self, source: Entry, target: Entry) -> None:
        """Needs no copy, but only Python sees it."""
        source.direct = target.direct = False
        self._rename(source, target)

    def _rename(self, source: Entry, target: Entry) -> None:
        if source.path == target.path:
            return
        if target.path.startswith(source.path + os.sep):
            raise failure(errno.EINVAL)
        if target.status is not None and target.is_folder != source.is_folder:
            raise failure(errno.EISDIR if target.is_folder else errno.ENOTDIR)
        if target.is_folder and self.names(target):
            raise failure(errno.ENOTEMPTY)
        if target.direct and source.original is not None:
            raise failure(errno.EXDEV)
        place = target.path if target.direct else self._place_for(target.path)
        if source.direct or source.in_layer:
            real.replace(source.path if source.direct else self.in_layer(source.path), place)
        elif target.in_layer:
            (real.rmdir if target.is_folder else real.unlink)(place)
        if not target.direct:
            self._move_marks(source.path, target.path)
            self._set_mark(target.path, source.original or "")
        if not source.direct:
            self._set_mark(source.path, "")

    def _place_for(self, path: str) -> str:
        place = self.in_layer(path)
        _make_folder(os.path.dirname(place))
        return place

    def _mark(self, path: str) -> str | None:
        try:
            with real_open(os.path.join(self.in_layer(path, self._marks), _MARK), "rb", 0) as file:
                return os.fsdecode(file.read())
        except FileNotFoundError:
            return None

    def _set_mark(self, path: str, original: str) -> None:
        self._place_for(path)  # Marks are looked for only in folders that the layer has.
        folder = self.in_layer(path, self._marks)
        _make_folder(folder)
        with real_open(os.path.join(folder, _MARK), "wb") as file:
            file.write(os.fsencode(original))

    def _move_marks(self, source: str, target: str) -> None:
        old, new = self.in_layer(source, self._marks), self.in_layer(target, self._marks)
        _make_folder(os.path.dirname(new))
        for pair in ((new, self.spare_path()), (old, new)):
            with contextlib.suppress(FileNotFoundError):
                real.rename(*pair)


def _make_folder(path: str) -> None:
    if _status(path) is None:
        _make_folder(os.path.dirname(path))
        with contextlib.suppress(FileExistsError):
            real.mkdir(path)


def _share_blocks(source: int, target: int) -> bool:
    """Btrfs and XFS can copy a file without copying its data."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.ioctl(target, _FICLONE, source)
            return True
    return False
