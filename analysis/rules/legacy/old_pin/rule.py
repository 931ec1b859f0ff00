"""A file of requirements that would install the old libraries under the migrated code."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from .... import gym_names, pins
from ....findings import Finding, Place
from ....project import Project
from ..parts import LegacyRule

NAME = "old-pin"
# The first releases that have all that the repairs write, and that gymnasium installs with.
NEEDED = {"torch": (1, 8), "numpy": (1, 21)}
GYM = re.compile(r"""(?:^|["'])[ \t-]*gym(?:\[[\w, -]*\])? *(?:$|["'=<>~!;])""")


def _pins(project: Project) -> Iterator[Finding]:
    texts = project.texts
    has_moved = any(map(gym_names.imports_gymnasium, texts.values()))
    has_moved = has_moved and not any(map(gym_names.imports_gym, texts.values()))
    folders = sorted(set(map(os.path.dirname, texts)))
    files = {file for folder in folders for file in pins.files_above(project, folder)}
    for file in sorted(files | {path for path in texts if os.path.basename(path) == "setup.py"}):
        text = project.text(file) or ""
        changes: dict[str, tuple[int, str]] = {}
        for number, line in enumerate(text.split("\n"), 1):
            code = pins.COMMENT.sub("", line).rstrip()
            if has_moved and GYM.search(code) and "gymnasium" not in text:
                changes.setdefault("`gymnasium` in place of `gym`", (number, code))
            for package, release in NEEDED.items():
                if pins.allows_only_before(code, package, release):
                    changes.setdefault(f"a current `{package}`", (number, code))
        if changes:
            number, code = min(changes.values())
            place = Place(file, number, len(code) - len(code.lstrip()) + 1, number, len(code) + 1)
            advice = f"Ask for {', and for '.join(changes)}."
            story = "This file installs the libraries that the code is being moved away from."
            yield Finding(place, NAME, "warning", story, advice=advice)


RULE = LegacyRule(NAME, clues=(), whole=_pins)
