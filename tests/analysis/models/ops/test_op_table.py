"""Looking rows up, and the probe's own power to reject a wrong row."""

import operator
import subprocess
import sys

import pytest
import torch
from inplacefix.analysis.models.torch.ops import table
from inplacefix.analysis.models.torch.ops.notation import lines, parse_op
from inplacefix.analysis.models.torch.ops.schema import Op, Saved

from tests.analysis.models.ops.op_subjects import SUBJECTS
from tests.analysis.models.ops.test_op_rows import check

# Underscore methods that write no values, swap the storage, are for sparse tensors, or are hardly used.
NO_ROW = {
    "detach_",
    "requires_grad_",
    "resize_as_sparse_",
    "sparse_resize_",
    "sparse_resize_and_clear_",
    "float_power_",
    "apply_",
    "set_",
    "map_",
    "map2_",
}


def test_every_underscore_method_has_a_row():
    names = {name for name in dir(torch.Tensor) if name.endswith("_") and not name.startswith("_")}
    assert {name for name in names if table.method(name) is None} == NO_ROW


def test_unknown_names_have_no_row():
    assert table.function("torch.no_such_op") is None
    assert table.function("Tensor.add") is None
    assert table.function("torch.add_") is None
    assert table.method("linear") is None
    assert table.inplace_form("torch.nn.functional.gelu") is None
    assert table.layer("Sequential") is None
    assert table.distribution("Distribution") is None


def test_a_method_may_be_called_unbound():
    assert table.function("torch.Tensor.add_") == table.method("add_")


def test_augmented_matmul_is_out_of_place():
    left = torch.ones(2, 2)
    assert operator.imatmul(left, left) is not left
    assert table.operator("MatMult=") is None


def test_no_name_has_two_rows():
    keys = [
        f"{prefix}.{name.rstrip('+')}"
        for topic in table.TOPICS
        for prefixes, names, _ in lines(topic.OPS)
        for prefix in prefixes
        for name in names
    ]
    written = {key for key, (_, _, twin) in table.op_index().items() if twin is None}
    assert sorted(keys) == sorted(written)


def test_the_table_loads_without_torch():
    code = (
        "import sys, inplacefix.analysis.models.torch.ops.table as t; "
        "t.method('add'); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_notation():
    assert parse_op("f", "a ~mask *rest | mask a?rest,mask | ->(ti):values,indices draws int") == Op(
        "f",
        ("a", "mask", "*rest"),
        (Saved("mask"), Saved("a", ("rest", "mask"))),
        outputs="(ti)",
        fields=("values", "indices"),
        constants=("mask",),
        draws=True,
        dtype="int",
    )


def test_a_misspelt_trait_is_named():
    with pytest.raises(ValueError, match="row f: unknown trait 'veiw'"):
        parse_op("f", "input | | veiw")


@pytest.mark.parametrize(
    ("label", "wrong", "complaint"),
    [
        ("torch.relu", {"saves": ()}, "too few saves"),
        ("torch.add", {"saves": (Saved("result"),)}, "too many saves"),
        ("torch.mul", {"saves": (Saved("input"), Saved("other"))}, "too many saves"),
        ("Tensor.mul_", {"saves": (Saved("input"), Saved("other", ("input",)))}, "too many saves"),
        ("nn.LSTMCell", {"saves": (Saved("input", ("weight",)), Saved("hx"), Saved("weight"))}, "too few"),
        ("Tensor.view", {"result": "fresh"}, "result"),
        ("Tensor.reshape", {"result": "view"}, "result"),
        ("Tensor.chunk", {"result": "view"}, "result"),
        ("Tensor.add_", {"mutates": None}, "mutates"),
        ("Tensor.view_as", {"constants": ()}, "constants"),
        ("torch.add", {"constants": ("other",)}, "constants"),
        ("torch.randn", {"draws": False}, "draws"),
        ("torch.eq", {"dtype": "same"}, "dtype"),
        ("torch.eq", {"outputs": "t"}, "outputs"),
        ("torch.add", {"rank": "same"}, "rank"),
        ("torch.sort", {"fields": ()}, "fields"),
    ],
)
def test_a_wrong_row_is_rejected(label, wrong, complaint):
    subject = SUBJECTS[label]
    with pytest.raises(AssertionError, match=complaint):
        check(subject._replace(op=subject.op._replace(**wrong)))


def test_a_wrong_twin_is_rejected():
    with pytest.raises(AssertionError, match="not close"):
        check(SUBJECTS["Tensor.add_"]._replace(twin="Tensor.sub"))


def test_a_row_without_a_sample_is_rejected():
    with pytest.raises(AssertionError, match="add a sample call"):
        check(SUBJECTS["torch.add"]._replace(samples={}))
