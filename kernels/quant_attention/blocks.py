"""ggml's quantised blocks of 32 values. formats.h reads the same layouts."""

import math
from collections.abc import Sequence

import numpy as np

from flash.reference import Array

VALUES = 32
_SCALE, _MINIMUM, _FIFTH_BITS, _NIBBLES = ("scale", "<f2"), ("minimum", "<f2"), ("fifth", "u1", 4), ("codes", "u1", 16)
_LAYOUTS = {
    "q4_0": np.dtype([_SCALE, _NIBBLES]),
    "q4_1": np.dtype([_SCALE, _MINIMUM, _NIBBLES]),
    "q5_0": np.dtype([_SCALE, _FIFTH_BITS, _NIBBLES]),
    "q5_1": np.dtype([_SCALE, _MINIMUM, _FIFTH_BITS, _NIBBLES]),
    "q8_0": np.dtype([_SCALE, ("codes", "i1", 32)]),
}
BLOCK_BYTES = {name: layout.itemsize for name, layout in _LAYOUTS.items()}
_MOST_DRAWN = 65_537  # blocks. A larger cache repeats them; the number is prime, so its keys still differ


def random_cache(rng: np.random.Generator, cache_type: str, shape: Sequence[int]) -> Array:
    """The bytes of values of about unit size. Every code occurs, and scales have both signs, as ggml's do."""
    count, levels = math.prod(shape) // VALUES, 2 ** int(cache_type[1])
    drawn = np.frombuffer(bytearray(rng.bytes(min(count, _MOST_DRAWN) * BLOCK_BYTES[cache_type])), np.uint8)
    blocks = drawn.view(_LAYOUTS[cache_type])
    blocks["scale"] = rng.uniform(2, 4, len(blocks)) * rng.choice([-1, 1], len(blocks)) / levels
    if cache_type.endswith("_1"):
        blocks["minimum"] = -blocks["scale"] * levels * rng.uniform(0.4, 0.6, len(blocks))
    return np.resize(drawn, (*shape[:-1], shape[-1] // VALUES * BLOCK_BYTES[cache_type]))


def dequantise(cache: Array, cache_type: str) -> Array:
    """In float32, as ggml does."""
    blocks, bits = np.ascontiguousarray(cache).view(_LAYOUTS[cache_type]), int(cache_type[1])
    codes = blocks["codes"]
    if bits < 8:
        codes = np.concatenate([codes & 15, codes >> 4], axis=-1)
    if bits == 5:
        codes |= np.unpackbits(blocks["fifth"], axis=-1, bitorder="little") << 4
    steps, scale = codes.astype(np.float32), blocks["scale"].astype(np.float32)[..., None]
    if cache_type.endswith("_1"):
        values: Array = steps * scale + blocks["minimum"].astype(np.float32)[..., None]
    else:
        values = (steps - (2 ** (bits - 1) if bits < 8 else 0)) * scale
    return values.reshape(*cache.shape[:-1], -1)
