"""The operator: random inputs on the device, the launch that scores them, and their reference."""

import ctypes
import os
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelgate.config.archs import ARCHS
from kernelgate.testing import Buffer, Device, Peer, assert_calc_diff, assert_close, random_normal

from . import peers
from .dispatch import MULTIPROCESSORS, Shape, choose_kernel, fp8_type, grid, workgroup
from .shapes import HEADLINE

Array = NDArray[Any]

_COARSE_DOT_ERROR = 0.01  # the FP8 wgmma keeps only about 14 bits of a dot product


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
        self._coarse: set[Buffer] = set()  # the outputs of the FP8 wgmma

    @property
    def flops(self) -> float:
        """Of the products that the ranges keep."""
        return 2.0 * self.shape.heads * self.shape.depth * float((self._end - self._start).sum())

    def __call__(self) -> Buffer:
        """Take the route that the environment asks for."""
        if kernel := choose_kernel(self._device.arch, self.shape, os.environ):
            return self.launch(kernel)
        return self._device.input(self.reference(np.arange(self.shape.queries)).astype(np.float32))

    def launch(self, kernel: str, multiprocessors: int = MULTIPROCESSORS) -> Buffer:
        shape, group = self.shape, workgroup(kernel, self.shape.heads)
        out = self._device.output((shape.queries, shape.keys), np.float32)
        call = Arguments(*(buffer.address for buffer in (*self._inputs, out)), shape.queries, shape.keys, shape.heads)
        threads = group.waves * ARCHS[self._device.arch].wave_size
        self._device.launch(kernel, grid(group, shape, multiprocessors), threads, call, shared=group.shared_bytes)
        if kernel.startswith("streamed"):
            self._coarse.add(out)
        return out

    def reference(self, queries: Array, keys: Array | None = None) -> Array:
        """In float64, for some queries, and for some keys or all."""
        keys = np.arange(self.shape.keys) if keys is None else keys
        dots = self._q[queries].astype(np.float64) @ self._k[keys].astype(np.float64).T
        logits = np.einsum("mh,mhn->mn", self._weights[queries], np.maximum(0, self._scale[keys] * dots))
        return np.where((self._start[queries, None] <= keys) & (keys < self._end[queries, None]), logits, -np.inf)

    def check(self, out: Buffer, queries: Array | None = None) -> None:
        """Against float64, for some queries or all."""
        queries = np.arange(self.shape.queries) if queries is None else queries
        self._assert_matches(out.read()[queries], self.reference(queries), is_coarse=out in self._coarse)

    def check_a_sample(self, out: Buffer) -> None:
        """Cheap enough to follow every timing."""
        queries, keys = np.array([0, self.shape.queries - 1]), np.linspace(0, self.shape.keys - 1, 200, dtype=int)
        sample = out.read(rows=queries)[:, keys]
        self._assert_matches(sample, self.reference(queries, keys), is_coarse=out in self._coarse)

    def peers(self) -> Iterator[Peer]:
        queries = np.array([0, self.shape.queries - 1])
        expected = self.reference(queries)
        compiled, deep_gemm = (cache(partial(prepare, self._arrays)) for prepare in (peers.compiled, peers.deep_gemm))

        def check_deep_gemm(out: Any) -> None:
            """Our error must be no larger than DeepGEMM's. The margin covers the order of the sum over the heads."""
            logits = out[queries].cpu().numpy()
            self._assert_matches(logits, expected, is_coarse=True)
            with self._device.route(tuned=1):
                assert_calc_diff(self().read(rows=queries), expected, 1.001 * _calc_diff(logits, expected))

        if self._device.arch == "sm_90":
            yield Peer("DeepGEMM", lambda: deep_gemm()(), check_deep_gemm)
        if self._device.arch != "sm_90" or self.shape == HEADLINE:  # it compiles for seconds, and is far behind
            yield Peer("torch.compile", lambda: compiled()(), lambda y: assert_calc_diff(y[queries], expected, 1e-4))

    def _assert_matches(self, out: Array, expected: Array, *, is_coarse: bool) -> None:
        """Both comparisons also need -inf in exactly the same places."""
        gain = float(np.abs(self._scale).max() * np.linalg.norm(self._weights, axis=1).max())  # of a dot's error
        assert_calc_diff(out, expected, 5e-6)
        assert_close(out, expected, atol=_COARSE_DOT_ERROR * gain if is_coarse else 1e-3, rtol=1e-4)


def _calc_diff(out: Array, expected: Array) -> float:
    x, y = (logits[np.isfinite(expected)].astype(np.float64) for logits in (out, expected))
    return float(np.square(x - y).sum() / (np.square(x) + np.square(y)).sum())
