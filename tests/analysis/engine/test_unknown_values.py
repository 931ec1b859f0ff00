"""What the analysis believes of code whose callers, callees or values are out of sight."""

from textwrap import dedent, indent

import pytest
import torch
from inplacefix.analysis.pipeline.analyse import analyse
from inplacefix.analysis.project.project import Project
from inplacefix.workspace.fixing.repair_loop import repair

HEADER = "import numpy as np\nimport torch\nimport torch.nn.functional as F\nfrom torch import nn\n\n"


def project_of(text, **others):
    texts = {"main": text, **others}
    return Project("/p", {f"/p/{name}.py": HEADER + dedent(code) for name, code in texts.items()})


def analysed(text, **others):
    analysis = analyse(project_of(text, **others))
    assert not analysis.crashes
    return analysis


def verdicts(text, **others):
    return [(finding.severity, finding.fix) for finding in analysed(text, **others).findings]


def repaired(text, **others):
    return repair(project_of(text, **others)).project.texts["/p/main.py"].removeprefix(HEADER)


def run(text):
    names = {}
    torch.manual_seed(0)
    exec(HEADER + dedent(text), names)
    return names


def copying_saves():
    return torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved)


def function(body, parameters="x"):
    return f"def f({parameters}):\n{indent(dedent(body), '    ')}\n"


def module(body, parameters="x", setup="pass"):
    return (
        "class Net(nn.Module):\n    def __init__(self, part):\n        super().__init__()\n"
        "        self.w, self.part, self.layer = nn.Parameter(torch.ones(3)), part, nn.Linear(3, 3)\n"
        f"{indent(setup, ' ' * 8)}\n\n    def forward(self, {parameters}):\n{indent(dedent(body), ' ' * 8)}\n"
    )


def each(cases):
    return pytest.mark.parametrize("text", cases.values(), ids=cases)


SIGMOID = function("y = torch.sigmoid(x)\ny += x\nreturn y")
PLAIN_FUNCTIONS = {
    "augmented": SIGMOID,
    "indexed": function("y = x.exp()\ny[:, 0] = 0\nreturn y"),
    "masked": function("y = F.softmax(x, -1)\ny[x < 0] = 0\nreturn y"),
    "underscore": function("y = torch.tanh(x)\ny.mul_(2)\nreturn y"),
    "reduced": function("y = torch.relu(x)\ny -= 1\nreturn y.pow(2).sum()"),
    "saved input": function("y = x * 2\nz = y.sin()\ny += 1\nreturn z + y"),
    "own norm": function("y = x + 1\ny /= y.norm()\nreturn y"),
    "closure": "def make():\n" + indent(SIGMOID, "    ") + "    return f\nf = [make][0]()\n",
    "method": "class Squash:\n" + indent(SIGMOID.replace("(x):", "(self, x):"), "    ") + "f = Squash().f\n",
    "call": "class Squash:\n"
    + indent(SIGMOID.replace("f(x):", "__call__(self, x):"), "    ")
    + "f = Squash()\n",
}


def value_and_gradient(f, *others):
    x = torch.linspace(-1, 1, 6).reshape(2, 3).requires_grad_()
    y = f(x, *others)
    y.sum().backward()
    return y, x.grad


@each(PLAIN_FUNCTIONS)
def test_a_plain_function_is_repaired(text):
    assert verdicts(text) == [("warning", "safe")]
    with pytest.raises(RuntimeError, match="inplace operation"):
        value_and_gradient(run(text)["f"])
    with copying_saves():
        expected = value_and_gradient(run(text)["f"])
    torch.testing.assert_close(value_and_gradient(run(repaired(text))["f"]), expected)


def test_what_a_generator_yields_leaves_it():
    assert verdicts(SIGMOID.replace("return", "yield")) == [("warning", "safe")]


def test_the_repair_of_a_plain_function_is_the_rebinding():
    assert repaired(SIGMOID) == SIGMOID.replace("y += x", "y = y + x")


@each(
    {
        "decorated": "@torch.no_grad()\n" + SIGMOID,
        "inference": "@torch.inference_mode()\n" + SIGMOID,
        "block": function("with torch.no_grad():\n    y = x.sigmoid()\n    y += x\nreturn y"),
        "detached": function("y = x.detach().sigmoid()\ny += 1\nreturn y"),
        "number returned": function("y = x.sigmoid()\ny += x\nreturn y.sum().item()"),
        "nothing saved": function("y = torch.cat([x, x])\ny += 1\nreturn y"),
        "save in doubt": function("y = x.float() + 1\nz = y * w\ny += 1\nreturn z", "x, w"),
        "array": function("y = np.exp(x)\ny += x\nreturn y"),
    }
)
def test_a_plain_function_without_a_certain_fault_is_quiet(text):
    assert verdicts(text) == []


