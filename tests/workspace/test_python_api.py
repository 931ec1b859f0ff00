import sys
from pathlib import Path

import pytest
from inplacefix.workspace.api import Refusal, SettingsError, repair_source
from inplacefix.workspace.codemod import RepairCommand
from libcst.codemod import CodemodContext, transform_module

from tests.helpers.sample_programs import (
    BROKEN,
    CLIENT,
    HARMLESS,
    LIBRARY,
    REPAIRED,
    UNSAFE,
    code_blocks,
    lay_out,
    run,
)


def test_the_documented_example_prints_what_the_page_says(folder, capsys):
    exec(code_blocks("python-api.md", "python")[0], {})
    assert capsys.readouterr().out == code_blocks("python-api.md", "text")[0]


@pytest.mark.parametrize("spell", [str, lambda text: text.encode("latin-1")], ids=["str", "bytes"])
def test_the_source_comes_back_in_the_form_given(folder, spell):
    before, after = (
        spell(f"# coding: latin-1\n{text}# é".replace("\n", "\r\n")) for text in (BROKEN, REPAIRED)
    )
    result = repair_source(before)
    assert (result.source, result.left) == (after, ())
    assert [(repaired.rule, repaired.location.line) for repaired in result.repaired] == [
        ("augmented-assignment", 5)
    ]


def test_imports_are_read_around_the_path_and_nothing_is_written(folder):
    lay_out({"library.py": LIBRARY})
    (finding,) = repair_source(CLIENT, folder / "client.py").findings
    assert dict(finding.related)["saved"].path == str(folder / "library.py")
    assert [path.name for path in folder.iterdir()] == ["library.py"]


def test_options(folder):
    assert repair_source(BROKEN, ignore=["augmented-assignment"]).source == BROKEN
    assert repair_source(BROKEN, select=["leaf-write"]).findings == ()
    assert repair_source(HARMLESS).source == HARMLESS != repair_source(HARMLESS, notes=True).source
    assert [finding.fix for finding in repair_source(UNSAFE).left] == ["unsafe"]
    assert "y = y.detach()" in repair_source(UNSAFE, unsafe=True).source


def test_bad_input_raises_with_the_cause(folder):
    with pytest.raises(Refusal, match="syntax error at line 1"):
        repair_source("def f(:\n")
    with pytest.raises(SettingsError, match="did you mean `leaf-write`"):
        repair_source(BROKEN, select=["leaf"])


def test_the_documented_libcst_commands(folder):
    fine = "try: pass\nexcept OSError : pass\n"
    lay_out({"net.py": BROKEN, "fine.py": fine})
    commands = code_blocks("python-api.md", "sh")[0].replace("python ", f"'{sys.executable}' ")
    done = run("sh", "-ec", commands)
    assert done.returncode == 0, done.stderr
    assert (Path("net.py").read_text(), Path("fine.py").read_text()) == (REPAIRED, fine)


def test_the_codemod_warns_of_what_it_leaves(folder):
    result = transform_module(RepairCommand(CodemodContext()), UNSAFE)
    assert result.code == UNSAFE and "discarded-detach" in result.warning_messages[0]
    assert "y = y.detach()" in transform_module(RepairCommand(CodemodContext(), unsafe=True), UNSAFE).code
