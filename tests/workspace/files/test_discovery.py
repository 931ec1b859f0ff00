import os
from pathlib import Path

import pytest
from inplacefix.workspace.files.discovery import discover
from inplacefix.workspace.files.paths import display_path, project_root
from inplacefix.workspace.settings import Settings

from tests.helpers.sample_programs import lay_out, run


def found(*paths, exclude=()):
    files, failures = discover(paths or ["."], Settings().overridden(exclude=exclude).excludes)
    assert not failures
    return [display_path(path) for path in files]


def touch(*names):
    lay_out(dict.fromkeys(names, ""))


def test_nested_gitignore_files_give_what_git_gives(folder):
    run("git", "init", check=True)
    touch("a.py", "gen_a.py", "top.py", "out/a.py", "out/keep.py", "sub/top.py", "sub/gen_keep.py")
    touch("sub/gen_b.py", "sub/local.py", "local.py", "sub/deep/out/a.py", "data/a.py", "data/keep.py")
    lay_out({".gitignore": "gen_*.py\r\n/top.py\nout/\n!out/keep.py\ndata/*\n!data/keep.py\n!\nbad\\\n"})
    lay_out({"sub/.gitignore": "!gen_keep.py\nlocal.py"})
    by_git = sorted(run("git", "ls-files", "-o", "--exclude-standard", "*.py", text=True).stdout.split())
    assert found() == by_git == ["a.py", "data/keep.py", "local.py", "sub/gen_keep.py", "sub/top.py"]
    assert found("sub") == ["sub/gen_keep.py", "sub/top.py"]
    assert found("out", "gen_a.py") == ["gen_a.py", "out/a.py", "out/keep.py"]


def test_environments_and_build_folders_are_passed_over_but_not_code_named_like_them(folder):
    touch("py/pyvenv.cfg", "py/a.py", "conda/conda-meta/history", "conda/a.py", ".venv/a.py", "build/a.py")
    touch("dist/a.py", "lib/site-packages/a.py", "._a.py", "notes.txt")
    touch("env/maze.py", "nets/build/__init__.py", "n.ipynb")
    assert found() == ["env/maze.py", "n.ipynb", "nets/build/__init__.py"]


def test_links_lead_neither_out_of_the_tree_nor_in_circles(folder):
    touch("sub/a.py", "../outside/b.py")
    links = {"sub/up": "..", "out": "../outside", "b.py": "../outside/b.py", "twin.py": "sub/a.py"}
    for name, target in {**links, "gone.py": "nowhere", "self.py": "self.py"}.items():
        os.symlink(target, name)
    os.mkfifo("pipe.py")
    assert found() == found("twin.py", "sub", "sub/a.py") == ["sub/a.py"]


@pytest.mark.parametrize(
    "glob",
    ["old", "old/", "src/old", "./src/old", "src/old/*", "**/old/**", "*/old/*", "b*.py", "{}/src/old"],
)
def test_exclude_holds_for_walked_and_for_named_files(folder, glob):
    touch("src/old/b.py", "src/older/a.py")
    exclude = [glob.format(folder)]
    assert found(exclude=exclude) == found("src/old/b.py", "src/older", exclude=exclude) == ["src/older/a.py"]


def test_the_root_of_a_project(folder):
    touch(
        "repo/setup.py", "repo/src/a.py", "loose/a.py", "../far/pkg/__init__.py", "../far/pkg/sub/__init__.py"
    )
    assert Path(project_root(str(folder / "repo/src"))) == folder / "repo"
    assert Path(project_root(str(folder / "loose"))) == folder
    assert Path(project_root(str(folder.parent / "far/pkg/sub"))) == folder.parent / "far"
