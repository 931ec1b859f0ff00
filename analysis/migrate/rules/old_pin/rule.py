"""A file of requirements that would install the old libraries under the migrated code."""

from __future__ import annotations

import os
from collections.abc import Iterator

from ....findings import Advice, Finding, Place
from ....project import pins
from ....project.project import Project
from ... import gym_names
from ..parts import LegacyRule

NAME = "old-pin"
# The first releases that have all that the repairs write, and that gymnasium installs with.
NEEDED = {"torch": (1, 8), "numpy": (1, 21)}


def _pins(project: Project) -> Iterator[Finding]:
    texts = project.texts
    has_moved = any(map(gym_names.imports_gymnasium, texts.values()))
    has_moved = has_moved and not any(map(gym_names.imports_gym, texts.values()))
    folders = sorted(set(map(os.path.dirname, texts)))
    changes: dict[str, dict[str, int]] = {}
    for folder in sorted({outer for own in folders for outer in pins.folders_above(project, own)}):
        moved = {pin.path for pin in pins.pins_in(project, folder, "gymnasium")}
        for pin in pins.pins_in(project, folder, "gym") if has_moved else ():
            if pin.path not in moved:
                changes.setdefault(pin.path, {})["`gymnasium` in place of `gym`"] = pin.line
        for package, release in NEEDED.items():
            for pin in (pin for pin in pins.pins_in(project, folder, package) if pin.is_before(release)):
                changes.setdefault(pin.path, {})[f"a current `{package}`"] = pin.line
    for file, lines in sorted(changes.items()):
        number = min(lines.values())
        code = (project.text(file) or "").split("\n")[number - 1].partition(" #")[0].rstrip()
        place = Place(file, number, len(code) - len(code.lstrip()) + 1, number, len(code) + 1)
        advice = f"Ask for {', and for '.join(sorted(lines, key=lines.__getitem__))}."
        story = "This file installs the libraries that the code is being moved away from."
        yield Finding(place, NAME, "warning", story, advice=Advice(remedy=advice))


RULE = LegacyRule(NAME, clues=(), whole=_pins)
