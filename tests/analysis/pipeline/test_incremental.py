"""No work is done twice: within one analysis, after an edit, or in several processes."""

import os
from pathlib import Path

import pytest
from inplacefix.analysis.pipeline import examiner, garbage, workers
from inplacefix.analysis.pipeline.analyse import analyse
from inplacefix.analysis.project.cache import ResultCache
from inplacefix.analysis.project.project import Project

from tests.helpers.sample_programs import BROKEN, CLIENT, LIBRARY, REPAIRED, SETUP

SHARED = "import torch\n\n\ndef gate(x):\n    y = torch.sigmoid(x)\n    y += x\n    return y\n"
CALLER = "from shared import gate\n" + SETUP + "gate(x).sum().backward()\n"
BUMP = "def bump(y, x):\n    y += x\n    return y\n"
FAILS = "from shared import bump\n" + SETUP + "bump(torch.sigmoid(x), x).sum().backward()\n"
RELIES = "from shared import bump\n" + SETUP + "z = x * 2\nbump(z, x)\nz.sum().backward()\n"
TWO_FUNCTIONS = """\
import torch
from library import squash


def own(x: torch.Tensor):
    y = x * 2
    y += x
    return y


def borrowed(x: torch.Tensor):
    y = squash(x) * 2
    y += x
    return y
"""


def project_of(folder, **texts):
    return Project(str(folder), {str(folder / f"{name}.py"): text for name, text in texts.items()})


def test_a_claim_is_put_to_other_callers_without_running_them_again(folder, runs):
    project = project_of(folder, shared=SHARED, a=CALLER, b=CALLER)
    assert [finding.fix for finding in analyse(project).findings] == ["safe"]
    assert runs == ["a.py", "b.py"]


def test_a_record_that_memory_cannot_hold_answers_the_known_claims_first(folder, runs, monkeypatch):
    monkeypatch.setattr(examiner, "KEPT_EVENTS", 0)
    analyse(project_of(folder, shared=SHARED, a=CALLER, b=CALLER, c=CALLER))
    assert runs == ["a.py", "b.py", "c.py"]


@pytest.mark.parametrize("kept_events", [0, examiner.KEPT_EVENTS])
@pytest.mark.parametrize(("a", "b"), [(FAILS, RELIES), (RELIES, FAILS)])
def test_another_caller_is_heard_whether_or_not_its_record_was_kept(folder, monkeypatch, kept_events, a, b):
    monkeypatch.setattr(examiner, "KEPT_EVENTS", kept_events)
    (alone,) = analyse(project_of(folder, shared=BUMP, a=FAILS)).findings
    (finding,) = analyse(project_of(folder, shared=BUMP, a=a, b=b)).findings
    assert any(edit.path.endswith("shared.py") for repair in alone.repairs for edit in repair.edits)
    assert not any(edit.path.endswith("shared.py") for repair in finding.repairs for edit in repair.edits)


def test_a_caller_that_passed_over_the_code_of_a_claim_is_made_to_follow_it(folder, runs):
    counting = "def count():\n" + "    n = 1\n" * 400 + "    bump([], [1])\n"
    other = "from shared import bump\n" + counting + "count()\n" + SETUP + "x.sum().backward()\n"
    analyse(project_of(folder, shared=BUMP, a=FAILS, b=other))
    assert runs == ["a.py", "b.py", "b.py"]


def test_an_edit_runs_only_the_entries_that_read_the_file(folder, runs):
    project = project_of(folder, library=LIBRARY, net=TWO_FUNCTIONS, other=BROKEN)
    analyse(project)
    assert runs == ["other.py", "net.py:own", "net.py:borrowed"]
    runs.clear()
    analyse(project.with_texts({str(folder / "library.py"): LIBRARY + "\n"}))
    assert runs == ["net.py:borrowed"]


def test_going_back_to_an_earlier_text_runs_nothing(folder, runs):
    project = project_of(folder, net=BROKEN)
    first = analyse(project)
    assert not analyse(project.with_texts({str(folder / "net.py"): REPAIRED})).findings
    assert analyse(project) == first
    assert len(runs) == 2


def test_a_new_file_that_an_import_now_finds_is_noticed(folder):
    project = project_of(folder, net=CLIENT)
    before = analyse(project).findings
    added = {str(folder / "elsewhere" / "library.py"): LIBRARY}
    after = analyse(project.with_texts(added)).findings
    assert after == analyse(Project(str(folder), {**project.texts, **added})).findings != before


def test_a_result_that_looked_through_all_files_rests_on_all(folder):
    def total(project):
        return project.remembered("total", int, lambda: sum(map(len, project.texts.values())))

    project = project_of(folder, a="1", b="22")
    assert [total(project), total(project.with_texts({str(folder / "b.py"): ""}))] == [3, 1]


def test_a_result_rests_on_what_a_recalled_part_of_it_read(folder):
    def inner(project):
        return project.remembered("inner", str, lambda: project.text(str(folder / "a.py")))

    project = project_of(folder, a="old")
    inner(project)
    for version, text in ((project, "old"), (project.with_texts({str(folder / "a.py"): "new"}), "new")):
        assert version.remembered("outer", str, lambda version=version: inner(version)) == text


def test_a_small_project_is_never_swept(folder, monkeypatch):
    monkeypatch.setattr(garbage, "sweep", lambda: pytest.fail("swept"))
    assert analyse(project_of(folder, shared=SHARED, a=CALLER, b=CALLER, c=BROKEN)).findings


needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="workers are forked")


@pytest.fixture
def forking_at_once(monkeypatch):
    monkeypatch.setattr(workers, "SECONDS_ALONE", 0)


@needs_fork
@pytest.mark.usefixtures("forking_at_once")
def test_workers_give_the_same_analysis_and_hand_their_results_back(folder, runs):
    texts = {f"relies{n}": RELIES for n in range(6)} | {"shared": BUMP, "fails": FAILS, "net": BROKEN}
    project = project_of(folder, **texts)
    spread = analyse(project, jobs=3)
    assert analyse(project) == spread
    assert runs == []
    assert analyse(project_of(folder, **texts)) == spread


def note_process(folder, item):
    Path(folder, f"{item}-{os.getpid()}").touch()
    if item == "fails":
        raise KeyError(item)
    if item == "dies":
        os._exit(1)


@needs_fork
@pytest.mark.usefixtures("forking_at_once")
def test_an_item_goes_to_the_worker_that_is_named_and_no_worker_outlives_the_work(folder):
    with workers.Workers(folder, ResultCache(), 2, lambda: None) as pool:
        homes = [1, 1, 0, 1]
        assert [worker for *_, worker in sorted(pool.map(note_process, "abcd", homes))] == homes
    processes = {int(path.name[2:]) for path in folder.iterdir()}
    assert len(processes) == 2
    for process in processes:
        with pytest.raises(ProcessLookupError):
            os.kill(process, 0)


@needs_fork
@pytest.mark.usefixtures("forking_at_once")
@pytest.mark.parametrize(("item", "message"), [("fails", "KeyError"), ("dies", "ended early")])
def test_a_worker_that_fails_is_an_error(folder, item, message):
    pool = workers.Workers(folder, ResultCache(), 2, lambda: None)
    with pytest.raises(RuntimeError, match=message), pool:
        list(pool.map(note_process, ["a", "b", item, "c"]))


def test_little_work_starts_no_process(folder):
    with workers.Workers(folder, ResultCache(), 2, lambda: None) as pool:
        assert {worker for *_, worker in pool.map(note_process, "abcdef")} == {None}
