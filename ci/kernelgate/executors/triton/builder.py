"""Triton's interpreter computes each operation with NumPy. This file mends and completes it.

As it comes, it does BF16 arithmetic on the raw bits, truncates FP8, has no libdevice, and checks no access.
"""

from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import triton.language as tl
from triton._C.libtriton import interpreter as native
from triton._C.libtriton import ir
from triton.language.semantic import TritonSemantic
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

from kernelgate.errors import GateError
from kernelgate.executors.triton.memory import Memory, untagged

Array = np.ndarray[Any, Any]

_NARROW = {
    "bf16": ml_dtypes.bfloat16,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e4b8": ml_dtypes.float8_e4m3fnuz,
    "fp8e5": ml_dtypes.float8_e5m2,
    "fp8e5b16": ml_dtypes.float8_e5m2fnuz,
}
_PLAIN = {"int1": np.bool_, "fp16": np.float16, "fp32": np.float32, "fp64": np.float64}
_INTEGERS = {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_NUMPY_TYPES: dict[str, np.dtype[Any]] = {name: np.dtype(kind) for name, kind in (_NARROW | _PLAIN | _INTEGERS).items()}
_TF32_BITS = np.uint32(0xFFFFE000)


def numpy_type(kind: Any) -> np.dtype[Any]:
    scalar = kind.scalar
    return _NUMPY_TYPES["uint64" if scalar.is_ptr() else scalar.name]


def install() -> None:
    """The compiler runs in the same process, and must still get its own types."""
    to_ir = tl.dtype.to_ir
    tl.dtype.to_ir = lambda kind, builder: to_ir(kind, builder) if isinstance(builder, ir.builder) else kind
    interpreter._get_np_dtype = numpy_type


def converted(values: Array, kind: Any) -> Array:
    """As a GPU converts: to the nearest even value. Into FP8 or an integer, what is too large saturates."""
    target, is_float = numpy_type(kind), values.dtype.kind not in "biu"
    if values.dtype == target or not (is_float or kind.scalar.is_floating()):
        return values.astype(target, copy=False)
    wide = values.astype(np.float32 if values.itemsize < 4 else values.dtype if is_float else np.float64, copy=False)
    if target.kind in "iu":
        limits = np.iinfo(target)
        inside = np.clip(np.nan_to_num(wide.astype(np.float64)), limits.min, np.nextafter(limits.max + 1.0, 0))
        return np.where(wide >= limits.max + 1.0, target.type(limits.max), inside.astype(target))
    if target.itemsize == 1 and target.kind != "b":
        largest = float(ml_dtypes.finfo(target).max)  # type: ignore[no-untyped-call]
        wide = np.clip(wide, -largest, largest)
    return wide.astype(target)


def _bits(values: Array) -> Array:
    return np.ascontiguousarray(values).view(f"u{values.itemsize}")


class Builder(InterpreterBuilder):  # type: ignore[misc]
    memory: Memory  # of the running launch

    # Numbers.

    def cast_impl(self, source: Any, kind: Any) -> Any:
        return TensorHandle(converted(source.data, kind), kind.scalar)

    def create_fp_to_fp(self, source: Any, kind: Any, rounding: Any) -> Any:
        nearest = converted(source.data, kind)
        if rounding == ir.ROUNDING_MODE.RTZ:
            went_outward = abs(nearest.astype(np.float64)) > abs(source.data.astype(np.float64))
            nearest = (_bits(nearest) - went_outward).view(nearest.dtype)
        return TensorHandle(nearest, kind.scalar)

    def get_bf16(self, value: float) -> Any:
        return self.cast_impl(self.get_fp32(value), tl.bfloat16)

    def get_all_ones_value(self, kind: Any) -> Any:
        return TensorHandle(~np.zeros(1, numpy_type(kind)), kind.scalar)

    def create_fma(self, x: Any, y: Any, z: Any) -> Any:
        return TensorHandle(converted(x.data.astype(np.float64) * y.data + z.data, z.dtype), z.dtype.scalar)

    def create_erf(self, value: Any) -> Any:
        return self.create_extern_elementwise("", "", "erf", [value], value.dtype, True)

    def create_extern_elementwise(self, _: str, __: str, symbol: str, values: Any, kind: Any, is_pure: bool) -> Any:
        from kernelgate.executors.triton.libdevice import function_of  # SciPy is slow to import

        return TensorHandle(converted(function_of(symbol)(*(value.data for value in values)), kind), kind.scalar)

    def create_inline_asm(self, *arguments: Any) -> Any:
        raise NotImplementedError("inline assembly")

    def create_dot(self, a: Any, b: Any, sums: Any, precision: Any, imprecise_sums: int) -> Any:
        wide = np.float32 if sums.data.dtype in (np.float16, np.float32) else np.float64
        left, right = a.data.astype(wide), b.data.astype(wide)
        if a.data.dtype == np.float32 and precision == ir.INPUT_PRECISION.TF32:
            left, right = ((_bits(side) & _TF32_BITS).view(np.float32) for side in (left, right))
        return TensorHandle(converted(left @ right + sums.data, sums.dtype), sums.dtype.scalar)

    def create_dot_scaled(self, *arguments: Any) -> Any:
        """Triton decodes these operands itself, from their bits."""
        is_narrow = [isinstance(value, TensorHandle) and value.dtype.scalar.name in _NARROW for value in arguments]
        pairs = zip(arguments, is_narrow, strict=True)
        return super().create_dot_scaled(
            *(TensorHandle(_bits(v.data), v.dtype) if narrow else v for v, narrow in pairs)
        )

    # Memory.

    def create_masked_load(self, pointers: Any, mask: Any, other: Any, *hints: Any, **named_hints: Any) -> Any:
        kind = pointers.get_element_ty()
        target, addresses, active = self._access(pointers, mask, "a load")
        fallback = np.zeros(addresses.shape, target) if other is None else np.broadcast_to(other.data, addresses.shape)
        loaded = native.load(addresses, active, _bits(fallback), np.dtype(f"u{target.itemsize}"))
        return TensorHandle(loaded.view(target), kind)

    def create_masked_store(self, pointers: Any, value: Any, mask: Any, *hints: Any, **named_hints: Any) -> None:
        _, addresses, active = self._access(pointers, mask, "a store")
        native.store(addresses, _bits(np.broadcast_to(value.data, addresses.shape)), active)

    def create_atomic_rmw(self, operation: Any, pointers: Any, value: Any, mask: Any, *ordering: Any) -> Any:
        _, addresses, active = self._access(pointers, mask, "an atomic")
        if value.dtype.scalar.name in ("bf16", "fp16") and operation == ir.ATOMIC_OP.FADD:
            return self._atomic_add(pointers, value, active)
        operand = TensorHandle(np.ascontiguousarray(value.data), value.dtype)
        real, mask = TensorHandle(addresses, pointers.dtype), TensorHandle(active, tl.int1)
        return super().create_atomic_rmw(operation, real, operand, mask, *ordering)

    def _atomic_add(self, pointers: Any, value: Any, active: Array) -> Any:
        """Lanes that share an address take turns."""
        before, waiting = np.zeros(active.shape, value.data.dtype), active.copy()
        while (lanes := np.flatnonzero(waiting)).size:
            turn = np.zeros(active.shape, bool)
            turn.flat[lanes[np.unique(pointers.data.flat[lanes], return_index=True)[1]]] = True
            mask = TensorHandle(turn, tl.int1)
            old = self.create_masked_load(pointers, mask, None)
            self.create_masked_store(pointers, self.create_fadd(old, value), mask)
            before[turn] = old.data[turn]
            waiting &= ~turn
        return TensorHandle(before, value.dtype.scalar)

    def create_atomic_cas(self, pointers: Any, expected: Any, value: Any, *ordering: Any) -> Any:
        everywhere = TensorHandle(np.ones(pointers.data.shape, bool), tl.int1)
        real = TensorHandle(self._access(pointers, everywhere, "an atomic")[1], pointers.dtype)
        raw = [TensorHandle(_bits(side.data), side.dtype) for side in (expected, value)]
        before = super().create_atomic_cas(real, *raw, *ordering)
        return TensorHandle(before.data.view(value.data.dtype), value.dtype.scalar)

    def _access(self, pointers: Any, mask: Any, access: str) -> tuple[np.dtype[Any], Array, Array]:
        target, active = numpy_type(pointers.get_element_ty()), getattr(mask, "data", mask)
        active = np.ascontiguousarray(np.broadcast_to(active, pointers.data.shape))
        addresses = self.memory.checked(pointers.data, active, target.itemsize, access)
        return target, np.ascontiguousarray(addresses), active

    def create_ptr_to_int(self, pointers: Any, kind: Any) -> Any:
        return TensorHandle(untagged(pointers.data).view(numpy_type(kind)), kind.scalar)

    # Checks, and what has no effect when programs run one after another.

    def create_assert(self, condition: Any, message: str) -> None:
        if not condition.data.all():
            raise GateError("device-assert", f"an assertion failed: {message}")

    def create_assume(self, condition: Any) -> None:
        if not condition.data.all():
            raise GateError("false-assumption", "tl.assume is given something false")

    def _do_nothing(self, *arguments: Any) -> None:
        pass

    create_grid_dependency_wait = create_grid_dependency_launch_dependents = _do_nothing
    get_insertion_point = restore_insertion_point = _do_nothing

    # A combining function, which the compiler puts into a region of its own.

    def create_block_with_parent(self, region: "_Region", kinds: Any) -> "_Region":
        return region

    def create_reduce_ret(self, *results: Any) -> None:
        self.combined = results

    create_scan_ret = create_reduce_ret

    # Reductions and scans are trees, as on a GPU. The combining function gets a whole level of the tree at once.

    def reduce(self, inputs: list[Any], axis: int | None, combine: "_Combine") -> tuple[Any, ...]:
        level = [value.data.reshape(-1) if axis is None else np.moveaxis(value.data, axis, 0) for value in inputs]
        while len(level[0]) > 1:
            level = combine([values[0::2] for values in level], [values[1::2] for values in level])
        return _like(inputs, [values[0] if values.ndim > 1 else values for values in level])

    def scan(self, inputs: list[Any], axis: int, combine: "_Combine", reverse: bool) -> tuple[Any, ...]:
        order, distance = slice(None, None, -1 if reverse else 1), 1
        level = [np.moveaxis(value.data, axis, 0)[order] for value in inputs]
        while distance < len(level[0]):
            combined = combine([values[:-distance] for values in level], [values[distance:] for values in level])
            level = [np.concatenate([old[:distance], new]) for old, new in zip(level, combined, strict=True)]
            distance *= 2
        return _like(inputs, [np.moveaxis(values[order], 0, axis) for values in level])


def _like(handles: Sequence[Any], arrays: Sequence[Array]) -> tuple[Any, ...]:
    return tuple(TensorHandle(array, handle.dtype) for handle, array in zip(handles, arrays, strict=True))


class NotScalar(Exception):
    """A combining function branches on its arguments, so it must be given one element at a time."""


class _Region:
    def __init__(self, arguments: Sequence[Any]) -> None:
        self.arg = arguments.__getitem__

    def get_region(self, index: int) -> "_Region":
        return self


_Combine = Callable[[list[Array], list[Array]], list[Array]]
_STANDARD_COMBINES = {"_sum_combine": np.add, "_elementwise_max": np.fmax, "_elementwise_min": np.fmin}


class Semantic(TritonSemantic):  # type: ignore[misc]
    """The compiler calls a combining function once, to fill a region. We call it for each level of a tree."""

    def reduction(self, inputs: Sequence[Any], axis: int | None, fill_region: Any) -> tuple[Any, ...]:
        handles = self.builder.reduce([value.handle for value in inputs], axis, self._combining(inputs, fill_region))
        shape = [size for index, size in enumerate(inputs[0].type.shape) if axis not in (index, None)]
        return tuple(self.wrap_tensor(handle, v.dtype, shape) for handle, v in zip(handles, inputs, strict=True))

    def associative_scan(self, inputs: Sequence[Any], axis: int, fill_region: Any, reverse: bool) -> tuple[Any, ...]:
        combine = self._combining(inputs, fill_region)
        handles = self.builder.scan([value.handle for value in inputs], axis, combine, reverse)
        return tuple(tl.tensor(handle, value.type) for handle, value in zip(handles, inputs, strict=True))

    def _without_hint(self, value: Any, hint: Any) -> Any:
        return value

    multiple_of = max_contiguous = max_constancy = _without_hint

    def _combining(self, inputs: Sequence[Any], fill_region: Any) -> _Combine:
        function = fill_region.__closure__[fill_region.__code__.co_freevars.index("combine_fn")].cell_contents
        standard = function.__module__ == tl.standard.__name__ and _STANDARD_COMBINES.get(function.__name__)
        if standard and inputs[0].dtype != tl.int1:
            return lambda left, right: [standard(left[0], right[0])]
        kinds = [value.dtype for value in inputs] * 2

        def combine(left: list[Array], right: list[Array]) -> list[Array]:
            shape, arguments = left[0].shape, [*left, *right]
            try:
                fill_region(_Region([TensorHandle(*pair) for pair in zip(arguments, kinds, strict=True)]))
                return [np.broadcast_to(result.data, shape) for result in self.builder.combined]
            except NotScalar:
                singles = zip(*(values.reshape(-1, 1) for values in arguments), strict=True)
                results = [combine(list(single[: len(left)]), list(single[len(left) :])) for single in singles]
                return [np.concatenate(column).reshape(shape) for column in zip(*results, strict=True)]

        return combine
