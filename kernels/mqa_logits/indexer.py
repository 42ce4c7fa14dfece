"""The operator: random inputs on the device, the launch that scores them, and their reference."""

import ctypes
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelgate.config.archs import ARCHS
from kernelgate.testing import Buffer, Device, Peer, assert_calc_diff, assert_close, random_normal

from .dispatch import Shape, choose_kernel, fp8_type, workgroup

Array = NDArray[Any]


class Arguments(ctypes.Structure):
    """The twin of Arguments in logits.h."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("q", "k", "scale", "weights", "start", "end", "out")),
        *((name, ctypes.c_int) for name in ("queries", "keys", "heads")),
    )


class Indexer:
    def __init__(self, device: Device, rng: np.random.Generator, shape: Shape, *, window: int | None = None) -> None:
        """With a `window`, the queries are the last of the keys, and each sees that many up to its own.

        Without one, each sees a random range, and the second sees none.
        """
        self._device, self.shape = device, shape
        queries, keys, fp8 = shape.queries, shape.keys, fp8_type(device.arch)
        self._q = random_normal(rng, (queries, shape.heads, shape.depth), fp8)
        self._k = random_normal(rng, (keys, shape.depth), fp8)
        self._scale = random_normal(rng, (keys,), np.float32, shape.depth**-0.5)
        self._weights = random_normal(rng, (queries, shape.heads), np.float32)
        if window:
            ends = np.arange(keys - queries, keys) + 1
            ranges = np.array([np.maximum(0, ends - window), ends], np.int32)
        else:
            ranges = np.sort(rng.integers(keys + 1, size=(2, queries), dtype=np.int32), axis=0)
            ranges[:, 0], ranges[1, 1:2] = (0, keys), ranges[0, 1:2]
        self._start, self._end = ranges
        self._arrays = self._q, self._k, self._scale, self._weights, *ranges
        self._inputs = [device.input(array) for array in self._arrays]

    @property
    def flops(self) -> float:
        """Of the products that the ranges keep."""
        return 2.0 * self.shape.heads * self.shape.depth * float((self._end - self._start).sum())

    def __call__(self) -> Buffer:
        """Take the route that the environment asks for."""
        if kernel := choose_kernel(self._device.arch, self.shape, os.environ):
            return self.launch(kernel)
        return self._device.input(self.reference(np.arange(self.shape.queries)).astype(np.float32))

    def launch(self, kernel: str) -> Buffer:
        shape, (waves, queries, keys, shared) = self.shape, workgroup(kernel, self.shape.heads)
        out = self._device.output((shape.queries, shape.keys), np.float32)
        call = Arguments(*(buffer.address for buffer in (*self._inputs, out)), shape.queries, shape.keys, shape.heads)
        grid = -(-shape.queries // queries), -(-shape.keys // keys)
        self._device.launch(kernel, grid, waves * ARCHS[self._device.arch].wave_size, call, shared=shared)
        return out

    def reference(self, queries: Array, keys: Array | None = None) -> Array:
        """In float64, for some queries, and for some keys or all."""
        keys = np.arange(self.shape.keys) if keys is None else keys
        dots = self._q[queries].astype(np.float64) @ self._k[keys].astype(np.float64).T
        logits = np.einsum("mh,mhn->mn", self._weights[queries], np.maximum(0, self._scale[keys] * dots))
        return np.where((self._start[queries, None] <= keys) & (keys < self._end[queries, None]), logits, -np.inf)

    def peers(self) -> Iterator[Peer]:
        from .peers import compiled

        last = np.array([self.shape.queries - 1])
        yield compiled(self._arrays, last, self.reference(last))

    def check_a_sample(self, out: Buffer) -> None:
        """Cheap enough to follow every timing."""
        queries, keys = np.array([0, self.shape.queries - 1]), np.linspace(0, self.shape.keys - 1, 200, dtype=int)
        assert_matches(out.read(rows=queries)[:, keys], self.reference(queries, keys))


def assert_matches(out: Array, expected: Array) -> None:
    """Both comparisons also need -inf in exactly the same places."""
    assert_calc_diff(out, expected, 5e-6)
    assert_close(out, expected, atol=1e-3, rtol=1e-4)
