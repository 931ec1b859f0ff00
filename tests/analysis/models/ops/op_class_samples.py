"""Sample calls for layers and distributions, in the notation and with the helpers of op_samples.py."""

# The constructor's arguments, then after "->" those of forward.
LAYERS = """
Flatten | -> input=image(1); -> input=image(1).mT
Unflatten | dim=1, unflattened_size=(3, 1)
Linear | in_features=3, out_features=2; in_features=4, out_features=2 -> input=image(1)
LazyLinear | out_features=2
Bilinear | in1_features=3, in2_features=3, out_features=2
Conv1d ConvTranspose1d | in_channels=4, out_channels=2, kernel_size=2 -> input=image(1)
Conv2d ConvTranspose2d | in_channels=4, out_channels=2, kernel_size=2 -> input=image(2)
Conv3d ConvTranspose3d | in_channels=4, out_channels=2, kernel_size=2 -> input=image(3)
LazyConv1d | out_channels=2, kernel_size=2 -> input=image(1)
LazyConv2d | out_channels=2, kernel_size=2 -> input=image(2)
LazyConv3d | out_channels=2, kernel_size=2 -> input=image(3)
LazyConvTranspose1d | out_channels=2, kernel_size=2 -> input=image(1)
LazyConvTranspose2d | out_channels=2, kernel_size=2 -> input=image(2)
LazyConvTranspose3d | out_channels=2, kernel_size=2 -> input=image(3)
Embedding | num_embeddings=3, embedding_dim=2 -> input=ints(2)
EmbeddingBag | num_embeddings=3, embedding_dim=2, mode="sum"
    -> input=ints(3), offsets=torch.tensor([0, 2]), per_sample_weights=x(3)
RReLU | -> input=-x(3); training=False
Threshold | threshold=0.5, value=0
Softmax LogSoftmax Softmin | dim=1
Softmax2d | -> input=image(2)
GLU | -> input=x(3, 4)
Dropout Dropout1d AlphaDropout FeatureAlphaDropout | -> input=image(1); training=False -> input=image(1)
Dropout2d | -> input=image(2); training=False -> input=image(2)
Dropout3d | -> input=image(3); training=False -> input=image(3)
BatchNorm1d SyncBatchNorm | num_features=3; num_features=3, training=False
BatchNorm2d | num_features=4 -> input=image(2); num_features=4, training=False -> input=image(2)
BatchNorm3d | num_features=4 -> input=image(3)
LazyInstanceNorm1d | -> input=image(1)
LazyBatchNorm2d LazyInstanceNorm2d | -> input=image(2)
LazyBatchNorm3d LazyInstanceNorm3d | -> input=image(3)
InstanceNorm1d | num_features=4, affine=True, track_running_stats=True -> input=image(1)
InstanceNorm2d | num_features=4, affine=True, track_running_stats=True -> input=image(2)
InstanceNorm3d | num_features=4, affine=True, track_running_stats=True -> input=image(3)
InstanceNorm1d | num_features=4 -> input=image(1)
    ; num_features=4, affine=True, track_running_stats=True, training=False -> input=image(1)
BatchNorm1d | num_features=3, affine=False; num_features=3, track_running_stats=False
LayerNorm RMSNorm | normalized_shape=3
GroupNorm | num_groups=1, num_channels=3
LocalResponseNorm CrossMapLRN2d | size=2 -> input=image(2)
MaxPool1d AvgPool1d | kernel_size=2 -> input=image(1)
MaxPool2d AvgPool2d Unfold | kernel_size=2 -> input=image(2)
MaxPool3d AvgPool3d | kernel_size=2 -> input=image(3)
AdaptiveMaxPool1d AdaptiveAvgPool1d | output_size=2 -> input=image(1)
AdaptiveMaxPool2d AdaptiveAvgPool2d | output_size=2 -> input=image(2)
AdaptiveMaxPool3d AdaptiveAvgPool3d | output_size=2 -> input=image(3)
FractionalMaxPool2d | kernel_size=2, output_size=2 -> input=image(2)
FractionalMaxPool3d | kernel_size=2, output_size=2 -> input=image(3)
LPPool1d | norm_type=2, kernel_size=2 -> input=image(1)
LPPool3d | norm_type=2, kernel_size=2 -> input=image(3)
LPPool2d | norm_type=2, kernel_size=2 -> input=image(2)
MaxUnpool1d | kernel_size=2 -> input=image(1), indices=pooled(1)
MaxUnpool2d | kernel_size=2 -> input=image(2), indices=pooled(2)
MaxUnpool3d | kernel_size=2 -> input=image(3), indices=pooled(3)
Upsample UpsamplingNearest2d UpsamplingBilinear2d | scale_factor=2 -> input=image(2)
ZeroPad1d CircularPad1d ReflectionPad1d ReplicationPad1d | padding=1 -> input=image(1)
ZeroPad2d CircularPad2d ReflectionPad2d ReplicationPad2d | padding=1 -> input=image(2)
ZeroPad3d CircularPad3d ReflectionPad3d ReplicationPad3d | padding=1 -> input=image(3)
ConstantPad1d ConstantPad2d ConstantPad3d | padding=1, value=2 -> input=image(3)
PixelShuffle | upscale_factor=2 -> input=image(2)
PixelUnshuffle | downscale_factor=2 -> input=image(2)
ChannelShuffle | groups=2 -> input=image(2)
Fold | output_size=3, kernel_size=2 -> input=image(1)

RNN GRU | input_size=4, hidden_size=3 -> input=image(1), hx=x(1, 4, 3)
LSTM | input_size=4, hidden_size=3 -> input=image(1), hx=(x(1, 4, 3), x(1, 4, 3))
RNN GRU LSTM | input_size=3, hidden_size=3, num_layers=2, dropout=0.5, batch_first=True
RNNCell GRUCell | input_size=3, hidden_size=2 -> hx=x(3, 2)
LSTMCell | input_size=3, hidden_size=2 -> hx=(x(3, 2), x(3, 2))
MultiheadAttention | embed_dim=4, num_heads=2, dropout=0.5 -> query=image(1), key=image(1), value=image(1)
    ; embed_dim=4, num_heads=2 -> query=image(1), key=image(1), value=image(1), attn_mask=x(2, 2),
    need_weights=False
TransformerEncoderLayer | d_model=4, nhead=2, dim_feedforward=4 -> src=image(1), src_mask=x(2, 2)
    ; d_model=4, nhead=2, dim_feedforward=4, norm_first=True -> src=image(1)
TransformerDecoderLayer | d_model=4, nhead=2, dim_feedforward=4
    -> tgt=image(1), memory=image(1), tgt_mask=x(2, 2)
    ; d_model=4, nhead=2, dim_feedforward=4, norm_first=True -> tgt=image(1), memory=image(1)
TransformerEncoder | encoder_layer=torch.nn.TransformerEncoderLayer(4, 2, 4, norm_first=True), num_layers=1
    -> src=image(1), mask=x(2, 2)
TransformerDecoder | decoder_layer=torch.nn.TransformerDecoderLayer(4, 2, 4, norm_first=True), num_layers=1
    -> tgt=image(1), memory=image(1), tgt_mask=x(2, 2)
Transformer | d_model=4, nhead=2, num_encoder_layers=1, num_decoder_layers=1, dim_feedforward=4,
    norm_first=True -> src=image(1), tgt=image(1), src_mask=x(2, 2), tgt_mask=x(2, 2)

CrossEntropyLoss | weight=x(3); weight=x(3) -> target=ints(3); ; -> target=ints(3)
    ; label_smoothing=0.1, reduction="none" -> target=ints(3)
LinearCrossEntropyLoss | in_features=3, num_classes=3 -> target=ints(3)
AdaptiveLogSoftmaxWithLoss | in_features=4, n_classes=3, cutoffs=[1] -> input_=x(3, 4), target_=order()
NLLLoss NLLLoss2d MultiMarginLoss | weight=x(3) -> target=ints(3); -> target=ints(3)
BCELoss MultiLabelSoftMarginLoss | weight=x(3);
BCEWithLogitsLoss | weight=x(3), pos_weight=x(3);
PoissonNLLLoss | -> log_input=x(3, 3)
GaussianNLLLoss | -> var=x(3, 3)
MultiLabelMarginLoss | -> target=ints(3, 3)
CosineEmbeddingLoss | -> target=signs(3)
TripletMarginLoss TripletMarginWithDistanceLoss
    | -> anchor=x(3, 3), positive=x(3, 3), negative=x(3, 3)
CTCLoss | reduction="none"
    -> log_probs=x(4, 2, 4), targets=ints(2, 2) + 1, input_lengths=full(2, 4), target_lengths=full(2, 2)
"""

