import pytest
from inplacefix.analysis.edits import (
    CloneBeforeWrite,
    Detach,
    Enclose,
    ImportTorch,
    Insert,
    Relocate,
    SetKeyword,
    Span,
)
from inplacefix.codemods.apply import EditError

from tests.codemods.spans import File, edited


def moved(text, anchor, *statements, after=True):
    spans = tuple(map(File(text).at, statements))
    return edited(text, Relocate, anchor, spans, spans, after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("s()\n# why\na()  # how\nb()\nz()", "s()\nb()\nz()\n# why\na()  # how"),
        ("s()\n\na()\n\nz()\n", "s()\n\nz()\na()\n"),
        ("def f():\n  a()\n\n  z()\n", "def f():\n  z()\n  a()\n"),
        ("def f():\n  z()\n  s()\n\n  a()\n\n\nb()\n", "def f():\n  z()\n  a()\n  s()\n\n\nb()\n"),
        ("# %% one\n# why a\na()\nz()\n", "# %% one\nz()\n# why a\na()\n"),
        ("# the losses\na()\nb()\n\nz()\n", "# the losses\nb()\n\nz()\na()\n"),
        ("s()\n# on b\na()\nb()\nz()\n", "s()\n# on b\nb()\nz()\na()\n"),
        ("# inplacefix:cell 2\na()\nz()\n", "# inplacefix:cell 2\nz()\na()\n"),
        ("#!/bin/python\n# coding: utf-8\na()\nz()\n", "#!/bin/python\n# coding: utf-8\nz()\na()\n"),
        ("s = '''\n# text'''\na()\nz()\n", "s = '''\n# text'''\nz()\na()\n"),
        ("s(); a(); z()\n", "s()\nz()\na()\n"),
        ("s()\n\f\na()\nz()\n", "s()\n\f\nz()\na()\n"),
        ("\fa()\nif c:\n  z()\n", "if c:\n  z()\n\f\n  a()\n"),
        ("a(1,\n  '''\n x''')\nfor i in r:\n\tz()\n", "for i in r:\n\tz()\n\ta(1,\n\t  '''\n x''')\n"),
        ("if c:\n  s()\n  # é\n  a = 1 + \\\n    2\nz()\n", "if c:\n  s()\nz()\n# é\na = 1 + \\\n  2\n"),
    ],
)
def test_move(before, after):
    assert moved(before, "z()", "a...") == after


def test_neighbours_that_move_leave_one_gap():
    assert moved("s()\n\na()\n\nb()\n\nz()\n", "z()", "a()", "b()") == "s()\n\nz()\na()\nb()\n"


def test_a_compound_statement_moves_into_a_loop():
    text = "if c:\n  a()\n\n  # two\n  b()\nelse: d()\nfor i in r:\n  # last\n  z()\n"
    assert moved(text, "z()", "if...", after=False) == (
        "for i in r:\n  # last\n  if c:\n    a()\n\n    # two\n    b()\n  else: d()\n  z()\n"
    )


@pytest.mark.parametrize(("comment", "copied"), [("  # how", ""), ("  # noqa: E501", "  # noqa: E501")])
def test_a_copy_leaves_its_source_and_its_remarks(comment, copied):
    file = File(f"# why\ns(); a(){comment}\nif c:\n  z()\n")
    copy = file.edit(Relocate, "if...", (file.at("a()"), file.at("s()")), after=True)
    assert file.apply(copy) == file.text + f"a(){copied}\ns()\n"


def test_a_block_is_divided_between_its_old_place_and_the_new():
    file = File("for i in r:\n  a()\n  # on b\n  b()\n  c()\nz()\n")
    loop, a, b, c = map(file.at, ("for...", "a()", "b()", "c()"))
    edit = file.edit(Relocate, "z()", (loop,), (a,), omitted=(b, c))
    assert file.apply(edit) == "for i in r:\n  # on b\n  b()\n  c()\n\nfor i in r:\n  a()\nz()\n"


def test_a_statement_with_a_reason_goes_above_the_comments_of_its_anchor():
    file = File("# on z\nz()\na()\n")
    edit = file.edit(Relocate, "z()", (file.at("a()"),), (file.at("a()"),), comment="First.")
    assert file.apply(edit) == "# First.\na()\n\n# on z\nz()\n"


def test_relocated_statements_carry_their_edits():
    file = File("t[0] = f(x)\nl.backward(retain_graph=True)\nif c:\n  z()\n")
    write, backward = file.at("t[..."), file.at("l.backward...")
    assert file.apply(
        file.edit(Relocate, "z()", (write, backward), (backward,)),
        file.edit(Detach, "x"),
        file.edit(CloneBeforeWrite, "t[...", "t"),
        SetKeyword("f.py", backward, "retain_graph", None),
    ) == (
        "t = t.clone()\nt[0] = f(x.detach())\n"
        "if c:\n  t = t.clone()\n  t[0] = f(x.detach())\n  l.backward()\n  z()\n"
    )


