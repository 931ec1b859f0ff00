"""What version 0.1.0 released. Scripts and settings rely on it, so it may grow but never change."""

import json
import sys
from pathlib import Path

import pytest
import torch
import yaml
from typer.main import get_command

from tests.helpers.sample_programs import (
    BROKEN,
    CHECKOUT,
    HARMLESS,
    INDEXED,
    REPAIRED,
    UNSAFE,
    lay_out,
    notebook,
    run,
)

SHARED = {"--all", "--no-all", "--select", "--ignore", "--exclude", "--stdin-filename", "--jobs"}
FLAGS = {
    "apply": {*SHARED, "--diff", "--unsafe-fixes", "--no-unsafe-fixes", "--interactive"},
    "check": {*SHARED, "--format", "--absolute-paths"},
    "trace": {
        "--fix",
        "--diff",
        "--unsafe-fixes",
        "--no-unsafe-fixes",
        "--format",
        "--python",
        "--max-backwards",
        "--contain",
        "-m",
    },
    "explain": set(),
    "server": set(),
}
RULES = [
    *("augmented-assignment", "indexed-write", "masked-write", "inplace-method", "inplace-flag"),
    *("buffer-write", "leaf-write", "discarded-detach", "step-before-backward", "carried-state"),
    *("stored-graph", "needless-retain-graph", "silent-write"),
]
PLACE = {"path": "net.py", "line": 4, "column": 1, "cell": None}
FINDING = {
    **PLACE,
    "end_line": 4,
    "end_column": 7,
    "rule": "augmented-assignment",
    "severity": "error",
    "fix": "safe",
}
FILES = {"net.py": BROKEN, "fine.py": REPAIRED, "note.py": HARMLESS, "warn.py": UNSAFE, "bad.py": "("}


def holds(found, expected):
    return expected.items() <= found.items()


@pytest.mark.parametrize("command", FLAGS)
def test_commands_and_flags(command):
    from inplacefix.cli.app import app

    parameters = get_command(app).commands[command].params
    assert FLAGS[command] <= {flag for one in parameters for flag in (*one.opts, *one.secondary_opts)}


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("--version", 0),
        ("check fine.py", 0),
        ("check note.py --all", 0),
        ("check net.py", 1),
        ("check warn.py", 1),
        ("check net.py --ignore augmented-assignment", 0),
        ("check net.py --select indexed-write,masked-write --jobs 1", 0),
        ("check net.py --exclude n*.py", 0),
        ("check net.py bad.py", 2),
        ("check gone.py", 2),
        ("check net.py --select no-such-rule", 2),
        ("check --no-such-flag", 2),
        ("apply net.py", 0),
        ("apply net.py --diff", 0),
        ("apply warn.py", 0),
        ("apply net.py --interactive", 1),
        ("apply net.py bad.py", 2),
    ],
)
def test_exit_statuses_of_the_installed_command(folder, arguments, status):
    lay_out(FILES)
    assert run("inplacefix", *arguments.split(), input=b"n\n").returncode == status


def test_ctrl_c_gives_130(folder):
    program = "import sys; from inplacefix.cli import main; from inplacefix.workspace import runs\n"
    program += "def interrupt(*arguments): raise KeyboardInterrupt\nruns.check = interrupt\nmain.main()"
    assert run(sys.executable, "-c", program, "check").returncode == 130


@pytest.mark.slow
def test_trace_reports_as_check_does(folder):
    lay_out({"net.py": BROKEN, "fails.py": "import torch\n1 / 0"})
    done = run("inplacefix", "trace", "--python", sys.executable, "--format", "json", "net.py")
    (finding,) = json.loads(done.stdout)["findings"]
    assert done.returncode == 1 and holds(finding, {**PLACE, "rule": "augmented-assignment"})
    assert run("inplacefix", "trace", "--python", sys.executable, "fails.py").returncode == 2


@pytest.mark.parametrize("rule", RULES)
def test_rule_names(cli, rule):
    assert cli("explain", rule).text.startswith(f"# {rule}\n")
    assert cli("check", "--select", rule).status == 0


