"""The functions of torch.nn.functional."""

# Under inplace=True these switch to a formula that reads the result. The others copy their input first.
# The names are in lower case without underscores, so that each serves a function and its layer.
SAVE_RESULT_IN_PLACE = frozenset({"elu", "selu", "celu", "leakyrelu", "rrelu"})

OPS = """
[torch.nn.functional]
relu | input inplace | result | same-rank
relu6 selu silu mish hardswish hardsigmoid | input inplace | input | same-rank
elu celu | input alpha inplace | input | same-rank
leaky_relu | input negative_slope inplace | input | same-rank
rrelu | input lower upper training inplace | input | same-rank draws
hardtanh | input min_val max_val inplace | input | same-rank
threshold | input threshold value inplace | input | same-rank
relu_ | input | result | mutates=input twin=relu
elu_ | input alpha | result | mutates=input twin=elu
leaky_relu_ | input negative_slope | result | mutates=input twin=leaky_relu
hardtanh_ | input min_val max_val | | mutates=input twin=hardtanh
sigmoid tanh | input | result | same-rank
logsigmoid softsign | input | input | same-rank
tanhshrink | input | | same-rank
gelu | input approximate | input | same-rank
softplus | input beta threshold | input | same-rank
hardshrink softshrink | input lambd | input | same-rank
glu | input dim | input | same-rank
prelu | input weight | input weight | same-rank
softmax log_softmax softmin | input dim _stacklevel dtype | result | same-rank
gumbel_softmax | logits tau hard eps dim | result | same-rank draws
dropout dropout1d dropout2d dropout3d alpha_dropout feature_alpha_dropout
    | input p training inplace | | maybe-view same-rank draws

linear | input weight bias | input?weight weight?input | same-rank
bilinear | input1 input2 weight bias
    | input1?input2,weight input2?input1,weight weight?input1,input2 | same-rank
embedding | ~input weight padding_idx max_norm norm_type scale_grad_by_freq sparse | input
embedding_bag | ~input weight ~offsets max_norm norm_type scale_grad_by_freq mode sparse per_sample_weights
    | input offsets per_sample_weights weight?per_sample_weights
grouped_mm | mat_a mat_b ~offs | mat_a?mat_b mat_b?mat_a offs
multi_head_attention_forward | query key value embed_dim_to_check num_heads in_proj_weight in_proj_bias bias_k
    bias_v add_zero_attn dropout_p out_proj_weight out_proj_bias
    | query?in_proj_weight key?in_proj_weight value?in_proj_weight in_proj_weight?query,key,value
    out_proj_weight?in_proj_weight,query,key,value | ->(tt) draws
one_hot | input num_classes | | ->i int
scaled_dot_product_attention | query key value attn_mask dropout_p is_causal scale enable_gqa
    | query key value attn_mask result | same-rank draws
batch_norm | input ~running_mean ~running_var weight bias training momentum eps
    | input running_mean running_var weight | same-rank
instance_norm | input ~running_mean ~running_var weight bias use_input_stats momentum eps | input | same-rank
layer_norm | input normalized_shape weight bias eps | input weight bias | same-rank
group_norm | input num_groups weight bias eps | input weight | same-rank
rms_norm | input normalized_shape weight eps | input weight | same-rank
local_response_norm | input size alpha beta k | input | same-rank
normalize | input p dim eps | input | same-rank

max_pool1d max_pool2d max_pool3d | input kernel_size stride padding dilation ceil_mode return_indices
    | input | same-rank
adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d | input output_size return_indices
    | input | same-rank
max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices
    | input kernel_size stride padding dilation ceil_mode return_indices | input result1 | ->(ti) same-rank
adaptive_max_pool1d_with_indices adaptive_max_pool2d_with_indices adaptive_max_pool3d_with_indices
    | input output_size return_indices | input result1 | ->(ti) same-rank
fractional_max_pool2d fractional_max_pool3d | input kernel_size output_size output_ratio return_indices
    | input | same-rank draws
fractional_max_pool2d_with_indices fractional_max_pool3d_with_indices
    | input kernel_size output_size output_ratio return_indices | input result1 | ->(ti) same-rank draws
avg_pool1d | input kernel_size stride padding ceil_mode count_include_pad | input | same-rank
avg_pool2d avg_pool3d | input kernel_size stride padding ceil_mode count_include_pad divisor_override
    | input | same-rank
adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d | input output_size | input | same-rank
lp_pool1d lp_pool2d lp_pool3d | input norm_type kernel_size stride ceil_mode | input | same-rank
max_unpool1d max_unpool2d max_unpool3d | input ~indices kernel_size stride padding output_size
    | indices | same-rank
interpolate | input size scale_factor mode align_corners recompute_scale_factor antialias | | same-rank
interpolate.area | input size scale_factor mode | input | same-rank
upsample_nearest upsample_bilinear | input size scale_factor | | same-rank
upsample | input size scale_factor mode align_corners | | same-rank
pad | input pad mode value | | same-rank
# With mode="reflect" or "replicate".
pad.reflect | input pad mode value | input | same-rank
pixel_shuffle | input upscale_factor | | same-rank
pixel_unshuffle | input downscale_factor | | same-rank
unfold | input kernel_size dilation padding stride
fold | input output_size kernel_size dilation padding stride
grid_sample | input grid mode padding_mode align_corners | input grid | same-rank
affine_grid | theta size align_corners
pairwise_distance | x1 x2 p eps keepdim | result
pdist | input p | input result

mse_loss | input target size_average reduce reduction weight
    | input?input,target target?input,target weight?input,target
l1_loss | input target size_average reduce reduction weight | weight?input,target
smooth_l1_loss | input target size_average reduce reduction beta | input target
huber_loss | input target reduction delta weight | input?input,target target?input,target weight?input,target
cross_entropy | input target weight size_average ignore_index reduce reduction label_smoothing
    | target?input weight?input,target
nll_loss | input ~target ~weight size_average ignore_index reduce reduction | input target weight
binary_cross_entropy | input target ~weight size_average reduce reduction | input target weight
binary_cross_entropy_with_logits | input target ~weight size_average reduce reduction ~pos_weight
    | input target weight pos_weight
kl_div | input target size_average reduce reduction log_target | input?target target
poisson_nll_loss | input target log_input full size_average eps reduce reduction | input?target target?input
gaussian_nll_loss | input target var full eps reduction
soft_margin_loss multilabel_margin_loss | input ~target size_average reduce reduction | input target
multilabel_soft_margin_loss | input target weight size_average reduce reduction
    | input?input target?input weight?input,target
multi_margin_loss | input ~target p margin ~weight size_average reduce reduction | input target weight
hinge_embedding_loss | input ~target margin size_average reduce reduction
margin_ranking_loss | input1 input2 target margin size_average reduce reduction
cosine_embedding_loss | input1 input2 ~target margin size_average reduce reduction | input1 input2
triplet_margin_loss | anchor positive negative margin p eps swap size_average reduce reduction
triplet_margin_with_distance_loss | anchor positive negative
linear_cross_entropy | input linear_weight ~target ~weight
    | input?linear_weight linear_weight?input target weight
ctc_loss | log_probs ~targets ~input_lengths ~target_lengths blank reduction zero_infinity
    | log_probs targets result

[torch]
selu | input | input | same-rank
celu | input alpha | input | same-rank
threshold | input threshold value | input | same-rank
dropout++ alpha_dropout++ feature_dropout++ feature_alpha_dropout++
    | input p train | | maybe-view same-rank draws
layer_norm | input normalized_shape weight bias eps | input weight bias | same-rank
max_pool1d max_pool2d max_pool3d | input kernel_size stride padding dilation ceil_mode | input | same-rank
max_pool1d_with_indices | input kernel_size stride padding dilation ceil_mode
    | input result1 | ->(ti) same-rank
adaptive_max_pool1d | input output_size | input result1 | ->(ti) same-rank
adaptive_avg_pool1d | input output_size | input | same-rank
avg_pool1d | input kernel_size stride padding ceil_mode count_include_pad | input | same-rank
rrelu | input lower upper training | input | same-rank draws
batch_norm | input weight bias ~running_mean ~running_var training momentum eps cudnn_enabled
    | input running_mean running_var weight | same-rank
instance_norm | input weight bias ~running_mean ~running_var use_input_stats momentum eps cudnn_enabled
    | input | same-rank
group_norm | input num_groups weight bias eps | input weight | same-rank
rms_norm | input normalized_shape weight eps | input weight | same-rank
bilinear | input1 input2 weight bias
    | input1?input2,weight input2?input1,weight weight?input1,input2 | same-rank
convolution | input weight bias stride padding dilation transposed output_padding groups
    | input weight | same-rank
embedding | weight ~indices padding_idx scale_grad_by_freq sparse | indices
embedding_bag | weight ~indices ~offsets | indices offsets result1 result2 result3 | ->(tiii)
rnn_relu_cell rnn_tanh_cell | input hx w_ih w_hh b_ih b_hh
    | input?w_ih hx?w_hh w_ih?input w_hh?hx result | same-rank
gru_cell | input hx w_ih w_hh b_ih b_hh | input?w_ih hx?w_hh w_ih?input w_hh?hx | same-rank
lstm_cell | input hx w_ih w_hh b_ih b_hh | input?w_ih hx w_ih?input w_hh?hx | ->(tt) same-rank
grid_sampler grid_sampler_2d grid_sampler_3d | input grid interpolation_mode padding_mode align_corners
    | input grid | same-rank
affine_grid_generator | theta size align_corners
pixel_shuffle | input upscale_factor | | same-rank
pixel_unshuffle | input downscale_factor | | same-rank
pairwise_distance | x1 x2 p eps keepdim | result
pdist | input p | input result
binary_cross_entropy_with_logits | input target ~weight ~pos_weight reduction | input target weight pos_weight
kl_div | input target reduction | input?target target
poisson_nll_loss | input target log_input full eps reduction | input?target target?input
hinge_embedding_loss | input ~target margin reduction
margin_ranking_loss | input1 input2 target margin reduction
cosine_embedding_loss | input1 input2 ~target margin reduction | input1 input2
triplet_margin_loss | anchor positive negative margin p eps swap reduction
ctc_loss | log_probs ~targets ~input_lengths ~target_lengths blank reduction zero_infinity
    | log_probs targets result

[torch torch.nn.functional]
selu_ | input | result | mutates=input twin=selu
celu_ | input alpha | result | mutates=input twin=celu
rrelu_ | input lower upper training | result | mutates=input twin=rrelu draws
conv_tbc | input weight bias pad | input weight bias | same-rank
threshold_ | input threshold value | | mutates=input twin=threshold
channel_shuffle | input groups | | same-rank
conv1d conv2d conv3d | input weight bias stride padding dilation groups | input weight | same-rank
conv_transpose1d conv_transpose2d conv_transpose3d
    | input weight bias stride padding output_padding groups dilation | input weight | same-rank
cosine_similarity | x1 x2 dim eps | x1?x1 x2?x2
"""
