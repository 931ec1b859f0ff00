import gc
import os
import sys
import uuid
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

# The programs under test are tiny; threads only cost time. Set before any test imports torch.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Commands such as `inplacefix` come from the environment that runs the tests, activated or not.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
# No test touches the user's cache, even from a fixture of wider scope than `cache_folder`.
os.environ["INPLACEFIX_CACHE_DIR"] = os.devnull


@dataclass
class Ran:
    status: int
    output: bytes
    errors: str

    @property
    def text(self):
        return self.output.decode()


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Each test has its own, so one that patches the analysis is never served another's results."""
    path = tmp_path_factory.getbasetemp() / "caches" / uuid.uuid4().hex
    monkeypatch.setenv("INPLACEFIX_CACHE_DIR", str(path))
    return path


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty folder, which is the working directory."""
    path = tmp_path.resolve() / "project"
    path.mkdir()
    monkeypatch.chdir(path)
    return path


@pytest.fixture
def runs(monkeypatch):
    """The entries that the engine runs in this process, each as its file's name and its function."""
    from inplacefix.analysis.entrypoints import driver

    made, run_entry = [], driver.run_entry

    def counted(project, entry, *arguments, **options):
        made.append(":".join([os.path.basename(entry.path), ".".join(entry.names)]).rstrip(":"))
        return run_entry(project, entry, *arguments, **options)

    monkeypatch.setattr(driver, "run_entry", counted)
    return made


@pytest.fixture
def cli(folder):
    """Runs `inplacefix` in this process, in `folder`."""
    from inplacefix.cli.app import app
    from typer.testing import CliRunner

    def run(*arguments, stdin=None):
        result = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        return Ran(result.exit_code, result.stdout_bytes, result.stderr)

    return run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the cases of a `sampled` test as slow, but for one in so many. It must run before `-m` does."""
    seen = Counter()
    for item in items:
        if marker := item.get_closest_marker("sampled"):
            if seen[item.function] % marker.kwargs["one_in"]:
                item.add_marker(pytest.mark.slow)
            seen[item.function] += 1


def pytest_collection_finish():
    """torch is imported by now. Later garbage collections, here and in forks, need not visit its objects."""
    gc.freeze()
