"""What spares a run work must change no finding, and must spare it."""

import pytest
from inplacefix.analysis.entrypoints import driver
from inplacefix.analysis.entrypoints.entries import Entry
from inplacefix.analysis.pipeline.analyse import analyse
from inplacefix.analysis.project.project import Project

from tests.disturbed.long_runs import from_the_first_statement
from tests.helpers.fixture_cases import FIXTURES, read_cases, read_program
from tests.helpers.limit_values import limits_set

HEAD = "import torch\nfrom torch import nn\n"
BLOCKS = """
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Linear(4, 4))
        self.last = nn.Identity()

    def forward(self, x):
        return self.last(self.inner(x) + x)


class Pair(nn.Module):
    def __init__(self, make):
        super().__init__()
        self.first, self.second = make(), make()

    def forward(self, x):
        return self.second(self.first(x))


net = Pair(lambda: Pair(lambda: Pair(lambda: Pair(lambda: Pair(lambda: Pair(Block))))))
x = torch.randn(2, 4)
"""
FAULTY_BLOCKS = BLOCKS.replace(
    "return self.last(self.inner(x) + x)", "y = self.inner(x).exp()\n        y += x\n        return y"
)
CRITIC_THEN_ACTOR = """
actor, critic = nn.Linear(4, 4), nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
one, two = torch.optim.SGD(critic.parameters()), torch.optim.SGD(actor.parameters())
for state in torch.randn(9, 2, 4):
    actor_loss = critic(actor(state)).mean()
    one.zero_grad()
    critic(state).mean().backward()
    one.step()
    two.zero_grad()
    actor_loss.backward()
    two.step()
"""
PROGRAMS = {case.name: case.before for case in read_cases()} | {
    f"gaps/{folder.name}": read_program(folder, "program")
    for folder in sorted((FIXTURES.parent / "gaps" / "fixtures").glob("*/"))
    if folder.is_dir()
}


def project_of(program):
    program = program if isinstance(program, dict) else {"main.py": HEAD + program}
    return Project("/p", {f"/p/{name}": text for name, text in program.items()})


def analysed(program):
    analysis = analyse(project_of(program))
    assert not analysis.crashes
    return analysis


def record_of(program):
    project = project_of(program)
    return driver.run_entry(project, Entry("/p/main.py"))[0]


def work_of(statements, extension=0):
    budgets = dict.fromkeys(("SCRIPT_BUDGET", "TRAINING_BUDGET"), statements)
    return limits_set(**budgets, BUDGET_PER_LINE=0, SCRIPT_EXTENSION=extension, TRAINING_EXTENSION=extension)


def verdicts(program):
    return [
        (f.place, f.rule, f.severity, f.fix, {edit for repair in f.repairs[:1] for edit in repair.edits})
        for f in analysed(program).findings
    ]


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_fixture_has_the_same_findings_when_all_work_is_spared(name):
    with from_the_first_statement():
        spared = verdicts(PROGRAMS[name])
    assert spared == verdicts(PROGRAMS[name])


def test_more_calls_of_a_network_cost_one_statement_each():
    def statements(calls):
        return len(record_of(BLOCKS + "x = net(x)\n" * calls + "x.sum().backward()\n").runs)

    assert statements(13) - statements(3) == 10


def test_a_summary_has_the_saves_of_the_weights():
    program = BLOCKS + (
        "optimizer = torch.optim.SGD(net.parameters())\n"
        "net(x).sum().backward()\n"
        "late = net(x).sum()\n"
        "optimizer.step()\n"
        "late.backward()\n"
    )
    assert any(gap.kind == "summary" for gap in record_of(program).gaps)
    assert [finding.rule for finding in analysed(program).findings] == ["step-before-backward"]


LAST_LAYER = "net" + ".second" * 6 + ".last"
WRITES_TO_RESULT = "y = net(x)\ny += 1\ny.sum().backward()\n"


def test_a_summary_is_dropped_once_a_layer_is_replaced():
    calls = BLOCKS + "net(x)\nnet(x)\n"
    assert not analysed(calls + WRITES_TO_RESULT).findings
    assert analysed(calls + f"{LAST_LAYER} = nn.Tanh()\n" + WRITES_TO_RESULT).findings


