"""A batch of requests over a paged KV cache, as an inference engine holds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import NDArray

from kernelgate.testing import random_normal

from .dispatch import Layer

Array = NDArray[Any]


class Request(NamedTuple):
    queries: int
    prefix: int = 0  # keys that were cached before the first query


@dataclass(frozen=True)
class Batch:
    layer: Layer
    scale: float
    q: Array  # [token, query head, head size]
    k_cache: Array  # [page, slot, KV head, head size]
    v_cache: Array
    block_table: Array  # [request, page of the request]
    seq_lens: Array
    query_start_loc: Array

    @property
    def flops(self) -> float:
        """Of the products that the mask keeps."""
        keys = 0
        for length, queries in zip(self.seq_lens, np.diff(self.query_start_loc), strict=True):
            keys += int(np.minimum(np.arange(length - queries, length) + 1, self.layer.window or length).sum())
        return 4.0 * keys * self.layer.query_heads * self.layer.head_size

    def dense(self) -> tuple[Array, Array, Array]:
        """The q, k and v of a batch of one request."""
        [table], [length] = self.block_table, self.seq_lens
        k, v = (np.concatenate(cache[table])[:length] for cache in (self.k_cache, self.v_cache))
        return self.q, k, v


def paged(
    rng: np.random.Generator,
    layer: Layer,
    requests: Sequence[tuple[Array, Array, Array]],
    *,
    scale: float | None = None,
    page_size: int = 16,
) -> Batch:
    """Round each request's q, k and v to BF16, and scatter k and v over shuffled pages.

    Every slot that no query may see holds NaN, so a kernel that uses one cannot pass. Those are the slots that no
    request owns, and those before a sliding window, which an engine may have freed.
    """
    pages = [-(-len(k) // page_size) for _, k, _ in requests]
    spare, *free = rng.permutation(sum(pages) + 1)
    caches = np.full((2, sum(pages) + 1, page_size, layer.kv_heads, layer.head_size), np.nan, bfloat16)
    block_table = np.full((len(requests), max(pages)), spare, np.int32)
    for table, count, (q, k, v) in zip(block_table, pages, requests, strict=True):
        table[:count], free = free[:count], free[count:]
        first = max(0, len(k) - len(q) - layer.window + 1) if layer.window else 0
        page, slot = np.divmod(np.arange(first, len(k)), page_size)
        caches[0, table[page], slot], caches[1, table[page], slot] = k[first:], v[first:]
    return Batch(
        layer=layer,
        scale=scale or layer.head_size**-0.5,
        q=np.concatenate([q for q, _, _ in requests]).astype(bfloat16, copy=False),
        k_cache=caches[0],
        v_cache=caches[1],
        block_table=block_table,
        seq_lens=np.array([len(k) for _, k, _ in requests], np.int32),
        query_start_loc=np.cumsum([0, *(len(q) for q, _, _ in requests)], dtype=np.int32),
    )


def random_batch(
    rng: np.random.Generator, layer: Layer, requests: Sequence[Request], *, page_size: int = 16, spread: float = 2.0
) -> Batch:
    """Scores have the standard deviation `spread`. At 2 a few keys dominate each row, so one wrong key shows."""

    def normal(tokens: int, heads: int, deviation: float = 1) -> Array:
        return random_normal(rng, (tokens, heads, layer.head_size), bfloat16, deviation)

    dense = [
        (
            normal(queries, layer.query_heads, spread),
            normal(prefix + queries, layer.kv_heads),
            normal(prefix + queries, layer.kv_heads),
        )
        for queries, prefix in requests
    ]
    return paged(rng, layer, dense, page_size=page_size)
