"""What keeps a program's runs from the user's files, and gives each the same start."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..workspace.errors import SettingsError
from ..workspace.paths import display_path
from .scratch import Scratch
from .standard_input import StandardInput

_ISOLATION = Path(__file__).with_name("isolation.py")
_SWITCH = "INPLACEFIX_ISOLATION"
# Compilers write to these, and what they make is loaded by its path.
_BUILD_FOLDERS = ("TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")


@dataclass(frozen=True)
class Containment:
    # The root of the user's project.
    root: str
    input: StandardInput = field(default_factory=StandardInput)

    def settings(self, scratch: Path) -> dict[str, Any]:
        """For `isolation.py`, which fills in `mounted` and `guarded`, and for the probe."""
        level = os.environ.get(_SWITCH, "mount")
        if level not in ("mount", "guard", "none"):
            raise SettingsError(f"{_SWITCH} must be mount, guard or none, not `{level}`")
        for name in ("t", "layer/files", "layer/marks"):
            (scratch / name).mkdir(parents=True)
        folders = [os.path.realpath(path) for path in (self.root, os.curdir, os.path.expanduser("~"))]
        return {
            "layer": str(scratch / "layer"),
            "free": [str(scratch)],
            "mount": folders if level == "mount" else [],
            "guard": level != "none",
            "mounted": {},
            "guarded": False,
        }

    def environment(self, scratch: Path) -> dict[str, str]:
        # Short, since the path of a socket in it is limited to about 100 bytes; on macOS that needs the link.
        temporary = str(scratch / "t").removeprefix("/private" if sys.platform == "darwin" else "")
        return {
            **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), temporary),
            **{name: os.path.join(temporary, name.lower()) for name in _BUILD_FOLDERS},
            "PYTHONDONTWRITEBYTECODE": "1",
            "GIT_OPTIONAL_LOCKS": "0",
        }

    def launcher(self, settings: Path) -> list[str]:
        if os.name != "posix" or os.environ.get(_SWITCH) == "none":
            return []
        return [sys.executable, "-I", "-S", "-B", str(_ISOLATION), str(settings)]

    def notice(self) -> str:
        """What is not contained on this system, in one line."""
        with Scratch() as scratch:
            settings = scratch.path / "settings.json"
            settings.write_text(json.dumps({"contained": self.settings(scratch.path)}))
            if launcher := self.launcher(settings):
                subprocess.run(launcher, check=False, stdin=subprocess.DEVNULL)
            got = json.loads(settings.read_text())["contained"]
        start = "The program's writes go to a temporary folder and are discarded. Not contained: the network"
        mounted = " and ".join(map(_name_folder, got["mounted"]))
        outside = f" outside {mounted}" if mounted else ""
        if got["guarded"]:
            return f"{start}. What an extension or a non-Python program writes by itself{outside} is refused."
        return f"{start}, and what an extension writes by itself{outside}. Non-Python programs are refused."


def _name_folder(path: str) -> str:
    if path == os.path.realpath(os.path.expanduser("~")):
        return "your home folder"
    return "this folder" if os.path.samefile(path, os.curdir) else display_path(path)
