"""The operators: a cache on the device, and the launches that prefill and decode over it."""

import ctypes
import os
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from flash.reference import Array
from flash.tiling import Pipelined, Tiling
from kernelgate.testing import Buffer, Device

from .cache import E4M3, FP16, PAGE_SIZE, Cache, Chunk
from .dispatch import CHUNKS, GROUP, HEAD_SIZE, MOST_KEYS, Chunks, native_chunk, plan_partition


class Request(ctypes.Structure):
    """The twin of Request in paged.h."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("q", "out", "k", "v", "pages")),
        *((name, ctypes.c_int) for name in ("queries", "keys", "page_shift", "kv_heads")),
        ("scale", ctypes.c_float),
    )


class Decoding(ctypes.Structure):
    """The twin of Decoding in decode.cu."""

    _fields_ = (
        ("first", Request),
        *((name, ctypes.c_void_p) for name in ("seq_lens", "parts", "log2_totals")),
        *((name, ctypes.c_int) for name in ("table_stride", "partition", "partitions")),
    )


class Engine:
    def __init__(self, device: Device, cache: Cache, chunks: Chunks = CHUNKS) -> None:
        self._device, self._cache, self._chunks = device, cache, chunks
        self._k, self._v, self._table = map(device.input, (cache.k, cache.v, cache.block_table))
        self._format, self._staged_bytes = ("fp8", HEAD_SIZE) if cache.k.dtype == E4M3 else ("fp16", 0)
        self._native_tiles = Pipelined(keys=80) if device.arch == "sm_90" else Tiling(device.arch, HEAD_SIZE, rows=64)

    def prefill(self, batch: Sequence[Chunk], *, may_be_native: bool = True) -> list[Buffer]:
        """Each chunk takes its own route. Launches run in order, so the native ones can share one workspace."""
        outputs = []
        for chunk in batch:
            if not 0 < len(chunk.q) <= chunk.keys <= self._cache.lengths[chunk.sequence]:
                raise ValueError(f"{len(chunk.q)} queries cannot be the last of {chunk.keys} keys of this sequence")
            request, out = self._request(chunk)
            if may_be_native and (padded := native_chunk(self._device.arch, len(chunk.q), chunk.keys, self._chunks)):
                self._native(request, padded)
            else:
                self._general(request)
            outputs.append(out)
        return outputs

    def decode(self, q: Array) -> Buffer:
        """One query for the last position of every sequence."""
        device, cache = self._device, self._cache
        requests, longest = len(cache.lengths), max(cache.lengths)
        if len(q) != requests:
            raise ValueError(f"there are {len(q)} queries for {requests} sequences, and each needs one")
        partition = plan_partition(requests, longest, cache.kv_heads, self._format == "fp8", os.environ)
        partitions = -(-longest // partition)
        first, out = self._request(Chunk(0, q, 0))
        batch = Decoding(
            first=first,
            seq_lens=device.input(np.array(cache.lengths, np.int32)).address,
            parts=device.output((*q.shape[:2], partitions, HEAD_SIZE), np.float32).address,
            log2_totals=device.output((*q.shape[:2], partitions), np.float32).address,
            table_stride=cache.block_table.shape[1],
            partition=partition,
            partitions=partitions,
        )
        tiles, grid = Tiling(device.arch, HEAD_SIZE, rows=16), (partitions, cache.kv_heads, requests)
        shared = tiles.shared_bytes(self._staged_bytes)
        device.launch(f"decode<{self._format}>", grid, tiles.threads, batch, shared=shared)
        device.launch("merge", (GROUP, cache.kv_heads, requests), HEAD_SIZE, batch)
        return out

    @cached_property
    def _workspace(self) -> Buffer:
        keys = self._native_tiles.keys
        blocks = -(-min(max(self._cache.lengths), MOST_KEYS) // keys)
        return self._device.output((2, self._cache.kv_heads, blocks, keys, HEAD_SIZE), FP16)

    def _request(self, chunk: Chunk) -> tuple[Request, Buffer]:
        out = self._device.output(chunk.q.shape, FP16)
        request = Request(
            q=self._device.input(chunk.q).address,
            out=out.address,
            k=self._k.address,
            v=self._v.address,
            pages=self._table.address + chunk.sequence * self._cache.block_table.strides[0],
            queries=len(chunk.q),
            keys=chunk.keys,
            page_shift=PAGE_SIZE.bit_length() - 1,
            kv_heads=self._cache.kv_heads,
            scale=HEAD_SIZE**-0.5,
        )
        return request, out

    def _native(self, request: Request, padded: int) -> None:
        device, heads = self._device, request.kv_heads
        tiles, blocks = self._native_tiles, -(-request.keys // self._native_tiles.keys)
        device.launch(f"gather<{self._format}>", (blocks, heads, 2), 256, request, self._workspace)
        grid = padded * GROUP // tiles.rows, heads
        device.launch(f"native<{padded}>", grid, tiles.threads, request, self._workspace, shared=tiles.shared_bytes())

    def _general(self, request: Request) -> None:
        tiles = Tiling(self._device.arch, HEAD_SIZE, rows=64)
        grid = -(-request.queries * GROUP // tiles.rows), request.kv_heads
        shared = tiles.shared_bytes(self._staged_bytes)
        self._device.launch(f"general<{self._format}>", grid, tiles.threads, request, shared=shared)
