"""The operator: random inputs on the device, the launches that attend to them, and their reference."""

import ctypes
import math
import os
from collections.abc import Iterator
from functools import partial

import numpy as np

from flash import reference
from flash.peers import Dense
from flash.reference import Array
from flash.tiling import Tiling, Transposed, Warpgroups, has_async_copies
from kernelgate.testing import Arm, Buffer, Device, Peer, random_normal

from .blocks import dequantise, random_cache
from .dispatch import FLAG, Shape, native_row

OFF = Arm("off", route="f16", env={FLAG: None})
ON = Arm("on", route="native", env={FLAG: "1"})
ON_BUT_DECLINED = Arm("on but declined", route="f16", env=ON.env)

_CAST_THREADS, _CAST_VALUES = 256, 8


class Arguments(ctypes.Structure):
    """The twin of Arguments in attention.h."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("q", "k", "v", "out")),
        *((name, ctypes.c_int) for name in ("queries", "keys", "kv_heads", "group")),
        *((name, ctypes.c_float) for name in ("scale", "softcap")),
    )


class Attention:
    def __init__(self, device: Device, rng: np.random.Generator, shape: Shape, spread: float = 2) -> None:
        """`spread` is about the standard deviation of the scores."""
        self._device, self._shape = device, shape
        self._cache_shape = shape.keys, shape.kv_heads, shape.head_size
        query_shape = shape.queries, shape.kv_heads * shape.group, shape.head_size
        self._q = random_normal(rng, query_shape, np.float16, spread)
        self._k, self._v = (random_cache(rng, name, self._cache_shape) for name in (shape.k_type, shape.v_type))
        self._inputs = [device.input(array) for array in (self._q, self._k, self._v)]

    def __call__(self) -> Buffer:
        """Take the route that the environment asks for."""
        device, shape = self._device, self._shape
        row = native_row(device.arch, shape, device.variant == "all-quants", os.environ)
        if row is None:
            return self.through_f16()
        tile, (_, k, v) = row.tile(device.arch), self._inputs
        attend = partial(self._attend, row.kernel(tile, shape.k_type), k=k, v=v, staged_bytes=self._k.shape[-1])
        if device.arch == "sm_90":
            return attend(Warpgroups(256) if shape.head_size == 256 else Transposed(), shape.group)
        return attend(Tiling(device.arch, shape.head_size, tile.tokens * tile.heads), tile.heads)

    def through_f16(self) -> Buffer:
        arch, shape = self._device.arch, self._shape
        k, v = (self._device.output(self._cache_shape, np.float16) for _ in "kv")
        self._cast(k.address, v.address)
        heads = shape.group if arch == "sm_90" else min(8, 1 << (shape.group - 1).bit_length())
        tiling = Tiling(arch, shape.head_size, rows=64 if has_async_copies(arch) else 32)
        return self._attend(f"flash_f16<{shape.head_size}>", tiling, heads, k, v, heads)

    def reference(self, tokens: Array, kv_heads: int | None = None) -> Array:
        """The output for `tokens`, in the query heads of the first `kv_heads` or of all."""
        shape, heads = self._shape, kv_heads or self._shape.kv_heads
        k, v = dequantise(self._k[:, :heads], shape.k_type), dequantise(self._v[:, :heads], shape.v_type)
        q = self._q[tokens, : heads * shape.group]
        return reference.attention(q, k, v, shape.keys - shape.queries + tokens, shape.softcap)

    def peers(self, tokens: Array) -> Iterator[Peer]:
        """They read no blocks, so our casts count in their times."""
        blank = np.zeros(self._cache_shape, np.float16)
        return Dense(self._q, blank, blank).peers(tokens, self.reference(tokens, kv_heads=1), cast=self._cast)

    def _cast(self, *addresses: int) -> None:
        """K and V, into FP16 at these."""
        values, types = math.prod(self._cache_shape), (self._shape.k_type, self._shape.v_type)
        grid = -(-values // (_CAST_THREADS * _CAST_VALUES))
        for address, cache, cache_type in zip(addresses, self._inputs[1:], types, strict=True):
            self._device.launch(f"cast<{cache_type}>", grid, _CAST_THREADS, address, cache, values)

    def _attend(
        self,
        kernel: str,
        tiling: Tiling | Warpgroups | Transposed,
        heads: int,
        k: Buffer,
        v: Buffer,
        *more: int,
        staged_bytes: int = 0,
    ) -> Buffer:
        """`heads` is how many of a KV head's query heads a workgroup serves."""
        shape, out = self._shape, self._device.output(self._q.shape, np.float16)
        pointers = (buffer.address for buffer in (self._inputs[0], k, v, out))
        sizes = shape.queries, shape.keys, shape.kv_heads, shape.group
        call = Arguments(*pointers, *sizes, shape.head_size**-0.5, shape.softcap)
        grid = -(-shape.group // heads), shape.kv_heads, -(-shape.queries * heads // tiling.rows)
        self._device.launch(kernel, grid, tiling.threads, call, *more, shared=tiling.shared_bytes(staged_bytes))
        return out
