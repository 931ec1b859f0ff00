"""Where arguments change what an op or a layer does: names | conditions | changes.

`p=a,b` holds if `p`, or each of its items, is one of these values, and `p!=a,b` if not. A parameter that is
left out counts as None. If its value is not known, saves are dropped and nothing else changes; `p==a` holds
only for a known value.
"""

SPECIAL_CASES = """
Conv1d Conv2d Conv3d LazyConv1d LazyConv2d LazyConv3d | padding_mode=circular | -input
# An even kernel needs uneven padding, which is added to a copy.
Conv1d Conv2d Conv3d LazyConv1d LazyConv2d LazyConv3d | padding==same kernel_size!=1,3,5,7,9,11 | -input
conv1d conv2d conv3d | padding==same | -input
# Pooling to one cell is a mean.
adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d AdaptiveAvgPool1d AdaptiveAvgPool2d
    AdaptiveAvgPool3d | output_size=1 | -input
interpolate | size=1 mode==area | -input
upsample Upsample | mode=area size!=1 | +input
max_pool1d max_pool2d max_pool3d adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d
    fractional_max_pool2d fractional_max_pool3d MaxPool1d MaxPool2d MaxPool3d AdaptiveMaxPool1d
    AdaptiveMaxPool2d AdaptiveMaxPool3d FractionalMaxPool2d FractionalMaxPool3d
    | return_indices=True | +result1 ->(ti)

# These project a transposed copy.
MultiheadAttention | batch_first=True | -query -key -value
TransformerEncoderLayer TransformerEncoder | batch_first=True norm_first=None,False | -src
TransformerDecoderLayer TransformerDecoder | batch_first=True norm_first=None,False | -tgt
TransformerDecoderLayer TransformerDecoder | batch_first=True | -memory
Transformer | batch_first=True norm_first=None,False | -src -tgt
MultiheadAttention | average_attn_weights=False need_weights=True,None | +result1

smooth_l1_loss SmoothL1Loss | beta==0 | -input -target
kl_div KLDivLoss | log_target=True | -input -target
poisson_nll_loss | log_input=False | -input
PoissonNLLLoss | log_input=False | -log_input
cross_entropy CrossEntropyLoss | label_smoothing!=None,0 | -target
ctc_loss CTCLoss | reduction!=none,0 | -result
ctc_loss CTCLoss | zero_infinity=True | -result
mse_loss | weight!=None | -input -target
gumbel_softmax | hard=True | -result

norm | p=nuc | -input -result
norm matrix_norm | ord=nuc | -input -result
matrix_norm | ord=2,-2 | -input
cond | p=fro,1,-1 | +input
matrix_power | n!=-1 | -result
matrix_power | n=-1,0,1 | -input
fft ifft rfft ihfft | n!=None | -input
svd | compute_uv=False | -result
nonzero | as_tuple=True | several
unique unique_consecutive | return_inverse=True | several
unique unique_consecutive | return_counts=True | several
"""

# These work on a contiguous copy of an operand whose axes were reordered.
COPY_IF_STRIDED = frozenset({
    "linear", "Linear", "LazyLinear", "bilinear", "Bilinear", "matmul", "MatMult", "inner", "cdist", "pdist",
    "group_norm", "GroupNorm", "instance_norm", "InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d",
    "LazyInstanceNorm1d", "LazyInstanceNorm2d", "LazyInstanceNorm3d", "nll_loss", "NLLLoss",
    "multi_head_attention_forward", "MultiheadAttention",
})  # fmt: skip
