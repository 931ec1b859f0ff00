"""A cell is read as IPython's own transformer reads it, and one that cannot be read is a named gap."""

import ast
import json
import random
from pathlib import Path

import pytest
from inplacefix.analysis.project import unreadable
from inplacefix.workspace.loading import decode
from IPython.core.inputtransformer2 import TransformerManager

from tests.helpers.sample_programs import BROKEN, INDEXED, REPAIRED, SETUP, lay_out, notebook

PYTHON = [
    *(
        "a = 1",
        "a %= 2",
        "a = b % c",
        "a = b != c",
        "f(a=1)  # why?",
        "a = '!ls'",
        "# %time",
        "a = (1\n  % 2)",
    ),
    *("a = f(1\n  , 2)", "a = 1 \\\n  / 2", "a = '''\n%no magic\n!none?\n'''", "a: int = 1", "ls = 2", ""),
]
TARGETS = ["a", "a.b", "d['k']", "a, (b, c)", "[a, *b]", "d[f(k=1)]", "(a,\n b)", "d['=']", "é", "a: list"]
MAGICS = [
    "%pwd",
    "!ls",
    "!echo it's (odd)",
    "%env A=1",
    "!ls \\\n  -l",
    "!echo {a} $b",
    "%timeit f(a)",
    "!!ls",
]
ALONE = ["a?", "a.b??", "?a", "a[0]?", "*a*?", "%time?", "b = a?", "?", "%load_ext a"]
CALLS = ["/f a b", ",f a b", ";f a b"]


def generated_cell(draw):
    def statement():
        assigned = draw.choice(TARGETS) + draw.choice([" = ", "="]) + draw.choice(MAGICS)
        return draw.choice([*draw.choices(PYTHON, k=2), assigned, draw.choice(MAGICS + ALONE)])

    lines = []
    for _ in range(draw.randint(1, 4)):
        block = [statement()] if draw.random() < 0.7 else ["if a:", "    " + statement(), "    pass"]
        lines += "\n".join(block).split("\n")
    first, rest = draw.choice(
        [("", "")] * 3
        + [("  ", "  "), ("\t", "\t"), (">>> ", "... "), (" >>> ", " >>> "), ("In [3]: ", "   ...: ")]
    )
    return draw.choice(["", "\n"]) + first + f"\n{rest}".join(lines) + draw.choice(["", "\n"])


class WithoutMagics(ast.NodeTransformer):
    """Leaves the Python, with one name in place of the value of every magic."""

    def visit_Call(self, node):
        return ast.Name("magic") if ast.unparse(node).startswith("get_ipython()") else node

    def visit_Expr(self, node):
        is_hidden = unreadable.names_in(node.value) is not None
        is_magic = is_hidden or ast.unparse(node).startswith("get_ipython()")
        return None if is_magic else node

    def visit_Pass(self, node):
        return None


def python_in(text):
    return ast.unparse(WithoutMagics().visit(ast.parse(text)))


@pytest.mark.parametrize("seed", range(3))
def test_generated_cells_hold_the_python_that_ipython_finds(seed):
    draw, compared = random.Random(seed), 0
    for _ in range(400):
        cell = generated_cell(draw)
        try:
            expected = python_in(TransformerManager().transform_cell(cell))
        except SyntaxError:
            continue
        source = decode("/n.ipynb", notebook(cell, "z += 1"))
        assert not source.unread and python_in(source.text) == f"{expected}\nz += 1".lstrip(), cell
        assert source.edited(source.text.replace("z += 1", "z = 2")).data == notebook(cell, "z = 2")
        compared += 1
    assert compared > 350


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (">>> y[0] = x[1]", ">>> y = y.clone()\n>>> y[0] = x[1]"),
        (">>> if x[0]:\n...     y[0] = x[1]", ">>> if x[0]:\n...     y = y.clone()\n...     y[0] = x[1]"),
        ("In [2]: if x[0]:\n   ...:     y += x", "In [2]: if x[0]:\n   ...:     y = y + x"),
        ("%%time\n  y[0] = x[1]", "%%time\n  y = y.clone()\n  y[0] = x[1]"),
        ("d['k'] = %pwd\na, (b, c) = !ls\ny += x", "d['k'] = %pwd\na, (b, c) = !ls\ny = y + x"),
    ],
)
def test_a_repair_keeps_prompts_and_magics(cli, before, after):
    def around(cell):
        return notebook(SETUP + "y = torch.sigmoid(x)", cell, "y.sum().backward()")

    lay_out({"n.ipynb": around(before)})
    (finding,) = json.loads(cli("check", "--format", "json").text)["findings"]
    assert before.split("\n")[finding["line"] - 1][finding["column"] - 1] == "y"
    assert cli("apply").status == 0
    assert Path("n.ipynb").read_bytes() == around(after)
    ast.parse(TransformerManager().transform_cell(after))


@pytest.mark.parametrize("half", ["a = 1\nprint(a,", "a = 1\nb = '''", "a = 1\nfor b in", "a = 1\nprint a"])
def test_a_half_typed_cell_is_named_and_the_rest_is_repaired(cli, half):
    lay_out({"n.ipynb": notebook(half, BROKEN, half)})
    report = json.loads(cli("check", "--format", "json").text)
    assert [(one["kind"], one["cell"], one["line"]) for one in report["unexamined"]] == [
        ("cell", 1, 2),
        ("cell", 3, 2),
    ]
    ran = cli("apply")
    assert ran.status == 0 and "n.ipynb:2:1: not examined: (cell 3) The cell does not parse: " in ran.errors
    assert Path("n.ipynb").read_bytes() == notebook(half, REPAIRED, half)


@pytest.mark.parametrize(
    "cell",
    [
        "print(alias,",
        "%timeit f(alias)",
        "t = %timeit -o f(alias)",
        "!echo {alias}",
        "%%memit\nf(alias)",
        *CALLS,
    ],
)
def test_code_that_is_not_read_could_read_the_write(cli, cell):
    program = INDEXED.replace("y[0]", "alias = a = y\ny[0]")
    assert "y = y.clone()\\n" in cli("apply", "-", stdin=notebook(program, "%timeit f(other)")).text
    repaired = json.loads(cli("apply", "-", stdin=notebook(program, cell)).text)
    names = {}
    exec("".join(repaired["cells"][0]["source"]), names)
    assert names["alias"][0] == 1


@pytest.mark.parametrize(
    ("magic", "said"),
    [
        ("%%writefile train.py", "`%%writefile` is not read. Run the cell, and check train.py."),
        ("%%capture\n%%file -a 'my net.py'", "check 'my net.py'."),
        ("%%script python3", "a program of its own"),
        ("%%px", "`%%px` is not read"),
        ("%%writefile notes.txt", None),
        ("%%bash", None),
    ],
)
def test_python_under_another_magic_is_named(cli, magic, said):
    lay_out({"n.ipynb": notebook(f"{magic}\n{BROKEN}")})
    ran = cli("check")
    assert ran.status == 0 and (said in ran.errors if said else "not examined" not in ran.errors)
