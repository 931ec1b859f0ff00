"""`trace --fix`: which repairs a run bears out, and which it rolls back."""

import os

import pytest
from inplacefix.analysis.findings import Finding, Place, Repair
from inplacefix.analysis.pipeline.analyse import Analysis
from inplacefix.tracing import runs
from inplacefix.tracing.fixing import attempts
from inplacefix.tracing.process import Program
from inplacefix.workspace.fixing.repair_loop import Outcome
from inplacefix.workspace.settings import Settings

from tests.helpers.tracing import run_in_fork, write

HEAD = "import torch\nfrom torch import nn\n"
LOOP = """
net = nn.Linear(3, 3)
optimizer = torch.optim.SGD(net.parameters(), lr=0.5)
for _ in range(3):
    loss = forward(net(torch.randn(4, 3))).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
TWO_NETWORKS = """
maker, judge = nn.Linear(2, 2), nn.Linear(2, 1)
maker_opt, judge_opt = (torch.optim.SGD(net.parameters(), lr=0.5) for net in (maker, judge))
for _ in range(3):
    made = maker(torch.randn(4, 2))
    score = judge(made).tanh().mean()
    judge_opt.zero_grad()
    score.backward(retain_graph=True)
    judge_opt.step()
    maker_opt.zero_grad()
    (-score).backward()
    maker_opt.step()
"""
CARRIED = """
cell = nn.RNNCell(2, 2)
optimizer = torch.optim.SGD(cell.parameters(), lr=0.5)
state = torch.zeros(1, 2)
for _ in range(3):
    state = cell(torch.randn(1, 2), state)
    optimizer.zero_grad()
    state.sum().backward(retain_graph=True)
    optimizer.step()
"""
COPYING = "with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda t: t):\n        "


def forward(*lines):
    return "def forward(x):\n" + "".join(f"    {line}\n" for line in lines) + LOOP


@pytest.fixture
def fix(tmp_path, monkeypatch):
    """Runs `trace --fix` on a program; gives the result and the new text of main.py."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runs, "run_program", run_in_fork)

    def run(text, *, unsafe=False, others=None):
        write(tmp_path, {"main.py": HEAD + text, **(others or {})})
        result = runs.trace_program(
            Program("python", "main.py"), Settings(unsafe=unsafe), fix=True, notify=print
        )
        assert (tmp_path / "main.py").read_text() == HEAD + text
        change = result.report.changes.get(os.path.realpath("main.py"))
        return result, change.after.decode().removeprefix(HEAD) if change else text

    return run


@pytest.fixture
def static(monkeypatch):
    """Puts a given rewrite in the place of the static analysis. Without one, the analysis sees nothing."""

    def propose(old=None, new=None, rule="augmented-assignment"):
        def repair(project, *, wanted, unsafe, fails):
            path = os.path.realpath("main.py")
            text = project.texts[path]
            if old is not None and old in text and new not in text:
                line = text[: text.index(old)].count("\n") + 1
                finding = Finding(
                    Place(path, line, 1, line, 2),
                    rule,
                    "error",
                    "",
                    training_rank=1 if rule == "step-before-backward" else None,
                )
                if wanted(finding, project):
                    changed = {path: text.replace(old, new)}
                    return Outcome(
                        project.with_texts(changed),
                        Analysis(),
                        changed,
                        [(finding, Repair("so.", (), None))],
                    )
            return Outcome(project, Analysis())

        monkeypatch.setattr(attempts, "repair_statically", repair)

    for module in (runs, attempts):
        monkeypatch.setattr(module, "analyse", lambda project, **options: Analysis())
    propose()
    return propose


