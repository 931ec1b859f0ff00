"""What `--traceback` adds to the output."""

from __future__ import annotations

from typing import TextIO

from ...workspace.reports import Answer, Report
from .frames import cell_prefix, position
from .streams import PAGE_WIDTH, Styled, printable, wrapped, write_styled

IN_A_NOTEBOOK = (
    "run `%load_ext inplacefix`, and then the cell that trains with `%%inplacefix` as its first line."
)
OTHER_CODE = "None of its frames matches these files. Is this the right folder, and the version that failed?"


def print_unmatched(report: Report, stream: TextIO) -> None:
    if report.traceback and not report.traceback.is_matched:
        write_styled(_unmatched(report.traceback), stream)


def paragraph(text: str, indent: str = "") -> str:
    return wrapped(text, PAGE_WIDTH, indent, indent)


def pointer(rules: tuple[str, ...]) -> str:
    return f"`inplacefix explain RULE` says more about {', '.join(rules)}."


def _unmatched(answer: Answer) -> Styled:
    if answer.are_leads_repaired:
        yield (
            "The repairs cover the faults that fit the message best, but the log does not prove them.\n",
            "bold",
        )
        yield from _real_run(answer, "If the error stays, a real run will name the write")
        return
    if answer.has_leads:
        yield "The log does not prove a fault, and not all that fit its message were repaired.\n", "bold red"
    else:
        yield "The line behind this error was not found by reading the code.\n", "bold red"
    if answer.has_frames and not answer.is_located:
        yield paragraph(OTHER_CODE, "  "), ""
    yield paragraph(f"{answer.meaning} {pointer(answer.rules)}", "  ") + "\n", ""
    if answer.candidates:
        yield "These lines are candidates, the likeliest first:\n", "bold"
    for location, reason in answer.candidates:
        yield f"  {position(location)}: {cell_prefix(location)}", "bold"
        yield printable(location.code.strip()[:PAGE_WIDTH]) + "\n" + paragraph(reason, "      "), ""
    yield "\n" * bool(answer.candidates), ""
    yield from _real_run(answer, "A real run will name the write")


def _real_run(answer: Answer, promise: str) -> Styled:
    if answer.is_from_cpp:
        yield (
            "This error comes from C++, and inplacefix reads only Python. Search by hand.\n\n",
            "bold",
        )
    elif answer.command:
        yield f"{promise}. Add your program's own arguments to:\n", "bold"
        yield f"  {printable(answer.command)}\n\n", ""
    else:
        yield paragraph(f"{promise}: {IN_A_NOTEBOOK}") + "\n", "bold"


def summary_of(report: Report) -> list[str]:
    """The sentences for the summary."""
    if report.traceback is None:
        return []
    count = report.traceback.unrelated
    left_out = f"Left out {count} warning{'s' * (count != 1)} about other code (run without --traceback)."
    return _outcome(report, report.traceback) + [left_out] * bool(count)


def _outcome(report: Report, answer: Answer) -> list[str]:
    if answer.are_leads_repaired:
        return ["The repairs fit the error's message."]
    if answer.has_leads:
        return ["A finding that fits the error's message is left."]
    if not answer.is_matched:
        return ["The fault behind the traceback was not found."]
    standing = sum(finding.matches for finding in report.findings)
    if not standing:
        return ["The repairs cover the traceback's fault."] * any(one.matches for one in report.repaired)
    return [
        f"The first {'finding matches' if standing == 1 else f'{standing} findings match'} the traceback."
    ]
