"""Programs in which a gap hides the worst. The README in tests/gaps/fixtures says how to add one."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from inplacefix.analysis.pipeline.analyse import analyse
from inplacefix.analysis.project.project import Project
from inplacefix.cli.app import app
from inplacefix.workspace.fixing.repair_loop import repair
from typer.testing import CliRunner

from tests.helpers.fixture_cases import read_program, tomllib
from tests.helpers.fixture_runs import reference_run, run_program
from tests.helpers.obligations import OBLIGATIONS, switched_off
from tests.helpers.sample_programs import CHECKOUT, lay_out, working_in

AUTOGRAD_ERROR = re.compile("modified by an inplace operation|the graph a second time|in-place operation")


@dataclass
class Case:
    folder: Path
    outcome: str
    about: str
    says: str = ""
    owes: str = ""
    as_computed: bool = False
    command: str = "apply"
    error: str = ""

    @property
    def project(self):
        program = read_program(self.folder, "program")
        return Project("/p", {f"/p/{name}": text for name, text in program.items()})

    def printed(self, changed=None, run=run_program):
        """None where autograd raises."""
        program = read_program(self.folder, "unseen") | read_program(self.folder, "program")
        try:
            return run(program | (changed or {})).printed
        except RuntimeError as error:
            if AUTOGRAD_ERROR.search(str(error)):
                return None
            raise

    def changed(self):
        if self.command == "apply":
            return {path.removeprefix("/p/"): text for path, text in repair(self.project).changed.items()}
        program = read_program(self.folder, "program")
        with tempfile.TemporaryDirectory() as folder, working_in(folder):
            lay_out(program)
            result = CliRunner().invoke(app, self.command.split(), self.error, catch_exceptions=False)
            self.output = result.output
            texts = {name: Path(name).read_text(encoding="utf-8") for name in program}
        return {name: text for name, text in texts.items() if text != program[name]}

    def messages(self):
        if self.command == "apply":
            # Some repairs are held back only after they have been tried.
            findings = (*analyse(self.project).findings, *repair(self.project).left.findings)
            return [finding.message for finding in findings]
        return [" ".join(self.output.split())]

    def result(self):
        if not (changed := self.changed()):
            return "untouched"
        before = self.printed()
        accepted = [read_program(self.folder, path) for path in self.folder.glob("accepted/*")]
        right = [before] if before is not None else list(map(self.printed, accepted))
        right += [self.printed(run=reference_run)] if self.as_computed else []
        try:
            after = self.printed(changed)
        except Exception:
            return "wrong"
        if after is None:
            return "still failing" if before is None else "wrong"
        return "right" if any(after == pytest.approx(one, rel=2e-4, abs=2e-6) for one in right) else "wrong"


CASES = [
    Case(marker.parent, **tomllib.loads(marker.read_text(encoding="utf-8")))
    for marker in sorted(CHECKOUT.glob("tests/gaps/fixtures/*/case.toml"))
]


def each(cases):
    return pytest.mark.parametrize("case", list(cases), ids=lambda case: case.folder.name)


@each(CASES)
def test_the_default_result_is_right_or_withheld(case):
    assert case.result() == case.outcome
    messages = case.messages()
    if case.says:
        assert any(case.says in message for message in messages), messages
    elif case.outcome == "untouched" and case.command == "apply":
        assert messages == []


@each(case for case in CASES if case.owes)
def test_the_result_is_wrong_without_the_obligation(case):
    with switched_off(case.owes):
        assert case.result() == "wrong"


# No program in one process can show these. The first takes several that train together, and
# test_traceback_option.py switches it off. The second only asks for a proof, which test_proofs.py tries.
# The third takes an older torch, and test_separate_forwards.py pins one.
TESTED_ELSEWHERE = {"KeepsGradients", "Measured", "TorchTakesInputs"}


@pytest.mark.parametrize("obligation", [one for one in OBLIGATIONS if one not in TESTED_ELSEWHERE])
def test_every_obligation_has_a_case(obligation):
    """The list comes from the source, so a new obligation needs a program that goes wrong without it."""
    assert obligation in {case.owes for case in CASES}
