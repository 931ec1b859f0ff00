"""What the benchmarks on real libraries share: finding the sources, running a command, and measuring it."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

LIBRARIES = ("monai", "pfrl", "skrl", "stable_baselines3", "tianshou", "timm", "torchmetrics", "ultralytics")
INPLACEFIX = (sys.executable, "-m", "inplacefix.cli")
SECONDS_BETWEEN_LOOKS = 0.2
# The yardstick: a process that parses every file, and every code cell of a notebook, below its folder.
PARSE = (
    sys.executable,
    "-c",
    """
import ast, json, pathlib
texts = [path.read_bytes() for path in pathlib.Path().rglob("*.py")]
for path in pathlib.Path().rglob("*.ipynb"):
    cells = json.loads(path.read_bytes()).get("cells", [])
    texts += ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
for text in texts:
    try:
        ast.parse(text)
    except (SyntaxError, ValueError):
        pass
""",
)


@dataclass
class Run:
    status: int
    output: str
    errors: str
    wall: float
    # Seconds of user and system time, those of the command's worker processes included.
    cpu: float

    def expect(self, *statuses: int) -> Run:
        if self.status not in statuses:
            raise SystemExit(f"a command ended with status {self.status}:\n{self.errors}")
        return self

    @property
    def findings(self) -> list[dict]:
        return json.loads(self.output)["findings"]


def run(
    command: Sequence[str | Path],
    folder: Path,
    *,
    import_from: Iterable[Path] = (),
    watch: Callable[[int], None] | None = None,
    cache: Path | None = None,
) -> Run:
    """`watch` is given the process id again and again while the command runs. The default cache is empty."""
    environment = dict(os.environ)
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed tool has its bytecode.
    if paths := os.pathsep.join(map(str, import_from)):
        environment["PYTHONPATH"] = paths
    with (
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as errors,
        tempfile.TemporaryDirectory() as empty,
    ):
        environment["INPLACEFIX_CACHE_DIR"] = str(cache or empty)
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=errors)
        while not (ended := os.wait4(process.pid, os.WNOHANG if watch else 0))[0]:
            watch(process.pid)
            time.sleep(SECONDS_BETWEEN_LOOKS)
        wall = time.perf_counter() - start
        _, status, usage = ended
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        return Run(process.returncode, output.read(), errors.read(), wall, usage.ru_utime + usage.ru_stime)


def check_command(*arguments: str) -> list[str]:
    return [*INPLACEFIX, "check", "--format", "json", *arguments]


def diff_command(*arguments: str) -> list[str]:
    return [*INPLACEFIX, "apply", "--diff", *arguments]


def best_of(repeats: int, *jobs: tuple[Sequence[str], Path]) -> list[Run]:
    """The least CPU and wall time of each command. They take turns, so that a busy spell hits all."""
    rounds = [[run(*job).expect(0, 1, 2) for job in jobs] for _ in range(repeats)]
    best = []
    for runs in zip(*rounds, strict=True):
        best.append(min(runs, key=lambda result: result.cpu))
        best[-1].wall = min(result.wall for result in runs)
    return best


def parser_for(usage: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=usage, formatter_class=argparse.RawDescriptionHelpFormatter)


def copy_package(packages: Path, name: str, destination: Path) -> None:
    """Work on a copy, since settings and .gitignore files above `packages` could hide its files."""
    if not (packages / name / "__init__.py").is_file():
        raise SystemExit(f"{packages} holds no package {name}; --help gives the command that installs it")
    for path in (packages / name).rglob("*"):
        if path.is_file() and path.suffix != ".pyc":
            copy = destination / path.relative_to(packages)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(path.read_bytes())


def with_version(packages: Path, name: str) -> str:
    versions = (found.version for found in metadata.distributions(name=name, path=[str(packages)]))
    return f"{name} {next(versions, '(version not recorded)')}"


def python_files(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.py"))


def count_lines(paths: Iterable[Path]) -> int:
    return sum(len(path.read_bytes().splitlines()) for path in paths)
