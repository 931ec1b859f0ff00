"""What an edit in an editor costs, and that the result is that of a fresh analysis."""

import pytest
from inplacefix.workspace.editor.open_files import OpenFile

TEXT = """\
import torch
import elsewhere

SCALE = 2


def activate(x):
    y = x * SCALE
    return y


def unused():
    return 1


class Net:
    def forward(self, x: torch.Tensor):
        y = activate(x)
        y += x
        return y

    def learn(self):
        net = torch.nn.Linear(2, 2)
        elsewhere.train(net, torch.optim.SGD(net.parameters(), lr=0.1))
        self.loss.backward()
"""
BOTH = ["net.py:Net.learn", "net.py:Net.forward"]


@pytest.fixture
def edit(folder, runs):
    """Makes the edits, and gives the report and the runs that they took."""
    path = str(folder / "net.py")

    def make(*texts, start=TEXT):
        buffers = {path: start}
        file = OpenFile(path, buffers)
        file.refresh()
        runs.clear()
        for buffers[path] in texts:
            file.refresh()
        made, fresh = list(runs), OpenFile(path, buffers)
        fresh.refresh()
        assert file.report == fresh.report
        return file.report, made

    return make


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("import torch", "# A comment.\n\nimport torch", []),
        ("    return 1", "    one = 1\n    return one", []),
        ("x * SCALE", "x * SCALE * 3", ["net.py:Net.forward"]),
        ("lr=0.1", "lr=0.2", ["net.py:Net.learn"]),
        ("SCALE = 2", "SCALE = 3", BOTH),
        ("def unused", "def elsewhere", BOTH),
        ("    return 1", "    yield 1", BOTH),
        ("class Net:", "class Net(torch.nn.Module):", BOTH),
    ],
)
def test_only_entries_that_got_to_the_changed_code_run_again(edit, old, new, expected):
    assert edit(TEXT.replace(old, new))[1] == expected


def test_places_follow_several_edits_and_half_typed_code(edit):
    report, made = edit("\n" + TEXT, "(\n" + TEXT, "\n\n\n" + TEXT)
    assert ([one.location.line for one in report.unexamined], made) == ([27], [])


def test_a_fault_comes_moves_and_goes(edit):
    faulty = TEXT.replace("x * SCALE", "torch.sigmoid(x)")
    assert [finding.location.line for finding in edit(faulty)[0].findings] == [19]
    assert [finding.location.line for finding in edit("\n" + faulty, start=faulty)[0].findings] == [20]
    assert edit(TEXT, start=faulty)[0].findings == []
