"""The classes of torch.distributions. A heading names the class, and "init" is its constructor.

`entropy` and the members with parameters are methods; the rest are properties.
A transform's `inv` stands for the call of its inverse.
"""

CLASSES = """
[Normal]
init | loc scale validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | | draws
log_prob | value | scale?scale
entropy variance | | scale | constants=loc
cdf | value
icdf | value | scale?value
mean mode loc | | | view shares=loc constants=scale
stddev scale | | | view shares=scale constants=loc

[LogNormal]
init | loc scale validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | result | draws
log_prob | value | scale?scale value?value
entropy variance | | scale?scale
cdf | value | value?value
icdf | value | result scale?value
mean mode stddev | | result scale?scale
loc | | | view shares=loc constants=scale
scale | | | view shares=scale constants=loc

[Laplace]
init | loc scale validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | | draws
log_prob cdf | value | scale
entropy stddev | | | constants=loc
icdf | value | scale?value
mean mode loc | | | view shares=loc constants=scale
variance | | scale | constants=loc
scale | | | view shares=scale constants=loc

[Cauchy]
init | loc scale validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | | draws
log_prob cdf | value | scale
entropy | | scale | constants=loc
icdf | value | scale?value
mode loc | | | view shares=loc constants=scale
scale | | | view shares=scale constants=loc

[Gumbel]
init | loc scale validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | | draws
log_prob | value | scale
entropy | | scale | constants=loc
cdf icdf | value
mean |
mode loc | | | view shares=loc constants=scale
variance stddev | | | constants=loc
scale | | | view shares=scale constants=loc

[Categorical]
init | probs logits validate_args | logits?logits probs?probs
sample | sample_shape | | ->i int draws
log_prob | ~value | value
entropy logits |
mode | | | ->i int
probs | | result?logits

[OneHotCategorical]
init | probs logits validate_args | logits?logits probs?probs
sample | sample_shape | | ->i draws
log_prob | ~value
entropy variance logits |
mean probs | | result?logits
mode | | | ->i
stddev | | result

[OneHotCategoricalStraightThrough]
init | probs logits validate_args | logits?logits probs?probs
sample | sample_shape | | ->i draws
rsample | sample_shape | | draws
log_prob | ~value
entropy variance logits |
mean probs | | result?logits
mode | | | ->i
stddev | | result

[Bernoulli]
init | probs logits validate_args
sample | sample_shape | | ->i draws
log_prob | value | logits?logits,value probs?probs value
entropy | | logits?logits probs?probs
mean probs | | result?logits | maybe-view shares=probs
mode | | | ->i
variance | | probs?probs
stddev | | probs?probs result
logits | | probs?probs | maybe-view shares=logits

[Binomial]
init | total_count probs logits validate_args
sample | sample_shape | | ->i draws
log_prob | value | logits?logits,value probs?probs value?logits,probs
entropy | | logits?logits probs?probs
mean mode variance |
stddev | | result
probs | | result?logits | maybe-view shares=probs
logits | | probs?probs | maybe-view shares=logits

[Multinomial]
init | total_count probs logits validate_args | logits?logits probs?probs
sample | sample_shape | | ->i draws
log_prob | value | value?logits,probs
entropy mean variance logits |
stddev | | result

[Geometric]
init | probs logits validate_args
sample | sample_shape | | ->i draws
log_prob | value | probs?probs value?logits,probs
entropy | | logits?logits probs?probs
mean |
mode | | | ->i
variance | | probs?probs
stddev | | probs?probs result
probs | | result?logits | maybe-view shares=probs
logits | | probs?probs | maybe-view shares=logits

[RelaxedBernoulli]
init | temperature probs logits validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | probs?probs temperature | draws
log_prob | value | probs?probs temperature?temperature,value value?value
temperature | | | view shares=temperature constants=logits,probs
probs | | result?logits | maybe-view shares=probs constants=temperature
logits | | probs?probs | maybe-view shares=logits constants=temperature

[RelaxedOneHotCategorical]
init | temperature probs logits validate_args | logits?logits probs?probs
sample | sample_shape | | ->i draws
rsample | sample_shape | result temperature | draws
log_prob | value | temperature?temperature,value value?value
temperature | | | view shares=temperature constants=logits,probs
probs | | result?logits | constants=temperature
logits | | | constants=temperature

[MultivariateNormal]
init | loc covariance_matrix precision_matrix scale_tril validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | | draws
log_prob | value | scale_tril?loc,scale_tril,value
entropy variance | | scale_tril?scale_tril | constants=loc
mean mode loc | | | view shares=loc constants=covariance_matrix,precision_matrix,scale_tril
stddev | | result scale_tril?scale_tril | constants=loc

[Uniform]
init | low high validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | | draws
log_prob | ~value
entropy mean variance stddev |
cdf | value
icdf | value | value?high,low
low | | | view shares=low constants=high
high | | | view shares=high constants=low

[Beta]
init | concentration1 concentration0 validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | result | draws
log_prob | value
entropy mean mode variance concentration1 concentration0 |
stddev | | result

[Dirichlet]
init | concentration validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | concentration result | draws
log_prob | value | concentration?concentration value
entropy mean variance | | concentration
mode |
stddev | | concentration result
concentration | | | view shares=concentration

[Gamma]
init | concentration rate validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | concentration?concentration rate | draws
log_prob | value | concentration?concentration,rate rate value
entropy | | concentration?concentration rate?rate
mean | | concentration?rate rate
mode | | rate
variance | | concentration?rate rate?rate
stddev | | concentration?rate rate?rate result
concentration | | | view shares=concentration constants=rate
rate | | | view shares=rate constants=concentration

[Exponential]
init | rate validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | rate | draws
log_prob | value | rate value?rate
entropy variance | | rate
cdf | value | value?rate
icdf | value | rate
mean stddev | | result
mode | | | ->i
rate | | | view shares=rate

[Poisson]
init | rate validate_args
sample | sample_shape | | ->i draws
log_prob | value | rate value
mean variance rate | | | view shares=rate
mode |
stddev | | result

[StudentT]
init | df loc scale validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | df?df scale?df | draws
log_prob | value | df scale?loc,scale,value
entropy | | df?df scale?scale | constants=loc
mean | | | constants=df,scale
mode loc | | | view shares=loc constants=df,scale
variance | | | constants=loc
stddev | | result | constants=loc
df | | | view shares=df constants=loc,scale
scale | | | view shares=scale constants=df,loc

[Chi2]
init | df validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | | draws
log_prob | value | value
cdf | value | | constants=df
entropy mean mode variance df |
stddev | | result

[ContinuousBernoulli]
init | probs logits lims validate_args | probs
sample | sample_shape | | ->i draws
rsample | sample_shape | | draws
log_prob | value | logits?logits,value value
cdf | value | value
icdf | value | value?logits,probs
entropy mean variance probs |
stddev | | result
logits | | | maybe-view shares=logits

[NegativeBinomial]
init | total_count probs logits validate_args
sample | sample_shape | | ->i draws
log_prob | value | logits?logits probs?probs total_count?probs,total_count value?logits,probs
mean variance | | probs?probs total_count?probs
mode | | probs?probs
stddev | | probs?probs result total_count?probs
total_count | | | maybe-view shares=total_count constants=logits,probs
probs | | result?logits | maybe-view shares=probs constants=total_count
logits | | probs?probs | maybe-view shares=logits constants=total_count

[FisherSnedecor]
init | df1 df2 validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | df1?df1 df2?df2 | draws
log_prob | value | df1?df2 df2?df1,df2 value
mean | | | constants=df1
mode | | df1?df1 df2?df1
variance | | df1?df2
stddev | | df1?df2 result
df1 | | | view shares=df1 constants=df2
df2 | | | view shares=df2 constants=df1

[GeneralizedPareto]
init | loc scale concentration validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | scale?concentration | draws
icdf | value | scale?concentration,value
entropy variance | | scale?scale | constants=loc
mean | | scale?concentration
mode loc | | | view shares=loc constants=concentration,scale
stddev | | result scale?scale | constants=loc
scale | | | view shares=scale constants=concentration,loc
concentration | | | view shares=concentration constants=loc,scale

[HalfCauchy]
init | scale validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | | draws
log_prob cdf | value | scale
entropy | | scale
mean mode variance stddev | | | ->i
scale | | | view shares=scale

[HalfNormal]
init | scale validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | | draws
log_prob | value | scale?scale
cdf | value
entropy variance | | scale
mean |
mode | | | ->i
stddev | | result scale
scale | | | view shares=scale

[InverseGamma]
init | concentration rate validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | concentration?concentration rate result | draws
log_prob | value | concentration?concentration,rate rate value?value
cdf | value | concentration rate?value value?value | constants=concentration
entropy | | concentration?concentration rate?rate
mean mode | | rate?concentration
variance | | rate?rate
stddev | | rate?rate result
concentration | | | view shares=concentration constants=rate
rate | | | view shares=rate constants=concentration

[Kumaraswamy]
init | concentration1 concentration0 validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | result | draws
log_prob cdf | value | value?concentration1,value
icdf | value | result
entropy | | concentration0?concentration0 concentration1?concentration1
mean variance | | concentration0
mode | | concentration1?concentration0 result
stddev | | concentration0 result
concentration1 | | | view shares=concentration1 constants=concentration0
concentration0 | | | view shares=concentration0 constants=concentration1

[LKJCholesky]
init | dim concentration validate_args
sample | sample_shape | | ->i draws
log_prob | value | value?value
concentration | | | view shares=concentration

[LogisticNormal]
init | loc scale validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | | draws
log_prob | value | scale?scale value?value
loc | | | view shares=loc constants=scale
scale | | | view shares=scale constants=loc

[LowRankMultivariateNormal]
init | loc cov_factor cov_diag validate_args | cov_diag?cov_diag,cov_factor cov_factor?cov_diag,cov_factor
sample | sample_shape | | ->i draws
rsample | sample_shape | | draws
log_prob | value | cov_diag cov_factor?cov_diag
entropy | | cov_diag?cov_diag | constants=loc
mean mode loc | | | view shares=loc constants=cov_diag,cov_factor
variance | | cov_factor?cov_factor | constants=loc
stddev | | cov_factor?cov_factor result | constants=loc
cov_factor | | | view shares=cov_factor constants=cov_diag,loc
cov_diag | | | view shares=cov_diag constants=cov_factor,loc

[Pareto]
init | scale alpha validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | alpha?alpha scale?alpha | draws
log_prob | value | alpha scale?scale,value
cdf | value | scale?scale,value
icdf | value | alpha scale
entropy | | alpha scale?alpha
mean | | alpha?alpha scale?alpha
mode scale | | | view shares=scale constants=alpha
variance | | alpha?alpha scale?scale
stddev | | alpha?alpha result scale?scale
alpha | | | view shares=alpha constants=scale

[VonMises]
init | loc concentration validate_args
sample | sample_shape | | ->i draws
log_prob | value | concentration
mean mode loc | | | view shares=loc constants=concentration
variance | | concentration | constants=loc
stddev | | concentration result | constants=loc
concentration | | | view shares=concentration constants=loc

[Weibull]
init | scale concentration validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | scale?concentration | draws
log_prob cdf | value | scale?scale,value
icdf | value | scale
entropy mean | | scale?concentration
mode | | concentration?concentration scale?concentration
variance | | scale?scale
stddev | | result scale?scale
scale | | | view shares=scale constants=concentration
concentration | | | view shares=concentration constants=scale

[Wishart]
init | df covariance_matrix precision_matrix scale_tril validate_args
sample | sample_shape | | ->i draws
rsample | sample_shape | scale_tril?df | draws
log_prob | value | scale_tril?scale_tril,value value?covariance_matrix,scale_tril,value
entropy | | scale_tril?scale_tril
mean | | covariance_matrix?df df?covariance_matrix,scale_tril scale_tril?scale_tril
mode | | covariance_matrix?df scale_tril?scale_tril
variance | | covariance_matrix?covariance_matrix df?covariance_matrix,scale_tril scale_tril?scale_tril
stddev | | covariance_matrix?covariance_matrix df?covariance_matrix,scale_tril result
    scale_tril?scale_tril
df | | | view shares=df constants=covariance_matrix,scale_tril
covariance_matrix | | scale_tril?scale_tril | maybe-view shares=covariance_matrix constants=df
"""

