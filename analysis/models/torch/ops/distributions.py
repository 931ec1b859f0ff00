"""The classes of torch.distributions. A heading names the class, and "init" is its constructor.

`entropy` and the members with parameters are methods; the rest are properties.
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
"""

OPS = """
# `p` and `q` stand for the tensors that the two distributions were built from.
[torch.distributions torch.distributions.kl]
kl_divergence | p q | p q
"""
