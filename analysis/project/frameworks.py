"""How training looks in the text of a program that leaves its backward or its loop to a framework.

Each model says so itself, in lines that `models/registry.py` describes. They are read here as text,
since importing a model would load the engine, which most commands never need.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

DECLARATION = re.compile(r"\n(BACKWARD_CALLS|TRAINING_METHODS|TRAINING_TEXTS|PACKAGES|PASSED_IN) = (.*)")


class Clues(NamedTuple):
    training_methods: frozenset[str]
    # Every text that shows a backward or such a method.
    texts: tuple[str, ...]
    passed_in: frozenset[str]
    # The models that are loaded only on demand, each with its packages.
    packages: dict[str, list[str]]


@cache
def clues() -> Clues:
    declared: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
    folder = os.path.join(os.path.dirname(os.path.dirname(__file__)), "models")
    for name in sorted(name for name in os.listdir(folder) if name.endswith(".py")):
        with open(os.path.join(folder, name), encoding="utf-8") as file:
            for kind, listed in DECLARATION.findall(file.read().partition("\ndef ")[0]):
                declared[kind][name.removesuffix(".py")] = listed.split('"')[1::2]

    def every(kind: str) -> list[str]:
        return [name for names in declared[kind].values() for name in names]

    methods = every("TRAINING_METHODS")
    calls = (f".{name}(" for name in ("backward", *every("BACKWARD_CALLS")))
    texts = (*calls, *(f"def {name}(" for name in methods), *every("TRAINING_TEXTS"))
    return Clues(frozenset(methods), texts, frozenset(every("PASSED_IN")), declared["PACKAGES"])
