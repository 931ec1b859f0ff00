"""How training looks in the text of a program that leaves its backward or its loop to a framework.

Each model says so itself, in lines that `models/registry.py` describes. They are read here as text,
since importing a model would load the engine, which most commands never need.
"""

from __future__ import annotations

import os
import re
from functools import cache
from typing import NamedTuple

DECLARATION = re.compile(r"^(BACKWARD_CALLS|TRAINING_METHODS|TRAINING_TEXTS) = (.*)", re.M)


class Clues(NamedTuple):
    # Each with its opening parenthesis.
    backward_calls: tuple[str, ...]
    training_methods: frozenset[str]
    # Every text that shows either.
    texts: tuple[str, ...]


@cache
def clues() -> Clues:
    names: dict[str, list[str]] = {"BACKWARD_CALLS": [], "TRAINING_METHODS": [], "TRAINING_TEXTS": []}
    with os.scandir(os.path.join(os.path.dirname(__file__), "models")) as entries:
        paths = sorted(entry.path for entry in entries if entry.name.endswith(".py"))
    for path in paths:
        with open(path, encoding="utf-8") as file:
            for kind, listed in DECLARATION.findall(file.read().partition("\ndef ")[0]):
                names[kind] += re.findall(r'"([^"]+)"', listed)
    calls = tuple(f".{name}(" for name in ("backward", *names["BACKWARD_CALLS"]))
    methods = names["TRAINING_METHODS"]
    return Clues(
        calls, frozenset(methods), (*calls, *(f"def {name}(" for name in methods), *names["TRAINING_TEXTS"])
    )
