"""Sends Python's own calls on files through the layer: `open` and `os`, on which all the others rest."""

from __future__ import annotations

import contextlib
import errno
import functools
import genericpath
import io
import os
import stat
import sys
from typing import Any, Callable, Iterator

from .layer import LARGEST_COPY, Entry, Layer, failure, real
from .patching import PatchedBuiltin, os_calls, patch_builtins

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)


def is_path(value: Any) -> bool:
    return isinstance(value, (str, bytes, os.PathLike))


@contextlib.contextmanager
def _errors_name(path: Any, second: Any = None) -> Iterator[None]:
    """An error names the path that the program gave."""
    try:
        yield
    except OSError as error:
        error.filename = os.fspath(path) if is_path(path) else path
        if second is not None:
            error.filename2 = os.fspath(second)
        raise


class FileCalls:
    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        # The folders that the program has opened, by descriptor.
        self._folders: dict[int, tuple[str, os.stat_result]] = {}

    def install(self) -> None:
        unfollowed = functools.partial(self._read, follow=False)
        reads = {
            "stat statvfs getxattr listxattr pathconf": self._read,
            "lstat readlink": unfollowed,
            "access": self._access,
            "listdir": self._listdir,
            "scandir": self._scandir,
            "getcwd getcwdb": self._getcwd,
        }
        writes = {
            "open": self._os_open,
            "chdir fchdir": self._chdir,
            "mkdir mkfifo mknod": self._create,
            "remove unlink": functools.partial(self._remove, False),
            "rmdir": functools.partial(self._remove, True),
            "rename replace": self._rename,
            "link": self._link,
            "symlink": self._symlink,
            "truncate": self._truncate,
            "chmod chown utime chflags setxattr removexattr fchmod fchown": self._change,
            "lchmod lchown lchflags": functools.partial(self._change, follow=False),
        }
        # Importing looks at thousands of paths by way of `posix`; `imports.py` covers what it would miss.
        patch_builtins(os_calls(reads), spared=("posix", "nt"))
        patch_builtins({**os_calls(writes), io.open: self._open})
        io.FileIO = self._raw_file()  # type: ignore[misc]
        if os.name == "posix":
            os.path.realpath = PatchedBuiltin(os.path.realpath, self._realpath)
        else:  # These go round `os`.
            for name in ("exists", "lexists", "isfile", "isdir", "islink"):
                setattr(os.path, name, getattr(genericpath, name, getattr(os.path, name)))
            vars(__import__("_winapi")).pop("CopyFile2", None)

    def _find(self, path: Any, dir_fd: int | None = None, follow: bool = True) -> Entry:
        if isinstance(path, int):
            return self._layer.find(self._path_of(path))
        name = os.fsdecode(path)
        if dir_fd is not None and name and not os.path.isabs(name):
            name = os.path.join(self._path_of(dir_fd), name)
        return self._layer.find(name, follow)

    def _path_of(self, descriptor: int) -> str:
        status = os.fstat(descriptor)
        path, known = self._folders.get(descriptor, ("", None))
        if known is not None and os.path.samestat(known, status):
            return path
        if sys.platform == "darwin":
            import fcntl

            return os.fsdecode(fcntl.fcntl(descriptor, 50, bytes(1024)).rstrip(b"\0"))  # F_GETPATH
        with contextlib.suppress(OSError):
            return str(real.readlink(f"/proc/self/fd/{descriptor}"))
        self._layer.refuse("the file behind a descriptor is not known")

    def _open(self, call: Any, file: Any, *args: Any, **kwargs: Any) -> Any:
        # By an opener, so that the file keeps its name. The program's own opener comes to `os.open`.
        if is_path(file) and len(args) < 7 and kwargs.get("opener") is None:
            kwargs["opener"] = self._opener
        return call(file, *args, **kwargs)

    def _opener(self, path: Any, flags: int) -> int:
        return self._os_open(real.open, path, flags, 0o666)

    def _raw_file(self) -> Any:
        opener, original = self._opener, io.FileIO

        class Kind(type):
            def __instancecheck__(cls, value: Any) -> bool:
                return isinstance(value, original) if cls is FileIO else super().__instancecheck__(value)

        class FileIO(io.FileIO, metaclass=Kind):  # type: ignore[metaclass]
            def __init__(self, file: Any, mode: str = "r", closefd: bool = True, opener: Any = opener):
                super().__init__(file, mode, closefd, opener)

        return FileIO

    def _os_open(self, call: Any, path: Any, flags: int, mode: int = 0o777, *, dir_fd: Any = None) -> int:
        with _errors_name(path):
            exclusive = flags & os.O_CREAT and flags & os.O_EXCL
            entry = self._find(path, dir_fd, not (exclusive or flags & _NO_FOLLOW))
            if exclusive:
                place = self._layer.new(entry)
            elif flags & _WRITING or flags & getattr(os, "O_TEMPORARY", 0):
                place = self._layer.writable(entry, keep=not flags & os.O_TRUNC)
            else:
                place = entry.real
            descriptor: int = call(place, flags, mode)
        if entry.is_folder:
            self._folders[descriptor] = (entry.path, os.fstat(descriptor))
        return descriptor

    def _read(self, call: Any, path: Any = ".", *args: Any, follow: bool = True, **kwargs: Any) -> Any:
        if not is_path(path):
            return call(path, *args, **kwargs)
        with _errors_name(path):
            entry = self._find(path, kwargs.pop("dir_fd", None), kwargs.get("follow_symlinks", follow))
            return call(_typed_like(path, entry.real), *args, **kwargs)

    def _realpath(self, call: Any, *args: Any, **kwargs: Any) -> Any:
        """In one walk, and not one for each part: importing torch resolves thousands of paths."""
        if args and type(args[0]) is str and not args[0].startswith("//"):
            with contextlib.suppress(OSError):
                entry = self._layer.find(args[0])
                if entry.status is not None and not entry.path.startswith(("/proc", "/sys", "/dev")):
                    return entry.path
        return call(*args, **kwargs)

    def _access(self, call: Any, path: Any, mode: int, **kwargs: Any) -> Any:
        try:
            if self._read(call, path, mode, **kwargs):
                return True
            entry = self._find(path, kwargs.get("dir_fd"))
            if not mode & os.W_OK or entry.status is None or os.name != "posix":
                return False
            # Our read-only mounts do not stop Python's writes, so the permissions alone decide.
            is_read_only = real.statvfs(entry.real).f_flag & os.ST_RDONLY
            return bool(is_read_only) and _may_write(entry.status) and call(entry.real, mode & ~os.W_OK)
        except OSError:
            return False

    def _listdir(self, call: Any, path: Any = None) -> list[Any]:
        path = "." if path is None else path
        with _errors_name(path):
            return [_typed_like(path, name) for name in self._layer.names(self._find(path))]

    def _scandir(self, call: Any, path: Any = None) -> Any:
        path = "." if path is None else path
        with _errors_name(path):
            folder = self._find(path).existing()
            # The system's own listing is much faster, and right for a folder that has not changed.
            if not self._layer.is_merged(folder) and not isinstance(path, int):
                with contextlib.suppress(OSError):
                    if folder.status is not None and os.path.samestat(real.stat(path), folder.status):
                        return call(path)
            names = [_typed_like(path, name) for name in self._layer.names(folder)]
        return Listing(
            "" if isinstance(path, int) else os.fspath(path), _typed_like(path, folder.path), names
        )

    def _getcwd(self, call: Any) -> Any:
        path = call()
        return _typed_like(path, self._layer.as_seen(os.fsdecode(path)))

    def _chdir(self, call: Any, path: Any) -> None:
        with _errors_name(path):
            real.chdir(self.working_folder(path))

    def working_folder(self, path: Any) -> str:
        """The original where there is one, so that extensions still find their data."""
        entry = self._find(path).existing()
        if self._layer.is_temporary(entry):
            return self._layer.place_of_new(entry.path)
        if entry.real == entry.path or not entry.is_folder:
            return entry.real
        self._layer.new(Entry(os.path.join(entry.path, "any")))  # Makes the folder in the layer.
        return self._layer.in_layer(entry.path)

    def _create(self, call: Any, path: Any, *args: Any, dir_fd: Any = None, **kwargs: Any) -> None:
        with _errors_name(path):
            call(self._layer.new(self._find(path, dir_fd, False)), *args, **kwargs)

    def _remove(self, folder: bool, call: Any, path: Any, *, dir_fd: Any = None) -> None:
        with _errors_name(path):
            self._layer.remove(self._find(path, dir_fd, False), folder)

    def _rename(
        self, call: Any, src: Any, dst: Any, *, src_dir_fd: Any = None, dst_dir_fd: Any = None
    ) -> None:
        with _errors_name(src, dst):
            source, target = self._find(src, src_dir_fd, False), self._find(dst, dst_dir_fd, False)
            try:
                self._layer.rename(source, target)
            except OSError as error:
                if error.errno not in (errno.EXDEV, errno.EBUSY):
                    raise
                self._move_by_copy(source, target)

    def _move_by_copy(self, source: Entry, target: Entry) -> None:
        """Containment parts folders that share a file system, and a mount cannot rename an old folder."""
        import shutil

        paths = [os.path.join(folder, name) for folder, _, names in os.walk(source.path) for name in names]
        if sum(os.lstat(path).st_size for path in (source.path, *paths)) > LARGEST_COPY:
            self._layer.rename_by_mark(source, target)
            return
        draft = f"{target.path}.{os.urandom(4).hex()}" if target.direct else self._layer.spare_path()
        if source.is_folder:
            shutil.copytree(source.path, draft, symlinks=True)
        else:
            shutil.copy2(source.path, draft, follow_symlinks=False)
        self._layer.rename(self._layer.find(draft, False), target)
        remove: Callable[[str], None] = shutil.rmtree if source.is_folder else os.unlink
        remove(source.path)

    def _link(
        self, call: Any, src: Any, dst: Any, *, src_dir_fd: Any = None, dst_dir_fd: Any = None, **_: Any
    ) -> None:
        with _errors_name(src, dst):
            source = self._find(src, src_dir_fd).existing()
            if not source.is_file:
                raise failure(errno.EPERM)
            # A link to the original would be a way to write to it.
            old, new = self._layer.writable(source), self._layer.new(self._find(dst, dst_dir_fd, False))
            try:
                call(old, new)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                __import__("shutil").copy2(old, new)

    def _symlink(self, call: Any, src: Any, dst: Any, *args: Any, dir_fd: Any = None, **kwargs: Any) -> None:
        with _errors_name(src, dst):
            call(src, self._layer.new(self._find(dst, dir_fd, False)), *args, **kwargs)

    def _truncate(self, call: Any, path: Any, length: int) -> None:
        with _errors_name(path):  # A descriptor must be open for writing, so it is the copy's.
            call(self._layer.writable(self._find(path), length > 0) if is_path(path) else path, length)

    def _change(self, call: Any, path: Any, *args: Any, follow: bool = True, **kwargs: Any) -> None:
        """A change of mode, owner, times or attributes."""
        if isinstance(path, int) and (os.name == "nt" or not _may_be_an_original(path)):
            call(path, *args, **kwargs)
            return
        with _errors_name(path):
            entry = self._find(path, kwargs.pop("dir_fd", None), kwargs.get("follow_symlinks", follow))
            if entry.existing().is_file and not self._layer.is_large(entry):
                place = self._layer.writable(entry)
            elif (entry.direct and not entry.is_file) or entry.real == self._layer.in_layer(entry.path):
                place = entry.real
            else:  # An old folder, link or large file is not worth a copy for this.
                return
            if isinstance(path, int):
                call = getattr(real, call.__name__.lstrip("f"))
            call(place, *args, **kwargs)