def test_a_summary_has_the_save_of_the_output():
    program = BLOCKS + f"{LAST_LAYER} = nn.Tanh()\nnet(x)\nnet(x)\n" + WRITES_TO_RESULT
    (finding,) = analysed(program).findings
    assert "`Tanh`" in finding.message
    assert finding.fix == "safe"


def test_a_fault_inside_counts_where_only_a_summarised_call_gets_a_backward():
    program = FAULTY_BLOCKS + "net(x)\nnet(x)\nnet(x).sum().backward()\n"
    (finding,) = analysed(program).findings
    assert "the backward at line" in finding.message


def test_a_summary_draws_only_in_training_mode():
    def draws(mode):
        record = record_of(BLOCKS + f"net(x)\nnet(x)\nnet.{mode}()\nnet(x).sum().backward()\n")
        last = next(run for run in reversed(record.runs) if run.frame.caller is None)
        return any(effect.kind == "draw" and last.covers(effect.time) for effect in record.effects)

    assert draws("train")
    assert not draws("eval")


def test_nested_loops_add_their_rounds_and_do_not_multiply_them():
    def backwards(depth):
        loops = "".join("    " * level + "for _ in range(100):\n" for level in range(depth))
        return len(record_of(BLOCKS + loops + "    " * depth + "net(x).sum().backward()\n").backwards)

    assert backwards(6) == 7


PARSER = "def read(rows):\n" + "    rows = rows + [len(rows)]\n" * 500 + "    return rows\n"


def test_a_long_call_that_cannot_train_is_given_up_in_silence():
    program = {
        "main.py": HEAD + "from data import read\n" + "read([])\n" * 20 + CRITIC_THEN_ACTOR,
        "data.py": PARSER,
    }
    assert len(record_of(program).runs) < 500
    analysis = analysed(program)
    assert [finding.fix for finding in analysis.findings] == ["safe"]
    assert not analysis.unexamined


def test_a_long_call_is_followed_if_it_may_get_to_training():
    program = {
        "main.py": "from data import read\nread([])\n",
        "data.py": "import learning\n" + PARSER.replace("return rows", "learning.learn()"),
        "learning.py": HEAD + "def learn():" + CRITIC_THEN_ACTOR.replace("\n", "\n    "),
    }
    assert record_of(program).backwards


def test_what_a_call_that_was_given_up_may_have_filled_is_not_taken_for_empty():
    filling = PARSER.replace("read(rows)", "read(rows, kept)").replace("return rows", "kept.append(1)")
    training = "kept = []\nread([], kept)\nif len(kept) > 0:" + CRITIC_THEN_ACTOR.replace("\n", "\n    ")
    assert analysed({"main.py": HEAD + "from data import read\n" + training, "data.py": filling}).findings


def test_a_caller_that_was_given_up_is_still_asked_about_a_repair():
    shift = "def shift(boxes):\n    boxes = boxes.exp() if hasattr(boxes, 'exp') else boxes * 1\n"
    shift += "    boxes[0] = 0\n    return boxes\n"
    main = (
        HEAD + "from data import read, shift\n{}shift(torch.ones(3, requires_grad=True)).sum().backward()\n"
    )
    data = "import numpy\n" + shift + PARSER.replace("return rows", "return shift(numpy.ones(3))")

    def clones_before_the_write(call):
        (finding,) = analysed({"main.py": main.format(call), "data.py": data}).findings
        return any(repair.safe and "`boxes = boxes.clone()`" in repair.summary for repair in finding.repairs)

    assert clones_before_the_write("")
    assert not clones_before_the_write("read([])\n")


def test_the_reserve_of_work_goes_to_the_training_loop():
    costly = "def show(net, log):\n" + "    log.append(net)\n" * 100
    program = costly + "layer, log = nn.Linear(1, 1), []\n" + "show(layer, log)\n" * 30 + CRITIC_THEN_ACTOR
    with work_of(1000):
        analysis = analysed(program)
    assert [finding.rule for finding in analysis.findings] == ["step-before-backward"]
    assert "work" in {place.kind for place in analysis.unexamined}


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("engine.go(torch.optim.SGD(net.parameters()))", "step the optimizer"),
        ("engine.fit(net)", "train the network"),
        ("engine.backward(net(x).sum())", "the loss's backward"),
        ("engine.describe(net)", None),
        ("loss = net(x).sum()\nloss.backward()\nengine.update(loss)", None),
    ],
)
def test_training_that_goes_out_of_sight_is_told(call, reason):
    start = "import engine\nnet, x = nn.Linear(1, 1), torch.ones(1, requires_grad=True)\nx.sum().backward()\n"
    places = analysed(start + call + "\n").unexamined
    assert [reason in place.reason for place in places] == ([True] if reason else [])