DISTRIBUTIONS = """
Normal LogNormal Laplace Cauchy Gumbel | loc=x(3), scale=x(3); loc=x(2, 3), scale=x(3); loc=x(3), scale=1.0
Categorical OneHotCategorical OneHotCategoricalStraightThrough Bernoulli Binomial Multinomial Geometric
    | probs=x(2, 3); logits=x(2, 3)
RelaxedBernoulli RelaxedOneHotCategorical | temperature=x(), probs=x(2, 3); temperature=x(), logits=x(2, 3)
MultivariateNormal | loc=x(2, 3), covariance_matrix=definite(); loc=x(3), precision_matrix=definite()
    ; loc=x(3), scale_tril=definite().tril()
Uniform | low=x(3), high=x(3) + 1
Beta | concentration1=x(3) + 1, concentration0=x(3) + 1
Dirichlet | concentration=x(2, 3) + 1
Gamma | concentration=x(3) + 1, rate=x(3)
Exponential Poisson | rate=x(3)
StudentT | df=x(3) + 3, loc=x(3), scale=x(3)
Chi2 | df=x(3) + 3
ContinuousBernoulli | probs=x(2, 3); logits=x(2, 3)
NegativeBinomial | total_count=x(3) + 3, probs=x(2, 3); total_count=3, logits=x(2, 3)
FisherSnedecor | df1=x(3) + 5, df2=x(3) + 5
GeneralizedPareto | loc=x(3), scale=x(3), concentration=x(3) / 3
HalfCauchy HalfNormal | scale=x(3)
InverseGamma | concentration=x(3) + 3, rate=x(3)
Kumaraswamy | concentration1=x(3) + 1, concentration0=x(3) + 1
LKJCholesky | dim=3, concentration=x(2)
LogisticNormal | loc=x(3), scale=x(3)
LowRankMultivariateNormal | loc=x(3), cov_factor=x(3, 2), cov_diag=x(3)
Pareto | scale=x(3), alpha=x(3) + 3
VonMises | loc=x(3), concentration=x(3)
Weibull | scale=x(3), concentration=x(3) + 1
Wishart | df=x() + 5, covariance_matrix=definite(); df=x() + 5, scale_tril=definite().tril()
"""

# The constructor's arguments, then after "->" the transform's input.
TRANSFORMS = """
AbsTransform ExpTransform SigmoidTransform SoftmaxTransform SoftplusTransform StickBreakingTransform
    TanhTransform LowerCholeskyTransform PositiveDefiniteTransform CorrCholeskyTransform | -> x=x(3, 3)
AffineTransform | loc=x(3), scale=x(3) -> x=x(3, 3); loc=1.0, scale=2.0 -> x=x(3, 3)
PowerTransform | exponent=x(3) -> x=x(3, 3)
ReshapeTransform | in_shape=(3, 3), out_shape=(9,) -> x=x(3, 3)
    ; in_shape=(3, 3), out_shape=(9,) -> x=x(3, 3).T
"""
