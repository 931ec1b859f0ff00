"""No process of the program outlives the command, and none is cut off while it saves a file of the user's."""

import os
import signal
import subprocess
import sys
import time

import pytest
from inplacefix.tracing import process

from tests.helpers.tracing import COMMAND, eventually, write

LINGERING = """
import os, signal, subprocess, sys, time

children = [subprocess.Popen(["sleep", "120"], start_new_session=own, env={}).pid for own in (False, True)]
reading, writing = os.pipe()
if os.fork() == 0:
    os.setsid()
    if daemon := os.fork():
        os.write(writing, str(daemon).encode())
        os._exit(0)
    os.execvp("sleep", ["sleep", "120"])
os.wait()
print("PIDS", os.getpid(), *children, int(os.read(reading, 20)), flush=True)
if input() == "kill the group":
    os.killpg(0, signal.SIGKILL)
"""
# It saves until the test lets it finish.
SAVING = """
import os, signal, sys, time

signal.signal(signal.SIGTERM, signal.default_int_handler)


def save():
    with open("state", "w") as file:
        print("SAVING", flush=True)
        while not os.path.exists("go"):
            os.utime("state"), time.sleep(0.05)
        file.write("whole")


def train():
    try:
        print("READY", flush=True)
        time.sleep(120)
    except KeyboardInterrupt:
        save()

"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")


def start(folder, text, *arguments, level="mount"):
    write(folder, {"train.py": text})
    return subprocess.Popen(
        [*COMMAND, "--python", sys.executable, *arguments, "train.py"],
        cwd=folder,
        env={**os.environ, "INPLACEFIX_ISOLATION": level},
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job, as CI may be, ignores SIGINT and passes that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def hear(command, *words):
    """The last of the lines with these words, which may come in any order."""
    missing = set(words)
    for line in command.stderr:
        missing = {word for word in missing if word not in line}
        if not missing:
            return line
    pytest.fail(f"never heard {missing}")


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


@on_linux
@pytest.mark.parametrize("level", ["mount", "none", "--no-contain"])
@pytest.mark.parametrize("end", ["finish", "kill the group", "SIGINT", "SIGTERM", "SIGKILL"])
@pytest.mark.sampled(one_in=4)
def test_no_descendant_outlives_the_command(tmp_path, level, end):
    options = {"level": level} if level != "--no-contain" else {}
    with start(tmp_path, LINGERING, *[level] * (not options), **options) as command:
        pids = hear(command, "PIDS").split()[1:]
        assert len(pids) == 4 and all(map(is_running, pids))
        if end.startswith("SIG"):
            command.send_signal(getattr(signal, end))
        else:
            print(end, file=command.stdin, flush=True)
        status = command.wait(60)
    if status < 0:
        assert eventually(lambda: not any(map(is_running, pids)))
    else:
        assert not any(map(is_running, pids))
        assert status == {"finish": 0, "SIGINT": 130}.get(end, 2)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    "saver", ["train()", pytest.param("os.fork() and time.sleep(120); train()", marks=on_linux)]
)
def test_a_checkpoint_is_finished_after_a_signal(tmp_path, sent, saver):
    with start(tmp_path, SAVING + saver, "--no-contain") as command:
        hear(command, "READY")
        command.send_signal(sent)
        hear(command, "SAVING")
        # A contained program would be killed by then.
        time.sleep(process._SECONDS_TO_UNWIND + 1 if (sent, saver) == (signal.SIGINT, "train()") else 0.5)
        (tmp_path / "go").touch()
        command.stderr.read()
    assert (tmp_path / "state").read_text() == "whole"


def test_a_second_ctrl_c_kills(tmp_path):
    with start(tmp_path, SAVING + "train()", "--no-contain") as command:
        hear(command, "READY")
        command.send_signal(signal.SIGINT)
        hear(command, "SAVING", "Ctrl-C again kills it")
        command.send_signal(signal.SIGINT)
        assert command.wait(60) == 130
    assert (tmp_path / "state").read_text() == ""


@on_linux
def test_a_child_that_saves_after_the_program_has_ended_is_waited_for(tmp_path):
    ending = "if os.fork() == 0:\n    save()\nwhile not os.path.exists('state'):\n    time.sleep(0.05)\n"
    with start(tmp_path, SAVING + ending, "--no-contain") as command:
        hear(command, "still writes a file")
        (tmp_path / "go").touch()
        assert command.wait(60) == 0
    assert (tmp_path / "state").read_text() == "whole"


def test_a_checkpoint_is_finished_after_the_limit(tmp_path):
    training = """
import torch
try:
    while True:
        torch.ones(1, requires_grad=True).backward()
finally:
    save()
"""
    with start(tmp_path, SAVING + training, "--no-contain") as command:
        hear(command, "SAVING", "may still be saving")
        (tmp_path / "go").touch()
        assert "may differ from what it would have saved" in command.stderr.read()
    assert (tmp_path / "state").read_text() == "whole"