def test_a_call_on_a_path_that_cannot_be_taken_speaks_for_no_other():
    never = "mode = input()\nif mode == 'a':\n    if mode == 'b':\n        net(x)\n        net(x)\n"
    (finding,) = analysed(FAULTY_BLOCKS + never + "net(x).sum().backward()\n").findings
    assert "the backward at line" in finding.message


def test_a_caller_with_an_array_holds_a_clone_back():
    program = {
        "shared.py": "def mark(y):\n    y[0] = 0\n    return y\n",
        "main.py": HEAD
        + "from shared import mark\nmark(torch.ones(3, requires_grad=True).exp()).sum().backward()\n",
        "plot.py": "import numpy\nfrom shared import mark\nprint(mark(numpy.ones(3)))\n",
    }
    (finding,) = analysed(program).findings
    assert {edit.path for edit in finding.repairs[0].edits} == {"/p/main.py"}


def test_a_method_is_examined_although_its_constructor_uses_up_the_work():
    program = (
        "class Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        + "        for a in (1, 2, 3):\n            for b in (nn.ReLU, nn.Tanh, nn.SiLU):\n"
        + "                self.act = b()\n" * 200
        + "        self.last = nn.Linear(1, 1)\n"
        + "    def forward(self, x):\n        z = self.last(x)\n        z += 1\n"
        + "        y = x.exp()\n        y += z\n        return y\n"
    )
    analysis = analysed(program)
    assert ["`y += z`" in finding.message for finding in analysis.findings] == [True]
    assert [place.kind for place in analysis.unexamined] == ["work"]


def test_a_cut_inside_a_forward_is_planned_with_every_call_in_view():
    program = (
        BLOCKS
        + """
class Twin(nn.Module):
    def __init__(self):
        super().__init__()
        self.online, self.slow = nn.Linear(4, 4), nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))

    def forward(self, x):
        return (self.online(net(x)) - self.slow(x)).pow(2).mean()


twin = Twin()
optimizer = torch.optim.SGD(twin.online.parameters())
twin(x)
twin(x)
for _ in range(9):
    loss = twin(x)
    twin.slow.load_state_dict(twin.slow.state_dict())
    loss.backward()
    optimizer.step()
"""
    )
    (finding,) = analysed(program).findings
    assert any("detach `self.slow(x)`" in made.summary for made in finding.repairs)


def test_the_reserve_of_work_goes_to_the_forward_that_is_trained():
    program = (
        FAULTY_BLOCKS + "with torch.no_grad():\n    net(x)\nfor _ in range(9):\n    net(x).sum().backward()\n"
    )
    with work_of(1500):
        (finding,) = analysed(program).findings
    assert "the backward at line" in finding.message


def test_a_long_set_up_does_not_keep_the_run_from_the_training_loop():
    set_up = "def set_up(log):\n" + "    log.append(nn.ReLU())\n" * 900
    train = "def train():\n    set_up([])" + CRITIC_THEN_ACTOR.replace("\n", "\n    ")
    with work_of(800):
        analysis = analysed(set_up + train + "\ntrain()\n")
    assert [finding.rule for finding in analysis.findings] == ["step-before-backward"]
    long_list, call = analysis.unexamined
    assert "too long" in long_list.reason and "`set_up([])`" in call.reason


def test_a_state_that_a_call_which_was_not_followed_may_cut_is_left_alone():
    program = (
        "class Agent:\n    def __init__(self):\n        self.cell = nn.GRUCell(2, 2)\n"
        + "        self.hidden = torch.ones(1, 2)\n"
        + "    def forget(self):\n"
        + "        self.cell.train()\n" * 300
        + "        self.hidden = self.hidden.detach()\n"
        + "agent = Agent()\noptimizer = torch.optim.SGD(agent.cell.parameters())\n"
        + "agent.forget()\n" * 3
        + "for x in torch.randn(9, 1, 2):\n    agent.hidden = agent.cell(x, agent.hidden)\n"
        + "    agent.hidden.sum().backward()\n    optimizer.step()\n    agent.forget()\n"
    )
    with work_of(1200):
        analysis = analysed(program)
    assert not analysis.findings
    assert any("`agent.forget()`" in place.reason for place in analysis.unexamined)


