"""Ops that reduce, scan or order the elements of a tensor, and those that answer with a Python value."""

OPS = """
[torch Tensor]
sum mean | input dim keepdim dtype
nansum nanmean | input dim keepdim dtype | input
prod | input dim keepdim dtype | input result
max min median nanmedian | input | input result
max.dim min.dim median.dim nanmedian.dim mode | input dim keepdim | result1 | ->(ti):values,indices
kthvalue | input k dim keepdim | result1 | ->(ti):values,indices
amax amin logsumexp | input dim keepdim | input result
aminmax | input dim keepdim | input result | ->(tt):min,max
var | input dim unbiased keepdim correction | input
std | input dim unbiased keepdim correction | input result
norm | input p dim keepdim | input result
dist | input other p | input other result
quantile nanquantile | input q dim keepdim interpolation
trace | input

softmax log_softmax | input dim dtype | result | same-rank
cumsum+ | input dim dtype | | same-rank
cumprod+ | input dim dtype | input result | same-rank
logcumsumexp | input dim | input result | same-rank
cummax cummin | input dim | input result1 | ->(ti):values,indices same-rank
diff | input n dim prepend append | | same-rank
renorm+ | input p dim maxnorm | input | same-rank
sort | input dim descending stable | result1 | ->(ti):values,indices same-rank
msort | input | | same-rank
topk | input k dim largest sorted | result1 | ->(ti):values,indices same-rank

argmax argmin | input dim keepdim | | ->i int
argsort | input dim descending stable | | ->i int same-rank
any all | input dim keepdim | | ->i bool
count_nonzero | input dim | | ->i int
nonzero | input as_tuple | | ->i int
argwhere | input | | ->i int
bincount | input weights minlength | | ->i int
histc | input bins min max | | ->i
unique | input sorted return_inverse return_counts dim | | ->i
unique_consecutive | input return_inverse return_counts dim | | ->i
nonzero_static | input size | | ->i int
histogram | input bins | | ->(ii):hist,bin_edges
hash_tensor | input dim | | ->i int

numel is_floating_point is_complex | input | | python
equal | input other | | python
allclose | input other rtol atol equal_nan | | python

[torch]
trapezoid trapz cumulative_trapezoid | y x dx dim
gradient | input | | several same-rank
frobenius_norm | input dim keepdim | input result
nuclear_norm | input keepdim
norm_except_dim | v pow dim | v result
segment_reduce | data reduce ~lengths | data lengths result
var_mean | input dim unbiased keepdim correction | input | ->(tt)
std_mean | input dim unbiased keepdim correction | input result0 | ->(tt)
where.condition | condition | | pieces ->i int
is_tensor | obj | | python

[Tensor]
item tolist dim ndimension nelement element_size data_ptr get_device storage_offset is_contiguous
    | input | | python
size stride | input dim | | python
numpy | input force | | python

[torch.special]
softmax log_softmax | input dim dtype | result | same-rank
logsumexp | input dim keepdim | input result
"""
