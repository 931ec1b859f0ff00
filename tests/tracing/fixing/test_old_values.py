"""Repairs that rest on a run alone, where the training loop lies in an installed package."""

import os

import pytest
from inplacefix.tracing import runs
from inplacefix.tracing.process import Program
from inplacefix.workspace.settings import Settings

from tests.helpers.tracing import run_in_fork, write

pytestmark = pytest.mark.slow

LIBRARY = """
import torch

def layer():
    return torch.nn.Linear(3, 3)

def call_each(*callbacks):
    for callback in callbacks * 4:
        callback()

class Replay:
    def __init__(self):
        self.items = []

    def add(self, item):
        self.items.append(item)

    def last_but_one(self):
        return torch.stack(self.items[-3:-1] or [torch.zeros(2, 3)])

def fit(model, rounds=4):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(rounds):
        loss = model.step(torch.randn(2, 3))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(loss.item())
"""
PROGRAM = """import sys
sys.path.append("site-packages")
import collections, functools, kit, torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.net, self.other = kit.layer(), kit.layer()
        {start}

    def step(self, x):
        {step}

kit.fit(Model(), 6)
"""


def program(start, *step):
    return PROGRAM.format(start=start, step="\n        ".join(step))


@pytest.fixture
def fix(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runs, "run_program", run_in_fork)

    def run(text):
        write(tmp_path, {"main.py": text, "site-packages/kit.py": LIBRARY})
        result = runs.trace_program(Program("python", "main.py"), Settings(jobs=1), fix=True, notify=print)
        change = result.report.changes.get(os.path.realpath("main.py"))
        assert result.run.errors and (change is None or result.evidence[1].startswith("Proved"))
        return change.after.decode() if change else text

    return run


def test_a_state_is_cut_once_a_round_and_not_at_each_use(fix):
    start = "self.cell, self.memory = torch.nn.LSTMCell(3, 3), None"
    step = [
        "for _ in range(2):",
        "    self.memory = self.cell(x, self.memory)",
        "return self.memory[0].sum()",
    ]
    cut = ["if self.memory is not None:", "    self.memory = tuple(part.detach() for part in self.memory)"]
    assert fix(program(start, *step)) == program(start, *cut, *step)


def test_labels_that_no_optimizer_trains_are_detached_where_they_are_made(fix):
    text = program(
        "self.labels = kit.layer()(torch.ones(3)).tanh()", "return (self.net(x) * self.labels).sum()"
    )
    assert fix(text) == text.replace(".tanh()", ".tanh().detach()")


def test_a_learned_value_is_computed_again(fix):
    text = program("self.scale = self.other.bias.exp()", "return (self.net(x) * self.scale).sum()")
    assert fix(text) == text.replace("* self.scale", "* self.other.bias.exp()")


def test_a_value_that_is_made_in_two_statements_is_computed_again_whole(fix):
    start = "bias = self.other.bias.tanh()\n        self.scale = bias.exp()"
    text = program(start, "return (self.net(x) * self.scale).sum()")
    assert fix(text) == text.replace("* self.scale", "* self.other.bias.tanh().exp()")


def test_a_sum_that_a_constructor_builds_keeps_its_terms(fix):
    loop = "for p in self.other.parameters():\n            "
    text = program(
        f"self.size = 0\n        {loop}self.size += p.norm()", "return self.net(x).sum() * self.size"
    )
    assert fix(text) == program(
        "self.size = 0\n        self.size_terms = []\n"
        f"        {loop}self.size_terms.append(lambda p=p: p.norm())",
        "return self.net(x).sum() * (self.size + sum(term() for term in self.size_terms))",
    )


def test_a_list_of_terms_is_emptied(fix):
    step = ["self.terms.append(self.net(x).exp().sum())", "return torch.stack(self.terms).sum()"]
    assert fix(program("self.terms = []", *step)) == program("self.terms = []", "self.terms.clear()", *step)


def with_method(start, step, *method):
    return program(start, step).replace("    def step", "    " + "\n    ".join(method) + "\n\n    def step")


GAIN = "self.other.bias.exp()"
CACHES = {
    "a decorator": (["@functools.lru_cache(8)"], [f"return {GAIN}"], [f"return {GAIN}"]),
    "an attribute that starts as None": (
        [],
        ["if self.kept is None:", f"    self.kept = {GAIN}", "return self.kept"],
        [f"self.kept = {GAIN}", "return self.kept"],
    ),
    "an early return": (
        [],
        ["if 0 in self.memo:", "    return self.memo[0]", f"self.memo[0] = {GAIN}", "return self.memo[0]"],
        [f"self.memo[0] = {GAIN}", "return self.memo[0]"],
    ),
}


