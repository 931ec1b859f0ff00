"""Measures the speed and memory of `check` and `apply`, each against a yardstick taken in the same run.

    python benchmarks/speed.py PACKAGES    # docs/benchmarks.md gives the command that fills PACKAGES
    python benchmarks/speed.py             # only how the cost grows, on generated code

Times are CPU times, those of worker processes included, and the best of --repeats. The cache is empty unless
a row says otherwise. The memory row needs Linux. Exits with 1 if a target is missed.
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import speed_inputs
from measuring import (
    LIBRARIES,
    PARSE,
    best_of,
    check_command,
    copy_package,
    count_lines,
    diff_command,
    parser_for,
    python_files,
    run,
)

MOST_GROWTH = 15


class Figure(NamedTuple):
    name: str
    value: float
    basis: str
    most: float

    @property
    def missed(self) -> bool:
        return self.value > self.most

    def __str__(self) -> str:
        target = f"<= {self.most:g}"
        return f"{self.name:50}{self.value:8.2f}  {target:8}{'MISSED' if self.missed else '':8}{self.basis}"


class Growth(NamedTuple):
    name: str
    program: Callable[[int], dict[str, str]]
    size: int
    # The findings that a program of each size must have, so that no run looks fast by giving up.
    faults: Callable[[int], int]


GROWTHS = (
    Growth("files", speed_inputs.faulty_files, 20, lambda size: 2 * size),
    Growth("faults in one file", speed_inputs.faulty_gans, 30, lambda size: size),
    Growth("writes to one tensor", speed_inputs.indexed_writes, 60, lambda size: size),
    Growth("notebook cells", speed_inputs.notebook_cells, 60, lambda size: size),
    Growth("layers in one graph", speed_inputs.long_forward, 200, lambda size: 1),
    Growth("updates in one function", speed_inputs.long_training, 200, lambda size: 1),
)


def library_figures(packages: Path, scratch: Path, repeats: int) -> Iterator[Figure]:
    folder, cache = scratch / "libraries", scratch / "cache"
    for name in LIBRARIES:
        copy_package(packages, name, folder)
    lines = count_lines(python_files(folder))
    parse, alone, spread = best_of(
        repeats, *((command, folder) for command in (PARSE, check_command("--jobs", "1"), check_command()))
    )
    samples: list[int] = []
    run(check_command(), folder, watch=lambda pid: samples.append(bytes_in_use(pid)), cache=cache).expect(
        0, 1
    )
    again = min((run(check_command(), folder, cache=cache) for _ in range(repeats)), key=lambda one: one.cpu)
    if not alone.findings == spread.findings == again.findings:
        raise SystemExit("the findings differ with the number of processes, or with the cache")
    for name, check, most in (("one process", alone, 8), ("all cores", spread, 8), ("second run", again, 1)):
        basis = f"{check.cpu:.2f} s ({check.wall:.2f} s by the clock) / {parse.cpu:.2f} s on {lines:,} lines"
        yield Figure(f"check / ast.parse, {name}", check.cpu / parse.cpu, basis, most)
    if Path("/proc/self/smaps_rollup").exists():
        yield Figure(
            "peak memory, GB", max(samples) / 1e9, f"all processes together, {len(samples)} samples", 1
        )


def bytes_in_use(pid: int) -> int:
    """Of a process and its workers. The proportional set size counts a page that they share once."""
    total = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
            parent = stat.read_bytes().rpartition(b")")[2].split()[1]
            if pid in (int(parent), int(stat.parent.name)):
                rows = (stat.parent / "smaps_rollup").read_text().splitlines()
                total += sum(int(row.split()[1]) * 1024 for row in rows if row.startswith("Pss:"))
    return total


def growth_figures(growth: Growth, scratch: Path, repeats: int) -> Iterator[Figure]:
    """The time for an input of size 1 is taken off both sides, or start-up would hide the growth."""
    sizes = 1, growth.size + 1, 10 * growth.size + 1
    folders = [Path(tempfile.mkdtemp(dir=scratch)) for _ in sizes]
    for size, folder in zip(sizes, folders, strict=True):
        for name, text in growth.program(size).items():
            (folder / name).write_text(text, "utf-8")
        if (found := len(run(check_command(), folder).findings)) != growth.faults(size):
            raise SystemExit(f"{growth.name}, size {size}: {found} findings for {growth.faults(size)} faults")
    for name, command in (
        ("check", check_command("--jobs", "1")),
        ("apply", diff_command("--jobs", "1", ".")),
    ):
        least, small, large = (one.cpu for one in best_of(repeats, *((command, each) for each in folders)))
        if small <= least:
            raise SystemExit(f"{growth.name}: the times are lost in noise; raise --repeats")
        basis = f"{large:.2f} s / {small:.2f} s, each less {least:.2f} s"
        yield Figure(
            f"{name}, ten times the {growth.name}", (large - least) / (small - least), basis, MOST_GROWTH
        )


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("packages", type=Path, nargs="?", help="the folder that holds the libraries")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each command (default: 3)")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")

    missed = False
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        groups = (
            [library_figures(arguments.packages, scratch, arguments.repeats)] if arguments.packages else []
        )
        groups += [growth_figures(growth, scratch, arguments.repeats) for growth in GROWTHS]
        for figure in (figure for group in groups for figure in group):
            print(figure, flush=True)
            missed |= figure.missed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
