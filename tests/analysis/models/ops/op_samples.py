"""Sample calls for the op table's rows: `names | arguments ; other arguments`.

A parameter in USUAL that a sample leaves out gets a 3x3 tensor (`...` leaves it out for good), so a row that
needs no more than those has no line here. A name may carry the last part of its prefix, "functional.unfold".
An in-place op uses the samples of its twin, except those that start with "!".
"""

from typing import NamedTuple

import numpy  # noqa: F401  (the samples use it)
import torch

USUAL = {
    "input",
    "other",
    "target",
    "left",
    "right",
    "operand",
    "x1",
    "x2",
    "input1",
    "input2",
    "x",
    "y",
    "A",
}
POSITIONAL_ONLY = {"from_numpy", "is_tensor"}


class Made(NamedTuple):
    """A distribution as an argument."""

    name: str
    given: dict


def x(*shape):
    return torch.rand(shape) * 0.8 + 0.1


def z(*shape):
    return torch.complex(x(*shape), x(*shape))


def ints(*shape):
    return torch.randint(3, shape)


def mask(*shape):
    return ints(*shape) > 0


def signs(*shape):
    return mask(*shape) * 2.0 - 1


def definite():
    return torch.eye(3) + 0.1


def order():
    return torch.tensor([2, 0, 1])


def pivots():
    return torch.tensor([1, 2, 3]).int()


def full(size, value):
    return torch.full((size,), value)


def image(dimensions):
    return x(2, 4, *[4] * dimensions)


def pooled(dimensions):
    return torch.zeros(image(dimensions).shape, dtype=torch.long)