def test_additions_at_one_anchor_keep_their_order():
    file = File("a()\nif c:\n  z()\n")
    assert file.apply(
        file.edit(Insert, "if...", ("one()",), after=True),
        file.edit(Relocate, "if...", (file.at("a()"),), after=True),
        file.edit(Insert, "if...", ("two()",), after=True),
        file.edit(Insert, "z()", ("inner()",), after=True),
        file.edit(Insert, "if...", ("first()", "second()")),
    ) == ("a()\nfirst()\nsecond()\nif c:\n  z()\n  inner()\none()\na()\ntwo()\n")


def test_an_insertion_stays_where_its_anchor_was():
    file = File("if c:\n  a()\nz()\n")
    span = (file.at("a()"),)
    edits = file.edit(Relocate, "z()", span, span, True), file.edit(Insert, "a()", ("n()",))
    assert file.apply(*edits) == "if c:\n  n()\nz()\na()\n"


@pytest.mark.parametrize(
    ("text", "anchor", "statement", "cause"),
    [
        ("if c:\n  a()\nz()\n", "z()", "a()", "left empty"),
        ("s()\nif c:\n  a()\n", "a()", "if...", "overlap"),
        ("a()\nif c: pass\nelif d: pass\n", "elif...", "a()", "elif"),
    ],
)
def test_impossible_moves(text, anchor, statement, cause):
    with pytest.raises(EditError, match=cause):
        moved(text, anchor, statement)


@pytest.mark.parametrize("unit", ["\t", "  ", "    "])
def test_insert_takes_the_files_indentation(unit):
    new = "if h:\n    h = f(\n        h\n    )"
    expected = "def f():\n>z()\n>if h:\n>>h = f(\n>>>h\n>>)\n".replace(">", unit)
    assert edited(f"def f():\n{unit}z()\n", Insert, "z()", (new,), after=True) == expected


@pytest.mark.parametrize(
    ("before", "anchor", "after"),
    [
        ("@d\ndef z(): pass\n", "def...", "n()\n@d\ndef z(): pass\n"),
        ("try: a()\nexcept E: z()\n", "z()", "try: a()\nexcept E:\n    n()\n    z()\n"),
        ("match a:\n  case 1: z()\n", "z()", "match a:\n  case 1:\n      n()\n      z()\n"),
        ("if a:\n  b()\nelse: z()\n", "z()", "if a:\n  b()\nelse:\n  n()\n  z()\n"),
    ],
)
def test_insert_before(before, anchor, after):
    assert edited(before, Insert, anchor, ("n()",)) == after


def test_inserted_code_must_parse():
    with pytest.raises(EditError, match="valid code"):
        edited("z()\n", Insert, "z()", ("h = (",))


def test_enclose():
    file = File("def f():\n\t# why\n\ta(x)  # how\n\n\t# next\n\tif c:\n\t\tb('''\n\t.''')\n\tz()")
    assert file.apply(
        file.edit(Insert, "a(x)", ("before()",)),
        Enclose("f.py", file.between("a(x)", "if..."), "no_grad()"),
        file.edit(Detach, "x"),
        file.edit(Insert, "a(x)", ("within()",), after=True),
        file.edit(Insert, "if...", ("after()",), after=True),
    ) == (
        "def f():\n\tbefore()\n\t# why\n\twith no_grad():\n\t\ta(x.detach())  # how\n\t\twithin()\n\n"
        "\t\t# next\n\t\tif c:\n\t\t\tb('''\n\t.''')\n\tafter()\n\tz()"
    )


def test_enclose_part_of_a_line():
    assert (
        edited("for p in q: a(); b()\n", Enclose, "a()", "c")
        == "for p in q:\n    with c:\n        a()\n    b()\n"
    )


@pytest.mark.parametrize(
    ("text", "cause"), [("a()\nif c:\n  z()\n  b()\n", "one block"), ("a()\n# %%\nz()\n", "different cells")]
)
def test_enclose_refuses(text, cause):
    file = File(text)
    with pytest.raises(EditError, match=cause):
        file.apply(Enclose("f.py", file.between("a()", "z()"), "c"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import os\nimport torch.nn as nn\nf()\n", "import os\nimport torch\nimport torch.nn as nn\nf()\n"),
        ("import os\n\nf()\nimport re\n", "import os\nimport torch\n\nf()\nimport re\n"),
        ("import torch\nf()\n", "import torch\nf()\n"),
        ("'doc'\n\ndef f(): pass\n", "'doc'\n\nimport torch\n\n\ndef f(): pass\n"),
        (
            "from __future__ import annotations\nf()",
            "from __future__ import annotations\nimport torch\n\nf()",
        ),
        ("#!/bin/python\nf()\n", "#!/bin/python\nimport torch\n\nf()\n"),
    ],
)
def test_import_torch(before, after):
    edits = ImportTorch("f.py", Span(0, 0, 0, 0)), ImportTorch("f.py", Span(1, 0, 1, 1))
    assert File(before).apply(*edits) == after
