"""Reads the cases in tests/fixtures. The README there says how to add one."""

import sys
from dataclasses import dataclass
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
LEFT_ALONE = "left-alone"
INPLACE_ERROR = "modified by an inplace operation"


@dataclass(frozen=True)
class Case:
    """A program is a dict of texts by relative path, and starts at main.py."""

    name: str
    rule: str
    before: dict
    after: dict | None
    correct: dict | None
    # The keys of case.toml.
    unsafe: bool = False
    all: bool = False
    raises: str | bool = INPLACE_ERROR
    says: str = ""


def read_program(folder, name):
    """`name`.py, or the files below the folder `name`; empty where there is neither."""
    if (single := folder / f"{name}.py").exists():
        return {"main.py": single.read_text(encoding="utf-8")}
    paths = sorted((folder / name).rglob("*.py"))
    return {path.relative_to(folder / name).as_posix(): path.read_text(encoding="utf-8") for path in paths}


def read_case(folder):
    before, after, correct = (read_program(folder, name) for name in ("before", "after", "correct"))
    marker = folder / "case.toml"
    return Case(
        name=f"{folder.parent.name}/{folder.name}",
        rule=folder.parent.name,
        before=before,
        after=before | after if after else None,
        correct=before | correct if correct else None,
        **(tomllib.loads(marker.read_text(encoding="utf-8")) if marker.exists() else {}),
    )


def read_cases():
    return [read_case(folder) for folder in sorted(FIXTURES.glob("*/*")) if folder.is_dir()]