TRANSFORMS = """
[AbsTransform]
init | cache_size
__call__ | x | x
inv | y | | view

[ExpTransform]
init | cache_size
__call__ | x | result
inv | y | y
log_abs_det_jacobian | x ~y | | view

[SigmoidTransform]
init | cache_size
__call__ | x
inv | y | y
log_abs_det_jacobian | x ~y | x

[SoftmaxTransform]
init | cache_size
__call__ | x
inv | y | y

[SoftplusTransform]
init | cache_size
__call__ | x | x
inv | y
log_abs_det_jacobian | x ~y

[StickBreakingTransform]
init | cache_size
__call__ | x
inv | y | y
log_abs_det_jacobian | x y | y?y

[TanhTransform]
init | cache_size
__call__ | x | result
inv | y | y
log_abs_det_jacobian | x ~y

[LowerCholeskyTransform]
init | cache_size
__call__ | x
inv | y | y

[PositiveDefiniteTransform]
init | cache_size
__call__ | x
inv | y

[CorrCholeskyTransform]
init | cache_size
__call__ | x
inv | y | y
log_abs_det_jacobian | x y | y?y

[AffineTransform]
init | loc scale event_dim cache_size
__call__ | x | scale?x x?scale
inv | y | scale
log_abs_det_jacobian | ~x ~y | scale | constants=loc

[PowerTransform]
init | exponent cache_size
__call__ | x | exponent result x
inv | y | result y
log_abs_det_jacobian | x y | exponent?y x y?exponent

[ReshapeTransform]
init | in_shape out_shape cache_size
__call__ | x | | maybe-view
inv | y | | view
log_abs_det_jacobian | x y | | ->i
"""

OPS = """
# `p` and `q` stand for the tensors that the two distributions were built from.
[torch.distributions torch.distributions.kl]
kl_divergence | p q | p q
"""
