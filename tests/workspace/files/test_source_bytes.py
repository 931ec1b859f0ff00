"""Whatever a file's line ends and encoding, it gets the same repair, and its other bytes stay."""

import codecs
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inplacefix.workspace.errors import Refusal
from inplacefix.workspace.files.patches import make_patch
from inplacefix.workspace.loading import decode

from tests.helpers.sample_programs import BROKEN, INDEXED, INDEXED_REPAIRED, REPAIRED, lay_out, run


def in_function(text, indent):
    head, *body = text.splitlines(keepends=True)
    return head + "def main():\n" + "".join(indent + line for line in body) + "main()\n"


def mixed(text):
    return text.replace("True)\n", "True)\r\n").replace("backward()\n", "backward()\r\n")


def declared(encoding, word):
    return lambda text: f"# {word} -*- coding: {encoding} -*-\n{text}s = '{word}'\n".encode(encoding)


STYLES = {
    "clean": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed": lambda text: mixed(text).encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "latin-1": declared("latin-1", "café\x85"),
    "cp1252": declared("cp1252", "€uro"),
    "gbk": declared("gbk", "梯度"),
    # Decoding and encoding again would turn this character into another pair of bytes.
    "cp932": lambda text: b"# coding: cp932\n" + text.encode() + b"s = '\x87\x90'\n",
    "tabs": lambda text: in_function(text, "\t").encode(),
    "form feed": lambda text: text.replace("x = torch.ones", "\f\n\fx = torch.ones").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "crlf, no final newline": lambda text: text.rstrip().replace("\n", "\r\n").encode(),
    "final lone cr": lambda text: text.rstrip().encode() + b"\r",
    "line separator in a string": lambda text: ("s = 'a\u2028b\x1c'\n" + text).encode(),
    "what libcst rewrites": lambda text: f"{text}try: pass\nexcept OSError : pass\n# end \\\n".encode(),
    "lone backslash": lambda text: f"{text}\\\nz = 1\n".encode(),
}
PATCH_TOOLS = (("git", "apply", "--whitespace=nowarn"), ("patch", "-p1", "--fuzz=0"))


def assert_patch_gives(patch, name, before, after):
    for tool in PATCH_TOOLS:
        lay_out({name: before})
        done = run(*tool, input=patch)
        assert done.returncode == 0, (tool, done)
        assert Path(name).read_bytes() == after, tool


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("texts", [(BROKEN, REPAIRED), (INDEXED, INDEXED_REPAIRED)], ids=["change", "insert"])
def test_apply_and_its_patch_change_the_repaired_lines_alone(cli, style, texts):
    before, after = map(STYLES[style], texts)
    lay_out({"net.py": before})
    patch = cli("apply", "--diff")
    assert (patch.status, Path("net.py").read_bytes()) == (0, before), patch.errors
    assert cli("apply").status == 0
    assert Path("net.py").read_bytes() == after
    assert_patch_gives(patch.output, "net.py", before, after)


@pytest.mark.parametrize(
    "name", ["my nets/a b.py", "réseau/é.py", 'q"uo\\te.py', "tab\there.py", "\udce9.py"]
)
def test_patches_name_odd_paths(folder, name):
    before, after = BROKEN.encode(), REPAIRED.encode()
    assert_patch_gives(make_patch(name, before, after), name, before, after)


def test_a_patch_applies_in_a_subfolder_of_a_repository(cli, folder):
    run("git", "init", folder.parent, check=True)
    lay_out({"src/net.py": BROKEN})
    patch = cli("apply", "--diff", folder / "src").output
    assert patch.startswith(b"--- a/src/net.py\n+++ b/src/net.py\n")
    assert_patch_gives(patch, "src/net.py", BROKEN, REPAIRED.encode())


def test_a_patch_with_several_hunks_and_header_like_lines(folder):
    old = [b"-- a\n", *(b"%d\n" % n for n in range(30)), b"last"]
    new = [b"++ b\n", *old[1:9], *old[11:16], b"new\n", *old[16:-1], b"end"]
    patch = make_patch("f.py", b"".join(old), b"".join(new))
    assert patch.count(b"\n@@") == 3
    assert_patch_gives(patch, "f.py", b"".join(old), b"".join(new))


def test_text_before_the_edit_on_its_line_may_be_any_unicode(cli):
    def crowded(text):
        return text.replace("(x)\ny", "(x)\nπ = 'é😀'; y")

    lay_out({"net.py": crowded(BROKEN)})
    assert cli("check", "--format", "concise").text.startswith("net.py:4:11: ")
    cli("apply")
    assert Path("net.py").read_text() == crowded(REPAIRED)


LINES = st.lists(st.sampled_from(["a = 1", "b = 'é'", "# c", "\fd = 2", "e = 3  "]), min_size=1, max_size=9)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(LINES, LINES, st.lists(st.sampled_from(["\n", "\r\n", "\r"]), min_size=9, max_size=9), st.booleans())
def test_any_edit_reads_back_and_keeps_the_lines_around_it(old, new, endings, terminated):
    top = "".join(line + ending for line, ending in zip(old, endings, strict=False)).encode()
    bottom = b"z = 0\r\nend = 1" + b"\n" * terminated
    source = decode("/f.py", top + b"gone = 1\n" + bottom)
    text = source.text.replace("gone = 1", "\n".join(new))
    edited = source.edited(text)
    assert edited.text == text
    assert edited.data == top + "\n".join(new).encode() + b"\n" + bottom


def test_frequent_lines_of_a_long_file_keep_their_mixed_endings():
    middle = b"x = 1\r\nx = 1\n" * 1500
    source = decode("/f.py", b"a = 1\n" + middle + b"b = 1\n")
    edited = source.edited(source.text.replace("a = 1", "a = 2\nc = 2").replace("b = 1", "b = 2"))
    assert edited.data == b"a = 2\nc = 2\n" + middle + b"b = 2\n"


def test_many_edits_in_a_long_repetitive_file_give_a_small_patch(folder):
    before, after = ((text * 3000).encode() for text in (INDEXED + BROKEN, INDEXED_REPAIRED + REPAIRED))
    patch = make_patch("f.py", before, after)
    assert (patch.count(b"\n-"), patch.count(b"\n+y")) == (3000, 6000)
    assert_patch_gives(patch, "f.py", before, after)


def test_a_line_added_after_an_unterminated_one():
    source = decode("/f.py", b"a = 1\r\nb = 2")
    assert source.edited(source.text + "c = 3\n").data == b"a = 1\r\nb = 2\r\nc = 3"


def test_a_repair_that_the_encoding_cannot_hold_is_refused():
    source = decode("/f.py", b"# coding: latin-1\na = 1\n")
    with pytest.raises(Refusal, match="encoding"):
        source.edited(source.text + "π = 1\n")
