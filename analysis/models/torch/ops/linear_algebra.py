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
cholesky | input upper | result | same-rank
qr | input some | result | ->(tt):Q,R
geqrf | input | | ->(ii):a,tau
orgqr | input input2 | input input2 result
ormqr | input input2 input3 left transpose | input input2 input3 result
lu_solve | input LU_data ~LU_pivots | LU_data LU_pivots result
triangular_solve | input A upper transpose unitriangular
    | input A result0 | ->(tt):solution,cloned_coefficient
stft | input n_fft hop_length win_length window center pad_mode normalized onesided return_complex
    | input?window window?input | other
istft | input n_fft hop_length win_length window center normalized onesided length return_complex | window

[torch]
einsum | equation *operands | operands
# With one operand nothing is multiplied, and "ij->ji" is a view.
einsum.single | equation *operands | | maybe-view shares=operands
tensordot | a b dims | a?b b?a
cdist | x1 x2 p compute_mode | x1 x2 result | broadcast
chain_matmul | *matrices | matrices
lu | A pivot get_infos | result | ->(ti)
lu_unpack | LU_data ~LU_pivots unpack_data unpack_pivots | | ->(itt):P,L,U
pca_lowrank | A q center niter | result1 result2 | ->(ttt) draws
svd_lowrank | A q niter M | A result1 result2 | ->(ttt) draws

[Tensor]
lu | input pivot get_infos | result | ->(ti)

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
eig | input | result | ->(tt):eigenvalues,eigenvectors other
eigvals | input | result | other
cond | input p
matrix_rank | input tol hermitian | | ->i int
cholesky_ex | input | result0 | ->(ti):L,info
inv_ex | A | result0 | ->(ti):inverse,info
solve_ex | A B | A result0 | ->(ti):result,info
lstsq | input b rcond | input b result0 | ->(ttii):solution,residuals,rank,singular_values
lu | A | result | ->(itt):P,L,U
lu_factor | A | result | ->(ti):LU,pivots
lu_factor_ex | A | result0 result1 | ->(tii):LU,pivots,info
lu_solve | LU ~pivots B | LU pivots result
ldl_factor | input | | ->(ii):LD,pivots
ldl_factor_ex | input | | ->(iii):LD,pivots,info
ldl_solve | LD pivots B | | ->i
householder_product | input tau | input tau result
tensorinv | input ind | result
tensorsolve | input other dims | input result
vander | x | x

[torch.fft]
fft ifft rfft ihfft | input n dim norm | input | other same-rank
rfft2 rfftn ihfft2 ihfftn | input s dim norm | input | other same-rank
fft2 ifft2 fftn ifftn | input s dim norm | | other same-rank
irfft hfft | input n dim norm | | same-rank
irfft2 irfftn hfft2 hfftn | input s dim norm | | same-rank
fftshift ifftshift | input dim | | same-rank
fftfreq rfftfreq | n d | | ->i float
"""
