"""`apply --line FILE:N`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack

from ...workspace.errors import Refusal, SettingsError
from ...workspace.files.sources import Script, decode, read_source
from ...workspace.fixing.requests import Harmful, rewrite_line
from ...workspace.reports import Report
from ...workspace.settings import Settings, load_settings
from ..output.diffs import print_patch
from ..output.formats import Format, print_findings
from ..output.streams import say, write_bytes
from ..output.summary import exit_status, print_apply_summary, print_failures, print_repairs
from .guard import guarded
from .inputs import STDIN
from .saving import changes_written


def run_line(
    place: str, paths: list[str], diff: bool, override: Callable[[Settings], Settings], clashes: list[str]
) -> int:
    """With the path `-`, standard input stands for the file. `clashes` names options that do not apply."""
    is_piped = STDIN in paths
    with guarded(place), ExitStack() as reporting:
        buffer = sys.stdin.buffer.read() if is_piped else b""
        try:
            if clashes or paths not in ([], [STDIN]):
                other = clashes[0] if clashes else "another path"
                raise SettingsError(f"--line names the file and the line, so it does not go with {other}")
            report = _rewritten(place, buffer if is_piped else None, override)
            buffer = next((change.after for change in report.changes.values()), buffer)
        except Harmful as harm:
            say(f"{place}: not rewritten, since {harm}.", "red")
            return 1
        finally:
            if is_piped and not diff:
                write_bytes(buffer, sys.stdout)
        if diff:
            print_patch(report.changes.values())
        elif not is_piped:
            reporting.enter_context(changes_written(report))
        print_findings(report, Format.text, sys.stderr)
        print_repairs(report)
        print_failures(report)
        print_apply_summary(report, written=not diff, unsafe=False)
    return exit_status(report, repairing=True)


def _rewritten(place: str, data: bytes | None, override: Callable[[Settings], Settings]) -> Report:
    name, _, number = place.rpartition(":")
    if not (name and number.isdecimal() and len(number) < 10 and int(number)):
        raise SettingsError(f"--line takes a file and a line from 1, such as train.py:40, and not `{place}`")
    path = os.path.realpath(name)
    settings = override(load_settings(os.path.dirname(path)))
    try:
        if settings.excludes(path):
            raise Refusal("the file is excluded")
        source = read_source(path) if data is None else decode(path, data)
        if not isinstance(source, Script):
            raise Refusal("--line does not take a notebook, whose lines count within cells")
        return rewrite_line(source, int(number), settings)
    except Refusal as refusal:
        raise SettingsError(f"{place}: {refusal}") from None
