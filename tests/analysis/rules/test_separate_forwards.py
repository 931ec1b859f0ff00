"""A forward is repeated only where that changes no run that works, and `inputs=` only where torch has it."""

import pytest
from inplacefix.workspace import runs
from inplacefix.workspace.loading import load_paths
from inplacefix.workspace.settings import Settings

from tests.helpers.fixture_cases import read_cases
from tests.helpers.sample_programs import lay_out

PROGRAMS = {
    case.name.partition("/")[2]: case.before["main.py"]
    for case in read_cases()
    if case.rule == "step-before-backward"
}


def fixed(name, old="", new="", **files):
    assert old in PROGRAMS[name]
    lay_out({"main.py": PROGRAMS[name].replace(old, new, 1), **files})
    return runs.fix(load_paths(["."], Settings(jobs=1)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("        self.fake =", "        self.real = self.real * 0.9\n        self.fake ="),
        ("        self.dis_opt.step()\n", "        self.dis_opt.step()\n        self.real = real + 1\n"),
        ("        self.forward()\n", "        self.fake = self.gen(real * 2)\n"),
    ],
    ids=["it keeps a state", "its input is replaced", "its input is a local"],
)
def test_another_methods_forward_is_not_repeated(folder, old, new):
    report = fixed("forward-in-another-method", old, new)
    assert (report.changes, len(report.findings)) == ({}, 1)


def test_a_function_that_steps_is_left_alone_if_another_caller_works(folder):
    warm_up = "print(plain_loss(torch.randn(8, 3)).item())\nfor _ in range(3):"
    (finding,) = fixed("loss-function-steps-in-each-branch", "for _ in range(3):", warm_up).findings
    assert "runs this step too" in finding.message


@pytest.mark.parametrize(("pin", "is_repaired"), [("1.2.0", False), ("1.7.1", False), ("1.8.0", True)])
def test_inputs_are_passed_only_to_a_torch_that_takes_them(folder, pin, is_repaired):
    report = fixed("batch-norm-defers-the-step", **{"requirements.txt": f"torch=={pin}\n"})
    assert ("inputs=" in str(report.changes)) == is_repaired
    assert report.changes or pin == "1.2.0"


@pytest.mark.parametrize(
    ("old", "new", "pin"),
    [
        ("    balance_opt.step()", "    task_opt.step()", "2.1"),
        (
            "    imbalance =",
            "    balance_opt = torch.optim.SGD(router.parameters(), lr=1.0)\n    imbalance =",
            "2.1",
        ),
        ("task_opt = ", "router = nn.DataParallel(router)\ntask_opt = ", "2.1"),
        ("", "", "1.9"),
    ],
    ids=["one optimizer", "an optimizer made anew", "threads", "no hooks in that torch"],
)
def test_copies_of_the_weights_are_held_back(folder, old, new, pin):
    report = fixed(
        "forward-with-a-schedule-and-two-optimizers", old, new, **{"requirements.txt": f"torch=={pin}\n"}
    )
    assert not report.changes
    assert "saved_tensors_hooks" in report.findings[0].message


def test_a_list_with_a_second_name_is_still_filled_by_the_first_pass(folder):
    made = "    maker_terms = []\n"
    (change,) = fixed(
        "loop-fills-a-list-for-each-loss", made, f"{made}    same = maker_terms\n"
    ).changes.values()
    assert change.after.count(b"maker_terms.append(") == 2
    assert change.after.count(b"judge_terms.append(") == 1


def test_vars_of_an_object_asks_for_no_new_names(folder):
    shown = "import argparse\nprint(vars(argparse.ArgumentParser().parse_args()))\ntorch.manual_seed"
    (change,) = fixed("loop-fills-a-list-for-each-loss", "torch.manual_seed", shown).changes.values()
    assert change.after.count(b"maker_terms.append(") == 1
    assert b"new_" not in change.after