def test_a_helper_that_imports_a_layer_by_name_is_followed():
    data = "from torch.nn import Tanh\n" + PARSER.replace("return rows", "return Tanh()")
    main = (
        HEAD
        + "from data import read\ny = read([])(torch.ones(2, requires_grad=True))\n"
        + "y += 1\ny.sum().backward()\n"
    )
    assert [f.severity for f in analysed({"main.py": main, "data.py": data}).findings] == ["error"]


def test_no_layer_of_a_long_list_of_settings_is_left_out():
    program = (
        "layers = []\nfor width in [4, 4, 0] * 10 + [4, 0, 0]:\n"
        "    layers.append(nn.Linear(4, width) if width else nn.Flatten())\n"
    )
    with from_the_first_statement():
        assert len(record_of(program).leaves) == 2 * 21


def test_a_result_too_large_to_copy_is_not_summarised():
    # Each choice becomes a value of its own in a summary, so it must count when the summary is made.
    choices = ", ".join(["1 if random.random() else 2"] * 250)
    program = f"import random\ndef draw():\n    return [{choices}]\n" + "draw()\n" * 4 + CRITIC_THEN_ACTOR
    with from_the_first_statement():
        assert [finding.rule for finding in analysed(program).findings] == ["step-before-backward"]


LATE_TRAINING = "layers = []\n" + "layers = [nn.ReLU()]\n" * 700


def test_a_script_that_trains_is_given_more_work_and_shows_its_progress():
    told = []
    project = project_of(LATE_TRAINING + "def f():" + CRITIC_THEN_ACTOR.replace("\n", "\n    ") + "\nf()")
    with work_of(500, extension=5):
        analysis = analyse(project, progress=lambda done, total: told.append(done))
    assert [finding.rule for finding in analysis.findings] == ["step-before-backward"]
    assert not analysis.unexamined
    assert any(0 < done < 1 for done in told)


def test_a_script_that_cannot_train_is_given_no_more_work():
    with work_of(500, extension=5):
        assert record_of(LATE_TRAINING).spent


LOGGING_AGENT = (
    "class Agent:\n    def __init__(self):\n        self.net, self.rows = nn.Linear(1, 1), []\n"
    + "    def log(self):\n"
    + "        self.rows = self.rows + [1]\n" * 500
    + "        {}\nagent = Agent()\n"
    + "agent.log()\n" * 4
)


@pytest.mark.parametrize(
    ("last", "is_followed"),
    [("pass", False), ("self.net(1)", True), ("print(self)", True), ("print(agent)", True)],
)
def test_a_method_is_judged_by_the_attributes_that_it_uses(last, is_followed):
    assert (len(record_of(LOGGING_AGENT.format(last)).runs) > 2000) == is_followed


def test_a_state_that_a_recursion_detaches_is_not_taken_for_stale():
    program = """
def repackage(h):
    return h.detach() if type(h) == torch.autograd.Variable else tuple(repackage(v) for v in h)


cell, hidden = nn.GRUCell(2, 2), torch.ones(1, 2)
optimizer = torch.optim.SGD(cell.parameters())
for x in torch.randn(9, 1, 2):
    hidden = cell(x, repackage(repackage(hidden)))
    hidden.sum().backward()
    optimizer.step()
"""
    assert not analysed(program).findings


def test_a_script_that_cannot_train_is_run_only_for_a_write_that_no_training_gets_to():
    shared = "import torch\ndef shift(y):\n    y[0] = 0\n    return torch.relu(y)\n"
    shared += "def learn(loss):\n    loss.backward()\n"
    main = HEAD + "from shared import shift\n{}(torch.ones(3, requires_grad=True) * 2).sum().backward()\n"
    show = HEAD + "from shared import shift\nprint(shift(torch.ones(3)))\n"

    def scripts(call):
        training = analysed({"main.py": main.format(call), "shared.py": shared, "show.py": show}).training
        return {entry.path for entry in training if not entry.names}

    assert scripts("shift") == {"/p/main.py"}
    assert scripts("") == {"/p/main.py", "/p/show.py"}


