"""Ops that work element by element, and Python's operators."""

OPS = """
[torch Tensor]
relu++ sigmoid++ tanh++ tan++ exp++ exp2++ expm1++ sqrt++ rsqrt++ reciprocal++ | input | result | same-rank
abs++ absolute+ log++ log2++ log10++ log1p++ square++ sin++ cos++ sinh++ cosh++ sinc++ asin++ acos++ atan++
    asinh acosh atanh arcsin++ arccos++ arctan++ arcsinh arccosh arctanh erf++ erfc++ erfinv+
    lgamma+ digamma+ i0++ | input | input | same-rank
# In place, these have no derivative.
asinh_ acosh_ atanh_ arcsinh_ arccosh_ arctanh_ | input | | mutates=input ->i
angle | input | input | same-rank
mvlgamma+ | input p | input | same-rank
conj_physical++ | input | | maybe-view same-rank
sgn+ | input | input result | same-rank
neg++ negative++ sign+ floor++ ceil++ trunc++ fix++ frac++ deg2rad++ rad2deg++ | input | | same-rank
round++ | input decimals | | same-rank
positive | input | | view same-rank
logit++ | input eps | input | same-rank
nan_to_num++ | input nan posinf neginf | input | same-rank
hardshrink | input lambd | input | same-rank
clamp++ clip++ | input min max | input min max | broadcast
clamp_min++ | input min | input min | broadcast
clamp_max++ | input max | input max | broadcast

add+ sub+ subtract+ | input other alpha | | broadcast
mul+ multiply+ | input other | input?other other?input | broadcast
div+ divide+ | input other rounding_mode | input?other other | broadcast
true_divide+ | input other | input?other other | broadcast
floor_divide+ | input other | | ->i broadcast
remainder+ fmod+ | input other | input?other other?other | broadcast
pow+ | input exponent | input exponent result?exponent | broadcast
# An exponent that is a tensor has the result saved even if it needs no gradient.
pow.tensor+ | input exponent | input exponent result | broadcast
maximum minimum fmax fmin max.other min.other atan2+ arctan2+ logaddexp logaddexp2 xlogy++
    | input other | input other | broadcast
ldexp++ | input other | other?input result | broadcast
nextafter+ | input other | input?input other?input | broadcast
float_power | input exponent | result | other broadcast
igamma+ igammac+ | ~input other | input other | broadcast
frexp | input | result1 | ->(ti):mantissa,exponent same-rank
prelu | input weight | input weight | same-rank
heaviside+ | input values | | ->i broadcast
hypot+ | input other | input?input other?other result | broadcast
copysign+ | input other | input?input result | broadcast
lerp+ | input end weight | input?weight end?weight weight | broadcast
addcmul+ | input tensor1 tensor2 value | tensor1?tensor2 tensor2?tensor1 | broadcast
addcdiv+ | input tensor1 tensor2 value | tensor1?tensor2 tensor2 | broadcast
masked_fill+ | input ~mask value | mask | broadcast
masked_scatter+ | input ~mask source | mask | broadcast

eq ne lt le gt ge not_equal less less_equal greater greater_equal logical_and logical_or logical_xor
    | input other | | ->i bool broadcast
isclose | input other rtol atol equal_nan | | ->i bool broadcast
isnan isinf isfinite isposinf isneginf isreal signbit logical_not | input | | ->i bool same-rank
bitwise_and+ bitwise_or+ bitwise_xor+ bitwise_left_shift+ bitwise_right_shift+ gcd++ lcm++
    | input other | | ->i broadcast
bitwise_not+ | input | | ->i same-rank

[torch]
where | ~condition input other | condition | broadcast
polygamma | n input | input | broadcast
rsub | input other alpha | | broadcast
complex | real imag | real?real imag?imag | other broadcast
polar | abs angle | result | other broadcast
fill | input value | | same-rank
fake_quantize_per_tensor_affine | input scale zero_point quant_min quant_max | | same-rank
fake_quantize_per_channel_affine | input ~scale ~zero_point axis quant_min quant_max | | same-rank
isin | elements test_elements assume_unique invert | | ->i bool same-rank
bucketize | input boundaries out_int32 right | | ->i int same-rank
searchsorted | sorted_sequence input out_int32 right side sorter | | ->i int

[Tensor]
where | input ~condition other | condition | broadcast
# These keep the target's dtype, while the out-of-place forms give booleans, so they have no twin.
eq_ ne_ lt_ le_ gt_ ge_ not_equal_ less_ less_equal_ greater_ greater_equal_ | input other | | mutates=input
logical_and_ logical_or_ logical_xor_ | input other | | mutates=input ->i
logical_not_ | input | | mutates=input ->i
polygamma | input n | input | same-rank
polygamma_ | input n | | mutates=input twin=polygamma

[torch.special]
expit exp2 expm1 | input | result | same-rank
erf erfc erfinv log1p gammaln digamma psi sinc entr i0 | input | input | same-rank
erfcx i0e i1 i1e log_ndtr | input | input result | same-rank
ndtri | input | result | same-rank
ndtr | input | | same-rank
logit | input eps | input | same-rank
xlogy xlog1py | input other | input other | broadcast
gammainc gammaincc zeta | ~input other | input other | broadcast
polygamma | n input | input | broadcast
multigammaln | input p | input | same-rank
round | input | | same-rank
# These have no derivative.
bessel_j0 bessel_j1 bessel_y0 bessel_y1 modified_bessel_i0 modified_bessel_i1 modified_bessel_k0
    modified_bessel_k1 | input | | ->i same-rank
airy_ai scaled_modified_bessel_k0 scaled_modified_bessel_k1 spherical_bessel_j0 | x | | ->i same-rank
chebyshev_polynomial_t chebyshev_polynomial_u chebyshev_polynomial_v chebyshev_polynomial_w
    shifted_chebyshev_polynomial_t shifted_chebyshev_polynomial_u shifted_chebyshev_polynomial_v
    shifted_chebyshev_polynomial_w hermite_polynomial_h hermite_polynomial_he laguerre_polynomial_l
    legendre_polynomial_p | x n | | ->i broadcast

# "MatMult=" has no row: torch computes `a @= b` out of place.
[operator]
Add+ Sub+ | left right | | broadcast
Mult+ | left right | left?right right?left | broadcast
Div+ | left right | left?right right | broadcast
# A Python number on the left: `1 / x` multiplies a reciprocal that nothing else can reach.
Div.number | left right | | broadcast
FloorDiv+ | left right | | ->i broadcast
Mod+ | left right | left?right right?right | broadcast
Pow+ | left right | left right result?right | broadcast
Pow.tensor+ | left right | left right result | broadcast
MatMult | left right | left?right right?left
BitAnd+ BitOr+ BitXor+ LShift+ RShift+ | left right | | ->i broadcast
Eq NotEq Lt LtE Gt GtE | left right | | ->i bool broadcast
USub | operand | | same-rank
UAdd | operand | | view same-rank
Invert | operand | | ->i same-rank
"""
