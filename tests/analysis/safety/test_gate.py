"""The gate is the only code that can call a repair safe, and it wants evidence."""

import re

import numpy
import pytest
from inplacefix.analysis import conventions
from inplacefix.analysis.edits import Edit, Rebind, Span
from inplacefix.analysis.entrypoints.driver import run_entry
from inplacefix.analysis.entrypoints.entries import Entry
from inplacefix.analysis.findings import Claim
from inplacefix.analysis.models.torch.inference import NUMPY_METHODS
from inplacefix.analysis.models.torch.ops import table
from inplacefix.analysis.project.project import Project
from inplacefix.analysis.record.study import Study
from inplacefix.analysis.safety import gate
from inplacefix.analysis.safety.conventions import CONVENTIONS
from inplacefix.analysis.safety.evidence import RecordEvidence
from inplacefix.analysis.safety.obligations import Objection, Proposal
from inplacefix.workspace.fixing.repair_loop import repair

from tests.helpers.sample_programs import CHECKOUT, lay_out

SPAN = Span(1, 0, 1, 6)
CLAIMS = tuple(Claim(kind, "write", "f.py", SPAN) for kind in ("tensor", "unread", "dtype"))
REBIND = Proposal("rebind.", (Rebind("f.py", SPAN),), CLAIMS)


class Objects:
    def __init__(self, **objections):
        self.objections = objections

    def objection(self, claim):
        return self.objections.get(claim.kind)


def test_only_the_gate_makes_a_repair_or_sets_its_safety():
    sources = (
        path
        for folder in ("analysis", "workspace", "tracing", "cli")
        for path in (CHECKOUT / folder).rglob("*.py")
    )
    decides = re.compile(r"\bRepair\(|replace\([^)]*\bdoubt=")
    deciding = [path for path in sources if decides.search(path.read_text(encoding="utf-8"))]
    assert deciding == [CHECKOUT / "analysis" / "safety" / "gate.py"]


def test_a_proposal_is_safe_only_if_every_obligation_is_met():
    (met,) = gate.judge([REBIND], Objects()).repairs
    (doubted,) = gate.judge([REBIND], Objects(unread=Objection("`f(y)` is out of sight"))).repairs
    assert (met.safe, doubted.safe) == (True, False)
    assert doubted.text == "rebind. Risk: `f(y)` is out of sight."


def test_harm_that_was_seen_outweighs_a_doubt():
    evidence = Objects(tensor=Objection("a gap"), unread=Objection("`z` reads it", is_seen=True))
    assert gate.judge([REBIND], evidence) == ((), "`z` reads it")


@pytest.mark.parametrize("claims", [(), CLAIMS[:2]])
def test_a_rule_cannot_leave_out_what_its_edit_owes(claims):
    (repair,) = gate.judge([Proposal("rebind.", REBIND.edits, claims)], Objects()).repairs
    assert not repair.safe


def test_another_run_can_only_take_safety_away():
    (safe,) = gate.judge([REBIND], Objects()).repairs
    doubted = gate.reconsider(safe, {CLAIMS[1]: Objection("a gap")})
    assert not doubted.safe and gate.reconsider(doubted, {}) == doubted
    assert gate.reconsider(safe, {CLAIMS[1]: Objection("read", is_seen=True)}) is None


def test_no_method_that_numpy_has_counts_as_evidence_of_a_tensor():
    methods = {name for name in dir(numpy.ndarray) if callable(getattr(numpy.ndarray, name))}
    assert set(filter(table.method, methods)) <= NUMPY_METHODS


def test_the_manual_lists_exactly_the_trusted_conventions():
    page = (CHECKOUT / "docs" / "assumptions.md").read_text(encoding="utf-8")
    listed = re.findall(r"(?m)^\d\. \*\*(.*?)\.\*\*", page)
    assert [words[0].lower() + words[1:] for words in listed] == [one.value for one in conventions.Convention]


@pytest.mark.parametrize(
    ("optimizer", "callee", "steps"),
    [
        ("self.critic_optim", "self.critic", True),
        ("self.policy_optim", "self.policy.sample", True),
        ("d_opt", "disc", True),
        ("optimizer_G", "netG_A", True),
        ("agents[0].actor.optimizer", "agents[0].actor.forward", True),
        ("optimizer", "model", True),
        ("self.optimizer", "self.encoder", True),
        ("agents[0].actor.optimizer", "agents[1].actor", False),
        ("self.critic_optim", "self.critic_target", False),
        ("self.optimizer", "self.memory.sample", False),
        ("self.optimizer", "self.prepare_batch", False),
        ("engine.d_optimizer", "engine.d_loss", False),
        ("d_opt", "denormalize", False),
    ],
)
def test_which_callee_an_optimizer_is_named_after(optimizer, callee, steps):
    assert conventions.steps(optimizer, callee) is steps