@pytest.mark.parametrize("name", CACHES)
def test_a_cache_of_a_learned_value_is_taken_away(fix, name):
    def text(decorators, body):
        method = [*decorators, "def gain(self):", *(f"    {line}" for line in body)]
        return with_method(
            "self.kept, self.memo = None, {}", "return (self.net(x) * self.gain()).sum()", *method
        )

    decorators, cached, plain = CACHES[name]
    assert fix(text(decorators, cached)) == text([], plain)


def test_a_cached_property_becomes_a_plain_one(fix):
    method = ["@functools.cached_property", "def gain(self):", f"    return {GAIN}"]
    text = with_method("pass", "return (self.net(x) * self.gain).sum()", *method)
    assert fix(text) == text.replace("functools.cached_property", "property")


def test_the_newest_entry_of_a_queue_keeps_its_graph(fix):
    start = "self.keys = collections.deque(maxlen=3)"
    step = [
        "self.keys.append(self.other(x).tanh())",
        "return (self.net(x) @ torch.cat([*self.keys]).T).exp().sum()",
    ]
    fixed = fix(program(start, *step))
    cut = ["for index, item in enumerate(self.keys):", "    self.keys[index] = item.detach()"]
    assert fixed == program(start, *cut, *step)


def test_what_goes_into_a_librarys_replay_buffer_is_detached(fix):
    step = [
        "code = self.other(x).tanh()",
        "self.replay.add(code)",
        "return code.sum() + self.net(self.replay.last_but_one()).sum()",
    ]
    text = program("self.replay = kit.Replay()", *step)
    assert fix(text) == text.replace("add(code)", "add(code.detach())")


def test_the_anchor_of_a_penalty_and_its_factor_are_both_detached(fix):
    start = "self.anchor, self.weight = self.net.bias.clone(), self.net.bias.exp()"
    text = program(
        start, "return self.net(x).sum() + (self.weight * (self.net.bias - self.anchor) ** 2).sum()"
    )
    assert fix(text) == text.replace("clone()", "clone().detach()").replace("exp()", "exp().detach()")


def test_an_output_that_waits_for_its_backward_is_computed_from_its_input(fix):
    step = [
        "while len(self.waiting) < 2:",
        "    batch = torch.randn(3)",
        "    self.waiting.append(self.net(self.other(batch)))",
        "oldest = self.waiting.pop(0)",
        "return oldest.sum()",
    ]
    text = program("self.waiting = []", *step)
    again = "batch = self.waiting.pop(0)\n        oldest = self.net(self.other(batch))"
    expected = text.replace("(self.net(self.other(batch)))", "(batch)").replace(
        "oldest = self.waiting.pop(0)", again
    )
    assert fix(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        program(
            "self.first = None",
            "out = self.net(torch.eye(3)).tanh()",
            "if self.first is None:",
            "    self.first = out.exp()",
            "return (out @ self.first).sum()",
        ),
        program(
            "self.keys = []", "self.keys.append(self.other(x).tanh())", "return torch.cat(self.keys).std()"
        ),
        program(
            "self.lanes, self.turn = [[], []], 0",
            "for lane in self.lanes:",
            "    lane.append(self.net(self.other(x)).exp())",
            "self.turn = 1 - self.turn",
            "done, self.lanes[self.turn] = self.lanes[self.turn], []",
            "return torch.stack(done).sum()",
        ),
        program("self.old = self.net(torch.ones(3)).exp()", "return (self.net(x) / self.old).sum()"),
        program(
            "self.w = self.other.bias.exp()", "self.w = self.w.tanh()", "return (self.net(x) * self.w).sum()"
        ),
        program("self.total = 0", "self.total = self.total + self.net(x).exp().sum()", "return self.total"),
    ],
    ids=[
        "a first output behind a test for None",
        "a list that grows and is no sum",
        "episodes that overlap",
        "an old copy",
        "weights that learn only through the state",
        "a logged sum",
    ],
)
def test_what_the_author_may_have_meant_otherwise_is_left(fix, text):
    assert fix(text) == text


