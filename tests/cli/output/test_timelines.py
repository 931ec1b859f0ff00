"""A finding as a person reads it, and a notebook's patch."""

import json
import re
import sys

import pytest
from inplacefix.cli.output.diffs import print_patch
from inplacefix.cli.output.frames import frame
from inplacefix.workspace import runs
from inplacefix.workspace.api import repair_source
from inplacefix.workspace.loading import load_buffer
from inplacefix.workspace.reports import Change
from inplacefix.workspace.settings import Settings

from tests.helpers.fixture_cases import FIXTURES
from tests.helpers.sample_programs import BROKEN, lay_out

TWO_STEPS = """import torch
from torch import nn
a, b = nn.Linear(3, 3), nn.Linear(3, 1)
first, second = (torch.optim.SGD(net.parameters(), lr=0.1) for net in (a, b))
import unseen
out = b(a(torch.ones(3))) * unseen.scale()
out.sum().backward(retain_graph=True)
first.step()
second.step()
out.pow(2).sum().backward()
first.step()
second.step()
"""


def fixture(name):
    return (FIXTURES / name / "before.py").read_text(encoding="utf-8")


def shown(source, width=110, path="main.py"):
    (finding,) = repair_source(source, path).findings
    return "".join(text for text, _ in frame(finding, width))


def notebook(*cells):
    code = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": code, "nbformat": 4}, indent=1)


def test_the_three_events_are_numbered_with_what_each_does(folder):
    assert shown(fixture("step-before-backward/manual")).startswith(
        "main.py:14:5: error[step-before-backward]\n"
        "  `critic_opt.step()` changes weights that `actor_loss.backward()` still needs.\n\n"
        "  1  forward   10 | actor_loss = -critic(state, action).mean()    saves the weights\n"
        "  2  write     14 | critic_opt.step()                             changes them\n"
        "  3  backward  16 | actor_loss.backward()                         needs the old weights\n\n"
        "  Fix: "
    )


def test_events_stand_in_the_order_of_time_and_a_new_round_is_marked(folder):
    rows = re.findall(r"(?m)^  \d  (\w+) +(\d+)|(later round)", shown(fixture("carried-state/manual")))
    assert [" ".join(filter(None, row)) for row in rows] == [
        "forward 9",
        "write 12",
        "later round",
        "backward 11",
    ]


@pytest.mark.parametrize("width", [50, 60, 80, 200])
def test_nothing_is_wider_than_the_terminal(folder, width):
    text = shown(fixture("step-before-backward/manual"), width)
    assert max(map(len, text.splitlines())) <= width
    assert "needs the old weights" in text


def test_each_file_of_a_fault_is_named(cli):
    lay_out(
        {
            "net.py": "def act(x):\n    y = x.exp()\n    y += 1\n    return y\n",
            "main.py": "import torch\nfrom net import act\n"
            "act(torch.ones(2, requires_grad=True)).sum().backward()\n",
        }
    )
    text = cli("check").text
    assert re.search(r"in net.py:\n  1  forward .*\n  2  write .*\n +in main.py:\n  3  backward", text)


def test_each_cell_of_a_fault_is_named(folder):
    *start, backward = BROKEN.splitlines(keepends=True)
    text = shown(notebook("".join(start), backward), path="book.ipynb")
    assert re.search(r"in cell 1:\n  1  forward .*\n  2  write .*\n +in cell 2:\n  3  backward  1 ", text)


def test_the_message_says_all_that_the_parts_say(folder):
    (finding,) = repair_source(fixture("stale-piece/manual")).findings
    assert [one.label for one in finding.help] == ["Unsafe fix", "Risk", "To apply it"]
    parts = finding.headline, *(event.text for event in finding.timeline), *map(str, finding.help)
    assert len(finding.timeline) == 3 and all(part in finding.message for part in parts)


@pytest.mark.parametrize(
    ("invocation", "named"),
    [
        ("apply", ["inplacefix apply --traceback FILE", "--unsafe-fixes", "inplacefix apply"]),
        ("traceback", ["inplacefix trace --diff", "--unsafe-fixes", "inplacefix apply"]),
        ("trace --fix", ["--unsafe-fixes", "inplacefix trace --fix"]),
    ],
)
def test_a_fix_that_is_held_back_names_only_what_was_not_yet_tried(folder, invocation, named):
    source = (FIXTURES.parent / "gaps/fixtures/state-over-two-single-epochs/program/main.py").read_text()
    workspace = load_buffer("main.py", source, Settings(jobs=1))
    workspace.invocation = invocation
    (finding,) = runs.check(workspace).findings
    assert re.findall("`(.*?)`", finding.help[-1].text) == named


def test_a_notebooks_patch_is_shown_as_cells_on_a_terminal_only(folder, capsys, monkeypatch):
    before = notebook("# a title", BROKEN).encode()
    change = Change(str(folder / "book.ipynb"), before, repair_source(before, "book.ipynb").source)
    print_patch([change])
    assert '+    "y = y + x\\n",\n' in capsys.readouterr().out
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_patch([change])
    text = capsys.readouterr().out
    assert text.startswith("book.ipynb, cell 2\n@@ ") and "\n-y += x\n+y = y + x\n" in text


@pytest.mark.parametrize("command", ["check", "apply", "migrate"])
@pytest.mark.parametrize("files", [{"notes.txt": ""}, {"old.py": "print 'old'\n"}])
def test_a_run_that_read_no_file_says_so(cli, command, files):
    lay_out(files)
    said = cli(command).errors
    assert "othing was checked" in said and "no findings" not in said


def test_the_two_layers_of_one_call_are_told_apart(folder):
    layers = "net = nn.Sequential(\n    nn.Linear(3, 3),\n    nn.Sigmoid(),\n    nn.ReLU(inplace=True),\n)\n"
    text = shown(f"import torch\nfrom torch import nn\n{layers}net(torch.ones(3)).sum().backward()\n")
    assert "`Sigmoid` saves its output" in text
    assert "overwrites it in the layer from line 6" in text


def test_a_write_that_only_its_next_call_reads_is_said_to_stay(folder):
    text = shown(
        "import torch\nLINES, w = torch.ones(3), torch.ones(3, requires_grad=True)\n"
        "def estimate(closed):\n    links = LINES.to(w.device)\n    links[closed] = 0\n    return links @ w\n"
        "(estimate(0) + estimate(1)).backward()\n",
        width=400,
    )
    assert "what is written stays in `LINES` for all later calls" in text


def test_one_fix_for_two_steps_is_spelled_out_once(cli, folder):
    lay_out({"main.py": TWO_STEPS})
    output = cli("check", "main.py").output.decode()
    assert (output.count("[step-before-backward]"), output.count("see the finding above")) == (2, 1)
