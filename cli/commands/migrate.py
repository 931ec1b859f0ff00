"""`inplacefix migrate`, on one project or on a folder of repositories."""

from __future__ import annotations

import json
import os
import sys
import traceback
from typing import NamedTuple

from ...analysis.migrate.rules.parts import legacy_rules
from ...workspace import runs
from ...workspace.cache import cached
from ...workspace.errors import SettingsError
from ...workspace.files.paths import display_path
from ...workspace.loading import load_paths
from ...workspace.reports import Change, Report
from ...workspace.settings import Settings, load_settings
from ..output.diffs import print_patch
from ..output.formats import Format
from ..output.progress import progress_bar
from ..output.streams import printable, say, write_text
from ..output.summary import FAILED, exit_status, print_internal_error
from .apply import delivered, print_outcome, run_apply
from .guard import guarded
from .inputs import Inputs, Override

TABLES = ("text", "markdown", "json")
HEADINGS = ("Repository", "Repaired", "Left", "Silent repaired", "Silent left", "Skipped files", "Result")
RESULTS = ("migrated", "needs work", "failed")


class Row(NamedTuple):
    repository: str
    repaired: int = 0
    # Errors and warnings.
    left: int = 0
    # Those among the two that raise nothing, but change the numbers.
    silent_repaired: int = 0
    silent_left: int = 0
    skipped: int = 0
    status: int = FAILED


def run_migrate(
    inputs: Inputs, diff: bool, override: Override, verbose: bool, batch: bool | None, output_format: str
) -> int:
    with guarded(inputs.subject):
        if batch or (batch is None and all(map(_holds_repositories, inputs.paths))):
            if output_format not in TABLES:
                raise SettingsError(f"a folder of repositories takes --format {', '.join(TABLES)}")
            return _run_batch(inputs.paths, diff, override, verbose, output_format)
        if output_format == "markdown":
            raise SettingsError("--format markdown goes with a folder of repositories (--batch)")
        return run_apply(inputs, diff, override, verbose, output_format=Format(output_format))


def _subfolders(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as listing:
            return sorted(
                one.path for one in listing if one.is_dir(follow_symlinks=False) and one.name[0] != "."
            )
    except OSError as error:
        raise SettingsError(f"{folder}: cannot be read as a folder: {error.strerror}") from error


def _holds_repositories(folder: str) -> bool:
    """It has no code of its own, and at least two clones."""
    if not (os.path.isdir(folder) and os.access(folder, os.R_OK)):
        return False
    if any(
        name in (".git", "pyproject.toml") or name.endswith((".py", ".ipynb")) for name in os.listdir(folder)
    ):
        return False
    inner = _subfolders(folder)
    return len(inner) > 1 and all(os.path.exists(os.path.join(one, ".git")) for one in inner)


def _run_batch(folders: list[str], diff: bool, override: Override, verbose: bool, table: str) -> int:
    override(Settings())  # A mistaken option is reported once.
    rows, changes = list[Row](), list[Change]()
    for repository in (one for folder in folders for one in _subfolders(folder)):
        name = display_path(repository)
        say(f"{name}:", "bold")
        try:
            settings = override(load_settings(os.path.realpath(repository)))
            report = _migrated(repository, settings)
            with delivered(report, diff=False, write=not diff):
                print_outcome(report, Format.text, sys.stderr, diff, verbose, settings.unsafe)
            rows.append(_row(name, report))
            changes += report.changes.values()
        except SettingsError as error:
            say(f"inplacefix: {error}", "red")
            rows.append(Row(name))
        except Exception:
            print_internal_error(name, traceback.format_exc())
            rows.append(Row(name))
    if diff:
        print_patch(changes)
    write_text(
        _json(rows) if table == "json" else _table(rows, table == "markdown"),
        sys.stderr if diff else sys.stdout,
    )
    return max((row.status for row in rows), default=0)


def _migrated(repository: str, settings: Settings) -> Report:
    workspace = load_paths([repository], settings)
    workspace.root = os.path.realpath(repository)  # Its imports never mean a neighbour's files.
    with cached(workspace, [workspace.root]), progress_bar("Repairing") as progress:
        return runs.fix(workspace, progress=progress)


def _row(name: str, report: Report) -> Row:
    silent = {"silent-write", *(rule.name for rule in legacy_rules() if rule.is_silent)}
    left = [finding.rule for finding in report.findings if finding.severity != "note"]
    repaired = [one.rule for one in report.repaired]
    silent_repaired, silent_left = (sum(rule in silent for rule in rules) for rules in (repaired, left))
    skipped = len(report.skipped.keys() | report.crashes.keys())
    status = exit_status(report, repairing=True)
    return Row(name, len(repaired), len(left), silent_repaired, silent_left, skipped, status)


def _json(rows: list[Row]) -> str:
    return json.dumps({"repositories": [row._asdict() for row in rows]}, indent=2) + "\n"


def _table(rows: list[Row], as_markdown: bool) -> str:
    cells = [HEADINGS, *((printable(row[0]), *map(str, row[1:-1]), RESULTS[row.status]) for row in rows)]
    if as_markdown:
        cells.insert(1, ("---", *["---:"] * (len(HEADINGS) - 2), "---"))
        return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in cells)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in cells)
