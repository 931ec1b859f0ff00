"""The walk takes the files that git itself does not ignore."""

import os
import random
from pathlib import Path

import pytest
from inplacefix.workspace.files.discovery import discover
from inplacefix.workspace.settings import Settings

from tests.helpers.sample_programs import lay_out, run

FOLDERS = ["", "a/", "data/", "a/a/", "a/data/", "data/b.py.d/a/", "a b/", "[a]/"]
NAMES = ["a.py", "k.py", "ab.py", "A.py", "1.py", "é.py", "!a.py", "#a.py", "].py", "-.py"]
WORDS = ["a", "data", "k.py", "*", "*", "**", "***", "*.py", "a*", "?", "?.py", "??.py", "a b", r"a\ b", "é*"]
ODDITIES = [
    *"ab1-]![^\\ #?",
    "[ab]",
    "[!a]",
    "[^a]",
    "[k-a]",
    "[a-k]",
    "[]a]",
    "[[:digit:]]",
    "[[:no:]]",
    "[/]",
]


@pytest.fixture(autouse=True)
def repository(folder, monkeypatch):
    for name in ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(folder / "no such file"))
    run("git", "init", check=True)
    run("git", "config", "core.ignoreCase", "false", check=True)
    lay_out({parent + name: "" for parent in FOLDERS for name in NAMES})


def by_git(folder="."):
    listed = run("git", "ls-files", "-oz", "--exclude-standard", cwd=folder, check=True).stdout
    return sorted(name for name in os.fsdecode(listed).split("\0") if name.endswith(".py"))


def by_us(folder="."):
    return sorted(os.path.relpath(path, folder) for path in discover([folder], Settings().excludes)[0])


def generated_line(draw):
    def name():
        if draw.random() < 0.75:
            return draw.choice(WORDS)
        return "".join(draw.choices(ODDITIES, k=draw.randint(1, 4))) + draw.choice(["", "*", ".py"])

    path = "/".join(name() for _ in range(draw.choice([1, 1, 1, 2, 2, 3])))
    start, end = draw.choice(["", "", "", "/", "!", "!", "!/"]), draw.choice(["", "", "", "/", " ", "/ "])
    return start + path + end + draw.choice(["\n", "\n", "\r\n"])


@pytest.mark.parametrize(
    ("patterns", "taken", "left"),
    [
        ("*\n!*/\n!*.py", "a/data/k.py", None),
        ("data/**\n!data/k.py", "data/k.py", "data/a.py"),
        ("*/\n!a/", "a/a/k.py", "a/data/k.py"),
        ("data/\n!data/k.py", "k.py", "data/k.py"),
        ("a/**/\n", "a/k.py", "a/a/k.py"),
        ("\ufeffk.py", "a.py", "k.py"),
    ],
)
def test_patterns_that_take_files_back(patterns, taken, left):
    lay_out({".gitignore": patterns})
    assert by_us() == by_git()
    assert taken in by_us() and left not in by_us()


@pytest.mark.parametrize("seed", range(4))
def test_generated_patterns(seed):
    draw = random.Random(seed)
    for _ in range(100):
        files = {
            name: "".join(generated_line(draw) for _ in range(draw.randint(0, most)))
            for name, most in {".gitignore": 5, "a/.gitignore": 2, ".git/info/exclude": 1}.items()
        }
        lay_out(files)
        assert by_us() == by_git(), files


def test_a_named_folder_is_under_the_patterns_above_it():
    lay_out({".gitignore": "a/**/k.py", ".git/info/exclude": "ab.py"})
    assert by_us("a") == by_git("a")
    assert not {"k.py", "data/ab.py"} & set(by_us("a"))


def test_a_linked_file_is_not_read():
    lay_out({"patterns": "*.py"})
    Path(".gitignore").symlink_to("patterns")
    assert by_us() == by_git() != []


def test_patterns_do_not_reach_into_another_repository():
    lay_out({".gitignore": "k.py"})
    run("git", "init", "data", check=True)
    assert [name.removeprefix("data/") for name in by_us() if name.startswith("data/")] == by_git("data")
