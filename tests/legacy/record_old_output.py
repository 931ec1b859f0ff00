"""Writes each fixture's printed.txt anew: `python -m tests.legacy.record_old_output OLD_PYTHON [WORD...]`.

The README of the fixtures says how to make that interpreter. Words choose cases by their names.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.helpers.legacy_cases import read_legacy_cases
from tests.helpers.sample_programs import lay_out


def record(case, old_python):
    python, program = {
        "before": (old_python, case.before),
        "after": (sys.executable, case.after),
    }[case.record]
    with tempfile.TemporaryDirectory() as root:
        lay_out({Path(root, name): text for name, text in program.items()})
        ran = subprocess.run([python, "main.py"], cwd=root, capture_output=True, text=True, timeout=300)
    if ran.returncode:
        sys.exit(f"{case.name} failed:\n{ran.stderr}")
    (case.folder / "printed.txt").write_text(ran.stdout, encoding="utf-8")


if __name__ == "__main__":
    old_python, *words = sys.argv[1:]
    for case in read_legacy_cases():
        if case.record and any(word in case.name for word in words or [""]):
            record(case, old_python)