def reasons(result):
    return [reason for _, _, reason in result.rolled_back]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["y = x.relu()", "y += x"], ["y = x.relu()", "y = y + x"]),
        (["y = x.exp()", "y.mul_(2).tanh_()"], ["y = x.exp()", "y = y.mul(2).tanh()"]),
        (["y = x.exp()", "y[0] = 0", "y[1] = 1"], ["y = x.exp()", "y = y.clone()", "y[0] = 0", "y[1] = 1"]),
        (
            ["y = x + 1", "y[0] = y[1] * y[2]"],
            ["y = x + 1", "new_y = y[1] * y[2]", "y = y.clone()", "y[0] = new_y"],
        ),
        (["y = nn.ELU(1.0, True)(x.exp())"], ["y = nn.ELU(1.0, False)(x.exp())"]),
        (
            ["config = {'fast': 1}", "y = nn.ELU(inplace=config['fast'])(x.exp())"],
            ["config = {'fast': 1}", "y = nn.ELU(inplace=False)(x.exp())"],
        ),
        (["y = x * x", "x += 1", "y = y + x"], ["y = x.clone() * x.clone()", "x += 1", "y = y + x"]),
        (["y = x.exp()", "part = y[1:]", "part *= 2"], ["y = x.exp().clone()", "part = y[1:]", "part *= 2"]),
        (
            ["noise = torch.randn(3)", "y = x * noise", "noise.normal_()"],
            ["noise = torch.randn(3)", "y = x * noise", "noise = noise.clone()", "noise.normal_()"],
        ),
    ],
)
@pytest.mark.sampled(one_in=3)
def test_repairs_are_built_from_the_run_where_the_analysis_sees_nothing(fix, static, before, after):
    result, text = fix(forward(*before, "return y"))
    assert text == forward(*after, "return y")
    assert result.report.findings == [] and len(result.report.repaired) == 1
    assert "Without the tracer, the repaired program runs to its end" in result.evidence[0]
    assert "stay the same" in result.evidence[1]


def test_a_write_to_a_piece_of_a_split_is_compared_with_one_to_an_ordinary_view(fix, static):
    lines = ["a, b = x.split([1, 2], 1)", "c = b.relu() + 1", "a *= 3"]
    result, text = fix(forward(*lines, "return a * c"), unsafe=True)
    assert text == forward(*lines[:2], "a = a * 3", "return a * c")
    assert result.evidence[1].startswith("Proved")
    # Here the write is meant to reach x, which no rewrite of it can do.
    result, text = fix(forward(*lines, "return x"), unsafe=True)
    assert text == forward(*lines, "return x") and len(result.report.findings) == 1


def test_a_write_behind_a_backward_hook_is_compared_with_one_to_a_copy(fix, static):
    hooked = "layer = nn.Linear(3, 3)\nlayer.register_full_backward_hook(lambda *_: None)\n"
    result, text = fix(hooked + forward("y = layer(x)", "y += 1", "return y"))
    assert text == hooked + forward("y = layer(x)", "y = y + 1", "return y")
    assert result.evidence[1].startswith("Proved") and "split" not in " ".join(result.evidence)


@pytest.mark.parametrize(("value", "repaired"), [("0.5", True), ("source.bias.sum()", False)])
def test_a_parameter_is_written_under_no_grad_unless_that_cuts_a_gradient(fix, static, value, repaired):
    start = "layer, source = nn.Linear(3, 3), nn.Linear(1, 1)\n"
    assignment = f"layer.bias[0] = {value}\n"
    _, text = fix(start + assignment + forward("return layer(x)"))
    assert text == start + "with torch.no_grad():\n    " * repaired + assignment + forward("return layer(x)")


def test_a_library_is_named_and_never_edited(fix, static):
    library = {"site-packages/shifts/__init__.py": "def shift(t):\n    t += 1\n"}
    imports = "import sys\nsys.path.append('site-packages')\nfrom shifts import shift\n"
    result, text = fix(imports + forward("y = x.exp()", "shift(y)", "return y"), others=library)
    assert text == imports + forward("y = x.exp().clone()", "shift(y)", "return y")
    assert len(result.report.changes) == 1 and result.report.repaired[0].location.code == "    shift(y)"
    assert reasons(result) == ["the loss of backward pass 1 changed"]