NO_GRADIENT = {
    "no_grad": "def g(x):\n    with torch.no_grad():\n        return f(x)\n",
    "decorator": "@torch.no_grad()\ndef g(x):\n    return f(x)\n",
    "detached": "def g(x):\n    return f(x.detach())\n",
    "data": "def g(rows):\n    return f(torch.tensor(rows))\n",
    "number": "def g(x):\n    return f(x).mean().item()\n",
    "script": "print(f(torch.randn(3)))\n",
    "further out": "def g(x):\n    return f(x)\n\n@torch.no_grad()\ndef h(x):\n    return g(x)\n",
}


@each(NO_GRADIENT)
def test_callers_that_want_no_gradient_keep_it_quiet(text):
    assert verdicts(SIGMOID + text) == []
    assert verdicts(SIGMOID, user="from main import f\n" + text) == []


@each({"function": "def other(x):\n    return f(x) * 2\n", "forward": module("return f(self.layer(x))")})
def test_one_caller_that_may_want_a_gradient_is_enough(text):
    assert verdicts(SIGMOID, user=f"from main import f\n{NO_GRADIENT['no_grad']}{text}") == [
        ("warning", "safe")
    ]


def training(body):
    return function(f"{body}\nloss.backward()\noptimizer.step()", "model, judge, extra, optimizer, x, y")


@each(
    {
        "added": training("loss = judge(model(x), y)\nloss += extra(model)"),
        "scaled": training("cost = judge(model(x), y)\ncost /= 4\nloss = cost + extra(model)"),
        "from the model": training("loss, logits = model(x, y)\nloss += 0.1 * logits.pow(2).mean()"),
    }
)
def test_a_write_to_an_unknown_loss_is_no_finding(text):
    assert verdicts(text) == []


def test_a_write_to_an_unknown_output_with_many_elements_is_a_finding():
    assert verdicts(training("out = model(x)\nout += x\nloss = F.mse_loss(out, y)")) == [("warning", "safe")]


@pytest.mark.parametrize("name", ["fc", "conv1", "linear", "bn", "norm"])
def test_the_name_under_which_a_block_is_kept_hides_nothing(name):
    text = module(f"out = self.{name}(self.layer(x))\nout += x\nreturn out", setup=f"self.{name} = part")
    assert verdicts(text) == [("warning", "safe")]


@each(
    {
        "norm": module(
            "out = self.a(self.layer(x))\nout += x\nreturn out", setup="self.a = part.norm_layer(3)"
        ),
        "loss": module("loss = self.part(self.layer(x))\nloss += self.w.sum()\nreturn loss"),
        "step": module("out = self.part.step(self.layer(x))\nout += x\nreturn out"),
    }
)
def test_a_write_that_only_a_name_clears_is_listed(text):
    analysis = analysed(text)
    assert analysis.findings == []
    assert ["name" in place.reason for place in analysis.unexamined] == [True]


CLIPPED = "goal[:, 0] = goal[:, 0].clamp(0, 1)\nF.mse_loss(net(torch.ones(2, 3)), goal).backward()"


@each(
    {
        "method": f"goal = source.labels(record)\n{CLIPPED}",
        "entry": f"goal = source.parse(record)['goal'] * 2\n{CLIPPED}",
        "called": f"goal = source(record)\n{CLIPPED}",
    }
)
def test_labels_from_out_of_sight_have_no_graph(text):
    assert verdicts(function("net = nn.Linear(3, 3)\n" + text, "source, record")) == []


