import errno
import os
import signal
import sys
from pathlib import Path

import pytest
from inplacefix.workspace.errors import Refusal
from inplacefix.workspace.files.writing import write_together
from inplacefix.workspace.reports import Change, Location, Repaired, Report
from inplacefix.workspace.runs import write_changes

from tests.helpers.sample_programs import BROKEN, REPAIRED, lay_out, run


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_mode_and_symlink_are_kept(cli):
    lay_out({"real/net.py": BROKEN})
    os.chmod("real/net.py", 0o751)
    os.symlink("real/net.py", "link.py")
    assert cli("apply", "link.py").status == 0
    assert os.readlink("link.py") == "real/net.py"
    assert Path("real/net.py").read_text() == REPAIRED
    assert os.stat("real/net.py").st_mode & 0o777 == 0o751


def test_a_file_changed_since_it_was_read_is_not_overwritten(folder):
    lay_out({"a.py": "theirs"})
    with pytest.raises(Refusal, match="changed since it was read"):
        write_together({"a.py": (b"old", b"new")})
    assert contents(folder) == {"a.py": b"theirs"}


def test_a_full_disk_leaves_the_old_file_and_no_litter(folder, monkeypatch):
    def full(handle):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    lay_out({"a.py": "old"})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(Refusal, match="No space left"):
        write_together({"a.py": (b"old", b"new")})
    assert contents(folder) == {"a.py": b"old"}


def test_a_write_that_the_system_cuts_short_fails_alone(folder):
    padding = "#" * 5000 + "\n"
    lay_out({"a.py": BROKEN + padding, "b.py": BROKEN})
    # Bytecode that is cut short too would break every later import.
    done = run("bash", "-c", "ulimit -f 2; PYTHONDONTWRITEBYTECODE=1 inplacefix apply --jobs 1", text=True)
    assert done.returncode == 2
    assert "a.py: cannot be written: File too large" in done.stderr
    assert contents(folder) == {"a.py": (BROKEN + padding).encode(), "b.py": REPAIRED.encode()}


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_in_the_middle_leaves_whole_files(folder, step, number):
    lay_out({"a.py": "old", "b.py": "old"})
    program = f"""
import os, signal
from inplacefix.workspace.files.writing import write_together
signal.signal(signal.SIGINT, signal.default_int_handler)
real = os.{step}
os.{step} = lambda *args: (real(*args), os.kill(os.getpid(), {int(number)}))
write_together(dict.fromkeys(["a.py", "b.py"], (b"old", b"new")))
"""
    assert run(sys.executable, "-c", program).returncode == -number
    if number == signal.SIGKILL:
        assert [path.read_text() for path in sorted(folder.glob("*.py"))] == [
            "new" if step == "replace" else "old",
            "old",
        ]
    else:
        assert contents(folder) == {"a.py": b"new", "b.py": b"new"}


def test_files_that_share_a_repair_are_written_together_or_not_at_all(folder):
    lay_out({"a.py": "old", "b.py": "theirs", "c.py": "old"})
    a, b, c = (str(folder / name) for name in ("a.py", "b.py", "c.py"))
    report = Report(changes={path: Change(path, b"old", b"new") for path in (a, b, c)})
    for paths in ([a, b], [c]):
        report.repaired.append(Repaired(Location(paths[0], None, 1, 1, 1, 2), "rule", "", frozenset(paths)))
    write_changes(report)
    assert contents(folder) == {"a.py": b"old", "b.py": b"theirs", "c.py": b"new"}
    assert report.skipped[b].startswith("changed since") and "shares a repair" in report.skipped[a]
    assert [repaired.location.path for repaired in report.repaired] == list(report.changes) == [c]
