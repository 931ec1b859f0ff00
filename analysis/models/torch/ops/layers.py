"""The classes of torch.nn: names | constructor's params | weights | forward's params | saves | traits."""

LAYERS = """
Identity | *args | | input | | view same-rank
Flatten | start_dim end_dim | | input | | maybe-view
Unflatten | dim unflattened_size | | input | | view
Linear | in_features out_features bias | weight bias | input | input?weight weight?input | same-rank
LazyLinear | out_features bias | weight bias | input | input?weight weight?input | same-rank
Bilinear | in1_features in2_features out_features bias | weight bias
    | input1 input2 | input1?input2,weight input2?input1,weight weight?input1,input2 | same-rank
Conv1d Conv2d Conv3d | in_channels out_channels kernel_size stride padding dilation groups bias padding_mode
    | weight bias | input | input weight | same-rank
LazyConv1d LazyConv2d LazyConv3d | out_channels kernel_size stride padding dilation groups bias padding_mode
    | weight bias | input | input weight | same-rank
ConvTranspose1d ConvTranspose2d ConvTranspose3d
    | in_channels out_channels kernel_size stride padding output_padding groups bias dilation padding_mode
    | weight bias | input output_size | input weight | same-rank
LazyConvTranspose1d LazyConvTranspose2d LazyConvTranspose3d
    | out_channels kernel_size stride padding output_padding groups bias dilation padding_mode
    | weight bias | input output_size | input weight | same-rank
Embedding | num_embeddings embedding_dim padding_idx max_norm norm_type scale_grad_by_freq sparse
    | weight | ~input | input
EmbeddingBag | num_embeddings embedding_dim max_norm norm_type scale_grad_by_freq mode sparse
    | weight | ~input ~offsets per_sample_weights | input offsets per_sample_weights weight?per_sample_weights

ReLU | inplace | | input | result | same-rank
ReLU6 SELU SiLU Mish Hardswish Hardsigmoid | inplace | | input | input | same-rank
ELU CELU | alpha inplace | | input | input | same-rank
LeakyReLU | negative_slope inplace | | input | input | same-rank
RReLU | lower upper inplace | | input | input | same-rank draws
Hardtanh | min_val max_val inplace | | input | input | same-rank
Threshold | threshold value inplace | | input | input | same-rank
PReLU | num_parameters init | weight | input | input weight | same-rank
Sigmoid Tanh Softmax2d | | | input | result | same-rank
Softmax LogSoftmax Softmin | dim | | input | result | same-rank
LogSigmoid Softsign | | | input | input | same-rank
Tanhshrink | | | input | | same-rank
GELU | approximate | | input | input | same-rank
Softplus | beta threshold | | input | input | same-rank
Hardshrink Softshrink | lambd | | input | input | same-rank
GLU | dim | | input | input | same-rank
Dropout Dropout1d Dropout2d Dropout3d | p inplace | | input | | maybe-view same-rank draws
# These take an `inplace` and ignore it.
AlphaDropout FeatureAlphaDropout | p | | input | | maybe-view same-rank draws

BatchNorm1d BatchNorm2d BatchNorm3d SyncBatchNorm | num_features eps momentum affine track_running_stats
    | weight bias ~running_mean ~running_var | input | input weight running_mean running_var | same-rank
LazyBatchNorm1d LazyBatchNorm2d LazyBatchNorm3d | eps momentum affine track_running_stats
    | weight bias ~running_mean ~running_var | input | input weight running_mean running_var | same-rank
# Weights only with affine=True, and statistics only with track_running_stats=True.
InstanceNorm1d InstanceNorm2d InstanceNorm3d | num_features eps momentum affine track_running_stats
    | weight bias ~running_mean ~running_var | input | input | same-rank
LazyInstanceNorm1d LazyInstanceNorm2d LazyInstanceNorm3d | eps momentum affine track_running_stats
    | weight bias ~running_mean ~running_var | input | input | same-rank
LayerNorm | normalized_shape eps elementwise_affine bias
    | weight bias | input | input weight bias | same-rank
GroupNorm | num_groups num_channels eps affine | weight bias | input | input weight | same-rank
RMSNorm | normalized_shape eps elementwise_affine | weight | x | x weight | same-rank
LocalResponseNorm | size alpha beta k | | input | input | same-rank
CrossMapLRN2d | size alpha beta k | | input | input result | same-rank

MaxPool1d MaxPool2d MaxPool3d | kernel_size stride padding dilation return_indices ceil_mode
    | | input | input | same-rank
AdaptiveMaxPool1d AdaptiveMaxPool2d AdaptiveMaxPool3d | output_size return_indices
    | | input | input | same-rank
FractionalMaxPool2d FractionalMaxPool3d | kernel_size output_size output_ratio return_indices
    | | input | input | same-rank draws
AvgPool1d AvgPool2d AvgPool3d | kernel_size stride padding ceil_mode count_include_pad
    | | input | input | same-rank
AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d | output_size | | input | input | same-rank
LPPool1d LPPool2d LPPool3d | norm_type kernel_size stride ceil_mode | | input | input | same-rank
MaxUnpool1d MaxUnpool2d MaxUnpool3d | kernel_size stride padding
    | | input ~indices output_size | indices | same-rank
Upsample | size scale_factor mode align_corners recompute_scale_factor | | input | | same-rank
UpsamplingNearest2d UpsamplingBilinear2d | size scale_factor | | input | | same-rank
ZeroPad1d ZeroPad2d ZeroPad3d CircularPad1d CircularPad2d CircularPad3d | padding | | input | | same-rank
ConstantPad1d ConstantPad2d ConstantPad3d | padding value | | input | | same-rank
ReflectionPad1d ReflectionPad2d ReflectionPad3d ReplicationPad1d ReplicationPad2d ReplicationPad3d
    | padding | | input | input | same-rank
PixelShuffle | upscale_factor | | input | | same-rank
PixelUnshuffle | downscale_factor | | input | | same-rank
ChannelShuffle | groups | | input | | same-rank
Unfold | kernel_size dilation padding stride | | input
Fold | output_size kernel_size dilation padding stride | | input
CosineSimilarity | dim eps | | x1 x2 | x1?x1 x2?x2
PairwiseDistance | p eps keepdim | | x1 x2 | result

# They draw only with dropout between layers.
RNN | input_size hidden_size num_layers nonlinearity bias batch_first dropout bidirectional
    | weight | input hx | input hx weight result0 | ->(tt) draws
GRU | input_size hidden_size num_layers bias batch_first dropout bidirectional
    | weight | input hx | input hx weight result0 | ->(tt) draws
LSTM | input_size hidden_size num_layers bias batch_first dropout bidirectional proj_size
    | weight | input hx | input hx weight result0 | ->(t(tt)) draws
RNNCell | input_size hidden_size bias nonlinearity | weight
    | input hx | input?weight hx?weight weight?input,hx result | same-rank
# The fused CUDA cells save their biases whoever needs a gradient, and the new cell state.
GRUCell | input_size hidden_size bias | weight | input hx | input?weight hx weight | same-rank
LSTMCell | input_size hidden_size bias | weight
    | input hx | input?weight hx weight result1 | ->(tt) same-rank
# With average_attn_weights=False, the weights that it returns are saved too.
MultiheadAttention | embed_dim num_heads dropout bias add_bias_kv add_zero_attn kdim vdim batch_first | weight
    | query key value key_padding_mask need_weights attn_mask average_attn_weights is_causal
    | query?weight key?weight value?weight attn_mask?query,key,value,weight weight | ->(tt) draws
TransformerEncoderLayer | d_model nhead dim_feedforward dropout activation layer_norm_eps batch_first
    norm_first | weight
    | src src_mask src_key_padding_mask is_causal | src?src,weight src_mask weight | same-rank draws
TransformerDecoderLayer | d_model nhead dim_feedforward dropout activation layer_norm_eps batch_first
    norm_first | weight
    | tgt memory tgt_mask memory_mask tgt_key_padding_mask memory_key_padding_mask
    | tgt?tgt,weight memory?weight tgt_mask weight | same-rank draws
TransformerEncoder | encoder_layer num_layers norm | weight
    | src mask src_key_padding_mask is_causal | src?src,weight mask weight | same-rank draws
TransformerDecoder | decoder_layer num_layers norm | weight
    | tgt memory tgt_mask memory_mask tgt_key_padding_mask memory_key_padding_mask
    | tgt?tgt,weight memory?weight tgt_mask weight | same-rank draws
Transformer | d_model nhead num_encoder_layers num_decoder_layers dim_feedforward dropout | weight
    | src tgt src_mask tgt_mask memory_mask src_key_padding_mask tgt_key_padding_mask memory_key_padding_mask
    | src?src,weight tgt?tgt,weight src_mask tgt_mask weight | same-rank draws

MSELoss | size_average reduce reduction | | input target | input target
L1Loss | size_average reduce reduction | | input target
SmoothL1Loss | size_average reduce reduction beta | | input target | input target
HuberLoss | reduction delta | | input target | input target
CrossEntropyLoss | weight size_average ignore_index reduce reduction label_smoothing
    | ~weight | input target | target?input weight
NLLLoss NLLLoss2d | weight size_average ignore_index reduce reduction
    | ~weight | input ~target | input target weight
LinearCrossEntropyLoss | in_features num_classes | weight | input ~target | input?weight weight?input target
AdaptiveLogSoftmaxWithLoss | in_features n_classes cutoffs div_value head_bias | weight
    | input_ ~target_ | input_?weight weight | ->(tt):output,loss
BCELoss | weight size_average reduce reduction | ~weight | input target | input target weight
BCEWithLogitsLoss | weight size_average reduce reduction pos_weight
    | ~weight ~pos_weight | input target | input target weight pos_weight
KLDivLoss | size_average reduce reduction log_target | | input target | input?target target
PoissonNLLLoss | log_input full size_average eps reduce reduction
    | | log_input target | log_input?target target?log_input
GaussianNLLLoss | | | input target var
SoftMarginLoss MultiLabelMarginLoss | size_average reduce reduction | | input ~target | input target
MultiLabelSoftMarginLoss | weight size_average reduce reduction
    | ~weight | input target | input?input target?input weight
MultiMarginLoss | p margin weight size_average reduce reduction
    | ~weight | input ~target | input target weight
HingeEmbeddingLoss | margin size_average reduce reduction | | input ~target
MarginRankingLoss | margin size_average reduce reduction | | input1 input2 target
CosineEmbeddingLoss | margin size_average reduce reduction | | input1 input2 ~target | input1 input2
TripletMarginLoss | margin p eps swap size_average reduce reduction | | anchor positive negative
TripletMarginWithDistanceLoss | | | anchor positive negative
CTCLoss | blank reduction zero_infinity
    | | log_probs ~targets ~input_lengths ~target_lengths | log_probs targets result
"""