def test_each_script_gets_the_clone_that_it_needs():
    script = (
        "import torch\nfrom shared import halve\n"
        "x = torch.ones(3, requires_grad=True) * 2\ny = x.{}()\nhalve(x)\n(x + y).sum().backward()\n"
    )
    texts = {"/p/shared.py": "def halve(t):\n    t *= 0.5\n"}
    texts |= {f"/p/{name}.py": script.format(name) for name in ("sin", "cos")}
    changed = repair(Project("/p", texts)).changed
    cloned = "# Cloned, since `halve` changes this tensor in place.\ny = x.clone()"
    assert changed == {path: text.replace("y = x", cloned) for path, text in texts.items() if "y = x" in text}


def test_every_kind_of_edit_states_what_it_owes():
    assert set(gate.OWED) == set(Edit.__subclasses__())
    assert all(uses and all(uses) for uses in gate.OWED.values())


def test_an_edit_that_states_nothing_is_never_safe(monkeypatch):
    monkeypatch.delitem(gate.OWED, Rebind)
    assert not gate.judge([REBIND], Objects()).repairs[0].safe


def test_a_repair_that_drops_terms_needs_a_convention():
    assert not gate.judge([REBIND._replace(keeps_losses=False)], Objects()).repairs[0].safe


def test_a_claim_about_code_that_the_run_did_not_reach_is_unmet():
    project = Project("/p", {"/p/f.py": "import torch\n"})
    evidence = RecordEvidence(Study(run_entry(project, Entry("/p/f.py"))[0]))
    assert all(evidence.objection(claim) and not evidence.reply(claim) for claim in CLAIMS)


def test_a_failure_that_is_shown_answers_no_other_doubt():
    may_work, reader = Objection("a setting", may_work=True), Objection("a reader")
    for evidence, is_released in (
        (Objects(tensor=may_work), True),
        (Objects(tensor=may_work, unread=reader), False),
    ):
        (held,) = gate.judge([REBIND], evidence).repairs
        assert not held.safe and gate.shown_to_fail(held).safe is is_released


def test_the_manual_lists_exactly_the_conventions_for_dropping_terms():
    page = (CHECKOUT / "docs" / "assumptions.md").read_text(encoding="utf-8")
    table = page.partition("| Convention | It shows in |\n|---|---|\n")[2].partition("\n\n")[0]
    listed = [row.split(" | ")[0].removeprefix("| ") for row in table.splitlines()]
    assert [words[0].lower() + words[1:] for words in listed] == list(CONVENTIONS.values())


@pytest.mark.parametrize(("pin", "is_copied"), [("1.7.1", False), ("1.13.0", True)])
def test_copies_are_saved_only_where_torch_has_the_hooks(cli, pin, is_copied):
    fixture = CHECKOUT / "tests/fixtures/buffer-write/positive-weights-rescaled/before.py"
    lay_out({"main.py": fixture.read_text(encoding="utf-8"), "requirements.txt": f"torch=={pin}\n"})
    assert ("saved_tensors_hooks" in cli("apply", "--diff").text) is is_copied


@pytest.mark.parametrize(("other", "is_doubted"), [("pass", False), ("zeroed(batch.labels)", True)])
def test_a_clone_of_a_parameter_must_allow_for_calls_that_were_not_run(other, is_doubted):
    text = f"""import torch
def zeroed(labels):
    labels[labels < 0.3] = 0
    return labels.sum()
def evaluate(batch):
    {other}
zeroed(torch.ones(3, requires_grad=True).sigmoid()).backward()
"""
    project = Project("/p", {"/p/main.py": text})
    source = project.parse("/p/main.py")
    claim = source.claim("unread", "expression", source.tree.body[1].args.args[0])
    objection = RecordEvidence(Study(run_entry(project, Entry("/p/main.py"))[0])).objection(claim)
    assert (objection and objection.reason.startswith("not every call of `zeroed`")) == (is_doubted or None)


@pytest.mark.parametrize(("library", "is_reported"), [("tensorflow", False), ("kernels", True)])
def test_an_op_of_another_framework_saves_nothing(library, is_reported):
    text = f"""import torch
import {library} as ops
class Head(torch.nn.Module):
    def forward(self, x):
        y = ops.pow(x, 2)
        y *= 3
        return y
"""
    assert bool(repair(Project("/p", {"/p/head.py": text})).first) is is_reported