def test_an_imported_file_is_repaired_without_being_written(fix, static, tmp_path):
    model = "def forward(x):\r\n    y = x.exp()\r\n    y += 1\r\n    return y\r\n"
    result, _ = fix("from model import forward\n" + LOOP, others={"model.py": model})
    (change,) = result.report.changes.values()
    assert change.after.decode() == model.replace("y += 1", "y = y + 1")
    assert (tmp_path / "model.py").read_bytes() == model.encode()


def test_a_repair_that_changes_only_what_is_printed_is_rolled_back(fix, static):
    lines = [
        "y = x.exp()",
        "log = dict(y=y)",
        "y += 1",
        "print(log['y'].sum().item(), torch.tensor(2**62).item())",
        "return y",
    ]
    result, text = fix(forward(*lines))
    assert text == forward("y = x.exp().clone()", *lines[1:])
    assert set(reasons(result)) == {"values that the program prints or keeps changed"}


def test_a_repair_that_silences_the_error_with_another_gradient_is_rolled_back(fix, static):
    static("y += x", "y = y.detach() + x")
    result, text = fix(forward("y = x.relu()", "y += x", "return y"))
    assert text == forward("y = x.relu()", "y = y + x", "return y")
    assert reasons(result) == ["the gradients of backward pass 1 changed"]


def test_a_repair_that_breaks_the_program_is_rolled_back(fix, static):
    static("y += x", "y = y + z")
    result, _ = fix(forward("y = x.relu()", "y += x", "return y"))
    assert reasons(result) == ["the program then failed with NameError: name 'z' is not defined"]


def test_what_apply_repairs_is_repaired_though_the_run_does_not_meet_it(fix):
    unused = "def unused():\n    y = nn.Linear(1, 1)(torch.ones(1)).exp()\n    {}\n    y.backward()\n"
    result, text = fix(unused.format("y += 1") + forward("return x"))
    assert text == unused.format("y = y + 1") + forward("return x")
    assert result.evidence[1].startswith("Not proved for main.py:5: the run did not show this fault")


def test_without_a_backward_pass_a_repair_is_not_proved(fix):
    text = "def train():\n    y = nn.Linear(1, 1)(torch.ones(1)).exp()\n    y += 1\n    y.backward()\n"
    result, repaired = fix(text)
    assert repaired == text.replace("y += 1", "y = y + 1")
    assert result.evidence[1] == "Not proved for main.py:5: no backward pass was traced."


@pytest.mark.parametrize("write", ["y += 1", "y.chunk(1)[0].add_(0)"])
def test_repairs_are_kept_up_to_an_unrelated_failure(fix, static, write):
    static("y.chunk(1)[0].add_(0)", "y.chunk(1)[0].add(0)")
    result, text = fix(forward("y = x.exp()", write, "return y") + "print(loss.data[0])\n")
    assert write not in text and result.evidence[1].startswith("Proved for main.py:5: in 3 backward passes")
    assert "IndexError: invalid index of a 0-dim tensor" in result.run.detail + result.later_failure


def test_a_program_that_is_not_repeatable_keeps_only_what_is_right_by_construction(fix, static):
    result, text = fix("torch.seed()\n" + forward("y = x.exp()", "y += 1", "return y"))
    assert text == "torch.seed()\n" + forward("y = x.exp().clone()", "y += 1", "return y")
    assert result.evidence[1].startswith("Not proved for main.py:6: two runs of the same program differ")


def test_a_rewrite_that_other_code_may_notice_needs_unsafe_fixes(fix, static):
    text = "def halve(y):\n    y /= 2\n    return y\n" + forward(
        "y, _ = torch.std_mean(x, 0)", "return halve(y)"
    )
    assert fix(text)[1] == text.replace("y, _ =", f"{COPYING}y, _ =")
    assert fix(text, unsafe=True)[1] == text.replace("y /= 2", "y = y / 2")


