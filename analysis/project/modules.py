"""How one file finds another by import."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import takewhile


class ModuleFinder:
    def __init__(self, root: str, given: Mapping[str, str], read: Callable[[str], str | None]) -> None:
        self._root, self._given, self._read = root, given, read
        self._others: dict[str, str | None] = {}
        self._by_stem: dict[str, str | None] = {}

    def text(self, path: str) -> str | None:
        if path in self._given:
            return self._given[path]
        if path not in self._others:
            self._others[path] = self._read(path)
        return self._others[path]

    def module_at(self, stem: str) -> str | None:
        if stem not in self._by_stem:
            files = (os.path.join(stem, "__init__.py"), stem + ".py")
            file = next((path for path in files if self.text(path) is not None), None)
            self._by_stem[stem] = file or (stem if self._is_folder(stem) else None)
        return self._by_stem[stem]

    def _is_folder(self, path: str) -> bool:
        inside = (path + os.sep).startswith(os.path.join(self._root, ""))
        return inside and (path in self._folders or os.path.isdir(path))

    def search(self, name: str, folder: str) -> str | None:
        """The import root is not known, so try each folder above the importer's, then any folder."""
        relative = os.path.join(*name.split("."))
        roots = [folder]
        while len(roots[-1]) >= len(self._root) and roots[-1] != os.path.dirname(roots[-1]):
            roots.append(os.path.dirname(roots[-1]))
        roots.append(os.path.join(self._root, "src"))
        found = [path for root in roots if (path := self.module_at(os.path.join(root, relative)))]
        if files := [path for path in found if path.endswith(".py")]:
            return files[0]
        endings = (f"{os.sep}{relative}.py", os.path.join(os.sep, relative, "__init__.py"))
        elsewhere = [p for p in self._module_names.get(name.rpartition(".")[2], ()) if p.endswith(endings)]
        if elsewhere:
            return max(elsewhere, key=lambda path: _shared_folders(path, folder))
        return found[0] if found else None

    @cached_property
    def _module_names(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in sorted(self._given):
            folder, file = os.path.split(path)
            name = os.path.basename(folder) if file == "__init__.py" else file.removesuffix(".py")
            found.setdefault(name, []).append(path)
        return found

    @cached_property
    def _folders(self) -> set[str]:
        return {os.path.dirname(path) for path in self._given}


def _shared_folders(one: str, other: str) -> int:
    pairs = zip(one.split(os.sep), other.split(os.sep), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
