"""A finding is called the traceback's only if the frames bear it out."""

import pytest
from inplacefix.workspace import runs
from inplacefix.workspace.loading import load_paths
from inplacefix.workspace.settings import Settings
from inplacefix.workspace.tracebacks.logs import error_in

from tests.helpers.real_tracebacks import log_of
from tests.helpers.sample_programs import lay_out

HEAD = "import torch\nfrom torch import nn\n\n"
# The write that raises is in a package that the tool does not see.
INSTALLED = {"tricks.py": "def sharpen(x):\n    x.mul_(2)\n"}
HIDDEN = (
    HEAD
    + """import tricks

hidden = torch.tanh(nn.Linear(3, 3)(torch.ones(3)))
tricks.sharpen(hidden)
loss = hidden.sum()
loss.backward()
"""
)
# These have faults of their own, with the same op.
LAYER = (
    HEAD
    + """
class Block(nn.Linear):
    def forward(self, x):
        y = torch.tanh(self.weight @ x)
        y *= 2
        return y
"""
)
SCRIPT = HEAD + "y = torch.tanh(nn.Linear(3, 3)(torch.ones(3)))\ny *= 2\nloss = y.sum()\nloss.backward()\n"
HELPER = "def descend(loss):\n    loss.backward()\n"
TWINS = (
    HEAD
    + """import tricks


class Plain:
    def update(self):
        y = torch.tanh(nn.Linear(3, 3)(torch.ones(3)))
        y *= 2
        y.sum().backward()


class Sharp:
    def update(self):
        z = torch.tanh(nn.Linear(3, 3)(torch.ones(3)))
        tricks.sharpen(z)
        z.sum().backward()


for learner in (Sharp(), Plain()):
    learner.update()
"""
)


def through_helper(text):
    return "from helper import descend\n" + text.replace("loss.backward()", "descend(loss)")


def checked(project, log):
    lay_out(project)
    workspace = load_paths(["."], Settings(jobs=1))
    workspace.error = error_in(log)
    report = runs.check(workspace)
    assert not report.crashes
    assert report.findings
    return report


def matches(report):
    return [(f.location.path.rpartition("/")[2], f.location.line) for f in report.findings if f.matches]


UNRELATED = {
    "a layer that nothing imports": {"main.py": HIDDEN, "layer.py": LAYER},
    "a layer that is imported and not used": {"main.py": "import layer\n" + HIDDEN, "layer.py": LAYER},
    "another script": {"main.py": HIDDEN, "other.py": SCRIPT},
    "another script with the same helper": {
        "main.py": through_helper(HIDDEN),
        "other.py": through_helper(SCRIPT),
        "helper.py": HELPER,
    },
    "another backward": {"main.py": HIDDEN + SCRIPT},
    "another call of the same helper": {"main.py": through_helper(HIDDEN + SCRIPT), "helper.py": HELPER},
    "another method behind the same call": {"main.py": TWINS},
}


@pytest.mark.parametrize("anomaly", [False, True])
@pytest.mark.parametrize("name", UNRELATED)
def test_a_fault_that_the_frames_do_not_lead_to_is_no_match(folder, name, anomaly):
    report = checked(UNRELATED[name], log_of(UNRELATED[name] | INSTALLED, anomaly))
    others = [f for f in report.findings if f.matches and "*= 2" in f.location.code]
    assert (report.traceback.is_located, others) == (True, [])


def test_a_fault_that_only_the_message_fits_is_the_first_candidate(folder):
    report = checked({"main.py": HIDDEN, "layer.py": LAYER}, log_of({"main.py": HIDDEN} | INSTALLED))
    (location, reason), *_ = report.traceback.candidates
    assert (location.code.strip(), "the frames do not single it out" in reason) == ("y *= 2", True)


@pytest.mark.parametrize(
    "project",
    [
        {"other.py": SCRIPT},
        {"main.py": "print('rewritten')\n", "other.py": SCRIPT},
        {"main.py": HEAD + "def other():\n" + "".join(f"    {s}\n" for s in SCRIPT.splitlines()[3:])},
    ],
    ids=["another project", "the script is rewritten", "the line is only in another function"],
)
def test_frames_that_are_not_found_bear_nothing_out(folder, project):
    report = checked(project, log_of({"main.py": HIDDEN} | INSTALLED))
    assert (report.traceback.is_located, matches(report)) == (False, [])


def test_a_backward_whose_name_ends_alike_is_another(folder):
    log = log_of({"main.py": HIDDEN.replace("loss", "d_loss")} | INSTALLED)
    moved = "\n" * 20 + HIDDEN.replace("loss", "d_loss")
    assert matches(checked({"main.py": "\n\n" + SCRIPT + moved}, log)) == []


def test_the_folders_of_a_frame_choose_between_namesakes(folder):
    log = log_of({"main.py": HIDDEN} | INSTALLED).replace("/main.py", "/new/main.py")
    edited = HIDDEN.replace("loss.backward()", "(2 * loss).sum().backward()")
    assert matches(checked({"new/main.py": edited, "old/main.py": "\n\n" + SCRIPT}, log)) == []


