"""Long and repetitive programs take a bounded amount of work and memory. Work is counted in calls."""

import ast
import os
import signal
import sys
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import pytest
from inplacefix.analysis.edits import Insert, Span
from inplacefix.analysis.pipeline import workers
from inplacefix.analysis.pipeline.analyse import analyse
from inplacefix.analysis.project import parsing
from inplacefix.analysis.project.cache import ResultCache
from inplacefix.analysis.project.project import Project
from inplacefix.codemods.apply import EditError, apply_edits
from inplacefix.workspace.fixing.repair_loop import repair

from tests.helpers.limit_values import limits_set
from tests.helpers.sample_programs import BROKEN, lay_out

HEAD = """\
import copy, random, sys, torch
from torch import nn
w = torch.ones(3, requires_grad=True)
y = torch.exp(w)
"""
BACKWARD = "y.sum().backward()\n"
FAULT = "y += 1\n" + BACKWARD
NETWORK = """\
net = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3))
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
y = net(torch.ones(3))
"""
MAYBE = "if random.random() > 0.5:\n    "
TABLE = "[\n" + "[1, -2.5, 3e-4, .5, (6, 7.)],\n" * 1000 + "]"


class TooMuchWork(BaseException):
    pass


@contextmanager
def at_most(calls):
    left = [calls]

    def count(frame, event, argument):
        left[0] -= 1
        if left[0] < 0:
            raise TooMuchWork

    before = sys.gettrace()
    sys.settrace(count)
    try:
        yield
    finally:
        sys.settrace(before)


def project_of(text):
    return Project("/p", {"/p/main.py": text})


def repeated(text, times=300):
    return "".join(text.replace("@", str(n)).replace("$", str(n + 1)) for n in range(times))


REPAIRED = {
    "exclusive writes": repeated('if sys.argv[1] == "@":\n    y += 1\n'),
    "independent writes": repeated(MAYBE + "y += 1\n"),
    "writes that save": repeated(MAYBE + "y *= w\n"),
    "indexed writes": repeated(MAYBE + "y[0] = 1\n"),
    "nested branches": "".join(f"{' ' * n}if random.random():\n{' ' * n} y += 1\n" for n in range(90)),
    "a chain of aliases": "a0 = y\n" + repeated("a$ = a@.view(-1)\n", 2000) + "a2000 += 1\nprint(y)\n",
    "writes along a chain": "a0 = y\n" + repeated("a$ = a@.view(-1)\na$ += 1\n") + "print(y)\n",
}
REPORTED = {
    "steps": NETWORK + repeated(MAYBE + "optimizer.step()\n"),
    "updates": NETWORK + repeated(MAYBE + "y.sum().backward(retain_graph=True)\n    optimizer.step()\n"),
    "a carried state": NETWORK
    + repeated("y = net(y)\ny.sum().backward(retain_graph=True)\noptimizer.step()\n"),
    "early returns": "def f(y):\n" + repeated(" if random.random():\n  return y\n y += 1\n") + "f(y)\n",
    "branches that rebind": repeated(MAYBE + "y = y.exp()\nelse:\n    y += 1\n"),
}


@pytest.mark.parametrize("name", REPAIRED)
@pytest.mark.sampled(one_in=4)
def test_hundreds_of_writes_are_repaired(name):
    with at_most(8_000_000):
        outcome = repair(project_of(HEAD + REPAIRED[name] + BACKWARD))
    assert outcome.changed and not outcome.left.findings


@pytest.mark.parametrize("name", REPORTED)
@pytest.mark.sampled(one_in=3)
def test_hundreds_of_faults_are_answered(name):
    with at_most(10_000_000):
        analysis = analyse(project_of(HEAD + REPORTED[name] + BACKWARD))
    assert analysis.findings and not analysis.crashes


