"""Every row of the op table says what real torch does: no less, and no more."""

import pytest
import torch
from inplacefix.analysis.models.torch.ops import table

from tests.analysis.models.ops.op_cuda import saved_on_cuda
from tests.analysis.models.ops.op_probe import (
    can_need_gradient,
    claimed,
    gradient_patterns,
    layout,
    observe,
    saves_column,
    storage,
    tensors,
)
from tests.analysis.models.ops.op_subjects import SELECTED_BY_GRADIENT, SUBJECTS

pytestmark = pytest.mark.filterwarnings("ignore")

# No CPU build can run it; test_cuda_is_described_like_cpu stands in.
NEEDS_A_GPU = "Tensor.cuda"
ONLY_SINGLE = {"FloatTensor", "grouped_mm", "fake_quantize_per_channel_affine"}
STATISTICS = {"running_mean", "running_var"}


@pytest.mark.parametrize("label", [label for label in SUBJECTS if label != NEEDS_A_GPU])
def test_row_matches_torch(label):
    check(SUBJECTS[label])


def check(subject):
    assert subject.samples, "add a sample call to op_samples.py"
    op, everything, fullest = subject.op, [], []
    for text, sample in subject.samples.items():
        operands = sample((), torch.float32).operands
        names = [name for name in operands if can_need_gradient(operands[name]) and name not in op.constants]
        required = {name for name in names if (subject.label, name) in SELECTED_BY_GRADIENT}
        patterns = [needs for needs in gradient_patterns(names) if required <= needs]
        runs = [observe(sample(needs, torch.float32), needs) for needs in patterns]
        everything += runs
        fullest.append(runs[-1])
        check_constants(op, sample, operands)
        if subject.twin:
            check_twin(op, SUBJECTS[subject.twin], text, runs[-1])
    check_saves(subject, everything)
    for sample, seen in zip(subject.samples.values(), fullest, strict=True):
        check_real_writes(subject, sample, seen)
    check_gradient_paths(op, fullest)
    dtypes = {check_dtype(op, sample) for sample in subject.samples.values()}
    assert op.dtype != "other" or dtypes != {torch.float32}, "dtype: always the default"
    check_sharing(op, fullest)
    for seen in everything:
        # An instance norm counts the move of its statistics as a write, but saves only copies of them.
        assert seen.written - (STATISTICS - seen.saved) <= {op.mutates}, "mutates"
    for seen in fullest:
        check_outputs(op, seen)
        check_rank(op, seen)
    assert any(seen.drew for seen in everything) == op.draws, "draws"
    if op.mutates:
        assert any(seen.written for seen in fullest), "mutates"
        assert all(seen.returned is seen.operands[op.mutates][0] for seen in fullest), "returns its target"
    if "t" in op.outputs and fullest[0].outputs:
        assert any(any(seen.differentiable) for seen in fullest), "outputs: never differentiable"


def check_saves(subject, observations):
    op, on_cuda = subject.op, saved_on_cuda(subject.label)
    hint = f"saves, as seen on the CPU: {saves_column(observations)}"
    justified, stated = set(), set()
    for seen in observations:
        said = claimed(op, seen.needs, len(seen.outputs))
        found = seen.saved | on_cuda if seen.needs else seen.saved
        assert found <= said, f"too few {hint}"
        if len(seen.needs) == 1 and (seen.reached or not seen.outputs):
            stated |= {(what, seen.needs) for what in said}
            justified |= {(what, seen.needs) for what in found}
    # A claim that no sample could bear out, because they never pass both operands together, costs nothing.
    testable = {
        (what, seen.needs)
        for seen in observations
        for what in [*seen.operands, *(f"result{i}" for i in range(len(seen.outputs)))]
    }
    assert stated & testable <= justified, f"too many {hint}"
    named = {name for what, when in op.saves for name in (what, *when) if not name.startswith("result")}
    assert named <= {name for seen in observations for name in seen.operands}, "saves: in no sample"


def check_real_writes(subject, sample, seen):
    """The hooks switch the version check off, so ask that too: what a row leaves out may be written."""
    if not any(seen.differentiable):
        return
    call = sample(seen.needs, torch.float32)
    outputs = tensors(call.run())
    loss = sum((t * torch.ones_like(t)).sum().real for t in outputs if t.requires_grad)
    named = {name: tensors(value) for name, value in call.operands.items()}
    named |= {f"result{i}": [t] for i, t in enumerate(outputs)}
    said = claimed(subject.op, seen.needs, len(outputs)) | claimed(
        subject.earlier or subject.op, seen.needs, 0
    )
    kept = {storage(t) for name in said for t in named.get(name, ())}
    torch.autograd.graph.increment_version(
        [t for t in tensors(list(named.values())) if storage(t) not in kept]
    )
    loss.backward()


