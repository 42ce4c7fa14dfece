"""Causal attention in float64, and how close FP16 kernels must come to it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelgate.testing import assert_close, assert_relative_l2

Array = NDArray[Any]


def attention(q: Array, k: Array, v: Array, positions: Array, softcap: float = 0) -> Array:
    """q is [token, query head, head size], and k and v are [key, KV head, head size]."""
    tokens, heads, size = q.shape
    group, end = heads // k.shape[1], positions.max() + 1
    hidden = np.arange(end) > positions.repeat(group)[:, None]
    out = np.empty(q.shape)
    for kv_head in range(k.shape[1]):
        own = np.s_[:, kv_head * group : (kv_head + 1) * group]
        scores = q[own].reshape(-1, size).astype(np.float64) / size**0.5 @ k[:end, kv_head].astype(np.float64).T
        if softcap:
            scores = softcap * np.tanh(scores / softcap)
        scores[hidden] = -np.inf
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        mixed = weights @ v[:end, kv_head].astype(np.float64) / weights.sum(axis=1, keepdims=True)
        out[own] = mixed.reshape(tokens, group, size)
    return out


def assert_matches(out: Array, expected: Array) -> None:
    # Rounding the weights, the output and an expanded cache to FP16 costs up to 6e-4.
    assert_relative_l2(out, expected, 1.5e-3)
    assert_close(out, expected, atol=2**-8 * np.abs(expected).max())
