"""Ops that make a tensor or overwrite all of one."""

OPS = """
[torch]
zeros ones empty | *size | | ->i float
rand randn | *size | | ->i float draws
full | size fill_value | | ->i
eye | n m | | ->i float
linspace | start end steps | | ->i float
logspace | start end steps base | | ->i float
# Integers, unless a bound or the step is a float.
arange | start end step | | ->i int
randint | low high size | | ->i int draws
randperm | n | | ->i int draws
tril_indices triu_indices | row col offset | | ->i int
empty_strided | size stride | | ->i float
empty_permuted | size physical_layout | | ->i float
scalar_tensor | s | | ->i float
range | start end step | | ->i float
hann_window hamming_window bartlett_window blackman_window kaiser_window
    | window_length periodic | | ->i float
zeros_like ones_like empty_like | input | | ->i same-rank
full_like | input fill_value | | ->i same-rank
rand_like randn_like | input | | ->i same-rank draws
randint_like | input low high | | ->i same-rank draws
tensor | data | | ->i
as_tensor | data dtype device | | maybe-view
asarray | obj | | maybe-view
from_numpy | ndarray | | ->i view other
from_dlpack | ext_tensor | | ->i view other
frombuffer | buffer dtype | | ->i view
Tensor FloatTensor | *data | | ->i float
# Given one tensor, not a list of them, the legacy constructors return an alias of it.
Tensor.tensor FloatTensor.tensor | *data | | view same-rank
DoubleTensor HalfTensor | *data | | ->i other
LongTensor IntTensor ByteTensor | *data | | ->i int
BoolTensor | *data | | ->i bool
normal | mean std size | | draws broadcast
poisson | input | | draws same-rank
binomial | count prob | | ->i draws

[torch Tensor]
fill_ | input value | | mutates=input
zero_ | input | | mutates=input
bernoulli | input | | draws same-rank
multinomial | input num_samples replacement | | ->i int draws same-rank

[Tensor]
new_zeros new_ones new_empty | input *size | | ->i
new | input *size | | ->i
new_empty_strided | input size stride | | ->i
new_full | input size fill_value | | ->i
new_tensor | input data | | ->i
copy_ | input other non_blocking | | mutates=input
share_memory_ | input | | view same-rank
fill_diagonal_ | input fill_value wrap | | mutates=input
normal_ log_normal_ | input mean std | | mutates=input draws
uniform_ random_ | input from to | | mutates=input draws
bernoulli_ geometric_ | input p | | mutates=input draws
exponential_ | input lambd | | mutates=input draws
cauchy_ | input median sigma | | mutates=input draws
resize_ | input *size | | mutates=input new-rank ->i
resize_as_ | input ~the_template | | mutates=input new-rank ->i

# These write under no_grad, so they may be given a leaf.
[torch.nn.init]
zeros_ ones_ eye_ | tensor | | mutates=tensor ->i
constant_ | tensor val | | mutates=tensor ->i
dirac_ | tensor groups | | mutates=tensor ->i
uniform_ | tensor a b generator | | mutates=tensor ->i draws
normal_ | tensor mean std generator | | mutates=tensor ->i draws
trunc_normal_ | tensor mean std a b generator | | mutates=tensor ->i draws
xavier_uniform_ xavier_normal_ orthogonal_ | tensor gain generator | | mutates=tensor ->i draws
kaiming_uniform_ kaiming_normal_ | tensor a mode nonlinearity generator | | mutates=tensor ->i draws
sparse_ | tensor sparsity std generator | | mutates=tensor ->i draws
calculate_gain | nonlinearity param | | python
"""
