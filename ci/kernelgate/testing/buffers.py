"""A test's arrays: random inputs of any size, and buffers in device memory, whose outputs start poisoned."""

import math
import zlib
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kernelgate.executors.base import BaseBackend
from kernelgate.testing import record
from kernelgate.testing.compare import as_bits, worst_index
from kernelgate.testing.record import CheckFailed

_GUARD_BYTES = 1 << 16
_GUARD = 0xFE
_FINGERPRINT_BYTES = 8 << 20
_NEVER = "never written", ""
_AGAIN = " Every call must do the whole work, so reset any counter or flag that the kernels keep between calls."


class Buffer:
    """Made by `Device.input` and `Device.output`, and freed when the case ends. NumPy reads it like an array."""

    def __init__(self, backend: BaseBackend, shape: tuple[int, ...], dtype: DTypeLike, *, is_output: bool) -> None:
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self._backend = backend
        self._is_output = is_output
        self._is_unseen = False  # whether a kernel has run since the test last read it
        self._is_poisoned_again = False
        self._size = math.prod(shape) * self.dtype.itemsize
        self._poison = _poison(self.dtype) if is_output else None
        # The simulator names the line of a stray write, which a guard zone would hide from it.
        self._guard = _GUARD_BYTES if is_output and not backend.checks_bounds else 0
        self._start: int | None = backend.allocate(max(1, self._size + 2 * self._guard))
        if self._poison is not None:
            backend.fill(self._start, _GUARD, self._size + 2 * self._guard)
            backend.poison(self.address, self._poison, self._size)

    @property
    def address(self) -> int:
        if self._start is None:
            raise RuntimeError("this buffer was freed at the end of the case that made it")
        return self._start + self._guard

    def read(self, *, rows: Iterable[int] | None = None, partial: bool = False) -> NDArray[Any]:
        """Copy it to the host, or only some `rows` of its first axis. All that must be written, unless `partial`."""
        __tracebackhide__ = True
        self._check_guards()
        record.current().conduct.has_read_result |= self._is_unseen
        self._is_unseen = False
        picked = None if rows is None else [range(self.shape[0])[row] for row in rows]
        values = self._whole() if picked is None else self._rows(picked)
        # A byte or two can hold the poison by right, unless that makes a NaN.
        if self._poison is not None and not partial and values.size:
            poison = np.full(self.dtype.itemsize, self._poison, np.uint8).view(self.dtype)
            untouched = as_bits(values) == as_bits(poison)[0]
            if untouched.any() and (self.dtype.itemsize >= 4 or np.isnan(values[untouched]).any()):
                first = worst_index(untouched)
                where = f"first at {[picked[first[0]], *first[1:]] if picked else first} of shape {list(self.shape)}"
                how, advice = ("not written by the last timed call", _AGAIN) if self._is_poisoned_again else _NEVER
                raise CheckFailed("unwritten-output", f"{untouched.sum()} output elements were {how}, {where}.{advice}")
        record.current().note_copy(values, (self.address, picked, self._backend.launches.total()))
        return values

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        __tracebackhide__ = True
        return np.asarray(self.read(), dtype)

    def _poison_again(self) -> None:
        assert self._poison is not None, "only an output has a poison"
        self._backend.poison(self.address, self._poison, self._size)
        self._is_poisoned_again = True

    def _whole(self) -> NDArray[Any]:
        return self._bytes(self.address, self._size).view(self.dtype).reshape(self.shape)

    def _fingerprint(self, data: NDArray[np.uint8] | None = None) -> list[int]:
        """Checksums of its bytes, or of `data` in their place. Of a large buffer, only the two ends count."""
        size = min(self._size, _FINGERPRINT_BYTES)
        starts = dict.fromkeys((0, self._size - size))
        parts = (self._bytes(self.address + at, size) if data is None else data[at : at + size] for at in starts)
        return [zlib.crc32(part.data) for part in parts]

    def _rows(self, rows: list[int]) -> NDArray[Any]:
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        data = np.array([self._bytes(self.address + row * size, size) for row in rows], np.uint8)
        return data.view(self.dtype).reshape(len(rows), *self.shape[1:])

    def _bytes(self, address: int, size: int) -> NDArray[np.uint8]:
        data = np.empty(size, np.uint8)
        if size:
            self._backend.read(address, data.ctypes.data, size)
        return data

    def _check_guards(self) -> None:
        __tracebackhide__ = True
        for offset in (-self._guard, self._size):
            if len(touched := np.flatnonzero(self._bytes(self.address + offset, self._guard) != _GUARD)):
                where = f"first at offset {offset + touched[0]} of an output of {self._size} bytes"
                raise CheckFailed("out-of-bounds", f"a kernel wrote {len(touched)} bytes out of bounds, {where}.")

    def _free(self) -> None:
        start, self._start = self._start, None
        if start is not None:
            self._backend.free(start)


def _poison(dtype: np.dtype[Any]) -> int:
    """A byte that, repeated, is a NaN which no arithmetic produces, or else an unlikely integer."""
    if dtype.kind in "iub":
        return 0xA5
    return 0x80 if dtype.name.endswith("fnuz") else 0xFF


_FEWEST_DRAWN = 1 << 16


def random_normal(
    rng: np.random.Generator, shape: Sequence[int], dtype: DTypeLike, deviation: float = 1.0
) -> NDArray[Any]:
    """Normal values, rounded to `dtype`. A large array repeats them, but so that no two of its rows are equal."""
    size, width = math.prod(shape), max(1, shape[-1])
    period = next(n for n in count(max(_FEWEST_DRAWN, size // width, width)) if math.gcd(n, width) == 1)
    drawn = deviation * rng.standard_normal(min(size, period), np.float32)
    return np.resize(drawn.astype(dtype), shape)


def sample_rows(rng: np.random.Generator, rows: int, most: int) -> NDArray[np.int64]:
    """The first row, the last, and random ones between, in order. Where there are only `most` rows, all of them."""
    if most < 2:
        raise ValueError(f"a sample has the first and the last row, so it cannot be of {most}")
    if rows <= most:
        return np.arange(rows)
    return np.sort([0, rows - 1, *(1 + rng.choice(rows - 2, most - 2, replace=False))])