SLOW_HELPER = "def slow(x):\n" + "    x = x + 1\n" * 2000 + "    return x\n"


def test_a_costly_call_does_not_hide_the_rest_of_a_forward():
    forward = "y = x.exp()\n        y += 1\n        slow(x)\n        return y\n"
    program = SLOW_HELPER + "class Net(nn.Module):\n    def forward(self, x):\n        " + forward
    analysis = analysed(program)
    assert [finding.rule for finding in analysis.findings] == ["augmented-assignment"]
    assert ["`slow(x)`" in place.reason for place in analysis.unexamined] == [True]


def test_work_that_runs_out_in_an_imported_file_is_told_at_its_call():
    main = HEAD + "from slow import slow\nslow(torch.ones(1, requires_grad=True)).sum().backward()\n"
    with work_of(500):
        analysis = analyse(Project("/p", {"/p/main.py": main}, {"/p/slow.py": SLOW_HELPER}.get))
    assert [(one.place.path, one.place.line, one.kind) for one in analysis.unexamined] == [
        ("/p/main.py", 4, "work")
    ]


def test_a_layer_whose_factory_was_cut_short_is_not_taken_to_save_its_output():
    factory = "def make(net):\n" + "    layer = nn.Identity()\n" * 2000 + "    return layer\n"
    program = factory + (
        "class Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        "        self.head = make(self)\n"
        "    def forward(self, x):\n        y = self.head(x)\n        y += 1\n        return y\n"
    )
    analysis = analysed(program)
    assert not analysis.findings
    assert any("`make(self)`" in place.reason for place in analysis.unexamined)


def test_a_function_that_training_gives_no_graph_is_not_presumed_to_need_one():
    store = "import torch\ndef keep(x):\n" + "    n = 1\n" * 500
    store += "    y = torch.exp(x)\n    y += 1\n    return y\n"
    store += "def fill(x):\n" + "    n = 1\n" * 2000 + "    return {'keep': keep}['keep'](x)\n"
    main = HEAD + "from store import fill\n{}nn.Linear(1, 1)(torch.ones(1)).sum().backward()\n"
    assert analysed({"main.py": main.format(""), "store.py": store}).findings
    assert not analysed({"main.py": main.format("fill(torch.ones(1))\n"), "store.py": store}).findings


def test_the_alternatives_of_an_unknown_list_share_their_rounds():
    choices = "".join(f"if input():\n    seeds = config.seeds{n}\n" for n in range(5))
    program = "from settings import load\nconfig = load()\nseeds = config.seeds\n" + choices
    program += "for seed in seeds:\n    nn.Linear(1, 1)(torch.ones(1)).sum().backward()\n"
    assert len(record_of(program).backwards) == 2


def test_a_list_that_an_abandoned_constructor_makes_is_still_followed():
    program = "class Memory:\n    def __init__(self):\n" + "        self.size = 1\n" * 500
    program += """        self.losses, self.names = [], []
memory, net = Memory(), nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
optimizer = torch.optim.SGD(net.parameters())
for x in torch.randn(9, 2):
    memory.losses.append(net(x).sum())
    sum(memory.losses).backward(retain_graph=True)
    optimizer.step()
"""
    assert len(record_of(program).runs) < 400
    assert [finding.rule for finding in analysed(program).findings] == ["stored-graph"]


@pytest.mark.parametrize(("size", "calls"), [("size", 1 + 4), ("size - 1", 1 + 4 + 16)])
def test_a_constant_that_is_only_handed_on_does_not_deepen_a_recursion(size, calls):
    program = f"""
def chop(x, size=10):
    x = torch.tanh(x)
    if x.numel() < size:
        return x
    return torch.cat([chop(part, {size}) for part in (x[0], x[1], x[2], x[3])])


chop(nn.Linear(4, 4)(torch.ones(4))).sum().backward()
"""
    assert sum(getattr(run.node, "lineno", 0) == 5 for run in record_of(program).runs) == calls
