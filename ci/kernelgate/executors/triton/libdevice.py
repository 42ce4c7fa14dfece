"""The vendors' math libraries, by the symbols that Triton calls. Each is computed in float64 and rounded once."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import special

Function = Callable[..., Any]

_SAME_IN_NUMPY = "cbrt ceil copysign cos cosh exp exp2 expm1 fabs floor fmod hypot isfinite isinf isnan log log10 log1p"
_SAME_IN_NUMPY += " log2 rint signbit sin sinh sqrt tan tanh trunc"
_SAME_IN_SCIPY = "erf erfc erfcinv erfcx erfinv exp10 i0 i1 j0 j1 y0 y1"


def _round(value: Any) -> Any:
    """Halves go away from zero."""
    return np.trunc(value) + np.where(abs(value - np.trunc(value)) >= 0.5, np.sign(value), 0)


_OF_FLOATS: dict[str, Function] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY.split()},
    **{name: getattr(special, name) for name in _SAME_IN_SCIPY.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("cos", "cosh", "sin", "sinh", "tan", "tan2", "tanh")},
    **dict.fromkeys(("pow", "powi", "pown"), np.power),
    **dict.fromkeys(("nearbyint", "llrint", "float2int_rn", "float2ll_rn", "double2int_rn"), np.rint),
    **dict.fromkeys(("round", "llround"), _round),
    **dict.fromkeys(("ldexp", "scalbn"), lambda value, power: value * np.exp2(power)),
    **dict.fromkeys(("fma", "fma_rn", "fmaf_rn"), lambda a, b, c: a * b + c),
    **dict.fromkeys(("rsqrt", "frsqrt_rn"), lambda value: 1 / np.sqrt(value)),
    **{f"{size}{name}_rn": getattr(np, full) for size in "fd" for name, full in (("add", "add"), ("sub", "subtract"))},
    **{f"{size}mul_rn": np.multiply for size in "fd"},
    **{f"{size}div_rn": np.divide for size in "fd"},
    **{f"{size}rcp_rn": np.reciprocal for size in "fd"},
    **{f"{size}sqrt_rn": np.sqrt for size in "fd"},
    "fdivide": np.divide,
    "finite": np.isfinite,
    "float2int_rz": np.trunc,
    "float2int_rd": np.floor,
    "float2int_ru": np.ceil,
    "int2float_rn": np.positive,
    "lgamma": special.gammaln,
    "tgamma": special.gamma,
    "normcdf": special.ndtr,
    "normcdfinv": special.ndtri,
    "cyl_bessel_i0": special.i0,
    "cyl_bessel_i1": special.i1,
    "saturate": lambda value: np.fmin(np.fmax(value, 0), 1),
    "ilogb": lambda value: np.frexp(value)[1] - 1,
}
# These see their arguments in their own types.
_OF_BITS: dict[str, Function] = {
    **dict.fromkeys(("abs", "iabs", "llabs"), np.abs),
    **dict.fromkeys(("popc", "popcll", "popcount"), lambda bits: np.bitwise_count(bits.view(f"u{bits.itemsize}"))),
    "nextafter": np.nextafter,
    "float_as_int": lambda value: value.view(np.int32),
    "float_as_uint": lambda value: value.view(np.uint32),
    **dict.fromkeys(("int_as_float", "uint_as_float"), lambda bits: bits.view(np.float32)),
}
_DECORATION = re.compile(r"^__(nv|ocml|ockl|triton_hip)_(fast_)?|_[fu](16|32|64)$")


@cache
def function_of(symbol: str) -> Function:
    """`__nv_tanhf` and `__ocml_tanh_f32` both give tanh."""
    bare = _DECORATION.sub("", symbol)
    for name in (bare, bare.removesuffix("f"), bare.removesuffix("d")):
        if name in _OF_BITS:
            return _OF_BITS[name]
        if name in _OF_FLOATS:
            return lambda *arguments: _OF_FLOATS[name](*(argument.astype(np.float64) for argument in arguments))
    raise NotImplementedError(f"the library function {symbol}")
