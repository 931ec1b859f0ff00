"""What numpy's functions and methods give, and Python's functions of numbers."""

from __future__ import annotations

from ...record import dtypes
from ...record.dtypes import DTYPES, FLOATS, Dtype
from ...record.facts import UNKNOWN, Fact
from . import arithmetic
from .arithmetic import FLOAT, INTEGER
from .library_call import LibraryCall

GIVE_FLOATS = {
    "sqrt", "exp", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "tanh", "arcsin", "arccos", "arctan",
    "arctan2", "hypot", "deg2rad", "rad2deg",
}  # fmt: skip
ELEMENTWISE = {"abs", "square", "sign", "maximum", "minimum", "clip", "power", "multiply", "floor", "ceil"}
REDUCTIONS = {"sum", "mean", "std", "var", "max", "min", "amax", "amin", "prod", "argmax", "argmin", "median"}
SAME = {"copy", "round", "roll", "flip", "sort"}
# Each with the number of parameters that come before `size`.
DRAWS = {
    "normal": 2, "uniform": 2, "gumbel": 2, "beta": 2, "exponential": 1, "random": 0, "random_sample": 0,
    "standard_normal": 0, "randint": 2, "integers": 2, "choice": 1, "binomial": 2, "poisson": 1,
}  # fmt: skip
WHOLE_DRAWS = {"randint", "integers", "binomial", "poisson"}
ARRAY = Fact("array")


def _settled(result: Fact) -> Fact:
    """An operation gives a scalar in place of an array without axes."""
    return result._replace(kind="scalar") if result.rank == 0 else result


def _as_array(data: Fact) -> Fact:
    """Python's floats have 64 bits."""
    is_python = data.kind == "number" or (data.kind == "list" and not data.holds_arrays)
    dtype: Dtype = "float64" if data.dtype == "float" and is_python else data.dtype
    if data.kind == "array":
        return data
    if data.kind == "shape":
        return Fact("array", "int").of_rank(1) if data.has_axes else ARRAY
    return Fact("array", dtype, is_flags=data.is_flags).of_rank(data.rank, data.has_axes)


def draw(op: LibraryCall) -> Fact:
    name, parameters = op.name, op.args.positional
    if name in ("rand", "randn"):
        return op.shaped(Fact("array", "float64"), parameters) if parameters or op.args.vague else FLOAT
    if name == "permutation":
        return Fact("array", "int").of_rank(1) if op.first.kind == "number" else ARRAY
    if name not in DRAWS:
        return UNKNOWN
    dtype: Dtype = "int" if name in WHOLE_DRAWS else "float64"
    if name == "choice":
        dtype = "int" if op.first.kind == "number" else _as_array(op.first).dtype
    if size := op.given(DRAWS[name], "size"):
        return op.shaped(Fact("array", dtype), [size])
    if name == "choice":
        return INTEGER if op.first.kind == "number" else Fact("scalar", dtype, 0)
    given = [op.fact_of(value) for value in op.args.all()]
    if all(fact.rank == 0 for fact in given):
        return INTEGER if dtype == "int" else FLOAT
    return (
        arithmetic.broadcast("array", given)._replace(dtype=dtype)
        if any(f.has_axes for f in given)
        else UNKNOWN
    )


def _made(op: LibraryCall) -> Fact | None:
    name, data = op.name, _as_array(op.first)
    if name in ("array", "asarray", "asanyarray"):
        dtype = op.dtype(data.dtype, 1)
        if op.first.is_ragged or dtype == "other":
            return Fact("array", "other", has_axes=data.has_axes)
        return ARRAY._replace(dtype=dtype) if op.given(None, "ndmin") else data._replace(dtype=dtype)
    if dtype := dtypes.by_name(f"numpy.{name}"):
        if name in ("float", "int", "bool"):
            return Fact("number", "float" if name == "float" else DTYPES[name], 0)
        return _settled(data._replace(dtype=dtype))
    if name in ("zeros", "ones", "empty", "full"):
        default: Dtype = _as_array(op.fact(1)).dtype if name == "full" else "float64"
        result = Fact("array", op.dtype(default, 1 + (name == "full")), is_flags=name in ("zeros", "ones"))
        return op.shaped(result, op.args.all()[:1])
    if name.endswith("_like"):
        return Fact("array", op.dtype(data.dtype)).of_rank(data.rank, data.has_axes)
    if name in ("arange", "linspace", "eye"):
        bounds = arithmetic.widest(fact.dtype for fact in op.facts())
        default = "float64" if name != "arange" or bounds in FLOATS else bounds
        return Fact("array", op.dtype(default)).of_rank(1 + (name == "eye"))
    if name in ("stack", "concatenate"):
        result = data.of_rank(data.rank and data.rank - (name != "stack"), True)
        if name == "stack" and op.first.order and not op.given(1, "axis"):
            return result._replace(layout="reordered", order=(0, *(axis + 1 for axis in op.first.order)))
        return result
    return Fact("array", data.dtype, has_axes=True) if name in ("vstack", "hstack", "append") else None


