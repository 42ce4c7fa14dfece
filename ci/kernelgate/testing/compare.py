"""Comparisons that raise. NaN never passes, infinities must match exactly, and nothing is broadcast."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kernelgate.evidence.cases import Property
from kernelgate.evidence.doubts import Kind
from kernelgate.testing import record
from kernelgate.testing.record import CheckFailed

Floats = NDArray[np.floating[Any]]


def assert_relative_l2(actual: ArrayLike, expected: ArrayLike, bound: float) -> None:
    """‖actual - expected‖ / ‖expected‖ is at most `bound`."""
    __tracebackhide__ = True
    x, y = _finite_parts(actual, expected)
    _within(Property.RELATIVE_L2, _quotient(_norm(x - y), _norm(y)), bound, x, y)


def assert_calc_diff(actual: ArrayLike, expected: ArrayLike, bound: float) -> None:
    """sum((x - y)²) / sum(x² + y²) is at most `bound`."""
    __tracebackhide__ = True
    x, y = _finite_parts(actual, expected)
    _within(Property.CALC_DIFF, _quotient(_norm(x - y), np.hypot(_norm(x), _norm(y))) ** 2, bound, x, y)


def assert_close(actual: ArrayLike, expected: ArrayLike, *, atol: float, rtol: float = 0.0) -> None:
    """Every element is within atol + rtol · |expected|."""
    __tracebackhide__ = True
    x, y = _finite_parts(actual, expected)
    error, size = np.abs(x - y), np.abs(y)
    largest = size.max(initial=0)
    record.current().note_comparison(Property.ABSOLUTE_ERROR, float(error.max(initial=0)), is_with_zeros=_is_zeros(y))
    excess = error - (atol + rtol * size)
    if beyond := np.count_nonzero(~(excess <= 0)):
        message = f"{beyond} of {x.size} elements are beyond atol {atol:g} + rtol {rtol:g}. "
        message += f"Worst: {_show(excess, x, y)}"
        raise CheckFailed("mismatch", message)
    if atol == np.inf or 0 < largest <= atol + rtol * largest:
        message = f"zeros would meet atol {atol:g} + rtol {rtol:g}: no element of the reference is over {largest:.3g}."
        record.current().doubt(Kind.WEAK_TOLERANCE, message)


def assert_identical(actual: ArrayLike, expected: ArrayLike) -> None:
    """The same type, shape and bytes, so 0.0 and -0.0 differ."""
    __tracebackhide__ = True
    x, y = comparable(actual, expected)
    if x.dtype != y.dtype:
        raise CheckFailed("not-identical", f"the types differ: {x.dtype}, expected {y.dtype}.")
    differs = as_bits(x) != as_bits(y)
    if differs.any():
        with np.errstate(invalid="ignore"):
            error = np.where(differs, np.abs(x.astype(np.float64) - y.astype(np.float64)), -1)
        message = f"{differs.sum()} of {x.size} elements differ in their bytes. Worst: {_show(error, x, y)}"
        raise CheckFailed("not-identical", message)
    record.current().note_comparison(Property.IDENTICAL_BYTES, x.nbytes, is_with_zeros=_is_zeros(y))


def comparable(actual: ArrayLike, expected: ArrayLike) -> tuple[NDArray[Any], NDArray[Any]]:
    __tracebackhide__ = True
    x, y = np.atleast_1d(as_array(actual)), np.atleast_1d(as_array(expected))
    if x.shape != y.shape:
        raise CheckFailed("mismatch", f"the shapes differ: {x.shape}, expected {y.shape}.")
    case = record.current()
    if x.size == 0 and not case.may_be_empty:
        advice = "If that is meant, mark the case with pytest.mark.empty."
        raise CheckFailed("nothing-compared", f"both arrays are empty, of shape {x.shape}. {advice}")
    case.conduct.is_empty_on_purpose |= x.size == 0
    origin = case.origin_of(x)
    if x.size and (_place(actual) == _place(expected) or (origin and origin == case.origin_of(y) and (x == y).all())):
        case.doubt(Kind.SELF_COMPARISON, "it compared an array with itself.")
    if np.iscomplexobj(x) or np.iscomplexobj(y):
        raise TypeError("view complex arrays as pairs of floats to compare them")
    for side, values in (("result", x), ("reference", y)):
        if (nan := np.isnan(values)).any():
            raise CheckFailed("nan", f"the {side} has {nan.sum()} NaN of {x.size}, first at {worst_index(nan)}.")
    return x, y


def _place(values: Any) -> object:
    """Two arrays or tensors have the same place if they are one piece of memory, seen in one way."""
    if hasattr(values, "data_ptr"):
        return values.data_ptr(), values.stride(), values.dtype
    return values.__array_interface__ if isinstance(values, np.ndarray) else id(values)


def require_not_false(result: Any, subject: str) -> Any:
    """A check must raise, but one that answers is heard: `allclose` gives False, and `isclose` an array of them."""
    __tracebackhide__ = True
    if isinstance(result, bool) or str(getattr(result, "dtype", "")) in ("bool", "torch.bool"):
        if not as_array(result).all():
            raise CheckFailed("mismatch", f"{subject} returned False.")
        record.current().conduct.has_asserted = True
    return result


def as_array(values: Any) -> NDArray[Any]:
    """A PyTorch tensor keeps its type and its bytes, on whatever device it lies."""
    __tracebackhide__ = True
    if not (torch := sys.modules.get("torch")) or not isinstance(values, torch.Tensor):
        return np.asarray(values)
    import ml_dtypes  # slow to import

    tensor, name = values.detach().cpu(), str(values.dtype).removeprefix("torch.")
    if narrow := getattr(ml_dtypes, name, None):  # which NumPy alone does not have
        return np.asarray(tensor.view(getattr(torch, f"int{8 * tensor.element_size()}")).numpy().view(narrow))
    return np.asarray(tensor.numpy(force=True))


def element_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """The array with one more axis, over each element's bytes."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).reshape(*array.shape, array.itemsize)