@pytest.mark.parametrize(
    ("start", "doubling"),
    [
        ("'x'", "a = a + a"),
        ("b'x'", "a = a + a"),
        ("'x'", "a = a * 60"),
        ("'x'", "a = f'{a}{a}'"),
        ("'x'", "a = '{}{}'.format(a, a)"),
        ("'x'", "a = '%999999999s' % a"),
        ("'xx'", "a = a.replace('x', a)"),
        ("'x'", "a = a.join([a, a, a])"),
        ("3", "a = a * a"),
        ("3", "a = a ** a"),
        ("3", "a = a << a"),
        ("[1]", "a = a + a"),
        ("[y]", "a += a"),
        ("[1]", "a.extend(a)"),
        ("[1]", "a = a * len(a) * 2"),
        ("[1]", "a = sum([a, a], [])"),
        ("(1,)", "a = (*a, *a)"),
        ("(1,)", "a = (lambda *rest: rest)(*a, *a)"),
        ("(1,)", "a = (a, a); {a: 1}; torch.tensor(a); isinstance(y, a)"),
        ("{0: w}", "a = {0: a, 1: a}; print(a)"),
    ],
)
def test_a_constant_that_doubles_stays_small(start, doubling):
    analyse(project_of(HEAD + FAULT))  # Loads the engine.
    project = project_of(f"{HEAD}a = {start}\n" + f"{doubling}\n" * 26 + FAULT)
    findings, peak = with_peak(lambda: analyse(project).findings)
    assert [finding.rule for finding in findings] == ["augmented-assignment"]
    assert peak < 20_000_000


@pytest.mark.parametrize("doubling", ["a = nn.Sequential(a, a); a(w)", "a = [a, copy.deepcopy(a)]"])
def test_one_statement_cannot_outrun_the_budget(doubling):
    with limits_set(SCRIPT_BUDGET=500, SCRIPT_EXTENSION=1), at_most(2_000_000):
        analysis = analyse(project_of(f"{HEAD}a = nn.Linear(3, 3)\n" + f"{doubling}\n" * 40 + FAULT))
    assert analysis.findings or analysis.unexamined


def with_peak(work):
    tracemalloc.start()
    try:
        with at_most(3_000_000):
            return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_table_beside_the_edit_costs_little_and_is_kept():
    text = (
        f"{HEAD}def train(y):\n    table = torch.tensor({TABLE})\n    y = y.exp()\n    y += 1\n    return y\n"
    )
    text += "train(w).sum().backward()\n"
    repair(project_of(HEAD + FAULT))  # Loads libcst.
    outcome, peak = with_peak(lambda: repair(project_of(text)))
    assert outcome.changed == {"/p/main.py": text.replace("y += 1", "y = y + 1")}
    assert peak < 50 * len(text)


@pytest.mark.parametrize(
    "template", ["a = {}; b = 'é' + c", "f(x[{}], b)", "a = {{1: {}}}", "# (\nb = {}, c"]
)
def test_nodes_around_a_table_keep_their_places(template):
    def places(tree):
        names = (node for node in ast.walk(tree) if isinstance(node, ast.Name | ast.stmt))
        return [(node.lineno, node.col_offset, node.end_lineno, node.end_col_offset) for node in names]

    text = template.format(TABLE)
    assert places(parsing.parse(text)) == places(ast.parse(text))
    assert len(list(ast.walk(parsing.parse(text)))) < 30


def test_a_mistake_in_a_table_is_still_a_syntax_error():
    with pytest.raises(SyntaxError):
        parsing.parse("a = " + TABLE.replace("1,", "1 1,", 1))


def test_no_edit_copies_a_table_that_was_not_read():
    text = f"a = {TABLE}\nb = 1\n"
    line = text.count("\n")
    copy = Insert("/p/main.py", Span(line, 0, line, 5), (ast.unparse(parsing.parse(text).body[0]),))
    with pytest.raises(EditError, match="table"):
        apply_edits(text, [copy])


@pytest.mark.parametrize(
    ("command", "place"),
    [
        ("check", "analysis.project.parsing.parse"),
        ("check", "analysis.entrypoints.driver.run_entry"),
        ("apply", "analysis.entrypoints.driver.run_entry"),
        ("apply", "codemods.apply._plan"),
        ("apply", "workspace.files.sources.carry_lines"),
    ],
)
def test_running_out_of_memory_is_reported_as_that(cli, monkeypatch, command, place):
    def fail(*arguments, **options):
        raise MemoryError

    lay_out({"net.py": BROKEN})
    monkeypatch.setattr(f"inplacefix.{place}", fail)
    ran = cli(command, "--no-cache")
    assert ran.status == 2 and "ran out of memory" in ran.errors and "internal" not in ran.errors
    assert Path("net.py").read_text() == BROKEN


def exhaust(state, how):
    if how == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    raise MemoryError


@pytest.mark.skipif(sys.platform == "win32", reason="workers are forked")
@pytest.mark.parametrize("how", ["refused", "killed"])
def test_a_worker_without_memory_is_reported_as_that(monkeypatch, how):
    monkeypatch.setattr(workers, "SECONDS_ALONE", 0)
    with pytest.raises(MemoryError), workers.Workers(None, ResultCache(), 2, lambda: None) as pool:
        list(pool.map(exhaust, [how] * 4))
