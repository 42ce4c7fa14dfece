"""Attention in float64, on the same rounded inputs."""

import numpy as np

from .batch import Array, Batch


def attention(batch: Batch, tokens: Array | None = None) -> Array:
    """The output for `tokens`, or for all of them."""
    layer, starts = batch.layer, batch.query_start_loc
    tokens = np.arange(len(batch.q)) if tokens is None else tokens
    out = np.full((len(tokens), layer.query_heads, layer.head_size), np.nan)
    for request, (table, length) in enumerate(zip(batch.block_table, batch.seq_lens, strict=True)):
        own = (starts[request] <= tokens) & (tokens < starts[request + 1])
        if not own.any():
            continue
        positions = length - starts[request + 1] + tokens[own]
        keys = np.arange(max(0, positions.min() - (layer.window or length) + 1), positions.max() + 1)
        page, slot = np.divmod(keys, batch.k_cache.shape[1])
        k, v = (cache[table[page], slot].astype(np.float64) for cache in (batch.k_cache, batch.v_cache))
        distance = positions[:, None] - keys
        visible = (distance >= 0) & (distance < (layer.window or length))
        for head in range(layer.query_heads):
            scores = batch.scale * batch.q[tokens[own], head].astype(np.float64) @ k[:, head // layer.group].T
            scores = np.where(visible, scores, -np.inf)
            weights = np.exp(scores - scores.max(axis=1, keepdims=True))
            out[own, head] = weights @ v[:, head // layer.group] / weights.sum(axis=1, keepdims=True)
    return out


def sample_tokens(rng: np.random.Generator, batch: Batch, count: int = 96) -> Array:
    """The first and last token of each request, and some in between."""
    starts = batch.query_start_loc
    return np.unique([*starts[:-1], *(starts[1:] - 1), *rng.integers(len(batch.q), size=count)])
