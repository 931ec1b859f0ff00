"""The proof alone, with the gate switched off. It must keep no repair that breaks an obligation."""

import os

import pytest
from inplacefix.analysis.edits import Insert, Span
from inplacefix.analysis.findings import Finding, Place, Repair
from inplacefix.analysis.pipeline.analyse import Analysis
from inplacefix.analysis.rules.step_before_backward import rule, same_forward
from inplacefix.tracing import runs
from inplacefix.tracing.fixing import attempts
from inplacefix.tracing.process import Program
from inplacefix.workspace.fixing.repair_loop import Outcome
from inplacefix.workspace.settings import Settings

from tests.helpers.tracing import run_in_fork, write

HEAD = "import torch\nfrom torch import nn\nfrom torch.optim import SGD\n"
STEP, STORED, WRITE = "step-before-backward", "stored-graph", "augmented-assignment"
STEP_AND_LOG = "judge_opt.step()\n    shape(judge[0].weight)"

SHIFT = """
net = nn.Linear(3, 3)
def shifted(y):
    y += 1
    return y
for _ in range(2):
    out = net(torch.randn(4, 3)).exp()
    loss = shifted(out).square().mean() * float(shifted(torch.ones(1).numpy())[0])
    loss.backward()
    print(out.sum().item())
"""
LEAF = """
weight, offset = nn.Parameter(torch.ones(3)), torch.ones(3)
def logits(x):
    w = weight
    w += offset
    return x @ w
for _ in range(2):
    logits(torch.randn(4, 3)).sum().backward()
"""
GAN = """
maker, judge = nn.Linear(2, 2), nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))
maker.bias.requires_grad = False
maker_opt, judge_opt = SGD(maker.parameters(), lr=0.5), SGD(judge.parameters(), lr=0.5)
batches = iter(torch.randn(9, 4, 2))
for _ in range(3):
    made = maker(next(batches))
    score = judge(made).tanh()
    maker_loss = made.square().mean() - score.mean()
    judge_opt.zero_grad()
    score.mean().backward(retain_graph=True)
    judge_opt.step()
    maker_opt.zero_grad()
    maker_loss.backward()
    maker_opt.step()
    print(maker_loss.item(), score.max().item())
"""
BY_HAND = GAN.replace(
    "judge_opt.step()", "with torch.no_grad():\n        [p.sub_(p.grad) for p in judge.parameters()]"
)
BY_HAND = BY_HAND.replace("maker_opt.step()", "maker.weight.data -= maker.weight.grad")
NOISY = GAN.replace("nn.Tanh()", "nn.Dropout(0.3)")
PICKED = """
net, head = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)), nn.Linear(2, 1)
opt, other = SGD(net.parameters(), lr=0.5), SGD([*net.parameters(), *head.parameters()], lr=0.1)
for _ in range(3):
    x, y = torch.randn(8, 2), torch.randn(8, 1)
    features = net(x)
    keep = features[:, 0].topk(4).indices
    labels = y[keep]
    opt.zero_grad()
    features.square().mean().backward(retain_graph=True)
    opt.step()
    other.zero_grad()
    (head(features[keep]) - labels).square().mean().backward()
    other.step()
"""
EPISODES = """
policy = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1))
opt, scores, rewards, history = SGD(policy.parameters(), lr=0.1), [], [], []
for _ in range(3):
    for _ in range(3):
        state = torch.randn(2)
        scores.append(policy(state).tanh())
        rewards.append(float(state[0]))
        history.append(rewards[-1])
    loss = (torch.cat(scores) * (torch.tensor(rewards) - sum(history) / len(history))).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
"""
FACTOR = """
net, log_var = nn.Linear(2, 1), nn.Parameter(torch.zeros(1))
opt = SGD([*net.parameters(), log_var], lr=0.1)
precision = torch.exp(-log_var)
for _ in range(3):
    loss = precision * net(torch.randn(4, 2)).square().mean() + log_var
    opt.zero_grad()
    loss.backward()
    opt.step()
"""
CARRIED = """
cell, state = nn.RNNCell(2, 2), torch.ones(1, 2)
opt = SGD(cell.parameters(), lr=0.5)
for _ in range(3):
    for _ in range(2):
        state = cell(torch.randn(1, 2), state)
    opt.zero_grad()
    state.sum().backward()
    opt.step()
"""


def before_maker(*lines):
    return "maker_opt.zero_grad()", "\n    ".join([*lines, "maker_opt.zero_grad()"])


def again(score):
    return before_maker(f"maker_loss = made.square().mean() - {score}.tanh().mean()")