def test_a_reordering_that_stops_a_network_from_learning_is_rolled_back(fix, static):
    again = "judge_opt.step()\n    score = judge(made.detach()).tanh().mean()"
    static("judge_opt.step()", again, "step-before-backward")
    result, text = fix(TWO_NETWORKS)
    assert text == TWO_NETWORKS.replace("score =", f"{COPYING}score =")
    assert reasons(result) == ["2 of optimizer 1's parameters no longer get a gradient"]


def test_saves_are_copied_as_a_last_resort_and_never_for_carried_state(fix, static):
    with_adam = TWO_NETWORKS.replace("SGD", "Adam")
    assert fix(with_adam)[1] == with_adam.replace("score =", f"{COPYING}score =")
    assert "saved_tensors_hooks" not in fix(CARRIED, unsafe=True)[1]


def test_a_generator_without_a_seed_does_not_stand_in_the_way_of_a_proof(fix, static):
    noise = "import numpy\nrng = numpy.random.default_rng()\n"
    result, _ = fix(noise + forward("y = (x * rng.normal()).sigmoid()", "y += 1", "return y"))
    assert result.evidence[1].startswith("Proved")


@pytest.mark.parametrize("interrupted_run", [2, 3])
def test_ctrl_c_rolls_every_repair_back(fix, static, monkeypatch, interrupted_run):
    started = []

    def run_until_interrupted(program, **options):
        started.append(program)
        if len(started) == interrupted_run:
            raise KeyboardInterrupt
        return run_in_fork(program, **options)

    monkeypatch.setattr(runs, "run_program", run_until_interrupted)
    result, _ = fix(forward("y = x.exp()", "y += 1", "return y"))
    assert result.interrupted and not result.report.changes and len(result.report.findings) == 1
    assert reasons(result) == ["interrupted before it was proved"] * (interrupted_run - 2)


def test_a_program_that_works_only_with_the_tracers_help_is_not_called_repaired(fix, static):
    result, _ = fix(
        forward("assert torch._C._len_torch_function_stack()", "y = x.exp()", "y += 1", "return y")
    )
    assert not result.report.changes
    assert reasons(result) == ["without the tracer the program failed with AssertionError"]


def test_a_silenced_statement_is_neither_reported_nor_repaired(fix, static):
    result, _ = fix(forward("y = x.exp()", "y += 1  # inplacefix: ignore", "return y"))
    assert not result.report.changes and not result.report.findings


def test_the_static_analysis_repairs_a_step_order_and_the_run_bears_it_out(fix):
    result, text = fix(TWO_NETWORKS)
    assert text.count("score = judge(made)") == 2
    assert result.report.findings == [] and len(result.evidence) == 2


def test_a_finding_stands_at_the_cause_that_the_static_analysis_knows(fix):
    text = CARRIED.replace(
        "    optimizer.zero_grad()", "    last = state\n    state.detach()\n    optimizer.zero_grad()"
    )
    text = text.replace("state.sum()", "last.sum()")
    assert "    state = state.detach()\n" in fix(text)[1]
    report = runs.trace_program(Program("python", "main.py"), Settings(), fix=False, notify=print).report
    (finding,) = report.findings
    assert (finding.rule, finding.location.code, finding.fix) == (
        "discarded-detach",
        "    state.detach()",
        "safe",
    )
    assert "parameter `cell.weight_hh`" in finding.message
    assert ("written", "    optimizer.step()") in [(role, place.code) for role, place in finding.related]


@pytest.mark.parametrize(("index", "is_cloned"), [("0", True), ("len(x) - 4", False)])
def test_a_parameter_is_cloned_only_where_each_call_fills_the_same_entries(fix, index, is_cloned):
    write = f"rows[{index}] = x[0]"
    text = forward("rows = net.weight", write, "return x @ rows")
    _, fixed = fix(text)
    assert fixed == (text.replace(write, f"rows = rows.clone()\n    {write}") if is_cloned else text)
