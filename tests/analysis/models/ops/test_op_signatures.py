"""The op table's parameter names, their order, and what it says of a layer's state."""

import inspect

import pytest
import torch
from inplacefix.analysis.models.torch.ops import table

from tests.analysis.models.ops.op_subjects import (
    SUBJECTS,
    build_layer,
    held_tensors,
    layer_samples,
    split_key,
    torch_object,
)

pytestmark = pytest.mark.filterwarnings("ignore")

SCHEMA_PREFIXES = {
    "torch": "",
    "Tensor": "",
    "torch.nn.functional": "",
    "torch.linalg": "linalg_",
    "torch.special": "special_",
    "torch.fft": "fft_",
}


def python_signature(target):
    """The positional names and all names, or None if the signature is hidden."""
    if not inspect.isfunction(target):
        return None
    # Functions whose outputs depend on a flag are wrappers that take *args.
    if "if_false" in target.__code__.co_freevars:
        return python_signature(inspect.getclosurevars(target).nonlocals["if_false"])
    params = inspect.signature(target).parameters.values()
    positional = [p.name for p in params if p.kind is p.POSITIONAL_OR_KEYWORD]
    return positional, {p.name for p in params}


def schema_signatures(prefix, name):
    for schema in torch._C._jit_get_schemas_for_operator(f"aten::{SCHEMA_PREFIXES[prefix]}{name}"):
        yield [a.name for a in schema.arguments if not a.kwarg_only], {a.name for a in schema.arguments}


def assert_agrees(params, signatures):
    """The row starts like an overload, as far as both go, and every name in it is one of torch's."""
    known = set().union(*(names for _, names in signatures))
    assert set(params) <= known
    matched = [
        min(len(params), len(positional))
        for positional, _ in signatures
        if params[: len(positional)] == positional[: len(params)]
    ]
    ever_positional = {name for positional, _ in signatures for name in positional}
    assert matched and not ever_positional & set(params[max(matched) :]) - {"dtype"}, signatures


def inspectable():
    for key in table.op_index():
        prefix, name = split_key(key)
        op = SUBJECTS[key].op
        if prefix == "operator" or any(param[0] == "*" for param in op.params):
            continue
        target = torch_object(prefix, op.name)
        if own := python_signature(target):
            signatures = [own]
        elif prefix in SCHEMA_PREFIXES and callable(target):
            signatures = list(schema_signatures(prefix, op.name))
        else:
            continue
        receiver = "x" if name == "vector_norm" else "input"
        params = ["self" if param == receiver else param for param in op.params]
        renamed = [
            (["self" if n == receiver else n for n in positional], {*names, "self"} - {receiver})
            for positional, names in signatures
        ]
        if renamed and key not in BOUND_BY_HAND:
            yield pytest.param(params, renamed, id=key)


# Their Python bindings differ from their schemas. The sample calls still pass their arguments by keyword.
BOUND_BY_HAND = {"torch.nonzero"} | {
    f"Tensor.{name}" for name in ("where", "polygamma", "nonzero", "cpu", "cuda", "copy_")
}


@pytest.mark.parametrize(("params", "signatures"), list(inspectable()))
def test_function_params(params, signatures):
    assert_agrees(params, signatures)


def starts_like(params, function):
    positional = python_signature(function)[0][1:]
    return list(params) == positional[: len(params)]


@pytest.mark.parametrize("name", table.layer_index())
def test_layer(name):
    row, kind = table.layer(name), getattr(torch.nn, name)
    assert starts_like(row.forward.params, kind.forward)
    # The recurrent layers hide their parameters behind *args.
    hidden = name in ("Identity", "RNN", "GRU", "LSTM")
    assert hidden or starts_like(row.init, kind.__init__)

    module = build_layer(name, layer_samples(name)[0])
    assert (*row.weights, *row.buffers) == tuple(held_tensors(module))
    given = {"weight", "pos_weight"} & set(inspect.signature(kind).parameters)
    assert given <= {*row.buffers, *row.weights}
    own = tuple(name for name, _ in module.named_parameters())
    assert row.weights == (own if set(own) <= {"weight", "bias"} else ("weight",))
    assert row.statistics == (getattr(module, "running_mean", None) is not None)
    obeys_flag = hasattr(module, "inplace") and "inplace" in inspect.getsource(kind.forward)
    assert (row.inplace is not None) == obeys_flag


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_recurrent_layer_takes_its_arguments_in_the_rows_order(name):
    values = {"input_size": 2, "hidden_size": 5, "num_layers": 3, "nonlinearity": "relu", "bias": False}
    values |= {"batch_first": True, "dropout": 0.5, "bidirectional": False, "proj_size": 4}
    given = {param: values[param] for param in table.layer(name).init}
    module = getattr(torch.nn, name)(*given.values())
    assert {param: getattr(module, param) for param in given} == given


@pytest.mark.parametrize("name", table.distribution_index())
def test_distribution(name):
    row, kind = table.distribution(name), getattr(torch.distributions, name)
    assert starts_like(row.init.params, kind.__init__)
    for member, op in row.members.items():
        found = inspect.getattr_static(kind, "_inverse" if member == "inv" else member, None)
        assert inspect.isfunction(found) == (bool(op.params) or member == "entropy"), member
        assert not op.params or starts_like(op.params, found), member
