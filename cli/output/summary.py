"""What a run says on standard error at its end, and its exit status."""

from __future__ import annotations

import os
import sys
from collections import Counter

from ...workspace.errors import OUT_OF_MEMORY, is_out_of_memory
from ...workspace.files.paths import display_path
from ...workspace.reports import Diagnostic, Report
from .answers import summary_of
from .frames import cell_prefix, position
from .streams import printable, say, say_wrapped

INTERRUPTED = 130
FAILED = 2
DEBUG_VARIABLE = "INPLACEFIX_DEBUG"


def exit_status(report: Report, *, repairing: bool) -> int:
    if report.skipped or report.crashes:
        return FAILED
    if report.traceback and not report.traceback.is_matched:
        return 1
    counted = ("error",) if repairing else ("error", "warning")
    return int(any(finding.severity in counted or finding.matches for finding in report.findings))


def print_failures(report: Report) -> None:
    for path, reason in sorted(report.skipped.items()):
        say(f"{display_path(path)}: {reason}", "red")
    for path, trace in sorted(report.crashes.items()):
        print_internal_error(display_path(path), trace)
    print_unexamined(report, of_cells=True)


def print_internal_error(name: str, trace: str) -> None:
    if is_out_of_memory(trace):
        say(f"{name}: {OUT_OF_MEMORY}", "red")
        return
    lines = trace.strip().split("\n")
    say(f"{name}: internal error: {lines[-1]}", "bold red")
    if os.environ.get(DEBUG_VARIABLE):
        print("\n".join(map(printable, lines)), file=sys.stderr)
    say(
        "  This is a bug in inplacefix, and your code was left alone. Please report it on the project's "
        f"issue tracker, with the file and the output of a run with {DEBUG_VARIABLE}=1."
    )


def print_repairs(report: Report) -> None:
    for repaired in sorted(
        report.repaired,
        key=lambda one: (not one.matches, one.location.path, one.location.cell, one.location.line),
    ):
        location = repaired.location
        summary = repaired.summary + " This is the fault that matches the traceback." * repaired.matches
        say_wrapped(f"{position(location)}: {repaired.rule} {cell_prefix(location)}{summary}", "green")


def print_unexamined(report: Report, *, of_cells: bool = False) -> None:
    """A cell that was not read is always named, and the other places only on request."""
    for location, kind, reason in report.unexamined:
        if (kind == "cell") == of_cells:
            say_wrapped(f"{position(location)}: not examined: {cell_prefix(location)}{reason}", "yellow")


def print_check_summary(report: Report, *, verbose: bool = False) -> None:
    found = _by_severity(report.findings) or ("" if report.traceback else "no findings")
    checked = f"Checked {_count(report.file_count, 'file')}{': ' * bool(found)}{found}."
    parts = [checked if report.file_count else _nothing_read(report)]
    fixes = Counter(finding.fix for finding in report.findings)
    if fixes["safe"]:
        parts.append(f"{fixes['safe']} can be repaired by `inplacefix apply`.")
    if fixes["unsafe"]:
        parts.append(f"{fixes['unsafe']} can be repaired only with --unsafe-fixes.")
    say_wrapped(" ".join(parts + _remarks(report, verbose)), "bold")
    _print_legacy_signs(report)


def print_apply_summary(report: Report, *, written: bool, unsafe: bool, verbose: bool = False) -> None:
    if report.repaired:
        verb = "Repaired" if written else "Would repair"
        parts = [
            f"{verb} {_count(len(report.repaired), 'finding')} in {_count(len(report.changes), 'file')}."
        ]
    elif not report.file_count:
        parts = [_nothing_read(report)]
    else:
        parts = [f"Nothing repaired in {_count(report.file_count, 'file')}."]
    held_back = 0 if unsafe else sum(finding.fix == "unsafe" for finding in report.findings)
    if held_back:
        parts.append(f"Held back {held_back} unsafe {'fix' if held_back == 1 else 'fixes'} (--unsafe-fixes).")
    if report.findings:
        shifted = not written and any(finding.location.path in report.changes for finding in report.findings)
        parts.append(f"Left {_by_severity(report.findings)}{', at their lines after the patch' * shifted}.")
    say_wrapped(" ".join(parts + _remarks(report, verbose)), "bold")
    _print_legacy_signs(report)


def _nothing_read(report: Report) -> str:
    if report.skipped or report.crashes:
        return "No file could be read, so nothing was checked."
    return "Nothing was checked: the paths hold no .py or .ipynb file that is not excluded or ignored by git."


def _print_legacy_signs(report: Report) -> None:
    if report.legacy_signs:
        say_wrapped(
            f"This code is for older libraries ({', '.join(report.legacy_signs)}). "
            "To run it on today's, use `inplacefix migrate`."
        )


def _remarks(report: Report, verbose: bool) -> list[str]:
    remarks = summary_of(report)
    if report.migration and report.migration.reason:
        (major, minor), reason = report.migration[:2]
        remarks.append(f"Took the code to be for torch {major}.{minor}, as {reason}.")
    if report.hidden_notes:
        remarks.append(f"{_count(report.hidden_notes, 'harmless note')} not shown (--all).")
    if failed := len(report.skipped.keys() | report.crashes.keys()):
        remarks.append(f"Skipped {_count(failed, 'file')}.")
    if cells := sum(one.kind == "cell" for one in report.unexamined):
        remarks.append(f"Passed over {_count(cells, 'cell')}.")
    if len(report.unexamined) > cells:
        places, option = _count(len(report.unexamined) - cells, "place"), "" if verbose else " (--verbose)"
        remarks.append(f"{places} could not be examined{option}; `inplacefix trace` checks a real run.")
    return remarks


def _by_severity(findings: list[Diagnostic]) -> str:
    counts = Counter(finding.severity for finding in findings)
    return ", ".join(_count(counts[name], name) for name in ("error", "warning", "note") if counts[name])


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
