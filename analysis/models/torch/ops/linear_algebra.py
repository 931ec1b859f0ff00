"""Products, decompositions and Fourier transforms."""

OPS = """
[torch Tensor]
matmul inner kron | input other | input?other other?input
mm bmm | input mat2 | input?mat2 mat2?input | same-rank
mv | input vec | input?vec vec?input
dot | input tensor | input?tensor tensor?input
outer ger | input vec2 | input?vec2 vec2?input
cross | input other dim | input?other other?input | same-rank
addmm+ | input mat1 mat2 beta alpha | mat1?mat2 mat2?mat1
addbmm+ baddbmm+ | input batch1 batch2 beta alpha | batch1?batch2 batch2?batch1
addmv++ | input mat vec beta alpha | mat?vec vec?mat
addr+ | input vec1 vec2 beta alpha | vec1?vec2 vec2?vec1
inverse | input | result | same-rank
det | input | input result
logdet | input | input
slogdet | input | input result0 | ->(tt):sign,logabsdet
pinverse | input rcond | input result | same-rank
matrix_exp | input | input | same-rank
matrix_power | input n | input result | same-rank
cholesky_solve | input input2 upper | input input2 result | broadcast
cholesky_inverse | input upper | input result | same-rank
svd | input some compute_uv | result | ->(ttt):U,S,V
vdot | input other | input?other other?input
cov | input correction
corrcoef | input

[torch]
einsum | equation *operands | operands
# With one operand nothing is multiplied, and "ij->ji" is a view.
einsum.single | equation *operands | | maybe-view shares=operands
tensordot | a b dims | a?b b?a
stft | input n_fft hop_length win_length window center pad_mode normalized onesided return_complex
    | input?window window?input | other
cdist | x1 x2 p compute_mode | x1 x2 result | broadcast

[torch.linalg]
norm | input ord dim keepdim dtype | input result
vector_norm | x ord dim keepdim dtype | x result
matrix_norm | input ord dim keepdim dtype | input result
matmul | input other | input?other other?input
cross | input other dim | input?other other?input | same-rank
vecdot | x y dim | x?y y?x
multi_dot | tensors | tensors
inv | A | result | same-rank
pinv | input rcond hermitian | input result | same-rank
det | A | A result
slogdet | A | A result0 | ->(tt):sign,logabsdet
cholesky | input upper | result | same-rank
solve | A B left | A result
solve_triangular | input B upper left unitriangular | input result
matrix_exp | input | input | same-rank
matrix_power | input n | input result | same-rank
qr | A mode | result | ->(tt):Q,R
svd | A full_matrices | result | ->(ttt):U,S,Vh
svdvals | A | result
eigh | input UPLO | result | ->(tt):eigenvalues,eigenvectors
eigvalsh | input UPLO | result
diagonal | A offset dim1 dim2 | | view

[torch.fft]
fft ifft rfft | input n dim norm | input | other same-rank
rfft2 rfftn | input s dim norm | input | other same-rank
fft2 ifft2 fftn ifftn | input s dim norm | | other same-rank
irfft | input n dim norm | | same-rank
irfft2 irfftn | input s dim norm | | same-rank
fftshift ifftshift | input dim | | same-rank
"""
