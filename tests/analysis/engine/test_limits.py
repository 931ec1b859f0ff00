"""However low a limit is, a program is repaired rightly, held back, or named as unexamined."""

import re
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from inplacefix.analysis import limits
from inplacefix.analysis.pipeline.analyse import analyse
from inplacefix.analysis.project.project import Project
from inplacefix.workspace.fixing.repair_loop import repair

from tests.helpers.fixture_cases import LEFT_ALONE, read_cases
from tests.helpers.legacy_cases import is_same_output, printed_by, read_legacy_cases
from tests.helpers.limit_values import limits_set
from tests.helpers.sample_programs import lay_out

LIMITS = {name: limit for name, limit in vars(limits).items() if isinstance(limit, limits.Threshold)}
CASES = {case.name: case for case in read_cases()}
STILL_FAILS = "it still fails, and nothing says so"
ANALYSIS = Path(limits.__file__).parent
HEAD = "import random, sys, types\nimport torch\nw = torch.ones(3, requires_grad=True)\n"
OF_MIGRATE = re.compile("SURVEY|REGISTERED|WRAPPER")
BOUND = re.compile(
    r"\b((?:MOST|MAX|DEEPEST|LONGEST|LARGEST)\w*|\w*(?:BUDGET|LEVELS)|depth)(?:: int)? ?= ?[1-9]"
)
# These size caches and messages.
NO_WALKS = {
    "pipeline/examiner.py MOST_SHARES",
    "project/cache.py MOST_VERSIONS",
    "record/wording.py LONGEST_QUOTE",
    "migrate/rules/gym_interface/report.py MOST_TOLD",
    "rules/carried_state/rule.py MOST_NAMES",
    "rules/second_backward/rule.py MOST_NAMED",
    "rules/step_before_backward/rule.py MOST_NAMED",
}


def project_of(program):
    return Project("/p", {f"/p/{name}": text for name, text in program.items()})


def watched(name, reached):
    """A class for the limit that notes each use at which its least value would make a difference."""

    class Watched(type(LIMITS[name])):
        @property
        def value(self):
            reached.add(name)
            return vars(self)["value"]

        def is_exceeded(self, count):
            if count > self.least:
                reached.add(name)
            return count > vars(self)["value"]

    return Watched


def limits_reached(work):
    """With what the work gives under the usual values."""
    reached = set()
    with ExitStack() as stack:
        for name, limit in LIMITS.items():
            stack.callback(setattr, limit, "__class__", type(limit))
            limit.__class__ = watched(name, reached)
        result = work()
    return sorted(reached), result


@cache
def under_torch(name, texts, is_alternative):
    """What is wrong with a patch that is not the fixture's own. An alternative repair may train otherwise."""
    from tests.analysis.rules.test_fixtures import check_after
    from tests.helpers.fixture_runs import assert_same_values, run_program

    case = replace(CASES[name], after=dict(texts))
    try:
        run = run_program(case.after)
        if case.rule == LEFT_ALONE:
            assert_same_values(run, run_program(case.before))
        elif is_alternative:
            assert run.backwards and not run.starved
        else:
            check_after(case)
    except (RuntimeError, AssertionError) as error:
        still_fails = case.rule != LEFT_ALONE and re.search(f"{case.raises}|a second time", str(error))
        return STILL_FAILS if still_fails else str(error)
    return ""


def complaint(case, usual):
    analysis = analyse(project_of(case.before))
    if analysis.crashes:
        return "".join(analysis.crashes.values())
    if analysis.findings == usual:
        return ""
    errors = [finding.message for finding in analysis.findings if finding.severity == "error"]
    if case.rule == LEFT_ALONE and errors and analysis.unexamined:
        return f"a gap gives an error: {errors[0]}"
    program, is_alternative = case.before, False
    if any(finding.fix == "safe" for finding in analysis.findings):
        outcome = repair(project_of(case.before))
        offered = {made.edits for one in usual if one.training_rank for made in one.repairs if made.safe}
        is_alternative = all(made.edits in offered for _, made in outcome.repaired)
        analysis, program = outcome.left, {name: outcome.project.texts[f"/p/{name}"] for name in program}
    if program == case.after or (program == case.before and case.rule == LEFT_ALONE):
        return ""
    texts = tuple(program.items())
    problem = STILL_FAILS if program == case.before else under_torch(case.name, texts, is_alternative)
    return "" if problem == STILL_FAILS and (analysis.findings or analysis.unexamined) else problem


@pytest.mark.parametrize("name", CASES)
@pytest.mark.sampled(one_in=8)
def test_each_limit_at_its_least(name):
    reached, usual = limits_reached(lambda: analyse(project_of(CASES[name].before)).findings)
    complaints = {}
    for limit in reached:
        with limits_set(**{limit: LIMITS[limit].least}):
            complaints[limit] = complaint(CASES[name], usual)
    assert not any(complaints.values()), "\n".join(f"{k}: {text}" for k, text in complaints.items() if text)


@pytest.mark.parametrize("case", [c for c in read_legacy_cases() if not c.unsafe], ids=lambda case: case.name)
@pytest.mark.sampled(one_in=4)
def test_each_limit_of_migrate_at_its_least(case, cli, folder):
    def migrated():
        lay_out(case.before)
        ran = cli("migrate", "--no-cache", *case.options)
        assert "internal error" not in ran.errors
        return {name: (folder / name).read_text(encoding="utf-8") for name in case.before}, ran

    reached, (usual, _) = limits_reached(migrated)
    for limit in filter(OF_MIGRATE.match, reached):
        with limits_set(**{limit: LIMITS[limit].least}):
            program, ran = migrated()
        if program != usual and not (ran.status or re.search("warning|could not be examined", ran.errors)):
            assert is_same_output(printed_by(program), printed_by(usual)), limit


