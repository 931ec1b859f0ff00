"""Which files count as importers of an open one, and that their analysis can be put down and taken up."""

import os

import pytest
from inplacefix.analysis.project.cache import ResultCache
from inplacefix.workspace.editor.open_files import OpenFile
from inplacefix.workspace.loading import read_source, with_importers
from inplacefix.workspace.settings import Settings

from tests.helpers.sample_programs import WRITER, WRITER_CLIENT, lay_out, notebook

FILES = {
    "nets/writer.py": WRITER,
    "nets/__init__.py": "from .writer import bump",
    "nets/sibling.py": "def f():\n    from . import writer",
    "train.py": "from nets import bump",
    "book.ipynb": notebook("%pwd\nimport train"),
    "jobs/run.py": "import nets.writer",
    "unrelated.py": "import csv\ncsv.writer",
    "binary.py": b"\0",
}


@pytest.mark.parametrize("is_project", [True, False])
def test_importers_come_nearest_first(folder, is_project):
    lay_out({**FILES, **({"setup.py": ""} if is_project else {})})
    workspace = with_importers(read_source(str(folder / "nets/writer.py")), Settings(), ResultCache())
    direct = ["jobs/run.py"] * is_project + ["nets/__init__.py", "nets/sibling.py"]
    assert list(map(os.path.relpath, workspace.sources))[1:] == [*direct, "train.py", "book.ipynb"]


def test_a_survey_in_slices_finds_the_fault_and_a_second_one_runs_nothing(folder, runs):
    path = str(folder / "writer.py")
    lay_out({"a.py": WRITER_CLIENT, "b.py": WRITER_CLIENT})
    file = OpenFile(path, {path: WRITER})
    file.refresh()
    assert file.findings == []
    for is_first in (True, False):
        runs.clear()
        file.importers.schedule()
        slices = 0
        while file.importers.is_due:
            file.importers.advance(seconds=-1)
            slices += 1
        assert [finding.location.line for finding in file.findings] == [2]
        assert (slices > 1, bool(runs)) == (is_first, is_first)
