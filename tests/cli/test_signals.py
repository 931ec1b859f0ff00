"""What is left behind when a command is interrupted or killed."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.helpers.sample_programs import BROKEN, REPAIRED, lay_out, run

NAMES = [f"net{number}.py" for number in range(6)]
# Each worker says who it is, and then never finishes its piece of work.
BUSY_WORKERS = """
import os, signal, time
from inplacefix.analysis.pipeline import examiner, workers
from inplacefix.cli.main import main

def perform(self, task):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(3600)

signal.signal(signal.SIGINT, signal.default_int_handler)
workers.SECONDS_ALONE, examiner.Examiner.perform = 0, perform
main()
"""
SIGNAL_AFTER = """
import os, signal
from inplacefix.cli.commands import apply
from inplacefix.cli.main import main

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
real = {step}
{step} = lambda *args: (real(*args), os.kill(os.getpid(), {number}))
main()
"""


@pytest.mark.parametrize("command", ["check", "apply"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_busy_workers_end_with_the_command(folder, command, number):
    lay_out(dict.fromkeys(NAMES, BROKEN))
    arguments = [sys.executable, "-c", BUSY_WORKERS, command, "--jobs", "2"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as process:
        workers = {int(process.stdout.readline()) for _ in range(2)}
        process.send_signal(number)
        try:
            # The workers hold the pipe too, so it closes only once they are gone.
            assert process.communicate(timeout=120)[0] == b""
        except subprocess.TimeoutExpired:
            for worker in workers:
                with suppress(ProcessLookupError):
                    os.kill(worker, signal.SIGKILL)
            raise
    assert len(workers - {process.pid}) == 2
    assert process.returncode == (130 if number == signal.SIGINT else -number)


@pytest.mark.parametrize("step", ["os.replace", "apply.print_findings"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_writing_waits_for_all_files_and_they_are_named(folder, step, number):
    lay_out({**dict.fromkeys(NAMES, BROKEN), "fine.py": REPAIRED})
    program = SIGNAL_AFTER.format(step=step, number=int(number))
    done = run(sys.executable, "-c", program, "apply", "--no-cache", text=True)
    assert done.returncode == (130 if number == signal.SIGINT else -number)
    assert {Path(name).read_text() for name in os.listdir()} == {REPAIRED}
    assert done.stderr.partition("these files changed:")[2].split() == NAMES
