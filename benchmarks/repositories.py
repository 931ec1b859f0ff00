"""Times `check` and `apply --diff` on checkouts of research repositories, against parsing them.

    python benchmarks/repositories.py CHECKOUTS/*

Each command is a whole process with an empty cache. Times are CPU times, those of its workers included, and
the best of --repeats. Nothing in a checkout is run or changed. Exits with 1 if a target is missed.
"""

from __future__ import annotations

import json
import statistics
import sys
from pathlib import Path

from measuring import PARSE, best_of, check_command, diff_command, parser_for

MOST_MEDIAN = 10
MOST_WORST = 60
# Of `apply --diff` less the start of libcst, against `check`.
MOST_APPLY = 2


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("checkouts", type=Path, nargs="+", help="a folder for each repository")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each command (default: 3)")
    arguments = parser.parse_args()
    if missing := [str(folder) for folder in arguments.checkouts if not folder.is_dir()]:
        parser.error(f"no such folder: {', '.join(missing)}")

    starts = (([sys.executable, "-c", code], Path()) for code in ("pass", "import libcst"))
    bare, libcst = best_of(5, *starts)
    ratios = f"{'check/parse':>13}{'apply/check':>13}"
    print(f"{'':44}{'parse':>8}{'check':>8}{'apply':>8}{ratios}{'out of work':>12}")
    checks, applies = [], []
    for folder in arguments.checkouts:
        commands = PARSE, check_command(), diff_command(".")
        parse, check, apply = best_of(arguments.repeats, *((command, folder) for command in commands))
        checks.append(check.cpu / parse.cpu)
        applies.append((apply.cpu - (libcst.cpu - bare.cpu) * bool(apply.output)) / check.cpu)
        times = f"{parse.cpu:8.2f}{check.cpu:8.2f}{apply.cpu:8.2f}"
        unexamined = sum(place["kind"] == "work" for place in json.loads(check.output)["unexamined"])
        print(f"{folder.name[:42]:44}{times}{checks[-1]:13.1f}{applies[-1]:13.2f}{unexamined:12}", flush=True)
    for name, summary in (("median", statistics.median), ("worst", max)):
        print(f"{name:68}{summary(checks):13.1f}{summary(applies):13.2f}")
    print(f"{'targets, for the median and the worst':68}{f'{MOST_MEDIAN}, {MOST_WORST}':>13}{MOST_APPLY:13}")
    return int(
        statistics.median(checks) > MOST_MEDIAN or max(checks) > MOST_WORST or max(applies) > MOST_APPLY
    )


if __name__ == "__main__":
    sys.exit(main())
