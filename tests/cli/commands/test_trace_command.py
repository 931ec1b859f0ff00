"""`inplacefix trace` as a user meets it. Each run imports torch anew, so each checks several things."""

import ast
import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import inplacefix.tracing.probe
import pytest
import torch

from tests.helpers.tracing import COMMAND, line_of, write

FAULT = """
import torch

x = torch.ones(3, requires_grad=True)
y = x.exp()
y += 1
y.sum().backward()
"""
SURROUNDINGS = """
import json, os, sys

early = "torch" in sys.modules
main = sys.modules["__main__"]
seen = [sys.argv, sys.path, os.getcwd(), __name__, __file__, __package__, vars(main) is globals(), early]
seen += [sorted(os.environ), sys.stdin.read(), sorted(name for name in globals() if name.startswith("__"))]
json.dump(seen, open("seen.json", "w"))
print("the program's own output")
"""


def trace(folder, *arguments, python=sys.executable):
    command = [*COMMAND, "--python", python, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, input="typed", timeout=170)


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """An interpreter with neither torch nor inplacefix."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return str(folder / "bin" / "python")


@pytest.mark.parametrize("target", [["tools/run.py"], ["-m", "tools.run"]])
def test_the_program_finds_its_process_as_without_the_tracer(tmp_path, target):
    write(tmp_path, {"tools/run.py": SURROUNDINGS, "tools/__init__.py": ""})
    arguments = [*target, "--lr", "3e-4", "--fix", "-m", "two words"]
    subprocess.run([sys.executable, *arguments], cwd=tmp_path, input=b"typed", check=True)
    plain = json.loads((tmp_path / "seen.json").read_text())
    (tmp_path / "seen.json").unlink()
    result = trace(tmp_path, "--no-contain", *arguments)
    assert json.loads((tmp_path / "seen.json").read_text()) == plain
    assert (result.returncode, result.stdout) == (0, "")
    assert "the program's own output" in result.stderr and "no backward pass" in result.stderr


def test_findings_in_an_environment_without_inplacefix_and_a_stop_at_the_limit(tmp_path, bare_python):
    # The program makes torch importable itself, from a folder whose .pth files are then not read.
    setup = f"import sys\nsys.path.append({str(Path(torch.__file__).parents[1])!r})\n"
    loop = """
import importlib.util
import torch

assert importlib.util.find_spec("inplacefix") is None
x = torch.ones(3, requires_grad=True)
while True:
    y = x.exp()
    y[0] = 1
    try:
        y.sum().backward()
        print("pass done")
    except BaseException:
        pass
"""
    write(tmp_path, {"train.py": setup + loop})
    result = trace(tmp_path, "--format", "json", "--max-backwards", "4", "train.py", python=bare_python)
    (finding,) = json.loads(result.stdout)["findings"]
    script = tmp_path / "train.py"
    assert (finding["path"], finding["line"], finding["column"]) == ("train.py", line_of(script, "y[0]"), 5)
    assert [(one["role"], one["line"]) for one in finding["related"]] == [
        ("saved", line_of(script, "x.exp()")),
        ("backward", line_of(script, "backward()")),
    ]
    assert result.returncode == 1 and result.stderr.count("pass done") == 4
    assert "Stopped the program at --max-backwards" in result.stderr


def test_a_crash_gives_the_programs_own_traceback_and_the_findings_so_far(tmp_path):
    write(tmp_path, {"train.py": FAULT + "torch.nn.functional.relu(x @ torch.ones(5))\n"})
    result = trace(tmp_path, "--format", "concise", "train.py")
    assert result.returncode == 2 and result.stdout.startswith("train.py:5:1: augmented-assignment ")
    assert "failed for another reason than an in-place write: RuntimeError: inconsistent" in result.stderr
    frames = [line for line in result.stderr.split("\n") if line.startswith("  File")]
    assert frames == [f'  File "{tmp_path / "train.py"}", line 7, in <module>']


def test_a_repair_that_is_proved_up_to_a_crash_is_written(tmp_path):
    write(tmp_path, {"train.py": FAULT + "x @ torch.ones(5)\n"})
    result = trace(tmp_path, "--fix", "train.py")
    assert result.returncode == 2 and "RuntimeError: inconsistent" in result.stderr
    assert "Proved for train.py:5" in result.stderr and "y = y + 1" in (tmp_path / "train.py").read_text()


@pytest.mark.slow
def test_diff_prints_a_patch_and_fix_writes_it(tmp_path):
    write(tmp_path, {"train.py": FAULT})
    before = (tmp_path / "train.py").read_text()
    shown = trace(tmp_path, "--fix", "--diff", "train.py")
    assert shown.returncode == 0 and (tmp_path / "train.py").read_text() == before
    assert shown.stdout.startswith("--- a/train.py") and "-y += 1\n+y = y + 1\n" in shown.stdout
    assert shown.stderr.startswith("The program's writes to files are discarded")
    assert "Without the tracer" in shown.stderr and "stay the same" in shown.stderr
    assert trace(tmp_path, "--fix", "train.py").returncode == 0
    assert (tmp_path / "train.py").read_text() == before.replace("y += 1", "y = y + 1")


def test_no_torch_is_named_with_the_interpreter(tmp_path, bare_python):
    write(tmp_path, {"train.py": FAULT})
    result = trace(tmp_path, "train.py", python=bare_python)
    assert result.returncode == 2 and f"{bare_python} has no torch" in result.stderr
    assert "ModuleNotFoundError: No module named 'torch'" in result.stderr


def test_the_default_is_the_active_environments_python(tmp_path, bare_python):
    write(tmp_path, {"train.py": FAULT})
    folder = Path(bare_python).parent
    environment = {**os.environ, "VIRTUAL_ENV": str(folder.parent), "PATH": str(folder)}
    result = subprocess.run(
        [*COMMAND, "train.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert f"{bare_python} has no torch" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py"], "absent.py: no such file"),
        (["--no-contain", "--diff", "-m", "absent"], "--no-contain cannot go with --fix or --diff"),
        (["-m", "absent"], "No module named absent"),
        (["--python", "no-such-python", "x.py"], "`no-such-python` is not a program"),
    ],
)
def test_wrong_usage_is_named(tmp_path, arguments, message):
    result = trace(tmp_path, *arguments)
    assert result.returncode == 2 and message in result.stderr and "internal error" not in result.stderr


def test_the_help_says_that_it_runs_the_program(tmp_path):
    text = " ".join(trace(tmp_path, "--help").stdout.split())
    assert "RUNS YOUR PROGRAM" in text and "more than once" in text


def test_the_probe_is_python_3_8_and_imports_only_torch_and_the_standard_library():
    probe = Path(inplacefix.tracing.probe.__file__).parent
    files = list(probe.rglob("*.py"))
    assert files
    for path in files:
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 8))):
            if isinstance(node, ast.ImportFrom) and node.level:
                assert node.level <= len(path.relative_to(probe).parts)
            elif isinstance(node, ast.ImportFrom):
                assert node.module.split(".")[0] in {"torch", *sys.stdlib_module_names}
            elif isinstance(node, ast.Import):
                assert {name.name.split(".")[0] for name in node.names} <= {"torch", *sys.stdlib_module_names}