def picked_again(*lines):
    repeat = ["features = net(x)", "keep = features[:, 0].topk(4).indices", *lines]
    return "other.zero_grad()", "\n    ".join([*repeat, "other.zero_grad()"])


DERIVED = """
raw = torch.zeros(2, requires_grad=True)
opt = torch.optim.SGD([raw], lr=0.5)
scale = raw.exp()
for _ in range(3):
    opt.zero_grad()
    (scale * torch.randn(2)).sum().backward()
    opt.step()
"""
TWO_SUMS = """
one, two = nn.Linear(2, 2), nn.Linear(2, 2)
opt = torch.optim.SGD([*one.parameters(), *two.parameters()], lr=0.5)
first = second = 0
for _ in range(3):
    hidden = one(torch.randn(3, 2)).tanh()
    first, second = first + hidden.mean(), second + two(hidden).tanh().mean()
    opt.zero_grad()
    (first + second).backward(retain_graph=True)
    opt.step()
"""


def after_step(line):
    return "    opt.step()", f"    opt.step()\n    {line}"


def deferred(inputs):
    old = "    judge_opt.step()\n    maker_opt.zero_grad()\n    maker_loss.backward()\n"
    return old, f"    maker_opt.zero_grad()\n    maker_loss.backward({inputs})\n    judge_opt.step()\n"


