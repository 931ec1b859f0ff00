"""The names of dtypes against torch itself."""

import pytest
import torch
from inplacefix.analysis.record import dtypes

EXACT = {torch.bool: "bool", torch.uint8: "uint8", torch.float32: "float32", torch.float64: "float64"}
NAMES = [
    name
    for name in ("float", *dtypes.DTYPES)
    if name.endswith("Tensor") or isinstance(getattr(torch, name, None), torch.dtype)
]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_means_what_it_does_in_torch(name):
    converted = torch.zeros(1).type(getattr(torch, name))
    expected = EXACT.get(converted.dtype, "other" if converted.is_floating_point() else "int")
    assert dtypes.by_name(f"torch.{name}") == expected
