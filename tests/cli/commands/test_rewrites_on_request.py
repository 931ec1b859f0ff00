"""`apply --line`: each rewrite on values of which nothing is known, with torch as the judge."""

import re
from pathlib import Path

import pytest
import torch

from tests.helpers.sample_programs import BROKEN, HARMLESS, REPAIRED, WRITER, WRITER_CLIENT, lay_out, notebook

WRITES = {
    "y += x": "y = y + x",
    "y[0] = x[1]": "y = y.clone()\n    y[0] = x[1]",
    "y[0] = y[1] * x[1]": "new_y = y[1] * x[1]\n    y = y.clone()\n    y[0] = new_y",
    "y[y > 0.6] = 1": "y = torch.where(y > 0.6, torch.full_like(y, 1), y)",
    "y[mask] = 0": "y = y.clone()\n    y[mask] = 0",
    "y.mul_(2).add_(x)": "y = y.mul(2).add(x)",
    "y.fill_(2)": "y = y.clone()\n    y.fill_(2)",
}
TRAINING = """\
def train(parts, first, second, data):
    hidden = parts[0](data)
    score = parts[1](hidden)
    loss = parts[2](score)
    other = parts[3](score)
    loss.backward(retain_graph=True)
    first.step()
    second.zero_grad()
    other.backward()
"""
EPOCHS = """\
def train(parts, optimizer, data):
    score = parts(data)
    for _ in range(2):
        loss = score.sum()
        loss.backward(retain_graph=True)
        optimizer.step()
"""


def function(write):
    return f"import torch\n\n\ndef f(y, x, mask):\n    {write}\n    return y\n"


def called(text, name, *arguments):
    names = {}
    exec(text, names)
    return names[name](*arguments)


def result_and_gradient(text):
    x = torch.tensor([0.0, 1.0, 2.0], requires_grad=True)
    y = called(text, "f", torch.sigmoid(x), x, x > 1)
    return y, torch.autograd.grad(y.sum(), x)


@pytest.mark.parametrize(("write", "rewritten"), WRITES.items())
def test_a_write_is_rewritten_and_gives_the_true_gradient(cli, write, rewritten):
    lay_out({"net.py": function(write)})
    ran = cli("apply", "--line", "net.py:5")
    assert (ran.status, Path("net.py").read_text()) == (0, function(rewritten))
    with pytest.raises(RuntimeError, match="inplace operation"):
        result_and_gradient(function(write))
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda t: t):
        expected = result_and_gradient(function(write))
    torch.testing.assert_close(result_and_gradient(function(rewritten)), expected)


def test_it_says_all_that_could_not_be_established(cli):
    lay_out({"net.py": function("y += x")})
    assert cli("apply", "--all", "--unsafe-fixes", "--diff").text == ""
    said = cli("apply", "--line", "net.py:5", "--diff").errors
    assert re.search("Risk: .*; other code may rely on the write; and .* another dtype", said)
    assert Path("net.py").read_text() == function("y += x")


@pytest.mark.parametrize(
    ("before", "after", "doubt"),
    [
        ("y.detach().to(x)", "y = y.detach().to(x)", "may need the gradient through `y`"),
        ("x.a[0] = 1", "x.a = x.a.clone()\n    x.a[0] = 1", "`x.a` may be a parameter"),
        ("y = torch.nn.ReLU(True)", "y = torch.nn.ReLU(False)", "may rely on the write"),
        ("y = x(y, inplace=True)", "y = x(y, inplace=False)", "may rely on the write"),
    ],
)
def test_other_forms(cli, before, after, doubt):
    ran = cli("apply", "-", "--line", "net.py:5", stdin=function(before))
    assert ran.text == function(after) and doubt in ran.errors


def test_select_chooses_among_the_rewrites_of_a_line(cli):
    ran = cli("apply", "-", "--line", "net.py:5", "--select", "indexed-write", stdin=function("y[mask] = 0"))
    assert ran.text == function("y = y.clone()\n    y[mask] = 0")


def test_a_forward_pass_is_computed_again_after_the_step(cli):
    def gradient(text):
        torch.manual_seed(0)
        parts = [torch.nn.Linear(2, 2), torch.nn.Linear(2, 1), torch.sum, lambda score: score.square().sum()]
        first, second = (torch.optim.SGD(part.parameters(), lr=0.5) for part in parts[1::-1])
        called(text, "train", parts, first, second, torch.ones(2))
        return parts, parts[0].weight.grad

    ran = cli("apply", "-", "--line", "net.py:3", stdin=TRAINING)
    other = "    other = parts[3](score)\n"
    assert ran.text == TRAINING.replace(other, "").replace(
        "step()\n", f"step()\n    score = parts[1](hidden)\n{other}"
    )
    assert "may draw random numbers" in ran.errors
    with pytest.raises(RuntimeError, match="inplace operation"):
        gradient(TRAINING)
    parts, found = gradient(ran.text)
    (expected,) = torch.autograd.grad(parts[3](parts[1](parts[0](torch.ones(2)))), parts[0].weight)
    torch.testing.assert_close(found, expected)


