"""What `os.scandir` gives for a folder that the program has changed."""

from __future__ import annotations

import os
import stat
from typing import Any


class Item:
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
    def __init__(self, given: Any, folder: Any, names: list[Any]) -> None:
        self._items = (Item(given, folder, name) for name in names)

    def __iter__(self) -> Listing:
        return self

    def __next__(self) -> Item:
        return next(self._items)

    def __enter__(self) -> Listing:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._items.close()
