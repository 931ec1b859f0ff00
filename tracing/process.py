"""Starts the user's interpreter with the probe, and leaves none of its processes behind."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ..workspace.errors import SettingsError
from .probe.coordination import all_workers_failed
from .recording import Recording, read_workers
from .sandbox.containment import Containment
from .sandbox.supervision import Scratch, supervised

# plain: the probe only counts backwards, and autograd raises as ever.  trace: it carries on past faults.
# permissive: also past the errors that end a run.  frozen: no weight changes. See `probe/measure/`.
Mode = Literal["plain", "trace", "permissive", "frozen", "frozen-cut", "frozen-draws"]

_LAUNCHER = Path(os.path.abspath(__file__)).with_name("probe") / "launch.py"
_SECONDS_TO_UNWIND = 5
# How long a program may go on once its workers have failed.
SECONDS_AFTER_WORKERS = 15
_STDERR = 2
_SHEBANG_BYTES = 1024
_HAS_TORCH = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))"


@dataclass(frozen=True)
class Program:
    python: str
    # A script's path, or a module's name.
    target: str
    arguments: tuple[str, ...] = ()
    as_module: bool = False
    max_backwards: int | None = 50
    # What runs in place of a file in every run: a notebook's cells, as one text.
    texts: Mapping[str, str] = field(default_factory=dict)
    containment: Containment | None = None
    # The user wants its writes, so it is never killed unasked: it might be saving a file.
    keeps_writes: bool = False
    # The script is an installed command, such as torchrun, and so says nothing of where the project is.
    is_installed: bool = False


def find_program(command: list[str], python: str | None, as_module: bool, limit: int | None) -> Program:
    """A name that is no file here may be a Python script beside the interpreter, or on the PATH."""
    program = Program(_find_python(python), command[0], tuple(command[1:]), as_module, limit)
    if program.as_module or os.path.lexists(program.target):
        return program
    folders = os.pathsep.join([os.path.dirname(program.python), *os.get_exec_path()])
    found = shutil.which(program.target, path=folders)
    if found is None:
        return program
    with open(found, "rb") as file:
        head = file.read(_SHEBANG_BYTES)
    # For a long path, pip names the shell in the first line and Python in the second.
    if not (head.startswith(b"#!") and any(b"python" in line for line in head.split(b"\n")[:2])):
        raise SettingsError(f"{program.target}: is no Python script; name a script, or a module with -m")
    return replace(program, target=found, is_installed=True)


def _find_python(given: str | None) -> str:
    if given is not None:
        found = shutil.which(given)
        if found is None:
            raise SettingsError(f"--python: `{given}` is not a program that can be run")
        return found
    found = shutil.which("python") or shutil.which("python3") or sys.executable
    activated = "VIRTUAL_ENV" in os.environ or "CONDA_PREFIX" in os.environ
    if activated or os.path.dirname(found) == os.path.dirname(sys.executable):
        return found
    # No environment is active, so one that has torch is a better guess than one that has not.
    if (
        importlib.util.find_spec("torch")
        and subprocess.run([found, "-c", _HAS_TORCH], check=False).returncode
    ):
        return sys.executable
    return found


def run_program(
    program: Program,
    *,
    mode: Mode = "trace",
    measure: bool = False,
    replacements: Mapping[str, str] | None = None,
    quiet: bool = False,
    timeout: float | None = None,
) -> Recording:
    """`replacements` holds texts to run in place of their files. With `measure` the run is seeded."""
    containment = program.containment
    with Scratch() as scratch, contextlib.ExitStack() as stack:
        events, settings = scratch.path / "events.jsonl", scratch.path / "settings.json"
        events.touch()
        contained, variables = containment.prepare(scratch.path) if containment else (None, {})
        options = {
            "events": str(events),
            "target": program.target,
            "arguments": program.arguments,
            "as_module": program.as_module,
            "limit": program.max_backwards,
            "mode": mode,
            "measure": measure,
            "replacements": {**program.texts, **(replacements or {})},
            "contained": contained,
            "keeps_writes": program.keeps_writes,
        }
        settings.write_text(json.dumps(options))
        environment = {"PYTHONHASHSEED": "0", **os.environ} if measure else dict(os.environ)
        command = [program.python, str(_LAUNCHER), str(settings)]
        source = subprocess.DEVNULL if quiet else None
        if containment is not None and containment.input is not None:
            source = stack.enter_context(containment.input.opened(unattended=quiet))
        output = subprocess.DEVNULL if quiet else _STDERR
        streams = {"stdin": source, "stdout": output, "stderr": output}
        with contextlib.ExitStack() as running:
            try:
                child = running.enter_context(
                    supervised(command, settings, scratch, env=environment | variables, **streams)
                )
            except OSError as error:
                raise SettingsError(f"`{program.python}` cannot be run: {error.strerror}") from error
            problem = (
                _wait_patiently(child, events) if program.keeps_writes else _wait(child, timeout, events)
            )
        # A line without its end was cut short by a kill.
        run = read_workers(map(json.loads, events.read_bytes().split(b"\n")[:-1]))
    if problem == "interrupted":
        run.ending = "interrupted"
    elif run.torch_is_too_old:
        run.ending = "no-torch"
    elif run.ending == "crashed" and not run.detail:
        if child.returncode == 0 and run.torch_version is not None:  # It left by os._exit.
            run.ending = "finished"
        run.detail = problem or _describe_status(child.returncode)
    return run


def _wait(child: subprocess.Popen[bytes], timeout: float | None, events: Path) -> str:
    try:
        return _watch(child, timeout, events)
    except KeyboardInterrupt:
        _interrupt(child, _SECONDS_TO_UNWIND)
        return "interrupted"


def _wait_patiently(child: subprocess.Popen[bytes], events: Path) -> str:
    with _terminating(child):
        try:
            if problem := _watch(child, None, events):
                _note("The program's workers have failed, and it may wait for them for ever. Ctrl-C ends it.")
                child.wait()
            return problem
        except KeyboardInterrupt:
            _note("Waiting for the program to end, since it may be saving a file. Ctrl-C again kills it.")
            _interrupt(child, None)
            return "interrupted"


def _watch(child: subprocess.Popen[bytes], timeout: float | None, events: Path) -> str:
    started = last_alive = time.monotonic()
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(1)
            return ""
        now = time.monotonic()
        if timeout is not None and now - started > timeout:
            return f"no end after {timeout:.0f} s"
        if not all_workers_failed(str(events)):
            last_alive = now
        elif now - last_alive > SECONDS_AFTER_WORKERS:
            return "no end after its workers failed"


def _interrupt(child: subprocess.Popen[bytes], seconds: float | None) -> None:
    with contextlib.suppress(KeyboardInterrupt, subprocess.TimeoutExpired):
        if os.name == "posix":  # In a session of its own, the program does not hear the terminal.
            child.send_signal(signal.SIGINT)
        child.wait(seconds)


@contextlib.contextmanager
def _terminating(child: subprocess.Popen[bytes]) -> Iterator[None]:
    """A request to end goes to the program, as from a scheduler that expects a checkpoint."""
    with contextlib.ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP) if os.name == "posix" else ():
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, lambda number, _: child.send_signal(number))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _note(line: str) -> None:
    with contextlib.suppress(OSError):
        os.write(_STDERR, f"{line}\n".encode())


def _describe_status(status: int) -> str:
    if status < 0:
        return f"killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exit status {status}"