@each(
    {
        "enumerated": module(
            "size = x[0].shape\nfor i, one in enumerate(x):\n    x[i] = self.w * one\nreturn x"
        ),
        "counted": module("for i in range(len(x)):\n    x[i] = self.layer(x[i])\nreturn torch.cat(x, 1)"),
        "constant": module("x[0] = self.layer(x[0])\nreturn x"),
        "previous": module("for i in range(1, len(x)):\n    x[i - 1] = x[i].sin() * self.w\nreturn x"),
        "rebound": module("x[0] = self.layer(x[0])\nx = torch.cat(x, 1)\nreturn x.view(-1)"),
        "appended": module("x.append(self.w)\nx[-1] = self.layer(x[-1])\nreturn x"),
        "one written": module("y = self.layer(x[0])\nx[1][:, 0] = 0\nreturn y + x[1]"),
        "annotated": module("x[key] = self.layer(x[key])\nreturn x", "x: dict, key"),
        "items": module("for key, one in x.items():\n    x[key] = self.layer(one)\nreturn x"),
        "other name": module(
            "for i in range(len(maps)):\n    maps[i] = self.layer(maps[i])\nreturn torch.stack(maps)", "maps"
        ),
        "result": module(
            "maps = self.part(x)\nfor i in range(9):\n    maps[i] = self.layer(maps[i])\nreturn maps"
        ),
        "pairs": module(
            "out = self.part(x)\nfor i in range(self.part.n):\n    out[i, 0] = out[i, 1].sin()\nreturn out"
        ),
        "tuple key": module("out = self.part(x)\nout['a', 'b'] = self.layer(out['a', 'c'])\nreturn out"),
        "mixed key": module(
            "out = self.part(x)\nfor i in range(9):\n    out['a', i] = self.layer(out['b', i])\nreturn out"
        ),
        "formatted key": module(
            "for i in range(9):\n    x[f'a{i}'] = self.layer(x[f'b{i}'])\nreturn x",
        ),
    }
)
def test_what_may_be_a_list_or_a_dict_gets_no_finding(text):
    assert verdicts(text) == []


@each(
    {
        "shape": module("for i in range(1, h.size(0)):\n    h[i] = self.layer(h[i - 1])\nreturn h", "h"),
        "later use": module(
            "h = self.part(x)\nfor i in range(1, 9):\n    h[i] = self.layer(h[i - 1])\nreturn h.sum(dim=0)"
        ),
        "same item": module("y = self.layer(x[0])\nx[0][:, 0] = 0\nreturn y"),
        "layer": module("y = self.layer(x)\nx[mask] = 0\nreturn y", "x, mask"),
    }
)
def test_what_is_used_as_a_tensor_is_one(text):
    assert [fix for _, fix in verdicts(text)] == ["safe"]


def keyed(saved, written):
    return function(
        f"""
        net, batch = nn.Linear(3, 3), {{}}
        for i in range(n):
            batch[{saved}], batch[{written}] = torch.ones(3), torch.ones(3)
        for i in range(n):
            loss = net(batch[{saved}]).sum()
            batch[{written}].mul_(2)
            loss.backward()
        """,
        "n: int, names",
    )


@each(
    {
        "starts": keyed("'obs_%d' % i", "'act_%d' % i"),
        "ends": keyed("f'{i}_obs'", "f'{i}_act'"),
        "format": keyed("'{}/obs'.format(i)", "'{}/act'.format(i)"),
        "joined": keyed("str(i) + 'obs'", "str(i) + 'act'"),
        "two fields": keyed("'%d_%d_obs' % (i, n)", "'%d_%d_act' % (i, n)"),
        "tuples": keyed("'obs', i", "'act', i"),
        "unknown": keyed("names.obs(i)", "names.act(i)"),
    }
)
def test_different_keys_fetch_different_tensors(text):
    assert verdicts(text) == []


@each({"text": keyed("f'{i}_obs'", "f'{i}_obs'"), "tuple": keyed("'obs', i", "'obs', i")})
def test_keys_of_one_form_fetch_the_same_tensor(text):
    assert len(verdicts(text)) == 1


SHARING = {
    "from_numpy": "array = np.ones(3, 'f')\nstate = torch.from_numpy(array)",
    "as_tensor": "array = np.ones(3, 'f')\nstate = torch.as_tensor(array).float()",
    "constructor": "array = np.ones(3, 'f')\nstate = torch.FloatTensor(array)",
    "row": "array = np.ones((2, 3), 'f')\nstate = torch.from_numpy(array[0])",
    "numpy": "state = torch.ones(3)\narray = state.numpy()",
    "no_grad": "state = torch.ones(3)\nwith torch.no_grad():\n    array = state.cpu().numpy()",
    "returned": "def seen(t):\n    return t.detach().numpy()\nstate = torch.ones(3)\narray = seen(state)",
    "asarray": "state = torch.ones(3)\narray = np.asarray(state)",
}
MOVES = "\nloss = nn.Linear(3, 1)(state).sum()\nstate += 1\nloss.backward()\n"


@each(SHARING)
def test_an_array_still_sees_the_write(text):
    with copying_saves():
        expected = run(text + MOVES)["array"]
    assert expected.max() == 2
    assert run(repaired(text + MOVES))["array"].tolist() == expected.tolist()


@each(
    {
        "made": "state = torch.from_numpy(np.ones(3, 'f'))",
        "copied": "state = torch.ones(3)\na = state.numpy().copy()",
    }
)
def test_an_array_that_nobody_keeps_is_no_reader(text):
    assert "state = state + 1" in repaired(text + MOVES)


