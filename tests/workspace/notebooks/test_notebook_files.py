import json
from pathlib import Path

import pytest
from inplacefix.analysis import messages
from inplacefix.workspace.errors import Refusal
from inplacefix.workspace.loading import decode, load_buffer
from inplacefix.workspace.settings import Settings

from tests.helpers.sample_programs import SETUP, lay_out, notebook, run

MAGICS = """\
%matplotlib inline
!echo "it's (odd \\
   continued
files = !ls
pip install torch
torch.ones??
if files:
    !rm -r out
rest = (7
        % 3)
text = '''
%not a magic
'''
ls = cd = 2
ls -= 1
"""


def cells(write):
    return (
        ("markdown", "# Café\ny += x"),
        SETUP + MAGICS,
        "%%bash\nfor i in *; do echo $i; done",
        "",
        "%%time\ny = torch.sigmoid(x)",
        f"# é\n{write}",
        "%time y.sum().backward()",
    )


def edited_cells(source, text):
    return ["".join(cell["source"]) for cell in json.loads(source.edited(text).data)["cells"]]


@pytest.mark.parametrize("layout", [{}, {"indent": None}, {"indent": "\t", "ensure_ascii": True}])
@pytest.mark.parametrize("write", [("y += x", "y = y + x"), ("y[0] = x[1]", "y = y.clone()\ny[0] = x[1]")])
def test_cells_are_one_program_and_only_the_repair_changes(cli, layout, write):
    before, after = (notebook(*cells(code), **layout) for code in write)
    lay_out({"n.ipynb": before, ".ipynb_checkpoints/n-checkpoint.ipynb": before})
    patch = cli("apply", "--diff").output
    assert cli("apply").status == 0
    assert Path("n.ipynb").read_bytes() == after
    assert Path(".ipynb_checkpoints/n-checkpoint.ipynb").read_bytes() == before
    lay_out({"n.ipynb": before})
    run("git", "apply", input=patch, check=True)
    assert Path("n.ipynb").read_bytes() == after


def test_a_notebook_is_known_by_an_upper_case_name_or_by_its_content(cli):
    before, after = notebook(*cells("y += x")), notebook(*cells("y = y + x"))
    lay_out({"N.IPYNB": before})
    cli("apply")
    assert Path("N.IPYNB").read_bytes() == cli("apply", "-", stdin=before).output == after


def test_places_count_within_cells(cli):
    lay_out({"n.ipynb": notebook(*cells("y += x"))})
    (finding,) = json.loads(cli("check", "--format", "json").text)["findings"]
    assert (finding["cell"], finding["line"], finding["column"]) == (6, 2, 1)
    places = {other["role"]: (other["cell"], other["line"], other["column"]) for other in finding["related"]}
    assert places == {"saved": (5, 2, 5), "written": (6, 2, 1), "backward": (7, 1, 7)}
    assert "cell 5, line 2" in finding["message"]
    assert cli("check", "--format", "concise").text.startswith("n.ipynb:2:1: augmented-assignment (cell 6) ")
    assert "%time y.sum().backward()" in cli("check").text


def test_magics_are_masked_line_for_line_and_python_is_not():
    source = decode("/n.ipynb", notebook(MAGICS))
    compile(source.text, "n", "exec")
    masked = [number for number, line in enumerate(source.lines) if "notebook magic" in line]
    assert masked == [1, 2, 3, 4, 5, 6, 8]
    assert [source.shown_line(n)[0] for n in range(2, len(source.lines) + 1)] == MAGICS.splitlines()


def test_lines_move_between_cells_with_their_magics():
    source = decode("/n.ipynb", notebook("a = 1\n%time b = f(a)", "for i in r:\n    c = b\n"))
    marker, first, timed, *rest = source.lines
    text = "\n".join([marker, first, *rest[:2], "    " + timed, rest[2]])
    assert edited_cells(source, text) == ["a = 1", "for i in r:\n    %time b = f(a)\n    c = b\n"]


def test_a_new_import_goes_below_a_cell_magic():
    source = decode("/n.ipynb", notebook("%%time\na = 1"))
    assert edited_cells(source, "import torch\n" + source.text) == ["%%time\nimport torch\na = 1"]


def test_an_indented_cell_with_crlf_in_one_string():
    data = b'\xef\xbb\xbf{"cells":[{"source":"  a += 1\\r\\n  b = 2","cell_type":"code"}]}'
    source = decode("/n.ipynb", data)
    edited = source.edited(source.text.replace("a += 1", "c = 0\na = a + 1"))
    assert edited.data == data.replace(b"a += 1", b"c = 0\\r\\n  a = a + 1")


def test_untouched_lines_keep_their_json_escapes():
    data = notebook("s = '<a/>'\na += 1").replace(b"<a/>", b"\\u003ca\\/>")
    source = decode("/n.ipynb", data)
    assert source.edited(source.text.replace("a += 1", "a = 2")).data == data.replace(b"a += 1", b"a = 2")


def test_a_block_around_two_cells_is_refused():
    source = decode("/n.ipynb", notebook("a = 1", "b = 2"))
    with pytest.raises(Refusal, match="join cell 2"):
        source.edited("\n".join([source.lines[0], "with c:", *("    " + line for line in source.lines[1:])]))


def test_messages_name_the_lines_of_the_edited_notebook():
    workspace = load_buffer("/n.ipynb", notebook("a = 1", "b = 2"), Settings())
    ((path, source),) = workspace.sources.items()
    edited = source.edited(source.text.replace("a = 1", "a = 1\nc = 1\nd = 1"))
    text = " and ".join(messages.line(path, edited.lines.index(code) + 1) for code in ("d = 1", "b = 2"))
    assert workspace.name_lines(text, {path: edited}) == "cell 1, line 3 and cell 2, line 1"


def test_another_language_is_passed_over():
    data = notebook("x <- c(1, 2) %>% f").replace(
        b'\n "metadata": {}', b'"metadata": {"kernelspec": {"language": "R"}}'
    )
    assert decode("/n.ipynb", data).text == ""
