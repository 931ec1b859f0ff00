"""Changed lines follow the file's line length, wrapping, alignment and quotes."""

import pytest
from inplacefix.analysis.edits import Enclose, Rebind, Relocate, SetKeyword
from inplacefix.codemods.line_length import line_length_for
from inplacefix.codemods.style import realigned

from tests.codemods.spans import File, edited
from tests.helpers.sample_programs import lay_out

pytestmark = pytest.mark.usefixtures("folder")
HANGS = "f(\n    a,\n)\n"
HUGS = "f(\n    a)\n"
ALIGNS = "f(a,\n  b)\n"
BACKWARD = "policy_loss.backward(retain_graph=True)"
WEIGHTS = "[p for p in member.policy.parameters() if p.requires_grad]"


@pytest.mark.parametrize(
    ("style", "after"),
    [
        (HANGS, f"policy_loss.backward(\n    retain_graph=True,\n    inputs={WEIGHTS},\n)"),
        (HUGS, f"policy_loss.backward(\n    retain_graph=True,\n    inputs={WEIGHTS})"),
        (f"x = '{'x' * 150}'\n", f"policy_loss.backward(retain_graph=True, inputs={WEIGHTS})"),
        ("", f"policy_loss.backward(\n    retain_graph=True, inputs={WEIGHTS}\n)"),
    ],
)
def test_a_call_is_wrapped_as_the_file_wraps(style, after):
    text = f"{style}{BACKWARD}  # Why.\n"
    assert edited(text, SetKeyword, BACKWARD, "inputs", WEIGHTS) == f"{style}{after}  # Why.\n"


def with_limit(text, limit, kind, code, *arguments):
    lay_out({"ruff.toml": f"line-length = {limit}\n"})
    return edited(text, kind, code, *arguments)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"{ALIGNS}total += mix(first, second)", f"{ALIGNS}total = total + mix(first,\n{' ' * 20}second)"),
        ("total += mix(first, second)", "total = total + mix(\n    first, second\n)"),
        ("total += first * second_one", "total = (\n    total + first * second_one\n)"),
        ("total += 'a, b' * second  # (", "total = (\n    total + 'a, b' * second\n)  # ("),
        ("if a:\n\ttotal += first * second", "if a:\n\ttotal = (\n\t\ttotal + first * second\n\t)"),
        ("total += mix(first, second, third)", "total = total + mix(first, second, third)"),
        ("total += mix(a,\n             b)", f"total = total + mix(a,\n{' ' * 20}b)"),
        ("total += [x for x, y in pairs]", "total = total + [\n    x for x, y in pairs\n]"),
        ("total += mix(\n    a)", "total = total + mix(\n    a)"),
    ],
)
def test_a_rebinding_keeps_to_the_limit_unless_its_line_did_not(before, after):
    assert with_limit(f"{before}\n", 30, Rebind, "total...") == f"{after}\n"


def test_no_line_is_broken_outside_its_brackets():
    text = f"{HUGS}assert check(first), 'reason'\n"
    after = f"{HUGS}assert check(\n    first,\n    strict=True), 'reason'\n"
    assert with_limit(text, 29, SetKeyword, "check(first)", "strict", "True") == after


def test_a_line_that_moves_to_the_right_is_wrapped():
    after = "with no_grad():\n    x = mix(\n        first, second, 3\n    )\n"
    assert with_limit("x = mix(first, second, 3)\n", 26, Enclose, "x = ...", "no_grad()") == after


@pytest.mark.parametrize(
    ("others", "value", "written"),
    [("'a', 'b'", '"trunc"', "'trunc'"), ('"a"', "'trunc'", '"trunc"'), ("'a'", '"it\'s"', '"it\'s"')],
)
def test_a_new_string_has_the_quotes_of_the_file(others, value, written):
    assert (
        edited(f"{others}\nf(x)\n", SetKeyword, "f(x)", "mode", value) == f"{others}\nf(x, mode={written})\n"
    )


def test_an_old_string_keeps_its_quotes():
    assert edited("'a', 'b'\nf(\"x\")\n", SetKeyword, 'f("x")', "n", "1") == "'a', 'b'\nf(\"x\", n=1)\n"


@pytest.mark.parametrize(
    ("files", "length"),
    [
        (
            {
                "pyproject.toml": "[tool.black]\nline-length = 99\n",
                ".flake8": "[flake8]\nmax-line-length = 120\n",
            },
            99,
        ),
        ({"pyproject.toml": "[tool.black]\n\n[tool.isort]\nline_length = 60\n"}, 88),
        ({"pyproject.toml": "[tool.ruff]\r\nline-length = 110\r\n"}, 110),
        ({"ruff.toml": "line-length = 70\n[lint]\n"}, 70),
        ({"setup.cfg": "[flake8]\nmax_line_length: 100\n"}, 100),
        ({".editorconfig": "[*.md]\nmax_line_length = 60\n[*.py]\nmax_line_length = 90\n"}, 90),
        ({"pyproject.toml": "[project]\n"}, None),
    ],
)
def test_the_projects_setting_is_found(folder, files, length):
    lay_out(files)
    assert line_length_for(str(folder / "package" / "main.py")) == length


@pytest.mark.parametrize(
    ("anchor", "after", "result"),
    [
        ("back()", False, "start()\n\nstep()\n\n# Loss.\na()\n\nb()\n\nback()\n\nend()\n"),
        ("step()", True, "start()\n\nstep()\n\n# Loss.\na()\n\nb()\n\nback()\n\nend()\n"),
    ],
)
def test_a_paragraph_that_moves_stays_a_paragraph(anchor, after, result):
    file = File("start()\n\n# Loss.\na()\n\nb()\n\nstep()\n\nback()\n\nend()\n")
    moved = file.at("a()"), file.at("b()")
    assert file.apply(file.edit(Relocate, anchor, moved, moved, after)) == result


def test_a_continuation_line_follows_a_longer_name():
    assert realigned("y = f(a,\n      b)\n", "new_y = f(a,\n      b)\n") == "new_y = f(a,\n          b)\n"
