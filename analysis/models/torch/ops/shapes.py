"""Ops that view, convert, copy, join or pick from tensors."""

OPS = """
[torch Tensor]
t+ | input | | view same-rank
adjoint conj | input | | view same-rank
transpose+ swapdims+ | input dim0 dim1 | | view same-rank
swapaxes+ | input axis0 axis1 | | view same-rank
movedim moveaxis | input source destination | | view same-rank
squeeze+ unsqueeze+ | input dim | | view
narrow | input dim start length | | view same-rank
select | input dim index | | view
diagonal | input offset dim1 dim2 | | view
unflatten | input dim sizes | | view
broadcast_to | input size | | view
as_strided++ | input size stride storage_offset | | view
flatten | input start_dim end_dim | | maybe-view
ravel | input | | maybe-view
chunk | input chunks dim | | pieces same-rank
split_with_sizes | input split_sizes dim | | pieces same-rank
unbind | input dim | | pieces
# These are made of slices, which may be written.
tensor_split | input sections dim | | view several same-rank
hsplit vsplit dsplit | input sections | | view several same-rank
resolve_conj resolve_neg | input | | view same-rank

clone | input memory_format | | same-rank
fliplr flipud | input | | same-rank
roll | input shifts dims | | same-rank
rot90 | input k dims | | same-rank
tril+ triu+ | input diagonal | | same-rank
diag | input diagonal
diagflat | input offset
diag_embed | input offset dim1 dim2
repeat_interleave | input ~repeats dim output_size

gather | input dim ~index sparse_grad | input index | same-rank
take_along_dim | input ~indices dim | input
take | input ~index | input index
index_select | input dim ~index | index | same-rank
masked_select | input ~mask | input mask
scatter+ | input dim ~index src | index | same-rank
scatter_add+ | input dim ~index src | index?src | same-rank
scatter_reduce+ | input dim ~index src reduce include_self | input index src result | same-rank
index_add+ | input dim ~index source alpha | index?source source?source | same-rank
index_copy+ | input dim ~index source | index source?source | same-rank
index_reduce+ | input dim ~index source reduce include_self | input index source result | same-rank
index_fill+ | input dim ~index value | index | same-rank
index_put++ | input ~indices values accumulate | indices | same-rank
put+ | input ~index source accumulate | index source?source | same-rank
slice_scatter | input src dim start end step | | same-rank
select_scatter | input src dim index | | same-rank
diagonal_scatter | input src offset dim1 dim2 | | same-rank
as_strided_scatter | input src size stride storage_offset | | same-rank
narrow_copy | input dim start length | | same-rank

[torch]
reshape | input shape | | maybe-view
permute | input dims | | view same-rank
flip | input dims | | same-rank
tile | input dims
split | tensor split_size_or_sections dim | | pieces same-rank
real imag | input | | view same-rank
view_as_real | input | | view
view_as_complex | input | | view other
cat concat concatenate | tensors dim | | same-rank
stack | tensors dim
hstack vstack dstack column_stack row_stack | tensors
block_diag cartesian_prod | *tensors
atleast_1d atleast_2d atleast_3d | *tensors | | view
combinations | input r with_replacement | input
constant_pad_nd | input pad value | | same-rank
unravel_index | indices shape | | ->i int several
alias_copy t_copy squeeze_copy view_as_real_copy | input
detach_copy | input | | ->i
expand_copy view_copy | input size
diagonal_copy | input offset dim1 dim2
as_strided_copy | input size stride storage_offset
permute_copy | input dims
select_copy | input dim index
slice_copy | input dim start end step
unsqueeze_copy | input dim
transpose_copy | input dim0 dim1
unfold_copy | input dimension size step
unbind_copy | input dim | | several
split_copy | input split_size dim | | several
split_with_sizes_copy | input split_sizes dim | | several

[Tensor]
T mT H mH real imag | input | | view same-rank
view expand | input *size | | view
view_as expand_as | input ~other | | view
permute | input *dims | | view same-rank
unfold | input dimension size step | | view
reshape | input *shape | | maybe-view
reshape_as | input ~other | | maybe-view
split | input split_size dim | | pieces same-rank
flip | input *dims | | same-rank
tile | input *dims
repeat | input *repeats
sum_to_size | input *size | | maybe-view

contiguous cpu | input memory_format | | maybe-view same-rank
cuda | input device non_blocking memory_format | | maybe-view same-rank
to | input ~*args | | maybe-view same-rank
type | input dtype non_blocking | | maybe-view same-rank other
type_as | input ~other | | maybe-view same-rank
float | input memory_format | | maybe-view same-rank float
double half bfloat16 cfloat cdouble | input memory_format | | maybe-view same-rank other
long int short char byte | input memory_format | | maybe-view same-rank ->i int
bool | input memory_format | | maybe-view same-rank ->i bool

[torch.nn.utils.rnn]
pad_sequence | sequences batch_first padding_value padding_side
pack_padded_sequence | input ~lengths batch_first enforce_sorted
    | result1 result2 | ->(tiii):data,batch_sizes,sorted_indices,unsorted_indices
pack_sequence | sequences enforce_sorted
    | result1 result2 | ->(tiii):data,batch_sizes,sorted_indices,unsorted_indices
pad_packed_sequence | sequence batch_first padding_value total_length | | ->(ti)

[torch.nn.utils]
parameters_to_vector | parameters
"""