FUNCTIONS = """
add sub subtract mul multiply div divide true_divide floor_divide remainder fmod xlogy xlog1py copysign rsub
    eq ne lt le gt ge not_equal less less_equal greater greater_equal | other=x(3); !input=x(3); other=2
maximum minimum fmax fmin max.other min.other atan2 arctan2 logaddexp logaddexp2 hypot isclose
    | other=x(3); !input=x(3)
Add Sub Mult FloorDiv Pow Eq NotEq Lt LtE Gt GtE | right=x(3); !left=x(3); right=2; !left=2
Div Mod | right=x(3); !left=x(3); right=2
Div.number | left=1
Pow.tensor | right=x(3)
MatMult | ; left=x(2, 3, 3); right=x(3)
BitAnd BitOr BitXor LShift RShift | left=ints(3, 3), right=ints(3); !left=1, right=ints(3)
Invert | operand=mask(3); operand=ints(3)
bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift gcd lcm
    | input=ints(3, 3), other=ints(3)
logical_and logical_or logical_xor | input=mask(3, 3), other=mask(3); !input=x(3)
bitwise_not logical_not | input=mask(3)
acosh arccosh | input=x(3) + 1
clamp clip | min=0.2, max=0.7; min=0.2; min=x(3), max=x(3) + 1; !input=x(3), min=x(3, 3)
clamp_min | min=0.2; min=x(3)
clamp_max | max=0.7; max=x(3)
pow | exponent=2
pow pow.tensor | exponent=x(3); !input=x(3), exponent=x(3, 3)
mvlgamma | p=1
polygamma | n=1
heaviside | values=x(3)
conj_physical | ; input=z(3)
lerp | end=x(3), weight=0.3; end=x(3, 3), weight=x(3)
addcmul addcdiv | tensor1=x(3), tensor2=x(3, 3), value=2
masked_fill | mask=mask(3), value=0; mask=mask(3, 3), value=x(); !input=x(3), mask=mask(3, 3), value=0
masked_scatter | mask=mask(3, 3), source=x(9)
masked_select | mask=mask(3, 3)
where | condition=mask(3); condition=mask(2, 3, 3), other=0.0
where.condition | condition=mask(3, 3)
complex | real=x(3), imag=x(3, 3)
polar | abs=x(3), angle=x(3, 3)
isin | elements=ints(3, 3), test_elements=ints(2)
bucketize | boundaries=torch.arange(3.0), right=True
searchsorted | sorted_sequence=torch.arange(3.0), right=True

sum mean nansum nanmean prod var std var_mean std_mean amax amin aminmax any all argmax argmin count_nonzero
    | ; dim=1
norm | ; p=1; p=2, dim=1, keepdim=True; p=3; p=torch.inf
max.dim min.dim median.dim nanmedian.dim mode logsumexp softmax log_softmax softmin cumsum cumprod
    logcumsumexp cummax cummin sort argsort unsqueeze unbind | dim=1
kthvalue topk | k=2
quantile nanquantile | q=0.4; q=x(2), dim=1
diff | ; prepend=x(3, 1), append=x(3, 1)
renorm | p=2, dim=0, maxnorm=0.5
bincount | input=ints(5)
item | input=x()
numpy | force=True
is_tensor | obj=x(3)

transpose swapdims | dim0=0, dim1=1
swapaxes | axis0=0, axis1=1
movedim moveaxis | source=0, destination=1
squeeze | ; input=x(1, 3), dim=0
narrow | dim=0, start=1, length=2
select | dim=0, index=1
unflatten | dim=1, sizes=(3, 1)
broadcast_to expand | size=(2, 3, 3)
view | size=(9,)
as_strided | size=(2,), stride=(1,)
flatten ravel contiguous | ; input=x(3, 3).T
reshape | shape=(9,); input=x(3, 3).T, shape=(9,)
reshape_as | other=x(9); input=x(3, 3).T, other=x(9)
view_as | other=x(9)
expand_as | other=x(2, 3, 3)
chunk | chunks=3
torch.split | tensor=x(3, 3), split_size_or_sections=1
split | split_size=1
split_with_sizes | split_sizes=[1, 2]
roll | shifts=1
permute flip tile | dims=(1, 0)
repeat | repeats=(2, 1, 1)
repeat_interleave | repeats=2; repeats=order(), dim=0
diag | input=x(3); input=x(3, 3), diagonal=1
Tensor.unfold | dimension=0, size=2, step=1
gather | dim=1, index=ints(3, 2)
take_along_dim | indices=ints(3, 2), dim=1
take | index=order()
index_select | dim=0, index=order()
scatter scatter_add | dim=1, index=ints(3, 1), src=x(3, 1)
scatter_reduce | dim=1, index=ints(3, 1), src=x(3, 1), reduce="amax"
index_add index_copy | dim=0, index=order(), source=x(3, 3)
index_reduce | dim=0, index=order(), source=x(3, 3), reduce="amax"
index_fill | dim=0, index=order(), value=1; dim=0, index=order(), value=x()
index_put | indices=(order(),), values=x(3)
put | index=order(), source=x(3)
slice_scatter | src=x(3, 3)
select_scatter | src=x(3), dim=0, index=1
real imag view_as_real | input=z(3)
view_as_complex | input=x(3, 2)
cat concat concatenate stack hstack vstack dstack column_stack row_stack block_diag multi_dot
    | tensors=[x(3, 3), x(3, 3)]
cartesian_prod | tensors=[x(2), x(3)]
atleast_1d atleast_2d atleast_3d | tensors=[x(3)]
parameters_to_vector | parameters=[x(2), x(3, 3)]
pack_padded_sequence | input=image(1), lengths=full(2, 3), batch_first=True, enforce_sorted=False
pack_sequence | sequences=[x(3, 2), x(2, 2)], enforce_sorted=False
pad_packed_sequence | sequence=torch.nn.utils.rnn.pack_sequence([x(3, 2), x(2, 2)])
pad_sequence | sequences=[x(3, 2), x(2, 2)]
cpu | ; input=image(2), memory_format=torch.channels_last
to | args=("cpu",); args=("cpu", None, False, True); args=(x(3),)
type | dtype=torch.float32; dtype=torch.float64
type_as | ; other=x(3).double()
float double half bfloat16 cfloat cdouble long int short char byte bool | ; input=mask(3)
double | input=x(3).double()
half | input=x(3).half()
bfloat16 | input=x(3).bfloat16()
cfloat | input=z(3)
cdouble | input=z(3).cdouble()
long | input=ints(3)
int | input=ints(3).int()
short | input=ints(3).short()
char | input=ints(3).char()
byte | input=ints(3).byte()

matmul | ; input=x(2, 3, 3); other=x(2, 3, 3); other=x(3); input=x(3)
mm | mat2=x(3, 2)
bmm | input=x(2, 3, 3), mat2=x(2, 3, 3)
vdot | input=x(3), other=x(3)
stft | input=x(16), n_fft=4, window=x(4), center=False, return_complex=True
mv | vec=x(3)
dot | input=x(3), tensor=x(3)
outer ger | input=x(3), vec2=x(3)
cross | dim=1
addmm | mat1=x(3, 3), mat2=x(3, 3)
addbmm | batch1=x(2, 3, 3), batch2=x(2, 3, 3)
baddbmm | input=x(2, 3, 3), batch1=x(2, 3, 3), batch2=x(2, 3, 3)
addmv | input=x(3), mat=x(3, 3), vec=x(3)
addr | vec1=x(3), vec2=x(3)
matrix_power | n=3; n=-1
cholesky eigh eigvalsh logdet | input=definite()
einsum | equation="ij,jk->ik", operands=(x(3, 3), x(3, 3)); equation="i,i->i", operands=(x(3), x(3))
einsum.single | equation="ij->ji", operands=(x(3, 3),); equation="ij->i", operands=(x(3, 3),)
tensordot | a=x(3, 3), b=x(3, 3), dims=1
cdist | ; p=1; x1=x(30, 3), x2=x(2, 30, 3)
linalg.norm matrix_norm | ; ord="fro"
solve | B=x(3, 3), left=True
solve_triangular | B=x(3, 3), upper=True, left=True
irfft irfft2 irfftn | input=z(3, 3)

zeros ones empty rand randn new new_zeros new_ones new_empty | size=(2, 3)
resize_ | input=ints(3), size=(1, 3)
resize_as_ | input=ints(3), the_template=ints(1, 3)
full new_full | size=(2,), fill_value=1.0
full_like fill_diagonal_ | fill_value=1.0
eye randperm | n=3
linspace logspace | start=0, end=1, steps=3
arange | start=0, end=3
randint | low=0, high=3, size=(2,)
randint_like | low=0, high=3
tril_indices triu_indices | row=2, col=2
hann_window hamming_window | window_length=4
tensor new_tensor | data=x(3)
as_tensor | data=x(3); data=[1.0]
from_numpy | ndarray=numpy.ones(3)
from_dlpack | ext_tensor=numpy.ones(3)
frombuffer | buffer=bytearray(8), dtype=torch.float32
Tensor FloatTensor DoubleTensor HalfTensor LongTensor IntTensor ByteTensor BoolTensor | data=([1, 0],)
normal | mean=x(3), std=x(3, 3); mean=x(3), std=1.0
multinomial | num_samples=1
fill_ | value=1; value=x()
Tensor.tensor FloatTensor.tensor | data=(x(3),)
normal_ | mean=0, std=1
geometric_ | p=0.5
zeros_ ones_ eye_ init.uniform_ init.normal_ trunc_normal_ xavier_uniform_ xavier_normal_ orthogonal_
    kaiming_uniform_ kaiming_normal_ | tensor=x(3, 3)
constant_ | tensor=x(3), val=1
dirac_ | tensor=x(3, 3, 3)
sparse_ | tensor=x(3, 3), sparsity=0.5
calculate_gain | nonlinearity="relu"

threshold | threshold=0.5, value=0
rrelu | input=-x(3), training=True; training=False
glu | input=x(3, 4)
prelu | weight=x(1); weight=x(3)
gumbel_softmax | logits=x(3, 3); logits=x(3, 3), hard=True
dropout dropout1d alpha_dropout feature_alpha_dropout
    | input=image(1), training=True; input=image(1), training=False
dropout2d | input=image(2); input=image(2), training=False
dropout3d | input=image(3); input=image(3), training=False
linear | weight=x(2, 3), bias=x(2); input=x(2, 3, 3), weight=x(2, 3); input=x(3), weight=x(2, 3), bias=x(2)
bilinear | weight=x(2, 3, 3), bias=x(2)
embedding | input=ints(2), weight=x(3, 3)
embedding_bag | input=ints(3), weight=x(3, 3), offsets=torch.tensor([0, 2]), mode="sum",
    per_sample_weights=x(3)
channel_shuffle | input=image(2), groups=2
torch.dropout | p=0.5, train=True; p=0.5, train=False
one_hot | input=ints(3)
scaled_dot_product_attention | query=image(2), key=image(2), value=image(2), attn_mask=x(4, 4)
    ; query=image(1), key=image(1), value=image(1), dropout_p=0.5
batch_norm | running_mean=x(3), running_var=x(3), weight=x(3), bias=x(3), training=True
    ; running_mean=x(3), running_var=x(3), weight=x(3), bias=x(3)
instance_norm | input=image(1), weight=x(4), bias=x(4)
layer_norm | normalized_shape=(3,), weight=x(3), bias=x(3)
group_norm | num_groups=1, weight=x(3), bias=x(3)
rms_norm | normalized_shape=(3,), weight=x(3)
local_response_norm | input=image(2), size=2
max_pool1d avg_pool1d | input=image(1), kernel_size=2
max_pool2d avg_pool2d | input=image(2), kernel_size=2
max_pool3d avg_pool3d | input=image(3), kernel_size=2
adaptive_max_pool1d adaptive_avg_pool1d | input=image(1), output_size=2; input=image(1), output_size=1
adaptive_max_pool2d adaptive_avg_pool2d | input=image(2), output_size=2; input=image(2), output_size=1
adaptive_max_pool3d adaptive_avg_pool3d | input=image(3), output_size=2; input=image(3), output_size=1
lp_pool1d | input=image(1), norm_type=2, kernel_size=2
lp_pool3d | input=image(3), norm_type=2, kernel_size=2
lp_pool2d | input=image(2), norm_type=2, kernel_size=2
max_unpool1d | input=image(1), indices=pooled(1), kernel_size=2
max_unpool2d | input=image(2), indices=pooled(2), kernel_size=2
max_unpool3d | input=image(3), indices=pooled(3), kernel_size=2
interpolate upsample | input=image(2), scale_factor=2; input=image(2), size=6, mode="bilinear"
    ; input=image(2), size=6, mode="bicubic"; input=image(1), size=6, mode="linear"
pad | pad=(1, 1); input=image(1), pad=(1, 1), mode="circular"
interpolate.area | input=image(2), size=2, mode="area"
upsample_nearest upsample_bilinear | input=image(2), size=6
pad.reflect | pad=(1, 1), mode="reflect"; pad=(1, 1), mode="replicate"
pixel_shuffle | input=image(2), upscale_factor=2
pixel_unshuffle | input=image(2), downscale_factor=2
functional.unfold | input=image(2), kernel_size=2
fold | input=image(1), output_size=3, kernel_size=2
grid_sample | input=image(2), grid=x(2, 3, 3, 2), align_corners=False
affine_grid | theta=x(1, 2, 3), size=(1, 1, 3, 3), align_corners=False
conv1d conv_transpose1d | input=image(1), weight=x(4, 4, 1), bias=x(4)
conv2d conv_transpose2d | input=image(2), weight=x(4, 4, 1, 1), bias=x(4)
conv3d conv_transpose3d | input=image(3), weight=x(4, 4, 1, 1, 1), bias=x(4)

mse_loss l1_loss smooth_l1_loss huber_loss binary_cross_entropy binary_cross_entropy_with_logits kl_div
    poisson_nll_loss soft_margin_loss multilabel_soft_margin_loss cross_entropy hinge_embedding_loss
    | ; reduction="none"
mse_loss l1_loss huber_loss binary_cross_entropy | weight=x(3, 3)
multilabel_soft_margin_loss cross_entropy | weight=x(3)
binary_cross_entropy_with_logits | weight=x(3), pos_weight=x(3)
cross_entropy nll_loss multi_margin_loss | target=ints(3); target=ints(3), reduction="none"
nll_loss multi_margin_loss | target=ints(3), weight=x(3)
gaussian_nll_loss | var=x(3, 3)
multilabel_margin_loss | target=ints(3, 3)
margin_ranking_loss | target=signs(3, 3); target=signs(3, 3), reduction="none"
cosine_embedding_loss | target=signs(3)
triplet_margin_loss | anchor=x(3, 3), positive=x(3, 3), negative=x(3, 3)
ctc_loss | log_probs=x(4, 2, 4), targets=ints(2, 2) + 1, input_lengths=full(2, 4), target_lengths=full(2, 2),
    reduction="none"

tensor_split | sections=2
hsplit vsplit | sections=3
dsplit | input=x(3, 3, 3), sections=3
as_strided_scatter | src=x(2), size=(2,), stride=(1,)
diagonal_scatter | src=x(3)
narrow_copy | dim=0, start=1, length=2
torch.kl_div torch.hinge_embedding_loss | reduction=0
float_power | exponent=2; exponent=x(3, 3)
is_nonzero | input=x()
histogram | bins=3
istft | input=z(3, 5), n_fft=4, window=x(4)
lu_solve | LU_data=definite(), LU_pivots=pivots()
triangular_solve | A=definite()
orgqr | input2=x(3)
ormqr | input2=x(3), input3=x(3, 3), left=True
nonzero_static | size=2
sum_to_size | size=(1, 3); size=(3, 3)
new_empty_strided | size=(2,), stride=(1,)
torch.adaptive_avg_pool1d torch.adaptive_max_pool1d | input=image(1), output_size=2
max_pool1d_with_indices | input=image(1), kernel_size=2
affine_grid_generator | theta=x(1, 2, 3), size=(1, 1, 3, 3), align_corners=False
as_strided_copy | size=(2,), stride=(1,)
expand_copy | size=(2, 3, 3)
permute_copy | dims=(1, 0)
select_copy | dim=0, index=1
slice_copy unsqueeze_copy unbind_copy | dim=1
split_copy | split_size=1
split_with_sizes_copy | split_sizes=[1, 2]
transpose_copy | dim0=0, dim1=1
unfold_copy | dimension=0, size=2, step=1
view_copy | size=(9,)
view_as_real_copy | input=z(3)
torch.alpha_dropout feature_dropout torch.feature_alpha_dropout | input=image(1), p=0.5, train=True;
    input=image(1), p=0.5, train=False
bartlett_window blackman_window kaiser_window | window_length=4
torch.batch_norm | weight=x(3), bias=x(3), running_mean=x(3), running_var=x(3), training=True, momentum=0.1,
    eps=0.1, cudnn_enabled=False
torch.instance_norm | input=image(1), weight=x(4), bias=x(4), running_mean=None, running_var=None,
    use_input_stats=True, momentum=0.1, eps=0.1, cudnn_enabled=False
binomial | count=full(3, 4.0), prob=x(3)
chain_matmul | matrices=[x(3, 3), x(3, 3)]
combinations | input=x(3)
norm_except_dim | v=x(3, 3)
asarray | obj=x(3); obj=[1.0]
constant_pad_nd | pad=(1, 1)
conv_tbc | input=image(1), weight=x(1, 4, 4), bias=x(4)
convolution | input=image(1), weight=x(4, 4, 1), bias=x(4), stride=[1], padding=[0], dilation=[1],
    transposed=False, output_padding=[0], groups=1
torch.ctc_loss | log_probs=x(4, 2, 4), targets=ints(2, 2) + 1, input_lengths=full(2, 4),
    target_lengths=full(2, 2), reduction=0
torch.margin_ranking_loss | target=signs(3, 3)
torch.poisson_nll_loss | log_input=True, full=False, eps=0.1, reduction=1
torch.embedding | weight=x(3, 3), indices=ints(2)
torch.embedding_bag | weight=x(3, 3), indices=ints(3), offsets=torch.tensor([0, 2])
empty_strided | size=(2,), stride=(1,)
empty_permuted | size=(2,), physical_layout=(0,)
scalar_tensor | s=1.0
range | start=0, end=3
fill | value=1
fake_quantize_per_tensor_affine | scale=0.1, zero_point=0, quant_min=0, quant_max=255
fake_quantize_per_channel_affine | scale=x(3), zero_point=ints(3).int(), axis=0, quant_min=0, quant_max=255
frobenius_norm | dim=(0, 1)
grid_sampler grid_sampler_2d | input=image(2), grid=x(2, 3, 3, 2), interpolation_mode=0, padding_mode=0,
    align_corners=False
grid_sampler_3d | input=image(3), grid=x(2, 2, 2, 2, 3), interpolation_mode=0, padding_mode=0,
    align_corners=False
gru_cell | hx=x(3, 1), w_ih=x(3, 3), w_hh=x(3, 1)
lstm_cell | hx=[x(3, 1), x(3, 1)], w_ih=x(4, 3), w_hh=x(4, 1)
rnn_relu_cell rnn_tanh_cell | hx=x(3, 1), w_ih=x(1, 3), w_hh=x(1, 1)
lu_unpack | LU_data=definite(), LU_pivots=pivots()
pca_lowrank svd_lowrank | q=2
segment_reduce | data=x(3), reduce="max", lengths=torch.tensor([1, 2])
unravel_index | indices=order(), shape=(2, 2)
torch.binary_cross_entropy_with_logits | weight=x(3), pos_weight=x(3), reduction=0
adaptive_max_pool1d_with_indices | input=image(1), output_size=2
adaptive_max_pool2d_with_indices | input=image(2), output_size=2
adaptive_max_pool3d_with_indices | input=image(3), output_size=2
max_pool1d_with_indices | input=image(1), kernel_size=2
max_pool2d_with_indices | input=image(2), kernel_size=2
max_pool3d_with_indices | input=image(3), kernel_size=2
fractional_max_pool2d fractional_max_pool2d_with_indices | input=image(2), kernel_size=2, output_size=2
fractional_max_pool3d fractional_max_pool3d_with_indices | input=image(3), kernel_size=2, output_size=2
grouped_mm | mat_a=x(4, 4), mat_b=x(2, 4, 4), offs=torch.tensor([2, 4]).int()
linear_cross_entropy | linear_weight=x(3, 3), target=ints(3), weight=x(3)
triplet_margin_with_distance_loss | anchor=x(3, 3), positive=x(3, 3), negative=x(3, 3)
multi_head_attention_forward | query=image(1), key=image(1), value=image(1), embed_dim_to_check=4,
    num_heads=2, in_proj_weight=x(12, 4), in_proj_bias=None, bias_k=None, bias_v=None, add_zero_attn=False,
    dropout_p=0.5, out_proj_weight=x(4, 4), out_proj_bias=None
cholesky_ex ldl_factor ldl_factor_ex | input=definite()
householder_product | tau=x(3)
ldl_solve | LD=definite(), pivots=pivots(), B=x(3, 3)
linalg.lu_solve | LU=definite(), pivots=pivots(), B=x(3, 3)
lstsq | b=x(3, 3)
solve_ex | B=x(3, 3)
tensorinv | ind=1
tensorsolve | other=x(3)
fftfreq rfftfreq | n=4
hfft hfft2 hfftn | input=z(3, 3)
zeta | input=x(3, 3) + 1
chebyshev_polynomial_t chebyshev_polynomial_u chebyshev_polynomial_v chebyshev_polynomial_w
    hermite_polynomial_h hermite_polynomial_he laguerre_polynomial_l legendre_polynomial_p
    shifted_chebyshev_polynomial_t shifted_chebyshev_polynomial_u shifted_chebyshev_polynomial_v
    shifted_chebyshev_polynomial_w special.polygamma | n=2
multigammaln | p=1
kl_divergence | p=Made("Normal", dict(loc=x(3), scale=x(3))), q=Made("Normal", dict(loc=x(3), scale=x(3)))
    ; p=Made("Categorical", dict(logits=x(3))), q=Made("Categorical", dict(probs=x(3)))
    ; p=Made("Bernoulli", dict(probs=x(3))), q=Made("Bernoulli", dict(probs=x(3)))
"""
