"""The ops whose operands autocast converts. A heading names the devices, and a row ends with the type.

low: the type of the autocast region.  float: float32.  partly: only some operands, or for some arguments.
"""

CASTS = """
[cpu cuda]
linear Linear LazyLinear matmul MatMult mm bmm addmm addbmm baddbmm vecdot multi_dot chain_matmul inner
    conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d conv_tbc
    Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d LazyConv1d LazyConv2d LazyConv3d
    LazyConvTranspose1d LazyConvTranspose2d LazyConvTranspose3d prelu PReLU scaled_dot_product_attention
    MultiheadAttention RNN LSTM RNNCell rnn_relu_cell rnn_tanh_cell affine_grid
    affine_grid_generator | low
mse_loss MSELoss l1_loss L1Loss smooth_l1_loss SmoothL1Loss huber_loss HuberLoss nll_loss NLLLoss NLLLoss2d
    cross_entropy CrossEntropyLoss kl_div KLDivLoss binary_cross_entropy_with_logits BCEWithLogitsLoss
    poisson_nll_loss PoissonNLLLoss cosine_embedding_loss CosineEmbeddingLoss
    hinge_embedding_loss HingeEmbeddingLoss margin_ranking_loss MarginRankingLoss
    multi_margin_loss MultiMarginLoss multilabel_margin_loss MultiLabelMarginLoss
    soft_margin_loss SoftMarginLoss triplet_margin_loss TripletMarginLoss cdist prod | float
GRU GRUCell LSTMCell TransformerEncoderLayer TransformerDecoderLayer TransformerEncoder TransformerDecoder
    Transformer multi_head_attention_forward linear_cross_entropy LinearCrossEntropyLoss
    AdaptiveLogSoftmaxWithLoss matrix_power svd_lowrank cov corrcoef kl_divergence | partly

[cpu]
binary_cross_entropy BCELoss ctc_loss CTCLoss grid_sample trace quantile nanquantile stft
    avg_pool3d AvgPool3d adaptive_avg_pool3d AdaptiveAvgPool3d max_pool3d MaxPool3d
    adaptive_max_pool3d AdaptiveMaxPool3d max_unpool1d max_unpool2d max_unpool3d
    MaxUnpool1d MaxUnpool2d MaxUnpool3d ReflectionPad1d ReflectionPad2d
    ReplicationPad1d ReplicationPad2d ReplicationPad3d cholesky cholesky_inverse cholesky_solve eigh eigvalsh
    grid_sampler grid_sampler_2d grid_sampler_3d fractional_max_pool2d fractional_max_pool3d
    FractionalMaxPool2d FractionalMaxPool3d fractional_max_pool2d_with_indices
    fractional_max_pool3d_with_indices adaptive_max_pool3d_with_indices
    inv inverse pinverse qr solve svd svdvals fft ifft rfft rfft2 rfftn irfft irfft2 irfftn | float
einsum tensordot pad gru_cell lstm_cell | partly

[cuda]
einsum mv addmv addr gru_cell lstm_cell convolution | low
acos asin cosh sinh tan erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt pow Pow softplus Softplus
    layer_norm LayerNorm rms_norm RMSNorm group_norm GroupNorm cosine_similarity CosineSimilarity
    dist pdist renorm logsumexp softmax log_softmax softmin Softmax LogSoftmax Softmin cumprod cumsum sum
    norm frobenius_norm nuclear_norm vector_norm matrix_norm interpolate upsample Upsample | float
addcdiv addcmul atan2 bilinear Bilinear cross dot vdot grid_sample tensordot scatter_add normalize | partly
"""

# Of the layers that are cast in part, these use their weights only in products.
CAST_WEIGHTS = frozenset({"GRU", "GRUCell", "LSTMCell"})
