"""What the tracing tests share. Importing torch is slow, so most runs are forks of the test process."""

import json
import os
import sys
import tempfile
import textwrap
import time

import torch
from inplacefix.tracing.probe.program import Program
from inplacefix.tracing.recording import read_workers

COMMAND = [sys.executable, "-m", "inplacefix.cli", "trace"]

torch.set_num_threads(1)
torch.optim.SGD([torch.zeros(1)], lr=1)  # The first optimizer imports much; let every fork inherit that.


def write(folder, programs):
    for name, text in programs.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))


def line_of(path, words):
    (number,) = [n for n, line in enumerate(path.read_text().split("\n"), 1) if words in line]
    return number


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def run_in_fork(program, *, mode="trace", measure=False, replacements=None, quiet=False, timeout=None):
    """Stands in for `process.run_program`, with the same probe."""
    with tempfile.TemporaryDirectory() as folder, open(os.path.join(folder, "events"), "w+") as events:
        settings = {
            "events": events.name,
            "target": program.target,
            "arguments": list(program.arguments),
            "as_module": program.as_module,
            "limit": program.max_backwards,
            "mode": mode,
            "measure": measure,
            "replacements": {**program.texts, **(replacements or {})},
        }
        child = os.fork()
        if child == 0:
            try:
                sys.dont_write_bytecode = True
                # In a fork, torch can crash if two threads begin the first backward together.
                torch.ones(1, requires_grad=True).backward()
                Program(settings).run()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        return read_workers(map(json.loads, events.read().splitlines()))