def test_a_forward_pass_before_a_loop_is_computed_in_each_round(cli):
    ran = cli("apply", "-", "--line", "net.py:2", stdin=EPOCHS)
    assert ran.text == EPOCHS.replace("        loss =", "        score = parts(data)\n        loss =")


@pytest.mark.parametrize("program", [BROKEN, HARMLESS])
def test_what_is_established_is_not_called_unsafe(cli, program):
    ran = cli("apply", "-", "--line", "net.py:4", stdin=program)
    assert ran.text == program.replace("y += x", "y = y + x") and "Risk:" not in ran.errors


def test_only_that_line_changes_and_its_bytes_keep_their_style(cli):
    def saved(text):
        return (
            ("# coding: latin-1\n# é\n" + text).replace("\n", "\r\n").replace("    ", "\t").encode("latin-1")
        )

    lay_out({"a: b.py": saved(function("y[0] = x[1]") + BROKEN)})
    ran = cli("apply", "--line", "a: b.py:7")
    assert Path("a: b.py").read_bytes() == saved(function(WRITES["y[0] = x[1]"]) + BROKEN)
    assert ran.status == 1 and "Left 1 error" in ran.errors


@pytest.mark.parametrize("caller", ["net.py", "main.py"])
def test_a_rewrite_that_is_seen_to_do_harm_is_refused(cli, caller):
    calling = "import torch\nkept = torch.ones(3)\nbump(kept, 1)\nprint(kept)\n"
    own = WRITER + calling * (caller == "net.py")
    lay_out({"net.py": own, "main.py": "from net import bump\n" + calling * (caller == "main.py")})
    ran = cli("apply", "--line", "net.py:2")
    assert (ran.status, Path("net.py").read_text()) == (1, own)
    assert "not rewritten, since the write also changes `kept`, which is read at line" in ran.errors


@pytest.mark.parametrize("write", ["y[0] = 1", "y[mask] = 0", "y += x"])
def test_a_value_that_is_seen_to_be_no_tensor_is_refused(cli, write):
    text = function(write).replace("mask):", "mask):\n    y = [0, 0]")
    ran = cli("apply", "-", "--line", "net.py:6", stdin=text)
    assert (ran.status, ran.text) == (1, text) and "is not always a tensor" in ran.errors


def test_a_sum_that_starts_as_a_number_is_rewritten(cli):
    text = function("total = 0\n    for item in x:\n        total += item")
    assert "total = total + item" in cli("apply", "-", "--line", "net.py:7", stdin=text).text


def test_a_file_that_imports_it_gives_evidence_and_is_not_edited(cli):
    lay_out({"writer.py": WRITER, "client.py": WRITER_CLIENT + BROKEN})
    ran = cli("apply", "--line", "writer.py:2")
    assert (ran.status, Path("writer.py").read_text()) == (0, WRITER.replace("y += x", "y = y + x"))
    assert "Risk:" not in ran.errors and Path("client.py").read_text() == WRITER_CLIENT + BROKEN


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (REPAIRED, 4),
        (function("y += [x]"), 5),
        (function("y['k'] = x"), 5),
        (function("outer[0] = x"), 5),
        (function("outer.detach()"), 5),
        (function("y.data[0] = x"), 5),
        ("import torch\ntorch.relu_(y)\n", 2),
        (function("y.table()[0] = x"), 5),
        (function("torch.nn.init.normal_(y)"), 5),
        (TRAINING.replace("    first.step", "    hidden = data\n    first.step"), 3),
        (TRAINING.replace("score = parts[1](hidden)", "score = hidden = parts[1](hidden)"), 3),
        (TRAINING, 4),
        (EPOCHS.replace("score.sum()", "score(data).sum()"), 2),
    ],
)
def test_a_line_that_no_rewrite_fits(cli, text, line):
    ran = cli("apply", "-", "--line", f"net.py:{line}", stdin=text)
    assert (ran.status, ran.text) == (2, text) and "no rewrite fits this line" in ran.errors


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["net.py"], "such as train.py:40"),
        (["net.py:0"], "a line from 1"),
        (["net.py:6"], "ends at line 5"),
        (["gone.py:1"], "No such file"),
        ([".:1"], "not a regular file"),
        (["half.py:1"], "syntax error at line 2"),
        (["n.ipynb:1"], "does not take a notebook"),
        (["net.py:4", "half.py"], "another path"),
        (["net.py:4", "--interactive"], "--interactive"),
        (["net.py:4", "--exclude", "net.py"], "excluded"),
    ],
)
def test_a_wrong_request_names_its_cause(cli, arguments, cause):
    lay_out({"net.py": BROKEN, "half.py": "y += x\nf(", "n.ipynb": notebook(BROKEN)})
    ran = cli("apply", "--line", *arguments)
    assert ran.status == 2 and cause in ran.errors and Path("net.py").read_text() == BROKEN
