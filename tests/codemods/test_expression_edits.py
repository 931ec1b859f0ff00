import pytest
from inplacefix.analysis.edits import CloneAtSave, Detach, FlagOff, OutOfPlace, SetKeyword, Substitute
from inplacefix.codemods.apply import EditError

from tests.codemods.spans import File, edited


@pytest.mark.parametrize(
    ("before", "code", "after"),
    [
        ("y = w * self.noise", "self.noise", "y = w * self.noise.clone()"),
        ("y = a + b", "a + b", "y = (a + b).clone()"),
        ("y = (a + b) * c", "a + b", "y = (a + b).clone() * c"),
        ("y = f(a + b)", "a + b", "y = f((a + b).clone())"),
        ("y = f((a + b))", "a + b", "y = f((a + b).clone())"),
        ("y = f(k=(-a))", "-a", "y = f(k=(-a).clone())"),
        ("y = (\n    a\n    + b\n)", "a\n    + b", "y = (\n    a\n    + b\n).clone()"),
        ("y = f(c,  # (\n  a + b)", "a + b", "y = f(c,  # (\n  (a + b).clone())"),
        ("y = (a  # why\n  .b())", "a  # why\n  .b()", "y = (a  # why\n  .b().clone())"),
        ("y = 'é→' and ñ[0]", "ñ[0]", "y = 'é→' and ñ[0].clone()"),
        ("y = [v for v in vs if(a)]", "a", "y = [v for v in vs if(a.clone())]"),
    ],
)
def test_clone_at_save(before, code, after):
    assert edited(before, CloneAtSave, code) == after


def test_detach_and_clone_of_one_expression():
    file = File("y = (a - b) * c\n")
    edits = file.edit(CloneAtSave, "a - b"), file.edit(Detach, "a - b"), file.edit(Detach, "a")
    assert file.apply(*edits) == "y = (a.detach() - b).detach().clone() * c\n"


@pytest.mark.parametrize(("text", "code"), [("y = 1", "y"), ("f(*a)", "*a"), ("a[1:2]", "1:2")])
def test_only_a_value_is_detached(text, code):
    with pytest.raises(EditError, match="not a value"):
        edited(text, Detach, code)


@pytest.mark.parametrize("flag", ["True", "1"])
def test_flag_off(flag):
    assert edited(f"nn.ReLU(inplace = {flag})\n", FlagOff, flag) == "nn.ReLU(inplace = False)\n"


def test_a_string_is_no_flag():
    with pytest.raises(EditError, match="not a flag"):
        edited("f('yes')", FlagOff, "'yes'")


@pytest.mark.parametrize(
    ("call", "twins", "assign_to", "after"),
    [
        ("y.tanh_()", ("tanh",), "y", "y = y.tanh()"),
        ("torch.relu_(y)", ("relu",), None, "torch.relu(y)"),
        ("relu_(y)", ("relu",), "s.y", "s.y = relu(y)"),
        ("y.mul_(z.add_(1)).t().add_(1)", ("add", None, "mul"), "y", "y = y.mul(z.add_(1)).t().add(1)"),
        ("y.abs_().T[0].exp_()", ("exp", "abs"), None, "y.abs().T[0].exp()"),
    ],
)
def test_out_of_place(call, twins, assign_to, after):
    assert edited(f"if c: {call}  # x\n", OutOfPlace, call, twins, assign_to) == f"if c: {after}  # x\n"


def test_a_call_added_inside_a_chain_does_not_shift_the_twins():
    file = File("y.mul_(2).add_(1)\n")
    chain = file.edit(OutOfPlace, "y.mul_(2).add_(1)", ("add", "mul"), "y")
    assert file.apply(chain, file.edit(CloneAtSave, "y.mul_(2)")) == "y = y.mul(2).clone().add(1)\n"


@pytest.mark.parametrize(
    ("twins", "assign_to", "cause"), [(("a", "b"), None, "fewer than"), (("exp",), "y", "whole statement")]
)
def test_out_of_place_refuses(twins, assign_to, cause):
    with pytest.raises(EditError, match=cause):
        edited("z = y.exp_()\n", OutOfPlace, "y.exp_()", twins, assign_to)


def test_substitute():
    file = File("loss = old[i] * 2\n")
    fresh = file.edit(Substitute, "old[i]", "critic(s)")
    assert file.apply(file.edit(Detach, "old[i]"), fresh) == "loss = critic(s).detach() * 2\n"
    assert file.apply(file.edit(Substitute, "old[i]", "a + b")) == "loss = (a + b) * 2\n"
    with pytest.raises(EditError, match="undo another edit"):
        file.apply(fresh, file.edit(Detach, "old"))
    with pytest.raises(EditError, match="two edits"):
        file.apply(fresh, file.edit(Substitute, "old[i]", "other"))


@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        ("f()", "1", "f(k=1)"),
        ("f(a)", "1", "f(a, k=1)"),
        ("f(k = 0, b=2)", "1", "f(k = 1, b=2)"),
        ("f(x for x in y)", "1", "f((x for x in y), k=1)"),
        ("f(\n    a,  # one\n)", "1", "f(\n    a,  # one\n    k=1,\n)"),
        ("f(\n    a, b\n)", "1", "f(\n    a, b, k=1\n)"),
        ("f(k=1)", None, "f()"),
        ("f( k=1 )", None, "f()"),
        ("f(a, k=1)", None, "f(a)"),
        ("f(k=1, b=2)", None, "f(b=2)"),
        ("f(a, k=1, b=2)", None, "f(a, b=2)"),
        ("f(a,\n  k=1)", None, "f(a)"),
        ("f(a,  # one\n  k=1)", None, "f(a  # one\n  )"),
        ("f(\n    k=1,\n)", None, "f()"),
        ("f(\n    k=1\n)", None, "f()"),
        ("f(\n    a,  # one\n    k=1,\n)", None, "f(\n    a,  # one\n)"),
        ("f(\n    k=1,  # why\n    b=2,\n)", None, "f(\n    # why\n    b=2,\n)"),
    ],
)
def test_set_keyword(before, value, after):
    assert edited(before, SetKeyword, before, "k", value) == after


def test_one_keyword_goes_and_another_comes():
    call = "loss.backward(retain_graph=True)"
    file = File(call)
    edits = (
        file.edit(SetKeyword, call, "retain_graph", None),
        file.edit(SetKeyword, call, "inputs", "list(ps)"),
    )
    assert file.apply(*edits) == "loss.backward(inputs=list(ps))"
    with pytest.raises(EditError, match="no keyword `inputs`"):
        file.apply(file.edit(SetKeyword, call, "inputs", None))
