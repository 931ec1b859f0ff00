"""Every public tensor function, layer, distribution and transform of torch has a row, or a reason not to."""

import inspect
import re

import pytest
import torch
from inplacefix.analysis.models.torch import distributions
from inplacefix.analysis.models.torch.ops import table

# By reason, patterns of the names without a row.
FUNCTIONS = {
    "settings, queries and tools, which compute no tensor": r"""
        (is|get|set|are|use|has|sym|parse|import|autocast)_\w+
        \w+_(type|types|cache|threads|data_ptr|hook|list) (initial_|manual_)?seed thread_safe_generator
        broadcast_shapes can_cast typename classproperty compiled_with_cxx11_abi
        merge_type_from_type_comment prepare_\w+ profiler_\w+ dim_order assert_int_or_pair
        boolean_dispatch handle_torch_function record_stream (untyped_)?storage""",
    "they run a function that they are given": r"""
        compile cond while_loop vmap fork wait apply_ map2?_""",
    "they exchange data with files, devices or other libraries": r"""
        load save from_file to_dlpack pin_memory ipu mtia xpu module_load""",
    "modelled in code": r"""
        backward detach_? requires_grad_ retain_grad broadcast_tensors meshgrid set_ float_power_""",
    "removed from torch, deprecated or undocumented": r"""
        eig lstsq matrix_rank solve symeig reinforce resize resize_as_? unsafe_\w+ index slice_inverse
        as_subclass embedding_renorm_ gru lstm rnn_relu rnn_tanh""",
    "the kernels of one backend": r"""
        (cudnn|miopen|mkldnn|fbgemm|native|fused|batch_norm)_\w+""",
    "for sparse, nested, quantized or narrow types, which the probe cannot watch": r"""
        \w*sparse\w* \w*quantize\w* q_\w+ qscheme int_repr choose_qparams_optimized coalesce dense_dim
        (c?col_|c?row_)?indices(_copy)? values(_copy)? to_(dense|mkldnn|padded_tensor) [dh]?smm h?spmm
        s(sp)?addmm scaled_(grouped_)?mm chalf""",
    "their outputs or their backward do not fit a row": r"""
        lobpcg view_as_complex_copy histogramdd vander""",
}
# The parts of networks, and base classes. The containers are modelled in code.
NO_LAYERS = {
    "Module", "Container", "RNNBase", "RNNCellBase", "DataParallel", "Sequential", "ModuleDict", "ModuleList",
    "ParameterDict", "ParameterList",
}  # fmt: skip
# Base classes, and the transforms that hand slices, or everything, to what they hold.
NO_DISTRIBUTIONS = {
    "Distribution", "ExponentialFamily", "Transform", "CatTransform", "StackTransform",
    "CumulativeDistributionTransform",
}  # fmt: skip
OWNERS = [torch, torch.Tensor, torch.nn.functional, torch.linalg, torch.fft, torch.special]


def without_row(owner):
    prefix = "torch.Tensor" if owner is torch.Tensor else owner.__name__
    public = (name for name in dir(owner) if name[0] != "_" and inspect.isroutine(getattr(owner, name)))
    return {name for name in public if not table.function(f"{prefix}.{name}")}


@pytest.mark.parametrize("owner", OWNERS, ids=lambda owner: owner.__name__)
def test_every_function_has_a_row(owner):
    excused = re.compile("|".join(" ".join(FUNCTIONS.values()).split()))
    assert {name for name in without_row(owner) if not excused.fullmatch(name)} == set()


def subclasses(module, *bases):
    return {name for name, kind in vars(module).items() if inspect.isclass(kind) and issubclass(kind, bases)}


def test_every_layer_has_a_row():
    assert subclasses(torch.nn, torch.nn.Module) - set(table.layer_index()) == NO_LAYERS


def test_every_distribution_and_transform_has_a_row():
    module = torch.distributions
    every = subclasses(module, module.Distribution, module.Transform)
    assert every - set(table.distribution_index()) - set(distributions.WRAPPERS) == NO_DISTRIBUTIONS