@each({"augmented": "y += b", "scaled": "y *= 2 * b.detach()", "underscore": "y.add_(b)"})
def test_an_argument_of_a_wider_dtype_does_not_promote_the_result(text):
    text = function(f"y = torch.sigmoid(x)\n{text}\nreturn y", "x, b")
    wide = torch.ones(3, dtype=torch.float64)
    with copying_saves():
        expected = value_and_gradient(run(text)["f"], wide)
    torch.testing.assert_close(value_and_gradient(run(repaired(text))["f"], wide), expected)


@each({"input": "x", "other layer": "self.layer(b)", "own weights": "self.w", "cast": "(b > 0).float()"})
def test_an_operand_that_cannot_promote_needs_no_cast(text):
    assert f"y = y + {text}\n" in repaired(module(f"y = self.layer(x).relu()\ny += {text}\nreturn y", "x, b"))


RESIDUAL = module("y = self.act(self.layer(x))\ny += x\nreturn y", setup="self.act = nn.Tanh()")
WATCH = "def watch(net, kept):\n    for layer in net.children():\n        layer.register_forward_hook({})\n"


@each(
    {
        "lambda": WATCH.format("lambda m, given, out: kept.append(out.detach())"),
        "alias": "def hook(m, given, out):\n    first = out[0].cpu()\n    m.kept = first\n"
        + WATCH.format("hook"),
        "unknown": WATCH.format("kept"),
    }
)
def test_a_hook_on_any_layer_may_keep_the_output(text):
    assert "y += x" in repaired(RESIDUAL, tools=text)


@each(
    {
        "copy": WATCH.format("lambda m, given, out: kept.append(out.detach().clone())"),
        "shape": "def hook(m, given, out):\n    x = given[0]\n    m.ops = x.shape[0] * out.numel()\n"
        + WATCH.format("hook"),
    }
)
def test_a_hook_that_keeps_nothing_holds_no_repair_back(text):
    assert "y = y + x" in repaired(RESIDUAL, tools=text)


def test_a_callee_out_of_sight_still_writes_to_its_input():
    text = module("y = self.part(x)\nx[:, 0] += 1\nreturn y + x")
    assert verdicts(text) == [("warning", "unsafe")]


@each({"tuple": "('{}', level)", "formatted": "f'{}{{level}}'", "ending": "f'{{level}}_{}'"})
def test_a_layer_is_not_taken_for_the_others_in_its_dict(text):
    layers = {"norm": "nn.LayerNorm(3)", "act": "nn.ReLU(True)"}
    setup = "".join(f"\n    self.parts[{text.format(name)}] = {layer}" for name, layer in layers.items())
    body = "".join(f"\n    x = self.parts[{text.format(name)}](x)" for name in layers)
    loop = "for level in range(6):"
    assert verdicts(module(f"{loop}{body}\nreturn x", setup=f"self.parts = {{}}\n{loop}{setup}")) == []


def test_a_write_to_unknown_logits_that_are_only_sampled_from_is_no_finding():
    body = "logits = net(x)\nlogits[:, 0] = -9\nchoice = torch.distributions.Categorical(logits=logits)\n"
    assert verdicts(function(body + "return choice.log_prob(choice.sample())", "net, x")) == []


@pytest.mark.parametrize(("last", "expected"), [("LayerNorm(3)", []), ("Tanh()", [("error", "safe")])])
def test_the_attributes_of_a_sequential_are_its_stages(last, expected):
    block = f"""
        class Block(nn.Sequential):
            def __init__(self):
                super().__init__()
                self.first, self.last = nn.Linear(3, 3), nn.{last}
    """
    net = module("y = self.block(self.layer(x).relu())\ny += x\nreturn y", setup="self.block = Block()")
    assert verdicts(dedent(block) + net) == expected


def test_what_is_joined_later_was_a_list():
    body = "return self.weigh(x)\n"
    weigh = "    def weigh(self, x):\n        for i, one in enumerate(x):\n            x[i] = self.w * one\n"
    assert verdicts(module(body) + weigh + "        return torch.cat(x)\n") == []


def test_one_tensor_may_be_passed_for_two_arguments():
    text = function("z = g(a, b)\na += 1\nreturn z", "a, b")
    text += "def g(a, b):\n    y = torch.sin(a)\n    b += 1\n    return y + a\n"

    def twice(f):
        return value_and_gradient(lambda x: f(*[x * 1] * 2))

    with copying_saves():
        expected = twice(run(text)["f"])
    torch.testing.assert_close(twice(run(repaired(text))["f"]), expected)