def check_constants(op, sample, operands):
    for name in op.constants:
        if can_need_gradient(operands.get(name)):
            try:
                reached = observe(sample({name}, torch.float32), {name}).reached
            except RuntimeError as error:
                assert "not differentiable" in str(error) or "requires_grad" in str(error)
            else:
                assert not reached, f"constants: a gradient reaches {name}"


def check_gradient_paths(op, observations):
    if any(any(seen.differentiable) for seen in observations):
        given = {name for seen in observations for name in seen.operands}
        reached = {name for seen in observations for name in seen.reached}
        assert given - reached <= set(op.constants), f"constants: no gradient reaches {given - reached}"


def check_sharing(op, observations):
    base = op.shares or next(iter(op.params), "").lstrip("*")
    shared = []
    for seen in observations:
        storages = set(map(storage, seen.outputs))
        owners = {name for name, group in seen.operands.items() if storages & set(map(storage, group))}
        assert owners <= {base}, f"shares the storage of {owners}"
        if base in seen.operands or op.result != "view":
            shared.append(bool(owners))
    if not observations[0].operands or (op.result == "pieces" and op.outputs == "i"):
        return
    expected = {"view": {True}, "pieces": {True}, "maybe-view": {True, False}}.get(op.result, {False})
    assert set(shared) == expected, f"result: shared in {shared}"
    for seen in observations:
        if seen.outputs and seen.differentiable[0] and seen.outputs[0]._is_view():
            assert refuses_writes(seen.outputs[0]) == (op.result == "pieces"), "result: pieces"


def refuses_writes(view):
    try:
        view.mul_(1)
    except RuntimeError as error:
        return "returns multiple views" in str(error)
    return False


def check_outputs(op, seen):
    if isinstance(seen.returned, (torch.distributions.Distribution, torch.distributions.Transform)):
        return
    assert (op.result == "python") == (not seen.outputs), "result: python"
    if not seen.outputs:
        return
    found = layout(seen.returned, seen.differentiable)
    if op.result == "pieces" or op.several:
        assert found == f"({op.outputs * len(seen.outputs)})", f"outputs: {found}"
    else:
        # A sample of integers or Python values shows the layout alone.
        expected = op.outputs if seen.needs else op.outputs.replace("t", "i")
        assert found == expected, f"outputs: {found}"
    assert tuple(getattr(type(seen.returned), "__match_args__", ())) == op.fields, "fields"


def check_dtype(op, sample):
    """With double operands, an op that follows them differs from one that gives the default float type."""
    call = sample((), torch.float32 if op.dtype == "other" or op.name in ONLY_SINGLE else torch.float64)
    returned = call.run()
    if isinstance(returned, torch.distributions.Distribution) or not tensors(returned):
        return None
    found = tensors(returned)[0].dtype
    given = {t.dtype for t in tensors(list(call.operands.values()))}
    fits = {
        "same": not given or found in given or found in {dtype.to_real() for dtype in given},
        "bool": found is torch.bool,
        "int": not (found.is_floating_point or found.is_complex or found is torch.bool),
        "float": found is torch.float32,
        "other": found.is_floating_point or found.is_complex,
    }
    assert fits[op.dtype], f"dtype: {found}"
    return found


def check_rank(op, seen):
    if op.rank == "same" and (first := seen.operands.get(op.params[0].lstrip("*"))):
        assert seen.outputs[0].ndim == first[0].ndim, "rank"
    if op.rank == "broadcast":
        assert seen.outputs[0].ndim == max(t.ndim for t in tensors(list(seen.operands.values()))), "rank"


def check_twin(op, twin, text, seen):
    assert twin.op.params[: len(op.params)] == op.params and not twin.op.mutates, "twin"
    theirs = observe(twin.samples[text](seen.needs, torch.float32), seen.needs)
    torch.testing.assert_close(seen.outputs, theirs.outputs)
    torch.testing.assert_close(list(seen.gradients), list(theirs.gradients))


def test_cuda_is_described_like_cpu():
    cuda, cpu = table.method("cuda"), table.method("cpu")
    assert cuda._replace(name=cpu.name, params=cpu.params) == cpu