LOOPS = """import sys
sys.path.append("site-packages")
import kit, torch

def learn(loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

net = torch.nn.Sequential(kit.layer(), kit.layer())
optimizer = torch.optim.SGD(net.parameters(), 0.1)
"""
REWRITES = {
    "an argument": (
        "def train(codes):\n    for row in range(3):\n        learn(codes[row].sum())\n"
        "def main(x):\n    train(net(x))\nmain(torch.eye(3))",
        {"codes[row]": "codes()[row]", "train(net(x))": "train(lambda: net(x))"},
    ),
    "a default": (
        "def loss(x, gain=net(torch.ones(3))):\n    return x @ gain\n"
        "for x in torch.eye(3):\n    learn(loss(x))",
        {"net(torch.ones(3))):": "None):\n    if gain is None:\n        gain = net(torch.ones(3))"},
    ),
    "a list that is made at once": (
        "for out in [net(x) for x in torch.eye(3)]:\n    learn(out.sum())",
        {"[net(x) for x in torch.eye(3)]": "(net(x) for x in torch.eye(3))"},
    ),
    "a cache that is no decorator": (
        "import functools\ndef make():\n    return net(torch.ones(3))\nget = functools.cache(make)\n"
        "for _ in range(3):\n    learn(get().sum())",
        {"functools.cache(make)": "make"},
    ),
    "a cache that is emptied too seldom": (
        "import functools\n@functools.cache\ndef get():\n    return net(torch.ones(3))\n"
        "for _ in range(3):\n    learn(get().sum())\nget.cache_clear()",
        {".step()": ".step()\n    get.cache_clear()"},
    ),
    "a written piece whose whole is read": (
        "out = net(torch.eye(3))\na, b = out.chunk(2, 1)\nb.mul_(2)\nlearn(out.sum())",
        {"chunk": "tensor_split"},
    ),
}


@pytest.mark.parametrize("name", REWRITES)
def test_a_repair_outside_any_class(fix, name):
    text, changes = REWRITES[name]
    expected = text = LOOPS + text + "\n"
    for old, new in changes.items():
        expected = expected.replace(old, new)
    assert fix(text) == expected


CALLBACKS = """import sys
sys.path.append("site-packages")
import kit, torch

class Learner:
    def __init__(self):
        self.nets = [kit.layer(), kit.layer()]
        self.optimizers = [torch.optim.SGD(net.parameters(), 0.1) for net in self.nets]
        self.state = torch.ones(3)

    def see(self):
        {see}

    def learn(self):
        for optimizer, loss in zip(self.optimizers[::-1], self.losses):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

learner = Learner()
kit.call_each({calls})
"""


def test_a_state_that_moves_twice_in_a_round_is_cut_after_the_step(fix):
    see = "self.state = self.nets[1](self.state).tanh()\n        self.losses = [self.state.sum()]"
    text = CALLBACKS.format(see=see, calls="learner.see, learner.see, learner.learn")
    assert fix(text) == text.replace(".step()\n", ".step()\n            self.state = self.state.detach()\n")


def test_two_losses_of_one_forward_keep_its_graph_and_its_weights(fix):
    see = "score = self.nets[1](self.nets[0](self.state)).sum()\n        self.losses = [score, -score]"
    text = CALLBACKS.format(see=see, calls="learner.see, learner.learn")
    copying = "with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda t: t):\n            score ="
    assert fix(text) == text.replace("score =", copying).replace("backward()", "backward(retain_graph=True)")


NOISY = """\
import torch

class Noisy(torch.nn.Linear):
    def read(self, x):
        weight = self.weight
        with torch.no_grad():
            {name} += 0.1 * torch.randn_like(weight)
        return x @ weight

front, layer = torch.nn.Linear(3, 3), Noisy(3, 3)
optimizer = torch.optim.SGD([*front.parameters(), *layer.parameters()], lr=0.1)
for _ in range(3):
    x = front(torch.randn(4, 3))
    optimizer.zero_grad()
    sum([layer.read(x).square().mean() for _ in range(2)]).backward()
    optimizer.step()
"""


@pytest.mark.parametrize(("name", "is_copied"), [("weight", False), ("self.weight", True)])
def test_no_copies_are_saved_for_a_write_that_looks_local_and_piles_up(fix, name, is_copied):
    assert ("saved_tensors_hooks" in fix(NOISY.format(name=name))) is is_copied