def _may_write(status: os.stat_result) -> bool:
    is_in_group = status.st_gid in (os.getegid(), *os.getgroups())
    bit = stat.S_IWUSR if status.st_uid == os.geteuid() else stat.S_IWGRP if is_in_group else stat.S_IWOTH
    return os.geteuid() == 0 or bool(status.st_mode & bit)


def _may_be_an_original(descriptor: int) -> bool:
    import fcntl

    status = os.fstat(descriptor)
    on_disk = status.st_nlink > 0 and (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode))
    return on_disk and not fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR)


def _typed_like(given: Any, path: str) -> Any:
    return os.fsencode(path) if is_path(given) and isinstance(os.fspath(given), bytes) else path


class DirEntry:
    """As `os.DirEntry`, which cannot be made from Python."""

    def __init__(self, given: Any, folder: Any, name: Any) -> None:
        self.name, self.path = name, os.path.join(given, name) if given else name
        self._place = os.path.join(folder, name)

    def __fspath__(self) -> Any:
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._place, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return stat.S_ISDIR(self._mode(follow_symlinks))

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return stat.S_ISREG(self._mode(follow_symlinks))

    def is_symlink(self) -> bool:
        return stat.S_ISLNK(self._mode(False))

    def is_junction(self) -> bool:
        return False

    def _mode(self, follow: bool) -> int:
        try:
            return self.stat(follow_symlinks=follow).st_mode
        except FileNotFoundError:
            return 0


class Listing:
    """What `os.scandir` gives for a folder that the program has changed."""

    def __init__(self, given: Any, folder: Any, names: list[Any]) -> None:
        self._items = (DirEntry(given, folder, name) for name in names)

    def __iter__(self) -> Listing:
        return self

    def __next__(self) -> DirEntry:
        return next(self._items)

    def __enter__(self) -> Listing:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._items.close()
