"""`inplacefix trace`."""

from __future__ import annotations

import sys
from dataclasses import replace

from ...tracing.process import Program
from ...tracing.recording import Recording
from ...tracing.runs import TraceReport, home_of, trace_program
from ...tracing.sandbox.containment import Containment
from ...tracing.sandbox.standard_input import StandardInput
from ...workspace.errors import SettingsError
from ...workspace.files.paths import project_root
from ...workspace.settings import load_settings
from ..output.formats import Format, print_findings
from ..output.frames import position
from ..output.streams import say
from ..output.summary import (
    FAILED,
    INTERRUPTED,
    exit_status,
    print_apply_summary,
    print_failures,
    print_repairs,
)
from .apply import delivered

_NOTHING_CHECKED = "The program ran no backward pass that could be traced, so nothing was checked."
_NOT_FOLLOWED = (
    "No Python that the command started was seen to import torch. The tracer cannot follow one that is "
    "given a PYTHONPATH without the old value, or -I, -E or -S; give `trace` that python command itself."
)


def run_trace(
    program: Program,
    output_format: Format,
    *,
    fix: bool,
    diff: bool,
    legacy: bool,
    contain: bool,
    unsafe: bool | None,
) -> int:
    settings = load_settings(home_of(program)).overridden(unsafe=unsafe)
    if legacy and not fix:
        raise SettingsError("--legacy needs --fix or --diff")
    if fix and not contain:
        raise SettingsError(
            "--no-contain cannot go with --fix or --diff, whose trial runs would write to your files"
        )
    if contain:
        containment = Containment(project_root(home_of(program)), StandardInput() if fix else None)
        program = replace(program, containment=containment)
        say(containment.notice(), "yellow")
    else:
        program = replace(program, keeps_writes=True)
        say(_uncontained_notice(program.max_backwards), "yellow")
    if legacy:
        from ...tracing.migrate.migration import trace_legacy

        result = trace_legacy(program, settings, notify=lambda news: say(news, "dim"))
    else:
        result = trace_program(program, settings, fix=fix, notify=lambda news: say(news, "dim"))
    report = result.report
    with delivered(report, diff):
        print_findings(report, output_format, sys.stderr if diff else sys.stdout)
        print_failures(report)
        _print_run(result.run, program)
        if contain and not fix and result.run.ending != "no-torch":
            say("Whatever the program wrote to files was discarded; --no-contain keeps it.")
        elif not contain and (result.run.errors or result.run.ending == "limit"):
            say("What the program saved may differ from what it would have saved by itself.", "yellow")
        if fix and (legacy or result.run.errors or report.repaired or result.rolled_back):
            _print_fixes(result)
            print_apply_summary(report, written=not diff, unsafe=settings.unsafe)
        else:
            _print_summary(result)
    if result.interrupted:
        return INTERRUPTED
    return FAILED if result.run.broke_off or result.later_failure else exit_status(report, repairing=fix)


def _uncontained_notice(limit: int | None) -> str:
    stop = f" and stopped after {limit} backward passes (--max-backwards 0 never stops it)" * bool(limit)
    return (
        f"The program's writes take effect. It is carried on past in-place errors{stop}, "
        "so it may save over a model that it would otherwise leave alone or train in full."
    )


def _print_run(run: Recording, program: Program) -> None:
    for what in run.refused:
        say(f"Refused, to keep your files as they are: {what}.", "yellow")
    for part in run.untraced:
        say(f"Not traced: {part}.", "yellow")
    if program.is_command and run.torch_version is None and run.ending != "interrupted":
        say(_NOT_FOLLOWED, "yellow")
    if run.ending == "no-torch":
        has = f"torch {run.torch_version}" if run.torch_version else "no torch"
        python = "the command's Python" if program.is_command else program.python
        say(
            f"inplacefix: {python} has {has}, and tracing needs torch 2. Name another Python.",
            "red",
        )
    elif run.ending == "crashed":
        say(f"inplacefix: the program failed for another reason than an in-place write: {run.detail}", "red")
    elif run.ending == "interrupted":
        say("Interrupted.", "red")
    elif run.ending == "limit":
        say("Stopped the program at --max-backwards.")
    elif run.ending == "fault" and (run.helped is None or run.helped.ending not in ("finished", "limit")):
        say("The run ended at an error that the tracer cannot carry on past; it may hide others.")


def _print_fixes(result: TraceReport) -> None:
    if not result.run.backwards and not result.run.faults:
        say(_NOTHING_CHECKED, "yellow")
    for location, summary, reason in result.rolled_back:
        say(f"{position(location)}: Tried to {summary} Rolled back, since {reason}.", "yellow")
    print_repairs(result.report)
    for sentence in result.evidence:
        say(sentence)
    if result.later_failure:
        say(f"inplacefix: the repaired program fails for another reason: {result.later_failure}", "red")


def _print_summary(result: TraceReport) -> None:
    count, findings = (result.run.helped or result.run).backwards, result.report.findings
    if not count and not findings:
        say(_NOTHING_CHECKED, "yellow")
        return
    errors = sum(finding.severity == "error" for finding in findings)
    tally = [(errors, "error"), (len(findings) - errors, "warning")]
    found = ", ".join(f"{number} {noun}{'s' * (number > 1)}" for number, noun in tally if number)
    where = f" in {result.run.workers} workers" * (result.run.workers > 1)
    hint = " With --diff or --fix before your command, `trace` tries repairs and proves them." * (
        errors > 0 and not result.run.broke_off
    )
    passes = "pass" if count == 1 else "passes"
    say(f"Traced {count} backward {passes}{where}: {found or 'no findings'}.{hint}", "bold")
