"""A paged KV cache of several sequences, and the chunks of queries that attend to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from ml_dtypes import float8_e4m3fn
from numpy.typing import DTypeLike

from flash.reference import Array, attention
from kernelgate.testing import random_normal

from .dispatch import GROUP, HEAD_SIZE

FP16, E4M3 = np.dtype(np.float16), np.dtype(float8_e4m3fn)
PAGE_SIZE = 16


@dataclass(frozen=True)
class Chunk:
    sequence: int
    q: Array  # [token, query head, head size]
    keys: int  # the queries are the last of these

    @property
    def flops(self) -> float:
        """Of the products that the mask keeps."""
        return 4.0 * self.q.size * (self.keys - (len(self.q) - 1) / 2)


@dataclass(frozen=True)
class Cache:
    k: Array  # [page, slot, KV head, head size]
    v: Array
    block_table: Array  # [sequence, page of the sequence]
    lengths: Sequence[int]

    @classmethod
    def random(
        cls, rng: np.random.Generator, lengths: Sequence[int], dtype: DTypeLike = FP16, kv_heads: int = 1
    ) -> "Cache":
        """Pages are shuffled, and every slot past a sequence's end holds NaN."""
        pages = max(lengths) // PAGE_SIZE + 1
        shape = len(lengths) * pages, PAGE_SIZE, kv_heads, HEAD_SIZE
        table = rng.permutation(shape[0]).astype(np.int32).reshape(len(lengths), pages)
        cache = cls(random_normal(rng, shape, dtype), random_normal(rng, shape, dtype), table, lengths)
        for sequence, length in enumerate(lengths):
            unused = cache.slots(sequence, np.arange(length, pages * PAGE_SIZE))
            cache.k[unused] = cache.v[unused] = np.nan
        return cache

    @property
    def kv_heads(self) -> int:
        return int(self.k.shape[2])

    def slots(self, sequence: int, keys: Array) -> tuple[Array, Array]:
        return self.block_table[sequence, keys // PAGE_SIZE], keys % PAGE_SIZE

    def last_chunk(self, rng: np.random.Generator, sequence: int, queries: int) -> Chunk:
        """Scores have a standard deviation of 2: a few keys dominate each row, so one wrong key shows."""
        q = random_normal(rng, (queries, self.kv_heads * GROUP, HEAD_SIZE), FP16, deviation=2)
        return Chunk(sequence, q, self.lengths[sequence])

    def dense(self, chunk: Chunk) -> tuple[Array, Array]:
        """The keys and values that the chunk sees."""
        seen = self.slots(chunk.sequence, np.arange(chunk.keys))
        return self.k[seen], self.v[seen]

    def reference(self, chunk: Chunk, tokens: Array | None = None) -> Array:
        """The output for some tokens of the chunk, or for all."""
        tokens = np.arange(len(chunk.q)) if tokens is None else tokens
        return attention(chunk.q[tokens], *self.dense(chunk), chunk.keys - len(chunk.q) + tokens)