@pytest.mark.parametrize(
    ("project", "expected"),
    [
        ({"main.py": HIDDEN, "layer.py": LAYER}, []),
        ({"main.py": HIDDEN, "other.py": SCRIPT}, []),
        ({"layer.py": LAYER}, [("layer.py", 8)]),
        ({"main.py": through_helper(SCRIPT), "helper.py": HELPER}, [("main.py", 6)]),
    ],
)
def test_a_bare_message_matches_only_in_the_one_program_that_trains(folder, project, expected):
    report = checked(project, log_of({"main.py": SCRIPT}).splitlines()[-1])
    assert matches(report) == expected
    assert all("came without frames" in finding.message for finding in report.findings if finding.matches)


@pytest.mark.parametrize("width", [30, 61, 80, 120])
def test_wrapped_frames_choose_between_two_scripts(folder, width):
    log = log_of({"main.py": SCRIPT}).replace("/main.py", f"/{'experiments/' * 12}main.py")
    log = "\n".join(line[at : at + width] for line in log.splitlines() for at in range(0, len(line), width))
    assert matches(checked({"main.py": SCRIPT, "other.py": SCRIPT}, log)) == [("main.py", 5)]


@pytest.mark.parametrize(("form", "expected"), [("whole", ["main.py"]), ("bare", [])])
def test_only_a_fault_on_the_frames_own_route_is_convincing(folder, form, expected):
    project = {"main.py": through_helper(SCRIPT), "other.py": through_helper(SCRIPT), "helper.py": HELPER}
    lay_out(project)
    log = log_of(project)
    workspace = load_paths(["."], Settings(jobs=1))
    workspace.error = error_in(log if form == "whole" else log.splitlines()[-1])
    _, findings = runs.find(workspace, workspace.project())
    assert [f.place.path.rpartition("/")[2] for f in findings if f.fit and f.fit.is_convincing] == expected


RIVAL = LAYER.removeprefix(HEAD).replace("Block", "Rival")
BY_NAME = "import torch\nfrom layer import *\n\neval({})(3, 3)(torch.ones(3)).sum().backward()\n"


@pytest.mark.parametrize(
    ("name", "others", "expected"),
    [
        ("'Block'", RIVAL, [("layer.py", 8)]),
        ("'kcolB'[::-1]", RIVAL, []),
        ("'kcolB'[::-1]", RIVAL.replace("tanh", "sigmoid"), [("layer.py", 8)]),
    ],
    ids=["named", "a tie", "the only one with that op"],
)
def test_a_class_that_is_chosen_at_run_time(folder, name, others, expected):
    project = {"main.py": BY_NAME.format(name), "layer.py": LAYER + others}
    assert matches(checked(project, log_of(project))) == expected


def test_a_backward_that_is_quoted_without_its_frame_chooses_the_script(folder):
    project = {"main.py": SCRIPT.replace("loss", "err_enc"), "other.py": SCRIPT}
    log = f"I get this at err_enc.backward(), why?\n{log_of(project).splitlines()[-1]}"
    assert matches(checked(project, log)) == [("main.py", 5)]


@pytest.mark.parametrize("has_carets", [True, False])
def test_the_statement_that_failed_is_found_among_those_of_its_line(folder, has_carets):
    project = {"main.py": SCRIPT.replace("loss.backward()", "print(1); loss.backward(); print(2)")}
    lines = [line for line in log_of(project).splitlines() if has_carets or "^^" not in line]
    assert matches(checked(project | {"other.py": SCRIPT}, "\n".join(lines))) == [("main.py", 5)]


TWO_STEPS = """first, second = nn.Linear(3, 3), {}
optimizer = torch.optim.SGD(second.parameters(), lr=0.1)
loss = second(first(torch.ones(2, 3))).sum()
loss.backward(retain_graph=True)
optimizer.step()
(2 * loss).backward()
"""


@pytest.mark.parametrize(
    ("layer", "expected"),
    [("nn.Linear(3, 7)", ["main.py"]), ("nn.Conv1d(2, 5, 1)", ["main.py"]), ("nn.Linear(3, 5)", [])],
    ids=["other sizes", "other axes", "a twin"],
)
def test_the_shape_of_a_weight_chooses_between_programs(folder, layer, expected):
    layers = {"main.py": "nn.Linear(3, 5)", "other.py": layer}
    project = {name: HEAD + TWO_STEPS.format(own) for name, own in layers.items()}
    report = checked(project, log_of(project).splitlines()[-1])
    assert [name for name, _ in matches(report)] == expected


def test_of_two_faults_that_fit_alike_the_earlier_is_the_match(folder):
    project = {"main.py": HEAD + TWO_STEPS.format("nn.Linear(3, 5)") * 2}
    report = checked(project, log_of(project).splitlines()[-1])
    assert (len(report.findings), matches(report)) == (2, [("main.py", 8)])


def test_a_long_chain_of_settings_hides_no_trainer(folder):
    chain = "".join(f"elif name == 'run {number}':\n    size = {number}\n" for number in range(1, 30))
    body = "".join(f"    {line}\n" for line in TWO_STEPS.format("nn.Linear(3, 5)").splitlines())
    main = f"import sys\n{HEAD}\ndef train():\n{body}\n\nname = sys.argv[1]\nif name == 'plain':\n    pass\n"
    main += f"{chain}elif name == 'last':\n    size = 0\nif name == 'last' or name == 'run 1':\n    train()\n"
    log = log_of({"main.py": HEAD + TWO_STEPS.format("nn.Linear(3, 5)")}).splitlines()[-1]
    assert matches(checked({"main.py": main}, log)) == [("main.py", 11)]