@pytest.fixture
def prove(tmp_path, monkeypatch):
    """Offers one rewrite for which nothing has been established; gives whether it was kept, and why."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runs, "run_program", run_in_fork)
    monkeypatch.setattr(runs, "analyse", lambda project: Analysis())
    monkeypatch.setattr(attempts, "repair_statically", lambda project, **_: Outcome(project, Analysis()))
    monkeypatch.setattr(attempts, "options_for", lambda *_: [])
    monkeypatch.setattr(attempts, "corresponds", lambda *_: True)

    def run(program, rule, rewrite, limit=50, safe=False):
        text, path = HEAD + program, os.path.realpath("main.py")
        assert rewrite[0] in text
        write(tmp_path, {"main.py": text})
        edits, drops = (Insert(path, Span(1, 0, 1, 1), ()),), rule == STORED
        conventions = ("sum" if "clear" in rewrite[1] else "state",) * drops
        doubt = None if safe else "it is a guess"
        repair = Repair("so.", edits, doubt, not drops, awaits_run=not safe, conventions=conventions)
        rank = None if rule == WRITE else 1
        finding = Finding(Place(path, 1, 1, 1, 2), rule, "error", "", repairs=(repair,), training_rank=rank)
        monkeypatch.setattr(
            attempts, "analyse", lambda now, **_: Analysis([finding] * (now.texts[path] == text))
        )
        monkeypatch.setattr(attempts, "apply_edits", lambda old, edits: old.replace(*rewrite))
        traced = Program("python", "main.py", max_backwards=limit)
        result = runs.trace_program(traced, Settings(), fix=True, notify=print)
        return bool(result.report.changes), " ".join(
            [*result.evidence, *(one[2] for one in result.rolled_back)]
        )

    return run


WRONG = {
    "a clone of an array": (SHIFT, WRITE, ("    y += 1", "    y = y.clone()\n    y += 1"), "AttributeError"),
    "a rebinding that an alias misses": (SHIFT, WRITE, ("y += 1", "y = y + 1"), "prints or keeps changed"),
    "a change to a step that worked": (
        *(FACTOR, STORED, ("loss = precision", "loss = precision.detach()")),
        "a step that works today",
    ),
    "a repeat that consumes data": (GAN, STEP, again("judge(maker(next(batches)))"), "another gradient"),
    "a repeat that draws other data": (
        GAN,
        STEP,
        again("judge(maker(torch.randn(4, 2)))"),
        "another gradient",
    ),
    "a repeat that leaks into a metric": (
        *(
            GAN,
            STEP,
            before_maker("score = judge(made).tanh()", "maker_loss = made.square().mean() - score.mean()"),
        ),
        "comes from other weights",
    ),
    "a repeat that outdates its labels": (PICKED, STEP, picked_again(), "from before and after a step"),
    "a reset of a history": (
        *(EPISODES, STORED, after_step("scores.clear(); rewards.clear(); history.clear()")),
        "at step 2, optimizer 1 loses more",
    ),
    "a detach that loses one term": (GAN, STEP, again("judge(made.detach())"), "another gradient at step 1"),
    "a detach within a round": (
        *(CARRIED, STORED, ("2), state)", "2), state.detach())")),
        "a step that works today",
    ),
    "gradients that are all zero": (
        *(GAN, STEP, before_maker("maker_loss = 0 * made.sum()")),
        "no longer get a gradient",
    ),
    "inputs with a frozen parameter": (GAN, STEP, deferred("inputs=list(maker.parameters())"), "then failed"),
    "a step moved to the end": (GAN, STEP, deferred(""), "optimizer 2"),
    "no_grad in a forward": (
        *(LEAF, WRITE, ("    w += offset", "    with torch.no_grad():\n        w += offset")),
        "nothing to compare with",
    ),
    "retain_graph across a step": (
        CARRIED,
        STORED,
        ("backward()", "backward(retain_graph=True)"),
        "remained",
    ),
    "retain_graph round a derived weight": (
        *(DERIVED, STEP, ("backward()", "backward(retain_graph=True)")),
        "a graph of old weights",
    ),
    "one of two sums": (
        *(TWO_SUMS, STORED, after_step("second = 0")),
        "a graph of old weights",
    ),
    "a step through .data": (
        *(GAN, STEP, ("judge_opt.step()", "[p.data.sub_(0.5 * p.grad) for p in judge.parameters()]")),
        "overwritten unnoticed",
    ),
}
RIGHT = {
    "a clone at the save": (SHIFT, WRITE, (".exp()", ".exp().clone()"), "stay the same"),
    "a deferred step": (GAN, STEP, deferred("inputs=[maker.weight]"), "that each forward used"),
    "a new pass": (GAN, STEP, again("judge(made)"), "6 optimizer steps as they were"),
    "a new pass after a step by hand": (BY_HAND, STEP, again("judge(made)"), "weight updates"),
    "a new pass with its labels": (
        PICKED,
        STEP,
        picked_again("labels = y[keep]"),
        "as they were",
    ),
    "a reset": (EPISODES, STORED, after_step("scores.clear(); rewards.clear()"), "up to a factor"),
    "a detached state": (
        CARRIED,
        STORED,
        after_step("state = state.detach()"),
        "lose only what came through old graphs",
    ),
}


@pytest.mark.parametrize("name", WRONG)
@pytest.mark.sampled(one_in=4)
def test_a_wrong_repair_is_rejected(prove, name):
    *case, words = WRONG[name]
    kept, said = prove(*case)
    assert not kept and words in said and "Proved" not in said


@pytest.mark.parametrize(
    "name", ["a change to a step that worked", "retain_graph round a derived weight", "one of two sums"]
)
def test_a_measured_breach_outranks_what_reading_called_safe(prove, name):
    *case, words = WRONG[name]
    kept, said = prove(*case, safe=True)
    assert not kept and words in said


@pytest.mark.parametrize("name", RIGHT)
@pytest.mark.sampled(one_in=3)
def test_a_right_repair_is_proved(prove, name):
    *case, words = RIGHT[name]
    kept, said = prove(*case)
    assert kept and words in said and "Proved for main.py:1" in said


def test_a_run_that_is_stopped_early_is_compared_that_far(prove):
    kept, said = prove(GAN, STEP, again("judge(made)"), limit=3)
    assert kept and "3 optimizer steps" in said


def test_fresh_draws_are_named_and_the_rest_is_still_compared(prove):
    kept, said = prove(NOISY, STEP, again("judge(made)"))
    assert not kept and "draws other random numbers. With the weights and the random numbers frozen" in said


def test_gradients_that_are_zero_in_both_runs_prove_nothing(prove):
    program = GAN.replace("maker_loss.backward()", "(0 * maker_loss).backward()")
    kept, said = prove(program, STEP, again("judge(made)"))
    assert not kept and "the gradients of optimizer 1 are zero" in said


def test_a_run_closes_a_gap_that_holds_a_static_repair_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runs, "run_program", run_in_fork)
    program = "import sys\nsys.path.append('site-packages')\nfrom shaping import shape\n"
    program += GAN.replace("judge(made).tanh()", "shape(judge(made))").replace("nn.Tanh()", "nn.ELU()")
    # These repairs have no gap to close.
    monkeypatch.setattr(rule, "snapshot", lambda case: ())
    monkeypatch.setattr(same_forward, "gradient_before_step", lambda case: ())
    library = {"site-packages/shaping/__init__.py": "def shape(t):\n    return t.tanh()\n"}
    write(tmp_path, {"main.py": HEAD + program.replace("judge_opt.step()", STEP_AND_LOG), **library})
    traced = Program("python", "main.py")
    (finding,) = runs.trace_program(traced, Settings(), fix=False, notify=print).report.findings
    assert finding.fix == "unsafe"
    result = runs.trace_program(traced, Settings(), fix=True, notify=print)
    (repaired,) = result.report.repaired
    assert "Risk:" not in repaired.summary and result.evidence[1].startswith("Proved for main.py")