def test_json_keys(cli):
    lay_out({"net.py": BROKEN, "bad.py": "(", "z.ipynb": notebook("", BROKEN)})
    report = json.loads(cli("check", "--format", "json").text)
    (finding, in_cell), (skipped,) = report["findings"], report["skipped"]
    assert holds(finding, FINDING) and finding["message"]
    assert holds(in_cell, {**FINDING, "path": "z.ipynb", "cell": 2})
    saved, written, backward = finding["related"]
    assert holds(saved, {**PLACE, "role": "saved", "line": 3, "column": 5})
    assert holds(written, {**PLACE, "role": "written"})
    assert holds(backward, {**PLACE, "role": "backward", "line": 5})
    assert skipped["path"] == "bad.py" and skipped["reason"]


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("text", "net.py:4:1: error[augmented-assignment]"),
        ("concise", "net.py:4:1: augmented-assignment "),
        ("github", "::error file=net.py,line=4,"),
        ("sarif", '{\n  "$schema": '),
    ],
)
def test_formats(cli, name, start):
    assert cli("check", "-", "--stdin-filename", "net.py", "--format", name, stdin=BROKEN).text.startswith(
        start
    )


@pytest.mark.parametrize(
    ("setting", "changed"),
    [
        ("jobs = 4", {"net.py", "item.py"}),
        ('select = ["indexed-write"]', {"item.py"}),
        ('ignore = ["indexed-write"]', {"net.py"}),
        ('exclude = ["n*.py"]', {"item.py"}),
        ("all = true", {"net.py", "item.py", "note.py"}),
        ("unsafe-fixes = true", {"net.py", "item.py", "warn.py"}),
    ],
)
def test_settings(cli, setting, changed):
    files = {**FILES, "item.py": INDEXED}
    lay_out({**files, "pyproject.toml": f"[tool.inplacefix]\n{setting}"})
    cli("apply")
    assert {name for name, text in files.items() if Path(name).read_text() != text} == changed


@pytest.mark.parametrize(
    "comment", ["inplacefix: ignore", "inplacefix: ignore[indexed-write, augmented-assignment]"]
)
def test_comments_that_silence(cli, comment):
    assert cli("check", "-", stdin=BROKEN.replace("y += x", f"y += x  # {comment}")).status == 0


def test_pre_commit_hooks():
    hooks = yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_text())
    entries = {hook["id"]: hook["entry"] for hook in hooks}
    assert holds(entries, {"inplacefix": "inplacefix apply", "inplacefix-check": "inplacefix check"})


def test_the_python_api(folder):
    from inplacefix.workspace.api import Diagnostic, Location, Refusal, Result, SettingsError, repair_source

    result = repair_source(source=BROKEN, path="net.py", select=(), ignore=(), notes=False, unsafe=False)
    (finding,), (repaired,) = result.findings, result.repaired
    assert isinstance(result, Result) and (result.source, list(result.left)) == (REPAIRED, [])
    assert isinstance(finding, Diagnostic) and isinstance(at := finding.location, Location)
    assert (finding.rule, finding.severity, finding.fix) == ("augmented-assignment", "error", "safe")
    assert finding.message and dict(finding.related)["saved"].line == 3
    assert (at.path, at.cell) == (str(folder / "net.py"), None)
    assert (at.line, at.column, at.end_line, at.end_column) == (4, 1, 4, 7)
    assert (repaired.location, repaired.rule) == (at, finding.rule) and repaired.summary
    assert repair_source(BROKEN.encode(), "net.py").source == REPAIRED.encode()
    with pytest.raises(Refusal):
        repair_source("(")
    with pytest.raises(SettingsError):
        repair_source("", select=["no-such-rule"])


def test_the_libcst_codemod(folder):
    lay_out({"note.py": HARMLESS})
    tool = sys.executable, "-m", "libcst.tool"
    run(*tool, "initialize", ".", check=True)
    command = "inplacefix.workspace.codemod.RepairCommand"
    run(*tool, "codemod", "--no-format", "-x", command, ".", "--all", "--unsafe-fixes", check=True)
    assert "y = y + x" in Path("note.py").read_text()


def test_trace_as_a_context_manager():
    from inplacefix.tracing import trace

    with trace() as traced:
        y = torch.ones(3, requires_grad=True).sigmoid()
        y += 1
        y.sum().backward()
    assert [finding.rule for finding in traced.findings] == ["augmented-assignment"]
    assert traced.backwards == 1 and not traced.untraced and "augmented-assignment" in str(traced)