STACKED = """for i in range(part.depth):
    self.stack += [nn.Linear(3, 3), nn.ReLU(True)]
    setattr(self, f"fc{i}", nn.Linear(3, 3))
    setattr(self, f"act{i}", nn.ReLU(True))"""


@each(
    {
        "positions": "x = self.stack[2 * i + 1](self.stack[2 * i](x))",
        "attributes": "x = getattr(self, f'act{i}')(getattr(self, f'fc{i}')(x))",
        "setting": "x = [nn.GELU(), nn.ReLU(True)][self.part.kind](self.layer(x))",
    }
)
def test_an_unknown_pick_is_not_taken_for_the_layer_that_writes(text):
    body = f"for i in range(self.part.depth):\n    {text}\nreturn x"
    assert verdicts(module(body, setup="self.stack = nn.ModuleList()\n" + STACKED)) == []


def test_a_pick_among_layers_that_all_write_is_a_write():
    setup = "self.acts = nn.ModuleList([nn.ReLU(True), nn.ELU(inplace=True)])"
    assert verdicts(module("return self.acts[self.part.kind](self.layer(x).tanh())", setup=setup))


@pytest.mark.parametrize(
    "parts", ["[torch.ones(3), torch.ones(3)]", "dict(a=torch.ones(3), b=torch.ones(3))"]
)
@pytest.mark.parametrize(("written", "count"), [("keys.first", 1), ("keys.second", 0)])
def test_only_the_same_unknown_key_picks_the_same_item(parts, written, count):
    body = f"parts = {parts}\nloss = nn.Linear(3, 1)(parts[keys.first])\n"
    body += f"parts[{written}].mul_(2)\nloss.backward()"
    assert len(verdicts(function(body, "keys"))) == count


CHOSEN_LAYERS = """\
import sys
import torch
from torch import nn


class Skip(nn.Module):
    def forward(self, x):
        return x


class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.ops = nn.ModuleList([Skip(), nn.Linear(2, 2), nn.Linear(2, 2)])

    def forward(self, x):
        op = self.ops[int(sys.argv[1])]
        y = op(x)
        if {}:
            y.mul_(2)
        return y


Cell()(torch.ones(2, requires_grad=True).exp()).sum().backward()
"""


@pytest.mark.parametrize(("test", "count"), [("not isinstance(op, Skip)", 0), ("True", 1)])
def test_a_layer_at_an_unknown_position_may_be_told_apart_by_its_type(test, count):
    assert len(analyse(Project("/p", {"/p/main.py": CHOSEN_LAYERS.format(test)})).findings) == count


SPELLED_LAYERS = """
def block(mode):
    layers = []
    for letter in mode:
        if letter == "C":
            layers.append(nn.Linear(2, 2))
        elif letter == "R":
            layers.append(nn.ReLU())
        elif letter == "L":
            layers.append(nn.LeakyReLU(inplace=True))
    return nn.Sequential(*layers)


block({})(torch.ones(2)).sum().backward()
"""


@pytest.mark.parametrize(
    ("mode", "count"), [('"CRL"[:-1]', 0), ('"CRL"[0] + "L"', 0), ('"CCRL"[1:]', 1), ('"LRC"[::-1]', 1)]
)
def test_a_part_of_a_known_string_is_known(mode, count):
    assert len(verdicts(SPELLED_LAYERS.format(mode))) == count


@pytest.mark.parametrize(("test", "is_found"), [("args.segments", True), ("True", False)])
def test_a_setting_that_one_branch_overrides_stays_open_in_the_other(test, is_found):
    text = f"""
    def f(args, x):
        if {test}:
            args.masks = True
        y = torch.sigmoid(nn.Linear(3, 3)(x))
        if not args.masks:
            y += 1
        y.sum().backward()
    """
    assert ("error" in dict(verdicts(text))) == is_found


@pytest.mark.parametrize(("key", "is_found"), [("critic", True), ("other", False)])
def test_a_step_by_key_is_followed_to_a_network_in_a_munch(key, is_found):
    text = f"""
    from munch import Munch

    nets = Munch(maker=nn.Linear(3, 3), critic=nn.Linear(3, 1), other=nn.Linear(3, 1))
    optimizers = {{key: torch.optim.SGD(nets[key].parameters(), lr=0.1) for key in nets}}
    x = torch.ones(2, 3)
    loss = nets.critic(nets.maker(x)).sum()
    nets.{key}(x).sum().backward()
    optimizers["{key}"].step()
    loss.backward()
    """
    assert bool(verdicts(text)) == is_found