def as_bits(array: NDArray[Any]) -> NDArray[Any]:
    """The array as elements that are equal only where their bytes are."""
    return array.view(f"u{array.itemsize}" if array.itemsize in (1, 2, 4, 8) else f"V{array.itemsize}")


def worst_index(badness: NDArray[Any]) -> list[int]:
    return [int(index) for index in np.unravel_index(badness.argmax(), badness.shape)]


def _finite_parts(actual: ArrayLike, expected: ArrayLike) -> tuple[Floats, Floats]:
    """Both as floats that hold every value exactly, with the infinities that they share set to zero."""
    __tracebackhide__ = True
    pair = comparable(actual, expected)
    is_wide = any(values.itemsize > (4 if values.dtype.kind in "iu" else 8) for values in pair)
    wide: type[np.floating[Any]] = np.longdouble if is_wide else np.float64
    x, y = (values.astype(wide) for values in pair)
    infinite = np.isinf(x) | np.isinf(y)
    if (wrong := infinite & (x != y)).any():
        raise CheckFailed("mismatch", f"{wrong.sum()} infinities do not match. First: {_show(wrong, x, y)}")
    x[infinite] = y[infinite] = 0
    return x, y


def _is_zeros(values: NDArray[Any]) -> bool:
    return bool(values.size) and not values.any()


def _norm(values: Floats) -> float:
    """Scaled first, so that no square overflows or vanishes."""
    largest = np.abs(values).max(initial=0)
    return float(largest * np.sqrt(np.square(values / largest).sum())) if largest else 0.0


def _quotient(error: float, scale: float) -> float:
    return error / scale if scale else np.inf if error else 0.0


def _within(metric: Property, value: float, bound: float, x: Floats, y: Floats) -> None:
    __tracebackhide__ = True
    record.current().note_comparison(metric, float(value), is_with_zeros=_is_zeros(y))
    if not value <= bound:
        raise CheckFailed("mismatch", f"{metric} is {value:.3g}, over {bound:g}. Worst: {_show(np.abs(x - y), x, y)}")
    if bound >= 1:
        record.current().doubt(Kind.WEAK_TOLERANCE, f"zeros would meet a {metric} of {bound:g}.")


def _show(badness: NDArray[Any], x: NDArray[Any], y: NDArray[Any]) -> str:
    index = worst_index(badness)
    found, wanted = (
        f"{int(v)}" if 1e9 <= abs(v) <= 2**64 else f"{float(v):.9g}" for v in (x[*index].item(), y[*index].item())
    )
    return f"element {index} is {found}, expected {wanted}."


def assert_same_tokens(actual: ArrayLike, expected: ArrayLike, *, min_margin: float = 0.0) -> None:
    """Both are logits, one row a position. Each row picks the same token.

    In every row of `expected` the best logit must lead by `min_margin`, so that no near-tie decides the result.
    """
    __tracebackhide__ = True
    x, y = (logits.astype(np.float64) for logits in comparable(actual, expected))
    if y.ndim != 2 or y.shape[1] < 2:
        raise ValueError(f"expected logits of shape [positions, vocabulary], and was given {y.shape}")
    second, best = np.partition(y, -2, axis=1)[:, -2:].T
    margins, picked, wanted = best - second, x.argmax(axis=1), y.argmax(axis=1)

    # What follows a divergence was decoded from another prefix, and means nothing.
    for position, margin in enumerate(margins):
        if not margin >= min_margin:
            message = f"the reference's logit margin at position {position} is {margin:.3g}, under {min_margin:g}."
            raise CheckFailed("near-tie", f"{message} Rounding could decide this token: choose another prompt or seed.")
        if picked[position] != wanted[position]:
            message = f"tokens diverge at position {position}: {picked[position]}, expected {wanted[position]}"
            raise CheckFailed("token-divergence", f"{message}, which leads by a logit margin of {margin:.3g}.")
    record.current().note_comparison(Property.EXACT_TOKENS, len(wanted), is_with_zeros=_is_zeros(y))
    record.current().note(Property.LOGIT_MARGIN, float(margins.min(initial=np.inf)))
