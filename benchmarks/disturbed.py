"""Disturbs fixtures and generated programs, repairs them, and judges each result under torch.

    python benchmarks/disturbed.py [-n 5000] [--seed 0] [--jobs 2] [--only NAME] [--without OBLIGATION]
                                   [--dump DIR]

A program that failed must come back right or withheld, and one that worked untouched or with the same
result. The exit status is 1 if any is wrong or crashes. The results do not depend on the number of jobs.
"""

from __future__ import annotations

import argparse
import logging
import multiprocessing
import sys
import tempfile
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.disturbed.trials import DISTURBANCES, VERDICTS, Trial, trials
from tests.helpers.obligations import OBLIGATIONS, switched_off
from tests.helpers.sample_programs import lay_out, working_in


def report(tally: Counter[tuple[str, str]], names: list[str]) -> None:
    rows = {name: [tally[name, verdict] for verdict in VERDICTS] for name in names}
    rows["all"] = [sum(column) for column in zip(*rows.values(), strict=True)]
    print(" " * 16 + "".join(f"{heading:>12}" for heading in ("programs", *VERDICTS)))
    for name, counts in rows.items():
        print(f"{name:16}" + "".join(f"{count:12}" for count in (sum(counts), *counts)))


def dump(trial: Trial, folder: Path) -> None:
    files = trial.variant.runnable(trial.variant.shown) | {"verdict.txt": str(trial)}
    lay_out({folder / name: text for name, text in files.items()})


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("-n", "--programs", type=int, default=5000, help="distinct, valid programs in all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--without", choices=OBLIGATIONS, help="switch this off, to see the tests fail")
    parser.add_argument("--only", action="append", choices=DISTURBANCES, help="may be repeated")
    parser.add_argument(
        "--dump", type=Path, metavar="DIR", help="write each wrong, crashed or undecided case, with its diff"
    )
    options = parser.parse_args()
    logging.disable(logging.INFO)  # Lightning prints a page for each fixture that it trains.
    names = list(dict.fromkeys(options.only or DISTURBANCES))
    tally: Counter[tuple[str, str]] = Counter()
    failed = False
    dumps = options.dump and options.dump.resolve()
    with (
        tempfile.TemporaryDirectory() as scratch,
        working_in(scratch),  # A disturbed setting can make a program write logs.
        switched_off(options.without) if options.without else nullcontext(),
        # Forked, so that the workers inherit the switch.
        multiprocessing.get_context("fork").Pool(options.jobs) if options.jobs > 1 else nullcontext() as pool,
    ):
        for number, trial in enumerate(
            trials(options.programs, options.seed, names, pool.imap if pool else map)
        ):
            tally[trial.disturbance, trial.verdict.name] += 1
            failed |= trial.failed
            if dumps and (trial.failed or trial.verdict.name == "undecided"):
                dump(trial, dumps / f"{trial.verdict.name}-{trial.disturbance}-{number}")
    report(tally, names)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
