"""A one-layer model that recalls its prompt, so its tokens are known at any length, and none is a near-tie.

Keys are random signs, and a value is its token, one-hot. Each query head repeats the key of some earlier position, so
its logits pick the token that stands there. The first head picks its own position, and the second the one before.
"""

import numpy as np

from flash.reference import Array
from kernelgate.testing import Device

from .cache import Cache, Chunk
from .dispatch import GROUP, HEAD_SIZE, Chunks
from .engine import Engine


class Recall:
    def __init__(self, rng: np.random.Generator, length: int) -> None:
        positions, one_hot = np.arange(length), np.eye(HEAD_SIZE, dtype=np.float16)
        self._cache = Cache.random(rng, [length])
        slots = self._cache.slots(0, positions)
        self._keys = np.copysign(np.float16(1), self._cache.k[slots][:, 0])
        self._values = one_hot[rng.integers(HEAD_SIZE, size=length)]
        self._cache.k[slots], self._cache.v[slots] = self._keys[:, None], self._values[:, None]
        self._sources = rng.integers(positions[:, None] + 1, size=(length, GROUP))
        self._sources[:, 0], self._sources[:, 1] = positions, np.maximum(positions - 1, 0)

    def expected(self, positions: Array) -> Array:
        return self._values[self._sources[positions].ravel()]

    def prefill(self, device: Device, chunks: Chunks, size: int, positions: Array) -> Array:
        """Prefill the whole prompt, `size` tokens at a time. Gives the logits of every head at `positions`."""
        engine, logits = Engine(device, self._cache, chunks), []
        for first in range(0, len(self._keys), size):
            q = self._keys[self._sources[first : first + size]]
            [out] = engine.prefill([Chunk(0, q, first + len(q))])
            logits.append(out.read(rows=positions[positions // size == first // size] - first))
        return np.concatenate(logits).reshape(-1, HEAD_SIZE)