def test_no_bound_is_kept_outside_the_file_of_limits():
    found = {
        f"{path.relative_to(ANALYSIS).as_posix()} {name}"
        for path in ANALYSIS.rglob("*.py")
        for name in BOUND.findall(path.read_text(encoding="utf-8"))
    }
    assert found <= NO_WALKS


def test_every_limit_is_used():
    code = "".join(path.read_text(encoding="utf-8") for path in ANALYSIS.rglob("*.py"))
    assert [name for name in LIMITS if f"limits.{name}" not in code] == []


def analysed(program):
    analysis = analyse(project_of({"main.py": HEAD + program}))
    assert not analysis.crashes
    return analysis


def test_a_reader_is_seen_at_any_depth():
    program = "y = w.exp()\nlog = " + "{0: [" * 12 + "y.detach()" + "]}" * 12 + "\ny += 1\n"
    (finding,) = analysed(program + "y.sum().backward()\nprint(log)\n").findings
    assert finding.repairs[0].summary.startswith("clone")


def test_a_function_that_has_run_often_still_has_a_second_round():
    program = (
        "def chain(flag, count):\n    y = w.exp()\n    for i in range(count):\n"
        "        if flag and i > 0:\n            y += 1\n    return y\n"
        + "chain(False, 9)\n" * 12
        + "chain(True, 9).sum().backward()\n"
    )
    assert [finding.rule for finding in analysed(program).findings] == ["augmented-assignment"]


def test_a_write_is_found_behind_many_that_cannot_meet_the_backward():
    program = "y = w.exp()\nif random.random() > 0.5:\n" + "    y.add_(1)\n" * 20
    (finding,) = analysed(program + "else:\n    y.mul_(2)\n    y.sum().backward()\n").findings
    assert "mul_" in finding.message


def test_a_setting_that_is_tested_twice_is_followed_both_ways():
    between = "if random.random() > 0.5:\n    y = y + 1\nelse:\n    y = y - 1\n" * 4
    first = "wide = random.random() > 0.5\na, b = w.exp(), w.tanh()\ny = (a if wide else b) + 1\n"
    last = "y = y + 1 if wide else y + 2\na += 1\nb += 1\ny.sum().backward()\n"
    assert len(analysed(first + between + last).findings) == 2


def test_one_of_many_exclusive_settings_gives_no_finding():
    others = "".join(f"if mode == 'other{n}':\n    print({n})\n" for n in range(20))
    program = "mode = sys.argv[1]\ny = w.exp()\nif mode == 'a':\n    y += 1\n" + others
    analysis = analysed(program + "if mode == 'b':\n    y.sum().backward()\n")
    assert not analysis.findings
    assert ["too many conditions" in place.reason for place in analysis.unexamined] == [True]


@pytest.mark.parametrize(
    ("cut", "call"),
    [
        ("def cut(h):\n    return h.detach()", "box.h = cut(box.h)"),
        ("def cut(box):\n    box.h = box.h.detach()", "cut(box)"),
        ("def cut():\n    box.h = torch.zeros(1, 2)", "cut()"),
        ("def cut(h):\n    h.detach_()", "cut(box.h)"),
        ("def cut(states):\n    states[0] = states[0].detach()", "s = [box.h]; cut(s); box.h = s[0]"),
        ("def cut():\n    global h\n    h = h.detach()", "global h; h = box.h; cut(); box.h = h"),
    ],
)
def test_a_call_that_was_not_followed_is_no_reason_for_a_finding(cut, call):
    program = (
        f"{cut}\ncell, box = torch.nn.GRUCell(2, 2), types.SimpleNamespace(h=torch.ones(1, 2))\n"
        "optimizer = torch.optim.SGD(cell.parameters())\n"
        "def train():\n    for x in torch.randn(9, 1, 2):\n        box.h = cell(x, box.h)\n"
        "        box.h.sum().backward()\n        optimizer.step()\n        {}\ntrain()\n"
    )
    with limits_set(CALL_DEPTH=0):
        assert analysed(program.format("pass")).findings
        analysis = analysed(program.format(call))
    assert not analysis.findings
    assert ["`cut(" in place.reason for place in analysis.unexamined] == [True]


def test_a_write_to_what_such_a_call_may_have_replaced_is_no_finding():
    program = (
        "def renew(box):\n    box.y = box.y.clone()\n"
        "def train():\n    box = types.SimpleNamespace(y=w.exp())\n    loss = box.y.sum()\n"
        "    renew({})\n    box.y.add_(1)\n    loss.backward()\ntrain()\n"
    )
    with limits_set(CALL_DEPTH=0):
        assert not analysed(program.format("box")).findings
        assert analysed(program.format("types.SimpleNamespace(y=w * 2)")).findings


def test_a_layer_from_a_factory_that_was_passed_over_is_named():
    program = (
        "def make():\n" + "    print()\n" * 40 + "    return torch.nn.ReLU(inplace=True)\n"
        "class Net(torch.nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        "        self.act = make()\n"
        "    def forward(self, x):\n        z = x + 1\n        z += 1\n        return self.act(z.exp())\n"
    )
    analysis = analysed(program)
    assert analysis.findings or ["`make()`" in place.reason for place in analysis.unexamined] == [True]