def _reshaped(op: LibraryCall, data: Fact) -> Fact | None:
    name = op.name
    if name == "reshape":
        return op.shaped(data.anew(), op.args.positional[1:] or op.args.all()[1:])
    if name in ("flatten", "ravel"):
        return data.anew().of_rank(1)
    if name == "transpose":
        return op._replace(first=data).reordered(op.permutation())
    if name == "expand_dims":
        return data._replace(order=()).of_rank(None if data.rank is None else data.rank + 1, True)
    if name == "squeeze":
        by_one = data.rank and op.fact(1, "axis").rank == 0
        return data._replace(order=()).of_rank(data.rank - 1 if data.rank and by_one else None)
    return None


def call(op: LibraryCall, is_method: bool) -> Fact:
    name, data = op.name, _as_array(op.first)
    if found := (None if is_method else _made(op)) or _reshaped(op, data):
        return found if op.first.kind != "scalar" or found.has_axes or not is_method else UNKNOWN
    if name == "astype":
        return op.first._replace(dtype=op.dtype("", 1))
    if name in ("item", "asscalar"):
        return Fact("number", "float" if data.dtype in FLOATS else data.dtype, 0, is_flags=data.is_flags)
    if name == "tolist" and data.has_axes:
        return Fact("list", "float" if data.dtype in FLOATS else data.dtype).of_rank(data.rank, True)
    if op.first.kind not in ("array", "scalar", "number", "list") and name in (*SAME, "argsort", "cumsum"):
        return UNKNOWN  # These hand a tensor back as a tensor.
    if name in SAME and data.dtype != "bool":
        return _settled(data.anew())
    if name in ("argsort", "cumsum"):
        return Fact("array", "int" if name == "argsort" else data.dtype, has_axes=True)
    if name in REDUCTIONS or name == "norm":
        dtype = data.dtype
        if name.startswith("arg") or (name == "sum" and dtype == "bool"):
            dtype = "int"
        elif name in ("mean", "std", "var", "median", "norm") and dtype and dtype not in FLOATS:
            dtype = "float64"
        axis = op.given(2 if name == "norm" else 1, "axis")
        axis = None if data.rank == 0 else axis
        return _settled(op.reduced(Fact("array", dtype), axis, op.given(None, "keepdims")))
    if name == "dot":
        return _settled(arithmetic.binary("MatMult", data, _as_array(op.fact(1)), op.site))
    if name in GIVE_FLOATS or name in ELEMENTWISE:
        operands = [op.first, *map(op.fact_of, op.args.all()[1:])]
        result = arithmetic.broadcast("array", operands)
        dtype = arithmetic.widest(fact.dtype for fact in operands if fact.kind != "number")
        if all(fact.kind == "number" for fact in operands):
            dtype = _as_array(arithmetic.listed(operands)).dtype or ("float64" if name in GIVE_FLOATS else "")
        has_float = any(fact.dtype in FLOATS for fact in operands)
        if dtype == "int" and (has_float or name in GIVE_FLOATS):
            dtype = "float64"
        elif dtype in ("bool", "uint8") and (has_float or name not in ("maximum", "minimum", "clip", "abs")):
            dtype = ""
        # Some of these hand a tensor back as a tensor.
        is_numpys = all(fact.kind in ("array", "scalar", "number", "list") for fact in operands)
        return result._replace(dtype=dtype) if is_numpys else UNKNOWN
    return UNKNOWN


def of_python(op: LibraryCall, module: str) -> Fact:
    """The builtins, `math` and `random`."""
    name, first = op.name, op.first
    if module == "math":
        return INTEGER if name in ("floor", "ceil") else UNKNOWN if name.startswith("is") else FLOAT
    if module == "random":
        whole, real = name in ("randint", "randrange"), name in ("random", "uniform", "gauss")
        return INTEGER if whole else FLOAT if real else UNKNOWN
    if name in ("int", "len") or (name == "round" and len(op.args.all()) == 1):
        return INTEGER._replace(is_flags=name == "int" and first.is_flags)
    if name == "float":
        return FLOAT._replace(is_flags=first.is_flags)
    if name == "bool":
        return Fact("number", "bool", 0, is_flags=True)
    if name == "abs":
        return arithmetic.unary("USub", first, op.site)
    if name == "tuple" and first.kind == "shape":
        return first
    if name in ("min", "max") and len(op.args.positional) > 1:
        operands = op.facts()
        if all(fact.kind == "number" for fact in operands):
            found = {fact.dtype for fact in operands}
            return Fact("number", found.pop() if len(found) == 1 else "", 0)
    return UNKNOWN
