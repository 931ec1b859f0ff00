"""Counts what `check` reports on healthy libraries: at most one finding in 20,000 lines, and no crash.

    python benchmarks/libraries.py PACKAGES

docs/benchmarks.md gives the command that fills PACKAGES.
"""

from __future__ import annotations

import json
import sys
import tempfile
from pathlib import Path

from measuring import (
    LIBRARIES,
    check_command,
    copy_package,
    count_lines,
    parser_for,
    python_files,
    run,
    with_version,
)

LINES_PER_FINDING = 20_000


def survey(packages: Path, name: str) -> tuple[int, list[dict], list[str]]:
    """The library's lines, its findings, and whatever kept `check` from handling all of it."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        copy_package(packages, name, folder)
        lines = count_lines(python_files(folder))
        result = run(check_command(name), folder)
    failures = [] if result.status in (0, 1) else [f"status {result.status}: {result.errors}"]
    if not result.output:
        return lines, [], failures or [f"no report: {result.errors}"]
    failures += [f"{file['path']}: {file['reason']}" for file in json.loads(result.output)["skipped"]]
    return lines, result.findings, failures


def print_row(label: str, lines: int, findings: list[dict], failures: list[str]) -> None:
    errors = sum(finding["severity"] == "error" for finding in findings)
    rate = len(findings) * LINES_PER_FINDING / lines
    edits = sum(finding["fix"] == "safe" for finding in findings)
    counts = f"{lines:9,}{errors:8}{len(findings) - errors:10}{edits:12}{rate:12.2f}"
    print(f"{label:42}{counts}  {'YES' if failures else 'no'}", flush=True)


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("packages", type=Path, help="the folder that holds the libraries")
    parser.add_argument("--library", action="append", help="only this package; may be repeated")
    arguments = parser.parse_args()

    columns = f"{'lines':>9}{'errors':>8}{'warnings':>10}{'safe fixes':>12}{'per 20,000':>12}"
    print(f"{'':42}{columns}  crashed or skipped")
    all_lines, all_findings, all_failures = 0, [], []
    too_many = False
    for name in arguments.library or LIBRARIES:
        lines, findings, failures = survey(arguments.packages, name)
        print_row(with_version(arguments.packages, name), lines, findings, failures)
        too_many |= len(findings) * LINES_PER_FINDING > lines
        all_lines += lines
        all_findings += findings
        all_failures += failures
    print_row("all", all_lines, all_findings, all_failures)
    for finding in all_findings:
        print("\n{path}:{line}: {severity} {rule} {message}".format(**finding))
    for failure in all_failures:
        print(f"\n{failure}")
    return int(too_many or bool(all_failures))


if __name__ == "__main__":
    sys.exit(main())
