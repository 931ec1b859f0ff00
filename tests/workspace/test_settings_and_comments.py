from pathlib import Path

import pytest
from inplacefix.workspace.errors import SettingsError
from inplacefix.workspace.files.suppression import is_suppressed
from inplacefix.workspace.settings import Settings, load_settings

from tests.helpers.sample_programs import BROKEN, HARMLESS, UNSAFE, code_blocks, lay_out

TABLE = "[tool.inplacefix]\n"


def test_the_documented_table_is_read_from_a_folder_below(folder):
    lay_out(
        {"pyproject.toml": code_blocks("command-line.md", "toml")[0], "sub/pyproject.toml": "[tool.other]"}
    )
    settings = load_settings(str(folder / "sub"))
    assert settings.select == {"augmented-assignment", "step-before-backward"}
    assert (settings.ignore, settings.workers) == ({"needless-retain-graph"}, 4)
    assert settings.excludes(str(folder / "experiments/old_1.py"))
    assert not settings.excludes(str(folder / "sub/experiments/old_1.py"))


def test_settings_do_not_come_from_beyond_the_repository(folder):
    lay_out({"pyproject.toml": TABLE + "all = true", "repo/.git/HEAD": ""})
    assert load_settings(str(folder)).notes
    assert not load_settings(str(folder / "repo")).notes


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("unsafe_fixes = true", [], "unknown key `unsafe_fixes`; did you mean `unsafe-fixes`?"),
        ("ignore = ['leaf-wirte']", [], "unknown rule `leaf-wirte`; did you mean `leaf-write`?"),
        ("select = 'leaf-write'", [], "`select` must be a list of strings"),
        ("jobs = 0", [], "`jobs` must be a whole number from 1"),
        ("all = ", [], "pyproject.toml: not valid TOML"),
        (
            "",
            ["--select", "leaf-write,stored"],
            "--select: unknown rule `stored`; did you mean `stored-graph`?",
        ),
        ("", ["--ignore", "?"], "the choices are augmented-assignment, "),
        ("", ["--select", ""], "no rule is named"),
    ],
)
def test_a_wrong_setting_is_one_line_and_nothing_is_done(cli, table, options, message):
    lay_out({"pyproject.toml": TABLE + table, "net.py": BROKEN})
    ran = cli("apply", *options)
    assert (ran.status, ran.errors.count("\n")) == (2, 1)
    assert message in ran.errors
    assert Path("net.py").read_text() == BROKEN


@pytest.mark.parametrize(
    ("program", "table", "options", "changes"),
    [
        (BROKEN, "", ["--select", "leaf-write"], False),
        (BROKEN, "", ["--select", "leaf-write, augmented-assignment"], True),
        (BROKEN, "", ["--ignore", "augmented-assignment"], False),
        (BROKEN, "", ["--exclude", "n*"], False),
        (BROKEN, "exclude = ['net.py']", [], False),
        (BROKEN, "ignore = ['augmented-assignment']", ["--ignore", "leaf-write"], False),
        (BROKEN, "ignore = ['augmented-assignment']", ["--select", "augmented-assignment"], True),
        (BROKEN.replace("+= x", "+= x  # inplacefix: ignore"), "", [], False),
        (BROKEN.replace("+= x", "+= x  # inplacefix: ignore[leaf-write]"), "", [], True),
        (HARMLESS, "", [], False),
        (HARMLESS, "", ["--all"], True),
        (HARMLESS, "all = true", [], True),
        (HARMLESS, "all = true", ["--no-all"], False),
    ],
)
def test_check_and_apply_follow_the_same_choices(cli, program, table, options, changes):
    lay_out({"pyproject.toml": TABLE + table, "net.py": program})
    assert bool(cli("check", *options).output) == changes
    assert cli("apply", *options).status == 0
    assert (Path("net.py").read_text() != program) == changes


def test_unsafe_fixes_are_held_back_until_asked_for(cli):
    lay_out({"net.py": UNSAFE})
    held = cli("apply", "--diff")
    assert held.output == b"" and "Held back 1 unsafe fix" in held.errors
    assert "+y = y.detach()" in cli("apply", "--diff", "--unsafe-fixes").text
    lay_out({"pyproject.toml": TABLE + "unsafe-fixes = true"})
    assert "+y = y.detach()" in cli("apply", "--diff").text


@pytest.mark.parametrize(
    ("text", "silenced"),
    [
        ("a\nb  # inplacefix: ignore\nc\n", [2]),
        ("a  # noqa  #inplacefix:ignore since it is fine\nb", [1]),
        ("a(\n  b,  # inplacefix: ignore[x, leaf-write]\n)\nc\n", [1, 2, 3]),
        ("a = \\\n  '''\n'''  # inplacefix: ignore\nc\n", [1, 2, 3]),
        ("# inplacefix: ignore\n# why\na\nb\n", [1, 2, 3]),
        ("# inplacefix: ignore\n\na\n", [1, 2]),
        ("if a:  # inplacefix: ignore\n  b\n", [1]),
        ("a = '# inplacefix: ignore'\n", []),
        ("a  # inplacefix: ignore[stored-graph]\n", []),
        ("a  # inplacefix: ignore[leaf-write\nb  # inplacefix: ignored\n", []),
    ],
)
def test_which_lines_a_comment_silences(text, silenced):
    assert [line for line in range(1, 6) if is_suppressed(text, line, "leaf-write")] == silenced


@pytest.mark.parametrize("version", ["1.4", "1.4.0", " 1.4.x", "1.4.0a0+git7f73f1d", "1.4.0+cu101"])
def test_from_torch_takes_a_version_as_pip_shows_it(version):
    assert Settings().for_migration(version).from_torch == (1, 4)


@pytest.mark.parametrize("version", ["", "1", "old", ">=1.4"])
def test_from_torch_needs_a_minor_release(version):
    with pytest.raises(SettingsError, match="is not a version"):
        Settings().for_migration(version)
